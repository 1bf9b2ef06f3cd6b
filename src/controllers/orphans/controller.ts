import type { Counter } from 'prom-client';
import { z } from 'zod';
import type { Inventory } from '../../contract/cloud.js';
import type { Controller } from '../../kernel/controller.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Reading } from '../../kernel/metrics.js';
import { type DryRunSection, failedSection, previewSection } from '../../kernel/preview.js';
import { DONE, type Result } from '../../kernel/reconcile-queue.js';
import { View } from '../../kernel/view.js';
import { SERVICES } from '../../kube/api.js';
import type { Watch } from '../../kube/informer.js';
import { untilAborted } from '../../util/clock.js';
import { publishable } from '../../util/error-text.js';
import { KeyedTimers } from '../../util/keyed-timers.js';
import { describeIssues } from '../../util/validation.js';
import { type Failure, verdictOn } from '../../util/verdict.js';
import { hasCleanupFinalizer } from '../service/cache/ownership.js';
import type { StoredService } from '../service/cache/stored.js';
import type { Settings } from '../settings.js';
import { look } from './look.js';
import { identityOf, type Listed, type Look, plan, type Policy, refusalOf, type Row } from './plan.js';

/** The inventory may use what the provider's initialize sets up. */
export interface OpenProvider {
  readonly initialized: Promise<void>;
  closeAfter(work: Promise<unknown>): void;
  lockKeysOf(service: StoredService): readonly string[];
}

/** The other keys are the orphans whose grace period has ended. */
const SWEEP = 'the inventory';
const MAX_LOGGED = 100;
const listSchema = z.array(z.object({ id: z.string().min(1), serviceUID: z.string() }));

/** Finds load balancers that no Service asks for. It runs wherever the service controller does. */
export class OrphanController implements Controller {
  readonly name = 'orphans';
  readonly watches: readonly Watch[];
  /** The UID of each Service whose finalizer sees to its load balancer. */
  private readonly owners = new View<StoredService, string | undefined>((service) =>
    hasCleanupFinalizer(service) ? service.metadata.uid : undefined,
  );
  private readonly policy: Policy;
  private readonly metrics: {
    readonly orphans: Reading;
    readonly refused: Reading;
    readonly deleted: Counter;
  };
  /** The last plan, by identity. */
  private rows = new Map<string, Row>();
  private isRefusing = false;

  constructor(
    private readonly inventory: Inventory,
    private readonly provider: OpenProvider | undefined,
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    const { metrics } = kernel;
    this.watches = [kernel.watch({ resource: SERVICES, cache: this.owners })];
    this.policy = { ...settings, canDelete: inventory.ensureDeleted !== undefined };
    this.metrics = {
      orphans: metrics.reading(
        'kube_ccm_orphaned_load_balancers',
        'Load balancers that no Service asks for.',
      ),
      refused: metrics.reading('kube_ccm_orphan_deletion_refused', '1 while the policy delete is refused.'),
      deleted: metrics.counter('kube_ccm_orphans_deleted_total', 'Orphans that were deleted.'),
    };
  }

  async run(leader: LeaderContext): Promise<void> {
    const { settings, kernel } = this;
    await Promise.race([this.provider?.initialized, untilAborted(leader.stopping)]);
    if (leader.stopping.aborted) return;
    const countOrphans = (): number =>
      [...this.rows.values()].filter(({ action }) => action !== 'keep').length;
    this.metrics.orphans.from(countOrphans, leader.over);
    this.metrics.refused.from(() => Number(this.isRefusing), leader.over);
    const graceEnds = new KeyedTimers(kernel.clock, (identity) => queue.add(identity), leader.stopping);
    const queue = leader.reconcileQueue({
      noun: 'looks for orphans',
      concurrency: 1,
      throttle: leader.throttle('inventory'),
      reconcile: async (key, { freeSlot }) => {
        const result = await this.reconcile(key, leader, freeSlot);
        for (const [identity, { deleteAt }] of this.rows)
          if (deleteAt !== undefined && (identity !== key || result === DONE))
            graceEnds.set(identity, deleteAt);
        return result;
      },
    });
    // A list that lacks an owner may follow a restore of etcd.
    this.owners.follow(({ old, entry, isWatched }) => old && !entry && !isWatched && queue.changed(SWEEP));
    if (settings.resyncPeriodMs > 0) leader.every(settings.resyncPeriodMs, () => queue.add(SWEEP));
    else queue.add(SWEEP);
    const drained = leader.drainOnStop();
    this.provider?.closeAfter(drained);
    await drained;
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const found = await this.look(leader);
    if ('outcome' in found) return failedSection(this.name, found.message);
    const rows = plan(found, this.policy, new Map(), 0);
    return previewSection(
      {
        key: 'orphans',
        summary: () => (rows.length > 0 ? 'Orphans:' : 'No load balancer is an orphan.'),
        columns: { ORPHAN: 'id', 'SERVICE UID': 'serviceUID', ACTION: 'action', DETAILS: 'reason' },
      },
      rows.map(({ id, serviceUID, action, reason }) => ({ id, serviceUID, action, reason })),
    );
  }

  /** Each deletion gets a look of its own, because a Service may claim the next orphan meanwhile. */
  private async reconcile(key: string, leader: LeaderContext, freeSlot: () => void): Promise<Result> {
    const { clock } = this.kernel;
    const startedAt = clock.now();
    const found = await this.look(leader);
    if ('outcome' in found) return this.failed(leader, 'Could not sweep for orphaned load balancers', found);
    this.report(leader, found, plan(found, this.policy, this.rows, clock.now()), key === SWEEP);
    const row = this.rows.get(key);
    if (!row || (row.deleteAt ?? Infinity) > startedAt || leader.stopping.aborted) return DONE;

    const { id, serviceUID } = row;
    const log = this.kernel.log.child({ id: publishable(id) });
    const onDeadline = (error: string): void => {
      log.warn({ error }, 'The deletion of an orphaned load balancer hangs');
      freeSlot();
    };
    const remove = async (signal: AbortSignal): Promise<void> =>
      this.inventory.ensureDeleted?.({ ...leader.context(signal), loadBalancer: { id, serviceUID } });
    const verdict = await leader.calls('inventory').run('delete_orphan', remove, { log, onDeadline });
    if (verdict.outcome !== 'done')
      return this.failed(leader, 'Could not delete an orphaned load balancer', verdict, log);
    log.warn('Deleted an orphaned load balancer');
    this.metrics.deleted.inc();
    this.rows.delete(key);
    return DONE;
  }

  private async look(leader: LeaderContext): Promise<Look | Failure> {
    const ignore = (): void => undefined;
    let failure: Failure | undefined;
    const listInventory = async (): Promise<Listed[]> => {
      const verdict = await leader.calls('inventory').read('list_load_balancers', async (signal) => {
        const result = listSchema.safeParse(await this.inventory.list(leader.context(signal)));
        if (!result.success)
          throw new Error(`the inventory returned a bad list: ${describeIssues(result.error)}`);
        return result.data;
      });
      if (verdict.outcome === 'done') return verdict.value;
      failure = verdict;
      throw new Error(verdict.message);
    };
    return look({
      listInventory,
      eachService: (put) =>
        this.kernel.list(
          { resource: SERVICES, cache: { put, remove: ignore, retainOnly: ignore } },
          leader.stopping,
        ),
      ownerUids: () => this.owners.all().filter((uid) => uid !== undefined),
      lockKeysOf: (service) => this.provider?.lockKeysOf(service) ?? [],
    }).catch((error: unknown) => failure ?? verdictOn(error));
  }

  private failed(leader: LeaderContext, text: string, verdict: Failure, log = this.kernel.log): Result {
    if (!leader.stopping.aborted) log.warn({ error: verdict.message, ...verdict.details }, text);
    return { kind: 'failed', retryAfterMs: verdict.afterMs };
  }

  /** A sweep tells of all. The look before a deletion tells only of what is new. */
  private report({ reporter }: LeaderContext, found: Look, rows: readonly Row[], isSweep: boolean): void {
    const { log } = this.kernel;
    const news = rows.filter((row) => isSweep || !this.rows.has(identityOf(row)));
    for (const { id, serviceUID, action, reason } of news.slice(0, MAX_LOGGED)) {
      const fields = { id: publishable(id), serviceUID: publishable(serviceUID) };
      if (action === 'keep') log.info(fields, `Keeping a load balancer, because ${reason}`);
      else log.warn(fields, `Found an orphaned load balancer: ${reason}`);
    }
    if (news.length > MAX_LOGGED)
      log.warn({ count: news.length - MAX_LOGGED }, 'Found more orphans; --dry-run lists them all');
    this.rows = new Map(rows.map((row) => [identityOf(row), row]));
    reporter.releaseAllBut(new Set(rows.map(({ id }) => id)));
    for (const { id, hold } of rows) reporter.hold(id, hold);
    const refusal = rows.some(({ hold }) => hold) ? refusalOf(found, this.policy) : undefined;
    if (refusal) log.error(`Refusing to delete orphaned load balancers: ${refusal.message}`);
    this.isRefusing = refusal !== undefined;
  }
}
