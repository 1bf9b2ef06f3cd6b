import type { Clock } from '../util/clock.js';
import { KeyedTimers } from '../util/keyed-timers.js';
import type { Throttle } from '../util/throttle.js';
import { type Priority, type Turn, WorkQueue } from '../util/work-queue.js';
import type { QueueMetrics } from './queue-metrics.js';

/** A priority means that work is due now. A number is the time on the clock before which none is due. */
export type Due = Priority | number;

export interface SyncQueueOptions {
  /** What the keys stand for, in the plural, such as `Services`. */
  readonly noun: string;
  readonly concurrency: number;
  /**
   * The throttle of the cloud part that the work calls. While it is paused, keys stay queued. They leave in
   * order of priority.
   */
  readonly throttle?: Throttle;
  readonly metrics?: QueueMetrics;
  /** Decides from state alone. It is asked when a key is woken, when its timer fires, and after its work. */
  readonly due: (key: string) => Due;
  /** Must not reject. The state may have changed while the key waited, so decide again. */
  readonly work: (key: string, turn: Turn) => Promise<void>;
}

/** The loop of every controller: an event wakes a key, and the key is then queued or given a timer. */
export class SyncQueue extends WorkQueue {
  private readonly timers: KeyedTimers;

  constructor(
    private readonly loop: SyncQueueOptions,
    private readonly leader: {
      readonly clock: Clock;
      readonly stopping: AbortSignal;
      readonly over: AbortSignal;
    },
  ) {
    const { clock, stopping, over } = leader;
    const { concurrency, metrics, throttle } = loop;
    super({
      concurrency,
      clock,
      capacity: throttle && (() => throttle.capacity),
      work: (key, turn) => this.work(key, turn),
      done: (key) => this.wake(key),
    });
    this.timers = new KeyedTimers(clock, (key) => this.wake(key), stopping);
    throttle?.onWiden(() => this.dispatchSoon());
    metrics?.follow(this, over);
  }

  wake(key: string): void {
    if (this.leader.stopping.aborted || this.isLocked(key)) return;
    const due = this.loop.due(key);
    this.timers.set(key, typeof due === 'number' ? due : Infinity);
    if (typeof due !== 'number' && this.add(key, due)) this.loop.metrics?.adds.inc();
  }

  busyWith(): string[] {
    const isMoving = this.depth > 0 && this.loop.throttle?.capacity !== 0;
    return [
      ...this.running().map(({ key }) => `a sync of ${key}`),
      ...(isMoving ? [`${this.depth} queued ${this.loop.noun}`] : []),
    ];
  }

  private async work(key: string, turn: Turn): Promise<void> {
    const { metrics, work } = this.loop;
    const startedAt = this.leader.clock.now();
    metrics?.waitSeconds.observe(turn.waitedMs / 1000);
    await work(key, turn);
    metrics?.workSeconds.observe((this.leader.clock.now() - startedAt) / 1000);
  }
}
