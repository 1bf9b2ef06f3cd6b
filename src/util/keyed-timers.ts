import { type CancelTimer, type Clock, whenAborted } from './clock.js';

/** At most one timer for each key, and none after `until` has aborted. */
export class KeyedTimers {
  private readonly timers = new Map<string, { readonly at: number; readonly cancel: CancelTimer }>();

  constructor(
    private readonly clock: Clock,
    private readonly onDue: (key: string) => void,
    private readonly until: AbortSignal,
  ) {
    whenAborted(until, () => this.timers.forEach(({ cancel }) => cancel()));
  }

  /** Replaces the key's timer. Infinity removes it. */
  set(key: string, at: number): void {
    const timer = this.timers.get(key);
    if (timer?.at === at || this.until.aborted) return;
    timer?.cancel();
    if (at === Infinity) return void this.timers.delete(key);
    const fire = (): void => {
      this.timers.delete(key);
      this.onDue(key);
    };
    this.timers.set(key, { at, cancel: this.clock.after(at - this.clock.now(), fire) });
  }
}
