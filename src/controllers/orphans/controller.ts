import type { Counter } from 'prom-client';
import { z } from 'zod';
import { SERVICES } from '../../kube/api.js';
import type { Controller, Kernel } from '../../kernel/controller.js';
import type { DryRunSection } from '../../kernel/preview.js';
import type { Reading } from '../../kernel/metrics.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Inventory } from '../../contract/cloud.js';
import { backoffMs } from '../../util/backoff.js';
import { untilAborted } from '../../util/clock.js';
import { describeError, publishable } from '../../util/error-text.js';
import { formatTable } from '../../util/table.js';
import { describeIssues } from '../../util/validation.js';
import type { Verdict } from '../../util/verdict.js';
import type { StoredService } from '../service/cache/stored.js';
import type { LoadBalancerController } from '../service/controller.js';
import type { Settings } from '../settings.js';
import { graceEnds, identityOf, type Listed, type Policy, refusalOf, type Survey } from './plan.js';
import { survey } from './survey.js';

const KEY = 'the inventory';
const MAX_LOGGED = 100;
const listSchema = z.array(z.object({ id: z.string().min(1), serviceUID: z.string() }));

class CallError extends Error {
  constructor(readonly verdict: Exclude<Verdict, { outcome: 'done' }>) {
    super(verdict.message);
  }
}

/** Finds load balancers whose Service no longer exists. It runs wherever the service controller does. */
export class OrphanController implements Controller {
  readonly name = 'orphans';
  readonly watches = [];
  private readonly policy: Policy;
  private readonly metrics: {
    readonly orphans: Reading;
    readonly refused: Reading;
    readonly deleted: Counter;
  };
  private found = new Set<string>();
  private isRefusing = false;
  private deleteAt = new Map<string, number>();
  private nextLookAt = -Infinity;
  private failures = 0;
  private followsDeletion = false;

  constructor(
    private readonly inventory: Inventory,
    private readonly services: LoadBalancerController | undefined,
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    const { metrics } = kernel;
    this.policy = { ...settings, canDelete: inventory.ensureDeleted !== undefined };
    this.metrics = {
      orphans: metrics.reading(
        'kube_ccm_orphaned_load_balancers',
        'Load balancers whose Service no longer exists.',
      ),
      refused: metrics.reading(
        'kube_ccm_orphan_deletion_refused',
        '1 while orphans are not deleted although the policy is delete.',
      ),
      deleted: metrics.counter(
        'kube_ccm_orphans_deleted_total',
        'Orphaned load balancers that were deleted.',
      ),
    };
  }

  async run(leader: LeaderContext): Promise<void> {
    // The inventory may use what the provider's initialize sets up.
    await Promise.race([this.services?.serving, untilAborted(leader.stopping)]);
    if (leader.stopping.aborted) return;
    this.metrics.orphans.from(() => this.found.size, leader.over);
    this.metrics.refused.from(() => Number(this.isRefusing), leader.over);
    const queue = leader.queue({
      noun: 'looks for orphans',
      concurrency: 1,
      throttle: leader.throttle('inventory'),
      due: () => (this.kernel.clock.now() >= this.nextLookAt ? 'normal' : this.nextLookAt),
      work: () => this.sweep(leader),
    });
    queue.wake(KEY);
    const drained = leader.drainOnStop();
    this.services?.closeAfter(drained);
    await drained;
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    let found: Survey;
    try {
      found = await this.survey(leader);
    } catch (error) {
      const orphansError = describeError(error);
      return {
        data: { orphansError },
        text: `Cannot look for orphans: ${orphansError}\n`,
        isIncomplete: true,
      };
    }
    const refusal = refusalOf(found, this.policy);
    const mayDelete = this.policy.orphanPolicy === 'delete' && !refusal;
    const reason = `its Service does not exist${mayDelete ? ', so it goes after the grace period' : ''}`;
    const orphans = [
      ...found.orphans.map((entry) => ({
        ...entry,
        action: mayDelete ? 'delete' : 'report',
        reason: refusal ? `${reason}; it is kept because ${refusal}` : reason,
      })),
      ...found.adopted.map(({ by, ...entry }) => ({
        ...entry,
        action: 'keep',
        reason: `the Service ${by} names it`,
      })),
    ];
    const rows = orphans.map(({ id, serviceUID, action, reason }) =>
      [id, serviceUID, action, reason].map(publishable),
    );
    const text =
      rows.length > 0
        ? formatTable([['ORPHAN', 'SERVICE UID', 'ACTION', 'DETAILS'], ...rows])
        : 'No load balancer is an orphan.\n';
    return { data: { orphans }, text };
  }

  private async sweep(leader: LeaderContext): Promise<void> {
    const { clock, log, random } = this.kernel;
    const { resyncPeriodMs, minBackoffMs: initialMs, maxBackoffMs: maxMs } = this.settings;
    const startedAt = clock.now();
    try {
      const found = await this.survey(leader);
      this.report(found);
      this.deleteAt = graceEnds(this.deleteAt, found, this.policy, clock.now());
      this.failures = 0;
      // Only a look that began after the grace period counts as the second one.
      const due = found.orphans.find(
        (entry) => (this.deleteAt.get(identityOf(entry)) ?? Infinity) <= startedAt,
      );
      this.followsDeletion = due !== undefined;
      // Each deletion gets a look of its own, because a Service may claim the next orphan meanwhile.
      if (due) await this.delete(leader, due);
      this.nextLookAt = [...this.deleteAt.values()].reduce(
        (first, at) => Math.min(first, at),
        clock.now() + (resyncPeriodMs || Infinity),
      );
    } catch (error) {
      const verdict = error instanceof CallError ? error.verdict : undefined;
      const waitMs =
        verdict?.outcome === 'pending'
          ? verdict.afterMs
          : backoffMs({ initialMs, maxMs }, ++this.failures, random);
      this.nextLookAt = clock.now() + waitMs;
      const details = verdict?.outcome === 'failed' && verdict.details;
      if (!leader.stopping.aborted)
        log.warn(
          { error: describeError(error), ...details, retryInMs: waitMs },
          'Could not sweep for orphaned load balancers',
        );
    }
  }

  private survey(leader: LeaderContext): Promise<Survey> {
    const ignore = (): void => undefined;
    return survey({
      listInventory: () => this.listInventory(leader),
      eachService: (put) =>
        this.kernel.list<StoredService>(
          { resource: SERVICES, cache: { put, remove: ignore, retainOnly: ignore } },
          leader.stopping,
        ),
      trackedUids: () => this.services?.trackedUids() ?? [],
      lockKeysOf: (service) => this.services?.lockKeysOf(service) ?? [],
    });
  }

  private async listInventory(leader: LeaderContext): Promise<Listed[]> {
    let listed: Listed[] = [];
    const verdict = await leader.calls('inventory').read('list_load_balancers', async (signal) => {
      const result = listSchema.safeParse(await this.inventory.list(leader.context(signal)));
      if (!result.success)
        throw new Error(`the inventory returned a bad list: ${describeIssues(result.error)}`);
      listed = result.data;
    });
    if (verdict.outcome !== 'done') throw new CallError(verdict);
    return listed;
  }

  private report(found: Survey): void {
    const { log } = this.kernel;
    const { orphans, adopted } = found;
    const fieldsOf = ({ id, serviceUID }: Listed): object => ({
      id: publishable(id),
      serviceUID: publishable(serviceUID),
    });
    const news = orphans.filter((entry) => !this.followsDeletion || !this.found.has(identityOf(entry)));
    for (const entry of news.slice(0, MAX_LOGGED))
      log.warn(fieldsOf(entry), 'Found an orphan: a load balancer whose Service no longer exists');
    if (news.length > MAX_LOGGED)
      log.warn({ count: news.length - MAX_LOGGED }, 'Found more orphans; --dry-run lists them all');
    for (const entry of adopted.slice(0, MAX_LOGGED))
      log.info(
        { ...fieldsOf(entry), service: entry.by },
        'Keeping a load balancer whose first Service is gone, because another names it',
      );
    const refusal = orphans.length > 0 ? refusalOf(found, this.policy) : undefined;
    if (refusal) log.error(`Refusing to delete orphaned load balancers: ${refusal}`);
    this.found = new Set(orphans.map(identityOf));
    this.isRefusing = refusal !== undefined;
  }

  private async delete(leader: LeaderContext, loadBalancer: Listed): Promise<void> {
    const { log, clock } = this.kernel;
    const [id, identity] = [publishable(loadBalancer.id), identityOf(loadBalancer)];
    if (leader.stopping.aborted) return;
    const verdict = await leader.calls('inventory').run('delete_orphan', async (signal) => {
      await this.inventory.ensureDeleted?.({ ...leader.context(signal), loadBalancer: { ...loadBalancer } });
    });
    if (verdict.outcome !== 'done') {
      const retryInMs = verdict.outcome === 'pending' ? verdict.afterMs : this.settings.maxBackoffMs;
      // Its turn is put off, so that it does not stop the others.
      this.deleteAt.set(identity, clock.now() + retryInMs);
      return log.warn(
        { id, error: verdict.message, retryInMs },
        'Could not delete an orphaned load balancer',
      );
    }
    log.warn({ id }, 'Deleted an orphaned load balancer');
    this.metrics.deleted.inc();
    this.found.delete(identity);
    this.deleteAt.delete(identity);
  }
}
