import type { Watch } from '../../kube/informer.js';
import type { Controller, DryRunSection, Toolkit } from '../../kernel/controller.js';
import type { Shift } from '../../kernel/shift.js';
import type { Instances } from '../../contract/cloud.js';
import { type InstanceMemory, instanceMemoryOf } from '../instances/instance-memory.js';
import { Lookups } from '../instances/lookups.js';
import { repeatUntilDrained } from '../instances/repeat.js';
import { NODE_CONTROLLER } from '../names.js';
import { TrackedNodes } from './cache.js';
import { dryRun } from './dry-run.js';
import { NodeMetrics } from './metrics.js';
import type { NodeSettings } from './settings.js';
import { NodeSync } from './sync.js';

/** Gives each new Node its providerID, labels and addresses, removes its taint, and keeps its addresses current. */
export class NodeController implements Controller {
  readonly name = NODE_CONTROLLER;
  readonly identity = {
    alias: 'cloud-node',
    eventSource: NODE_CONTROLLER,
    serviceAccount: 'node-controller',
  };
  readonly watches: readonly Watch[];
  private readonly memory: InstanceMemory;
  private readonly nodes: TrackedNodes;
  private readonly metrics: NodeMetrics;
  private lookups: Lookups | undefined;
  private sync: NodeSync | undefined;

  constructor(
    private readonly instances: Instances,
    private readonly settings: NodeSettings,
    private readonly toolkit: Toolkit,
  ) {
    this.memory = instanceMemoryOf(toolkit);
    this.nodes = new TrackedNodes(instances.nodeAnnotations, (name) => this.sync?.wake(name));
    this.metrics = new NodeMetrics(toolkit.metrics);
    this.watches = [toolkit.nodes.subscribe(this.nodes)];
  }

  async run(shift: Shift): Promise<void> {
    const { nodes, memory, metrics, settings, toolkit } = this;
    const lookups = (this.lookups = this.newLookups(shift));
    const sync = (this.sync = new NodeSync({ nodes, memory, lookups, metrics, settings, shift, toolkit }));
    metrics.follow(nodes, memory, shift.over);
    toolkit.log.info({}, 'The cloud-node controller is running');
    await repeatUntilDrained(shift, toolkit.clock, settings.nodeStatusUpdateFrequencyMs, () =>
      sync.refreshAll(),
    );
  }

  dryRun(shift: Shift): Promise<DryRunSection> {
    return dryRun(this.nodes, this.newLookups(shift));
  }

  busyWith(): string[] {
    return this.lookups?.busyWith() ?? [];
  }

  private newLookups(shift: Shift): Lookups {
    const { instances, settings, toolkit } = this;
    const { nodeSettleMs: settleMs, concurrentNodeSyncs: freshCalls } = settings;
    const otherCalls = settings.concurrentNodeStatusUpdates || freshCalls;
    return new Lookups({ instances, shift, toolkit, settleMs, freshCalls, otherCalls });
  }
}
