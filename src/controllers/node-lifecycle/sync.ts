import { ApiError } from '../../kube/api.js';
import type { StoredNode } from '../../kube/node.js';
import type { Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { SyncQueue } from '../../kernel/sync-queue.js';
import { finishesWithin } from '../../util/clock.js';
import { describeError } from '../../util/error-text.js';
import type { InstanceMemory } from '../instances/instance-memory.js';
import type { Lookups } from '../instances/lookups.js';
import type { NodeReporter } from '../instances/node-reporter.js';
import { keepsChanging, MAX_WRITE_ATTEMPTS, NodeWriter } from '../instances/node-writer.js';
import { retryDelayMs } from '../instances/retry.js';
import { factsOf, type MonitoredNode, type MonitoredNodes, SHUTDOWN_TAINT } from './cache.js';
import { DeletionBudget } from './deletion-budget.js';
import { type Evidence, notDeleted } from './evidence.js';
import type { LifecycleMetrics } from './metrics.js';
import { type Action, plan } from './plan.js';
import type { Settings } from '../settings.js';

export interface LifecycleSyncParts {
  readonly nodes: MonitoredNodes;
  readonly memory: InstanceMemory;
  readonly lookups: Lookups;
  readonly reporter: NodeReporter;
  readonly metrics: LifecycleMetrics;
  readonly settings: Settings;
  readonly leader: LeaderContext;
  readonly kernel: Kernel;
}

const CONCURRENCY = 8;
const RETRY = { initialMs: 1000, maxMs: 60_000 };
/** Gives the watch time to show a write, before the cache can call for it again. */
const WATCH_LAG_MS = 5000;
/** A Ready Node loses its taint even if the cloud does not say whose it is. */
const OWNER_PATIENCE_MS = 2000;

/** Taints, untaints and deletes Nodes. Each write is planned again from the Node as the API server has it then. */
export class LifecycleSync {
  private readonly queue: SyncQueue;
  private readonly writer: NodeWriter;
  private readonly budget: DeletionBudget;

  constructor(private readonly parts: LifecycleSyncParts) {
    const { nodes, settings, leader, kernel } = parts;
    this.writer = new NodeWriter(leader.api);
    this.budget = new DeletionBudget(settings.maxNotFoundDeletions, () => nodes.byName.size, kernel.clock);
    this.queue = leader.queue({
      noun: 'Nodes',
      concurrency: CONCURRENCY,
      due: (name) => {
        const monitored = nodes.byName.get(name);
        const action = monitored && this.plan(monitored);
        if (!action) return Infinity;
        if (monitored.writeAt > kernel.clock.now()) return monitored.writeAt;
        return action.kind === 'untaint' ? 'high' : 'normal';
      },
      work: (name) => this.work(name),
    });
  }

  wake(name: string): void {
    this.queue.wake(name);
  }

  private plan(monitored: MonitoredNode, facts = monitored.facts): Action | undefined {
    const { memory, kernel } = this.parts;
    const isUnmanaged = memory.isUnmanaged(facts.node) ?? false;
    return plan({
      facts,
      judged: monitored.facts,
      order: monitored.inquiry?.order,
      isUnmanaged,
      now: kernel.clock.now(),
    });
  }

  private async work(name: string): Promise<void> {
    const { nodes, reporter, leader, kernel } = this.parts;
    leader.events.holdBack(this.queue.depth > 0);
    const monitored = nodes.byName.get(name);
    const action = monitored && this.plan(monitored);
    if (!action) return;
    const isCapped = action.kind === 'delete' && action.evidence === 'not-found';
    const refund = isCapped ? this.budget.take() : undefined;
    if (isCapped && !refund) return this.holdBack(monitored);
    if (monitored.inquiry) monitored.inquiry.hold = undefined;
    monitored.writeAt = kernel.clock.now() + WATCH_LAG_MS;
    try {
      if (!(await this.carryOut(monitored, action))) refund?.();
      monitored.writeFailures = 0;
    } catch (error) {
      // After any other error the Node may have been deleted all the same.
      if (error instanceof ApiError && error.status < 500) refund?.();
      monitored.writeAt = kernel.clock.now() + retryDelayMs(RETRY, ++monitored.writeFailures);
      const [reason, what] =
        action.kind === 'delete'
          ? ['DeletingNodeFailed', `Failed deleting node ${name}`]
          : [
              'FailedToUpdateNode',
              `Cannot ${action.kind === 'taint' ? 'add' : 'remove'} the taint ${SHUTDOWN_TAINT}`,
            ];
      reporter.warn(monitored.facts.node, monitored, reason, {
        cause: reason,
        message: `${what}: ${describeError(error)}`,
      });
    }
  }

  /** Answers false if, on a fresh look at the Node, the action is no longer called for. */
  private async carryOut(monitored: MonitoredNode, action: Action): Promise<boolean> {
    const isStillDue = (stored: StoredNode): boolean => {
      const due = this.plan(monitored, factsOf(stored));
      if (due?.kind === 'delete' && action.kind === 'delete') return due.evidence === action.evidence;
      return due?.kind === action.kind;
    };
    const { memory, lookups, kernel } = this.parts;
    const { node } = monitored.facts;
    if (!memory.historyOf(node)) await finishesWithin(kernel.clock, OWNER_PATIENCE_MS, lookups.ask(node));
    let stored = await this.writer.read(node);
    for (let attempt = 0; stored && isStillDue(stored); attempt++) {
      if (attempt === MAX_WRITE_ATTEMPTS) throw keepsChanging();
      if (action.kind === 'delete') {
        if (await this.writer.delete(stored.metadata))
          return this.announceDeletion(monitored, action.evidence);
        stored = await this.writer.read(stored.metadata);
        continue;
      }
      const taints = stored.spec?.taints?.filter(({ key }) => key !== SHUTDOWN_TAINT) ?? [];
      if (action.kind === 'taint') taints.push({ key: SHUTDOWN_TAINT, effect: 'NoSchedule' });
      const result = await this.writer.edit(stored.metadata, { taints });
      if (result.isApplied) {
        const message =
          action.kind === 'taint'
            ? 'Tainted a Node whose machine is stopped'
            : 'Removed the shutdown taint from a Ready Node';
        kernel.log.info({ node: stored.metadata.name }, message);
        return true;
      }
      stored = result.node;
    }
    return false;
  }

  private announceDeletion({ facts: { node } }: MonitoredNode, evidence: Evidence): true {
    const { metrics, reporter } = this.parts;
    metrics.deletions.inc({ evidence });
    const message = `Deleting node ${node.name} because it does not exist in the cloud provider`;
    reporter.record(
      node,
      { type: 'Normal', reason: 'DeletingNode', message },
      { providerID: node.providerID, evidence },
    );
    return true;
  }

  /** The next answer of the cloud gives the order again. */
  private holdBack({ facts, inquiry }: MonitoredNode): void {
    if (!inquiry) return;
    const message =
      `at most ${this.budget.limit} Nodes that the cloud cannot find may be deleted in a minute. ` +
      'The flag --max-not-found-deletions sets that limit';
    inquiry.order = undefined;
    inquiry.hold = { cause: 'rate_limit', message };
    this.parts.reporter.warn(facts.node, inquiry, 'NodeNotDeleted', notDeleted(inquiry.hold));
  }
}
