import type { Instances } from '../../contract/cloud.js';
import type { Controller } from '../../kernel/controller.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { DryRunSection, PreviewRow } from '../../kernel/preview.js';
import type { Watch } from '../../kube/informer.js';
import type { NodeCaches } from '../instances/node-caches.js';
import { nodeSection } from '../instances/node-facts.js';
import { NODE_LIFECYCLE_CONTROLLER } from '../names.js';
import type { Settings } from '../settings.js';
import { LifecycleMetrics } from './metrics.js';
import { Monitor } from './monitor.js';
import { type LifecycleObservation, plan } from './plan.js';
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

  constructor(
    private readonly instances: Instances,
    private readonly caches: NodeCaches,
    private readonly settings: Settings,
    kernel: Kernel,
  ) {
    this.metrics = new LifecycleMetrics(kernel.metrics);
    this.watches = [caches.watch];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { instances, caches, settings, metrics } = this;
    const { clock, log } = leader;
    const monitor = new Monitor(instances, caches, settings, leader, (name, answer) => {
      metrics.answered(answer);
      reconciler.review(name);
    });
    const reconciler: LifecycleReconciler = new LifecycleReconciler(caches, monitor, metrics, leader);
    metrics.held.from(() => leader.reporter.holdsByCause(), leader.over);
    log.info({}, 'The cloud-node-lifecycle controller is running');
    leader.every(settings.nodeMonitorPeriodMs, () => {
      const startedAt = clock.now();
      void monitor.pass().then(() => metrics.passSeconds.observe((clock.now() - startedAt) / 1000));
    });
    await leader.drainOnStop();
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { instances, caches, settings } = this;
    const monitor = new Monitor(instances, caches, settings, leader);
    await monitor.pass(Infinity);
    const rows = [];
    for (const facts of caches.nodes.all()) {
      if (plan(monitor.observe(facts)).kind === 'read-lease') await monitor.readLease(facts.node);
      rows.push({ name: facts.node.name, ...this.preview(monitor.observe(facts)) });
    }
    return nodeSection('cloudNodeLifecycle', 'Stopped and absent machines', rows);
  }

  private preview(observed: LifecycleObservation): PreviewRow {
    const { facts, status, reachedLimit, now } = observed;
    const excluded = this.caches.memory.whyExcluded(facts);
    if (excluded) return { action: 'skip', reason: excluded };
    if (status?.failure) return { action: 'error', reason: status.failure.message };
    // A long dry run must not let its answers lapse.
    const action = plan({ ...observed, now: status?.askedAt ?? now });
    if (action.kind === 'hold') return { action: 'hold', reason: action.hold.message };
    if (action.kind === 'untaint') return { action: 'untaint', reason: 'it is Ready' };
    if (action.kind === 'taint' || action.kind === 'delete')
      return { action: action.kind, reason: `its machine is ${status?.state}` };
    if (action.kind !== 'wait') return { action: 'none', reason: '' };
    if (reachedLimit === 0)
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
