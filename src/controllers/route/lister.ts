import type { Counter } from 'prom-client';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Retry } from '../../kernel/retry.js';
import type { SyncQueue } from '../../kernel/sync-queue.js';
import type { CloudRoutes } from './cloud-routes.js';
import type { RouteTable } from './route-table.js';

const KEY = 'the list of routes';
/** Lists that are asked for come at once up to this many, and then one for each interval. */
const BURST = 10;
const INTERVAL_MS = 2000;
/** A long run of slow lists takes at most a fifth of the time. */
const REST_FACTOR = 5;

/** Lists the routes at the start, in each period, and when asked. Callers who ask together share one list. */
export class Lister {
  /** Set while lists fail. */
  failure: (Retry & { readonly message: string }) | undefined;
  private readonly queue: SyncQueue;
  private askedFor = Infinity;
  private recheckAt = -Infinity;
  private paidUntil = -Infinity;

  constructor(
    private readonly cloud: CloudRoutes,
    private readonly table: RouteTable,
    private readonly lists: Counter,
    private readonly leader: LeaderContext,
    /** Answers whether the list calls for a change. */
    private readonly onListed: (hasShrunk: boolean) => boolean,
  ) {
    this.queue = leader.queue({
      noun: 'lists of routes',
      concurrency: 1,
      throttle: leader.throttle('routes'),
      due: () => (this.dueAt <= leader.clock.now() ? 'high' : this.dueAt),
      work: () => this.list(),
    });
    this.queue.wake(KEY);
  }

  ask(at: number): void {
    if (at >= this.askedFor) return;
    this.askedFor = at;
    this.queue.wake(KEY);
  }

  private get dueAt(): number {
    const askedAt = Math.max(this.askedFor, this.paidUntil - BURST * INTERVAL_MS);
    return this.failure?.at ?? Math.min(askedAt, this.recheckAt);
  }

  private async list(): Promise<void> {
    const { cloud, table, lists, leader, onListed } = this;
    const { clock, log } = leader;
    const startedAt = clock.now();
    const trigger = startedAt < this.recheckAt ? 'node_change' : 'periodic';
    const store = table.willList();
    // What is asked for from now on needs a later list.
    this.askedFor = Infinity;
    const result = await cloud.list();
    const now = clock.now();
    if (!(result instanceof Map)) {
      this.failure = { ...leader.nextRetry(this.failure, result.afterMs), message: result.message };
      lists.inc({ trigger, outcome: 'error' });
      if (result.outcome !== 'pending' && !leader.isInterrupted)
        log.error({ error: result.message, ...result.details }, "Could not list the cloud's routes");
      return;
    }
    if (trigger === 'node_change') {
      const costMs = Math.max(INTERVAL_MS, (now - startedAt) * REST_FACTOR);
      this.paidUntil = Math.max(this.paidUntil, startedAt) + Math.min(costMs, 2 * BURST * INTERVAL_MS);
    }
    this.failure = undefined;
    this.recheckAt = now + table.periodMs;
    lists.inc({ trigger, outcome: onListed(store(result)) ? 'changed' : 'noop' });
  }
}
