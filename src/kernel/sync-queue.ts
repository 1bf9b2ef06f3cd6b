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
export class SyncQueue {
  private readonly queue: WorkQueue;
  private readonly timers: KeyedTimers;

  constructor(
    private readonly options: SyncQueueOptions,
    private readonly leader: {
      readonly clock: Clock;
      readonly stopping: AbortSignal;
      readonly over: AbortSignal;
    },
  ) {
    const wake = (key: string): void => this.wake(key);
    const { clock, stopping, over } = leader;
    const { concurrency, metrics, throttle } = options;
    this.timers = new KeyedTimers(clock, wake, stopping);
    this.queue = new WorkQueue({
      concurrency,
      clock,
      capacity: throttle && (() => throttle.capacity),
      work: (key, turn) => this.work(key, turn),
      done: wake,
    });
    throttle?.onWiden(() => this.queue.dispatchSoon());
    metrics?.follow(this.queue, over);
  }

  get depth(): number {
    return this.queue.depth;
  }

  isQueued(key: string): boolean {
    return this.queue.isQueued(key);
  }

  isAtWork(key: string): boolean {
    return this.queue.isLocked(key);
  }

  wake(key: string): void {
    if (this.leader.stopping.aborted || this.queue.isLocked(key)) return;
    const due = this.options.due(key);
    this.timers.set(key, typeof due === 'number' ? due : Infinity);
    if (typeof due !== 'number' && this.queue.add(key, due)) this.options.metrics?.adds.inc();
  }

  /** Starts nothing more, and resolves when the running work has ended. */
  close(): Promise<void> {
    return this.queue.close();
  }

  busyWith(): string[] {
    const isMoving = this.queue.depth > 0 && this.options.throttle?.capacity !== 0;
    return [
      ...this.queue.running().map(({ key }) => `a sync of ${key}`),
      ...(isMoving ? [`${this.queue.depth} queued ${this.options.noun}`] : []),
    ];
  }

  private async work(key: string, turn: Turn): Promise<void> {
    const { metrics, work } = this.options;
    const startedAt = this.leader.clock.now();
    metrics?.waitSeconds.observe(turn.waitedMs / 1000);
    await work(key, turn);
    metrics?.workSeconds.observe((this.leader.clock.now() - startedAt) / 1000);
  }
}
