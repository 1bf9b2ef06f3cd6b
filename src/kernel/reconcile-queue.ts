import type { BackoffPolicy } from '../util/backoff.js';
import type { Clock } from '../util/clock.js';
import type { Priority, Turn } from '../util/work-queue.js';
import { cutShort, nextRetry, type Retry } from './retry.js';
import type { Due, SyncQueue, SyncQueueOptions } from './sync-queue.js';

export type Result =
  | { readonly kind: 'done' }
  /** Work goes on outside the queue, and adds the key when it ends. Earlier failures still count. */
  | { readonly kind: 'waiting' }
  | { readonly kind: 'failed'; readonly retryAfterMs?: number | undefined };

export const DONE: Result = { kind: 'done' };
export const WAITING: Result = { kind: 'waiting' };

export interface ReconcileQueueOptions extends Omit<SyncQueueOptions, 'due' | 'work'> {
  /** Default: that of the settings. */
  readonly backoff?: (key: string) => BackoffPolicy;
  /** Must not reject. */
  readonly reconcile: (key: string, turn: Turn) => Promise<Result>;
}

interface KeyState {
  /** Set while a reconcile is owed. */
  priority?: Priority | undefined;
  retry?: Retry | undefined;
}

/** The usual loop: a key that is added is reconciled once, and again after each failure. */
export class ReconcileQueue {
  private readonly keys = new Map<string, KeyState>();
  private readonly queue: SyncQueue;

  constructor(
    private readonly options: ReconcileQueueOptions & Required<Pick<ReconcileQueueOptions, 'backoff'>>,
    private readonly clock: Clock,
    newQueue: (options: SyncQueueOptions) => SyncQueue,
  ) {
    this.queue = newQueue({
      ...options,
      due: (key) => this.due(key),
      work: (key, turn) => this.work(key, turn),
    });
  }

  get depth(): number {
    return this.queue.depth;
  }

  /** A key that waits for a retry keeps waiting. */
  add(key: string, priority: Priority = 'normal'): void {
    const state = this.keys.get(key) ?? {};
    if (!state.priority || priority !== 'low') state.priority = priority;
    this.keys.set(key, state);
    this.queue.wake(key);
  }

  /**
   * Adds a key whose input has changed, which may have mended a failure. A change that comes while the key is at
   * work ends no backoff, because that work may have made the change itself.
   */
  changed(key: string): void {
    const state = this.keys.get(key);
    if (state?.retry) state.retry = cutShort(state.retry, this.options.backoff(key).initialMs);
    this.add(key);
  }

  /** Drops what is owed, and the record of failures. */
  forget(key: string): void {
    if (this.keys.delete(key)) this.queue.wake(key);
  }

  private due(key: string): Due {
    const { priority, retry } = this.keys.get(key) ?? {};
    if (!priority) return Infinity;
    return retry && retry.at > this.clock.now() ? retry.at : priority;
  }

  private async work(key: string, turn: Turn): Promise<void> {
    const { reconcile, backoff, metrics } = this.options;
    const state = this.keys.get(key);
    const priority = state?.priority;
    if (!priority) return;
    state.priority = undefined;
    const result = await reconcile(key, turn);
    if (result.kind === 'failed') {
      const now = this.clock.now();
      state.retry = nextRetry(state.retry, { now, policy: backoff(key), afterMs: result.retryAfterMs });
      state.priority ??= priority;
      metrics?.retries.inc();
    } else if (result.kind === 'done') {
      state.retry = undefined;
      if (!state.priority && this.keys.get(key) === state) this.keys.delete(key);
    }
  }
}
