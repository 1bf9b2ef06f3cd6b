import type { Instances } from '../../contract/cloud.js';
import type { Controller } from '../../kernel/controller.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { DryRunSection, PreviewRow } from '../../kernel/preview.js';
import type { Watch } from '../../kube/informer.js';
import { Lookups } from '../instances/lookups.js';
import type { NodeCaches } from '../instances/node-caches.js';
import { type NodeFacts, nodeSection } from '../instances/node-facts.js';
import { NODE_LIFECYCLE_CONTROLLER } from '../names.js';
import type { Settings } from '../settings.js';
import { DeletionLimit } from './deletion-limit.js';
import { LifecycleMetrics } from './metrics.js';
import { Monitor } from './monitor.js';
import { type LifecycleAction, plan } from './plan.js';
import { LifecycleReconciler } from './reconciler.js';

/** Taints the Node of a stopped machine, and deletes the Node of a machine that is gone. */
export class NodeLifecycleController implements Controller {
  readonly name = NODE_LIFECYCLE_CONTROLLER;
  readonly identity = {
    alias: 'cloud-node-lifecycle',
    eventSource: NODE_LIFECYCLE_CONTROLLER,
    serviceAccount: 'node-controller',
  };
  readonly watches: readonly Watch[];
  private readonly metrics: LifecycleMetrics;
  private readonly limit: DeletionLimit;

  constructor(
    private readonly instances: Instances,
    private readonly caches: NodeCaches,
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    this.metrics = new LifecycleMetrics(kernel.metrics);
    this.limit = new DeletionLimit(settings.maxNotFoundDeletions, caches.nodes, kernel.clock);
    this.watches = [caches.watch];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { instances, caches, limit, metrics, kernel } = this;
    const periodMs = this.settings.nodeMonitorPeriodMs;
    const lookups = new Lookups({ instances, memory: caches.memory, leader, kernel });
    const monitor: Monitor = new Monitor({
      caches,
      lookups,
      periodMs,
      kernel,
      onAnswer(name, answer) {
        metrics.answered(answer);
        reconciler.review(name);
      },
    });
    const planFor = (facts: NodeFacts): LifecycleAction => this.plan(facts, monitor);
    const reconciler = new LifecycleReconciler({
      caches,
      lookups,
      monitor,
      limit,
      planFor,
      metrics,
      leader,
      kernel,
    });
    metrics.held.from(() => leader.reporter.holdsByCause(), leader.over);
    kernel.log.info({}, 'The cloud-node-lifecycle controller is running');
    leader.every(periodMs, () => {
      const startedAt = kernel.clock.now();
      void monitor.pass().then(() => metrics.passSeconds.observe((kernel.clock.now() - startedAt) / 1000));
    });
    await leader.drainOnStop();
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { instances, caches, settings, kernel } = this;
    const lookups = new Lookups({ instances, memory: caches.memory, leader, kernel });
    const monitor = new Monitor({ caches, lookups, periodMs: settings.nodeMonitorPeriodMs, kernel });
    await monitor.pass(Infinity);
    const rows = [];
    for (const facts of caches.nodes.all()) {
      if (this.plan(facts, monitor).kind === 'read-lease') await monitor.readLease(facts.node);
      rows.push({ name: facts.node.name, ...this.preview(facts, monitor) });
    }
    return nodeSection('cloudNodeLifecycle', 'Stopped and absent machines', rows);
  }

  private plan(facts: NodeFacts, monitor: Monitor, now = this.kernel.clock.now()): LifecycleAction {
    const status = monitor.statusOf(facts.node.name);
    const history = this.caches.memory.historyOf(facts.node);
    return plan({ facts, status, history, reachedLimit: this.limit.reached, now });
  }

  private preview(facts: NodeFacts, monitor: Monitor): PreviewRow {
    const excluded = this.caches.memory.whyExcluded(facts);
    if (excluded) return { action: 'skip', reason: excluded };
    const status = monitor.statusOf(facts.node.name);
    if (status?.failure) return { action: 'error', reason: status.failure.message };
    // A long dry run must not let its answers lapse.
    const action = this.plan(facts, monitor, status?.askedAt);
    if (action.kind === 'hold') return { action: 'hold', reason: action.hold.message };
    if (action.kind === 'untaint') return { action: 'untaint', reason: 'it is Ready' };
    if (action.kind === 'taint' || action.kind === 'delete')
      return { action: action.kind, reason: `its machine is ${status?.state}` };
    if (action.kind !== 'wait') return { action: 'none', reason: '' };
    if (this.limit.reached === 0)
      return {
        action: 'hold',
        reason: 'the cloud cannot find its machine, but --max-not-found-deletions is 0',
      };
    const seconds = Math.round(action.remainingMs / 1000);
    return {
      action: 'wait',
      reason: `the cloud cannot find its machine; it is deleted if that lasts ${seconds}s`,
    };
  }
}
