import type { Watch } from '../../kube/informer.js';
import type { Controller, DryRunSection, Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Instances, Routes } from '../../contract/cloud.js';
import { instanceMemoryOf } from '../instances/instance-memory.js';
import { ROUTE_CONTROLLER } from '../names.js';
import { CloudRoutes } from './cloud-routes.js';
import { dryRun } from './dry-run.js';
import { RouteMetrics } from './metrics.js';
import { NodeCache } from './node-cache.js';
import { Ownerships } from './ownerships.js';
import { Scheduler } from './scheduler.js';
import type { Settings } from '../settings.js';

/** Routes each Node's pod ranges to it. */
export class RouteController implements Controller {
  readonly name = ROUTE_CONTROLLER;
  readonly identity = { alias: 'route', eventSource: 'route_controller', serviceAccount: 'route-controller' };
  readonly watches: readonly [nodes: Watch];
  private readonly nodes: NodeCache;
  private readonly metrics: RouteMetrics;
  private scheduler: Scheduler | undefined;

  constructor(
    private readonly cloud: { readonly routes: Routes; readonly instances: Instances | undefined },
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    // The memory must hear of a Node before we ask about it.
    if (cloud.instances) instanceMemoryOf(kernel);
    this.metrics = new RouteMetrics(kernel.metrics);
    this.nodes = new NodeCache(cloud.instances);
    this.watches = [kernel.nodes.subscribe(this.nodes)];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { cloud, nodes, settings, metrics, kernel } = this;
    const { clusterCIDRs } = settings;
    this.scheduler = new Scheduler({
      ...cloud,
      nodes,
      nodeWatch: this.watches[0],
      settings,
      metrics,
      kernel,
      leader,
    });
    kernel.log.info({ clusterCIDRs }, 'The route controller is running');
    if (clusterCIDRs.length === 0)
      kernel.log.warn('No route will be deleted, because the option clusterCIDRs is empty');
    await leader.drainOnStop();
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { cloud, nodes, settings, kernel } = this;
    const listed = await new CloudRoutes(cloud.routes, leader, kernel.log).list();
    if (!(listed instanceof Map)) throw new Error(`cannot list the cloud's routes: ${listed.message}`);
    const ownerships = new Ownerships({
      instances: cloud.instances,
      nodes,
      leader,
      kernel,
      settings,
      onChange: () => {},
    });
    return dryRun({ nodes, ownerships, clusterCIDRs: settings.clusterCIDRs }, listed);
  }

  busyWith(): string[] {
    return this.scheduler?.busyWith() ?? [];
  }
}
