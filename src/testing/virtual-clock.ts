import type { CancelTimer, Clock } from '../util/clock.js';

interface Timer {
  readonly at: number;
  readonly callback: () => void;
}

/** Time that passes only when told to. */
export class VirtualClock implements Clock {
  private time = 0;
  private readonly startedAt = Date.now();
  /** In the order in which they were set, which breaks ties. */
  private readonly timers = new Set<Timer>();

  now(): number {
    return this.time;
  }

  date(): Date {
    return new Date(this.startedAt + this.time);
  }

  after(ms: number, callback: () => void): CancelTimer {
    const timer = { at: this.time + Math.max(Math.ceil(ms), 0), callback };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  /** Moves to the next timer and fires it, if it is due by `limit`. Otherwise moves to `limit` and answers false. */
  step(limit = this.time): boolean {
    let next: Timer | undefined;
    for (const timer of this.timers) if (timer.at <= limit && (!next || timer.at < next.at)) next = timer;
    this.time = Math.max(this.time, next?.at ?? limit);
    if (!next) return false;
    this.timers.delete(next);
    next.callback();
    return true;
  }

  /** Time passes but no timer fires, as in a paused process. */
  skip(ms: number): void {
    this.time += ms;
  }
}
