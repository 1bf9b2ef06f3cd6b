import type { LeaderContext } from '../../kernel/leader-context.js';
import type { SyncQueue } from '../../kernel/sync-queue.js';
import type { Clock } from '../../util/clock.js';
import type { Throttle } from '../../util/throttle.js';

export interface PacedReadOptions {
  /** What is read, such as `the routes`. */
  readonly what: string;
  readonly leader: LeaderContext;
  readonly clock: Clock;
  readonly throttle?: Throttle;
  /** It is read at the start, and then this long after each read. Without it, only when asked. */
  readonly periodMs?: number;
  tick(): number;
  /** Gives the time of the next try if it failed. Must not reject. */
  read(): Promise<number | undefined>;
  /** Whoever still needs a read must ask again. */
  onRead(): void;
}

/** Reads that are asked for come at once up to this many, and then one for each interval. */
const BURST = 10;
const INTERVAL_MS = 2000;
/** A long run of slow reads takes at most a fifth of the time. */
const REST_FACTOR = 5;

/** A read of a whole collection. Callers who ask together share one read, and reads are rate limited. */
export class PacedRead {
  /** The last that succeeded. `tick` is from its start. */
  last: { readonly tick: number; readonly startedAt: number; readonly endedAt: number } | undefined;
  private readonly queue: SyncQueue;
  private askedFor = Infinity;
  private recheckAt: number;
  private retryAt = -Infinity;
  private paidUntil = -Infinity;

  constructor(private readonly options: PacedReadOptions) {
    const { what, leader, clock, throttle, periodMs } = options;
    this.recheckAt = periodMs === undefined ? Infinity : -Infinity;
    this.queue = leader.queue({
      noun: `reads of ${what}`,
      concurrency: 1,
      throttle,
      due: () => (this.dueAt <= clock.now() ? 'high' : this.dueAt),
      work: () => this.read(),
    });
    this.queue.wake(what);
  }

  ask(at: number): void {
    if (at >= this.askedFor) return;
    this.askedFor = at;
    this.queue.wake(this.options.what);
  }

  private get dueAt(): number {
    const askedAt = Math.max(this.askedFor, this.paidUntil - BURST * INTERVAL_MS);
    return Math.max(Math.min(askedAt, this.recheckAt), this.retryAt);
  }

  private async read(): Promise<void> {
    const { options } = this;
    const { clock, periodMs = Infinity } = options;
    const start = { tick: options.tick(), startedAt: clock.now() };
    const retryAt = await options.read();
    if (retryAt !== undefined) return void (this.retryAt = retryAt);
    const endedAt = clock.now();
    if (start.startedAt < this.recheckAt) {
      const costMs = Math.max(INTERVAL_MS, (endedAt - start.startedAt) * REST_FACTOR);
      this.paidUntil = Math.max(this.paidUntil, start.startedAt) + Math.min(costMs, 2 * BURST * INTERVAL_MS);
    }
    this.last = { ...start, endedAt };
    this.recheckAt = endedAt + periodMs;
    this.askedFor = Infinity;
    options.onRead();
  }
}
