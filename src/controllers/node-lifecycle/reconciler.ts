import type { CloudNode } from '../../contract/cloud.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import { DONE, type ReconcileQueue, type Result } from '../../kernel/reconcile-queue.js';
import { ApiError } from '../../kube/api.js';
import { finishesWithin } from '../../util/clock.js';
import { describeError } from '../../util/error-text.js';
import type { NodeCaches } from '../instances/node-caches.js';
import { type NodeFacts, subjectOf } from '../instances/node-facts.js';
import {
  keepsChanging,
  MAX_WRITE_ATTEMPTS,
  NodeWriter,
  type WriteOutcome,
} from '../instances/node-writer.js';
import type { LifecycleMetrics } from './metrics.js';
import type { Monitor } from './monitor.js';
import { hasShutdownTaint, type LifecycleAction, plan, SHUTDOWN_TAINT } from './plan.js';

const CONCURRENCY = 8;
const RETRY = { initialMs: 1000, maxMs: 60_000 };
/** A Ready Node loses its taint even if the cloud does not say whose it is. */
const OWNER_PATIENCE_MS = 2000;

const isWork = ({ kind }: LifecycleAction): boolean => kind !== 'none' && kind !== 'wait' && kind !== 'hold';

/** Taints, untaints and deletes Nodes. Each write is planned again from the Node as the API server has it then. */
export class LifecycleReconciler {
  private readonly queue: ReconcileQueue;
  private readonly writer: NodeWriter;

  constructor(
    private readonly caches: NodeCaches,
    private readonly monitor: Monitor,
    private readonly metrics: LifecycleMetrics,
    private readonly leader: LeaderContext,
  ) {
    this.writer = new NodeWriter(leader.api, caches.nodes);
    this.queue = leader.reconcileQueue({
      noun: 'Nodes',
      concurrency: CONCURRENCY,
      backoff: () => RETRY,
      reconcile: (name) => this.reconcile(name),
    });
    caches.nodes.follow(({ key, old, entry }) => {
      if (old?.isReady !== entry?.isReady) this.queue.forget(key);
      // A heartbeat of a Ready Node costs nothing.
      if (!old?.isReady || !entry?.isReady || hasShutdownTaint(entry)) this.review(key);
    });
  }

  /** Queues the Node if its plan calls for work, and otherwise reports whether it is held. */
  review(name: string): void {
    const { caches, monitor, leader } = this;
    const facts = caches.nodes.get(name);
    const action = facts && plan(monitor.observe(facts));
    if (action && isWork(action)) this.queue.add(name, action.kind === 'untaint' ? 'high' : 'normal');
    else if (facts && action?.kind === 'hold')
      leader.reporter.hold(name, action.hold, subjectOf(facts.node, action.reason));
    else leader.reporter.hold(name, undefined);
  }

  private async reconcile(name: string): Promise<Result> {
    const { caches, monitor, leader } = this;
    leader.events.holdBack(this.queue.depth > 0);
    const facts = caches.nodes.get(name);
    if (!facts) return DONE;
    try {
      if (await this.carryOut(facts.node)) leader.reporter.hold(name, undefined);
      else this.review(name);
      return DONE;
    } catch (error) {
      // The watch may show a deletion before its answer is lost.
      if (caches.nodes.get(name)?.node.uid !== facts.node.uid) return DONE;
      const [reason, what] =
        plan(monitor.observe(facts)).kind === 'delete'
          ? ['DeletingNodeFailed', `Failed deleting node ${name}`]
          : ['FailedToUpdateNode', `Cannot ${facts.isReady ? 'remove' : 'add'} the taint ${SHUTDOWN_TAINT}`];
      const hold = { cause: 'write_failed', message: `${what}: ${describeError(error)}` };
      leader.reporter.hold(name, hold, subjectOf(facts.node, reason));
      return { kind: 'failed' };
    }
  }

  /** Answers true if the Node was written or has gone, and false once the plan calls for nothing more. */
  private async carryOut(node: CloudNode): Promise<boolean> {
    const { caches, monitor, leader } = this;
    if (!caches.memory.historyOf(node))
      await finishesWithin(leader.clock, OWNER_PATIENCE_MS, monitor.lookups.ask(node));
    let isFresh = false;
    for (let writes = 0; writes < MAX_WRITE_ATTEMPTS;) {
      const facts = caches.nodes.get(node.name);
      if (facts?.node.uid !== node.uid) return false;
      const action = plan(monitor.observe(facts));
      if (!isWork(action)) return false;
      if (action.kind === 'read-lease') await monitor.readLease(node);
      else if (!isFresh) {
        if (!(isFresh = await this.writer.refresh(node))) return true;
      } else {
        writes++;
        const outcome = await (action.kind === 'delete'
          ? this.delete(facts, action.evidence)
          : this.toggleTaint(facts));
        if (outcome !== 'outdated') return true;
      }
    }
    throw keepsChanging();
  }

  private async toggleTaint(facts: NodeFacts): Promise<WriteOutcome> {
    const others = facts.taints.filter(({ key }) => key !== SHUTDOWN_TAINT);
    const [taints, message] = facts.isReady
      ? [others, 'Removed the shutdown taint from a Ready Node']
      : [
          [...others, { key: SHUTDOWN_TAINT, effect: 'NoSchedule' }],
          'Tainted a Node whose machine is stopped',
        ];
    const outcome = await this.writer.edit(facts, { taints });
    if (outcome === 'applied') this.leader.log.info({ node: facts.node.name }, message);
    return outcome;
  }

  private async delete(facts: NodeFacts, evidence: 'terminated' | 'not-found'): Promise<WriteOutcome> {
    const { monitor, metrics, leader } = this;
    const { name, providerID } = facts.node;
    const takeBack = evidence === 'not-found' ? monitor.limit.count() : undefined;
    const outcome = await this.writer.delete(facts).catch((error: unknown) => {
      // After any other error the Node may have been deleted all the same.
      if (error instanceof ApiError && error.status < 500) takeBack?.();
      throw error;
    });
    if (outcome !== 'applied') {
      takeBack?.();
      return outcome;
    }
    monitor.forget(facts.node);
    metrics.deletions.inc({ evidence });
    const { object, reason } = subjectOf(facts.node, 'DeletingNode');
    const message = `Deleting node ${name} because it does not exist in the cloud provider`;
    leader.reporter.record(object, { type: 'Normal', reason, message }, { providerID, evidence });
    return outcome;
  }
}
