import type { Watch } from '../../kube/informer.js';
import type { Controller, DryRunSection, Toolkit } from '../../kernel/controller.js';
import type { Shift } from '../../kernel/shift.js';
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
import type { NodeLifecycleSettings } from './settings.js';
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
    private readonly settings: NodeLifecycleSettings,
    private readonly toolkit: Toolkit,
  ) {
    this.metrics = new LifecycleMetrics(toolkit.metrics);
    this.memory = instanceMemoryOf(toolkit);
    this.nodes = new MonitoredNodes(instances.nodeAnnotations, toolkit.clock, this.wake);
    this.watches = [toolkit.nodes.subscribe(this.nodes)];
  }

  async run(shift: Shift): Promise<void> {
    const { instances, nodes, memory, metrics, settings, toolkit, wake } = this;
    const parts = { nodes, memory, settings, toolkit, reporter: new NodeReporter(shift, toolkit) };
    const lookups = new Lookups({ instances, shift, toolkit });
    const monitor = new Monitor({ ...parts, lookups, wake });
    this.running = { lookups, sync: new LifecycleSync({ ...parts, lookups, metrics, shift }) };
    metrics.follow(nodes, shift.over);
    for (const name of nodes.byName.keys()) wake(name);
    toolkit.log.info({}, 'The cloud-node-lifecycle controller is running');
    await repeatUntilDrained(shift, toolkit.clock, settings.nodeMonitorPeriodMs, () => monitor.pass());
  }

  dryRun(shift: Shift): Promise<DryRunSection> {
    const { instances, nodes, memory, settings, toolkit } = this;
    return dryRun({ nodes, memory, settings, lookups: new Lookups({ instances, shift, toolkit }) });
  }

  busyWith(): string[] {
    return this.running?.lookups.busyWith() ?? [];
  }

  private readonly wake = (name: string): void => this.running?.sync.wake(name);
}
