import type { Watch } from '../../kube/informer.js';
import type { Controller, DryRunSection, Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Instances } from '../../contract/cloud.js';
import { type InstanceMemory, instanceMemoryOf } from '../instances/instance-memory.js';
import { Lookups } from '../instances/lookups.js';
import { repeatUntilDrained } from '../instances/repeat.js';
import { NODE_CONTROLLER } from '../names.js';
import { TrackedNodes } from './cache.js';
import { dryRun } from './dry-run.js';
import { NodeMetrics } from './metrics.js';
import type { Settings } from '../settings.js';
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
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    this.memory = instanceMemoryOf(kernel);
    this.nodes = new TrackedNodes(instances.nodeAnnotations, (name) => this.sync?.wake(name));
    this.metrics = new NodeMetrics(kernel.metrics);
    this.watches = [kernel.nodes.subscribe(this.nodes)];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { nodes, memory, metrics, settings, kernel } = this;
    const lookups = (this.lookups = this.newLookups(leader));
    const sync = (this.sync = new NodeSync({ nodes, memory, lookups, metrics, settings, leader, kernel }));
    metrics.follow(nodes, memory, leader.over);
    kernel.log.info({}, 'The cloud-node controller is running');
    await repeatUntilDrained(leader, kernel.clock, settings.nodeStatusUpdateFrequencyMs, () =>
      sync.refreshAll(),
    );
  }

  dryRun(leader: LeaderContext): Promise<DryRunSection> {
    return dryRun(this.nodes, this.newLookups(leader));
  }

  busyWith(): string[] {
    return this.lookups?.busyWith() ?? [];
  }

  private newLookups(leader: LeaderContext): Lookups {
    const { instances, settings, kernel } = this;
    const { nodeSettleMs: settleMs, concurrentNodeSyncs: freshCalls } = settings;
    const otherCalls = settings.concurrentNodeStatusUpdates || freshCalls;
    return new Lookups({ instances, leader, kernel, settleMs, freshCalls, otherCalls });
  }
}
