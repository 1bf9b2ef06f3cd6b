import type { Watch } from '../../kube/informer.js';
import type { Controller, DryRunSection, Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Instances } from '../../contract/cloud.js';
import { type InstanceMemory, instanceMemoryOf } from '../instances/instance-memory.js';
import { Lookups } from '../instances/lookups.js';
import { NodeReporter } from '../instances/node-reporter.js';
import { repeatUntilDrained } from '../instances/repeat.js';
import { NODE_LIFECYCLE_CONTROLLER } from '../names.js';
import { MonitoredNodes } from './cache.js';
import { dryRun } from './dry-run.js';
import { LifecycleMetrics } from './metrics.js';
import { Monitor } from './monitor.js';
import type { Settings } from '../settings.js';
import { LifecycleSync } from './sync.js';

/** Taints the Node of a stopped machine, and deletes the Node of a machine that is gone. */
export class NodeLifecycleController implements Controller {
  readonly name = NODE_LIFECYCLE_CONTROLLER;
  readonly identity = {
    alias: 'cloud-node-lifecycle',
    eventSource: NODE_LIFECYCLE_CONTROLLER,
    serviceAccount: 'node-controller',
  };
  readonly watches: readonly Watch[];
  private readonly memory: InstanceMemory;
  private readonly nodes: MonitoredNodes;
  private readonly metrics: LifecycleMetrics;
  private running: { readonly lookups: Lookups; readonly sync: LifecycleSync } | undefined;

  constructor(
    private readonly instances: Instances,
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    this.metrics = new LifecycleMetrics(kernel.metrics);
    this.memory = instanceMemoryOf(kernel);
    this.nodes = new MonitoredNodes(instances.nodeAnnotations, kernel.clock, this.wake);
    this.watches = [kernel.nodes.subscribe(this.nodes)];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { instances, nodes, memory, metrics, settings, kernel, wake } = this;
    const parts = { nodes, memory, settings, kernel, reporter: new NodeReporter(leader, kernel) };
    const lookups = new Lookups({ instances, leader, kernel });
    const monitor = new Monitor({ ...parts, lookups, wake });
    this.running = { lookups, sync: new LifecycleSync({ ...parts, lookups, metrics, leader }) };
    metrics.follow(nodes, leader.over);
    for (const name of nodes.byName.keys()) wake(name);
    kernel.log.info({}, 'The cloud-node-lifecycle controller is running');
    await repeatUntilDrained(leader, kernel.clock, settings.nodeMonitorPeriodMs, () => monitor.pass());
  }

  dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { instances, nodes, memory, settings, kernel } = this;
    return dryRun({ nodes, memory, settings, lookups: new Lookups({ instances, leader, kernel }) });
  }

  busyWith(): string[] {
    return this.running?.lookups.busyWith() ?? [];
  }

  private readonly wake = (name: string): void => this.running?.sync.wake(name);
}
