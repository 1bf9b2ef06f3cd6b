import type { Watch } from '../../kube/informer.js';
import type { Controller, DryRunSection, Toolkit } from '../../kernel/controller.js';
import type { Shift } from '../../kernel/shift.js';
import type { Instances, Routes } from '../../contract/cloud.js';
import { instanceMemoryOf } from '../instances/instance-memory.js';
import { ROUTE_CONTROLLER } from '../names.js';
import { CloudRoutes } from './cloud-routes.js';
import { dryRun } from './dry-run.js';
import { RouteMetrics } from './metrics.js';
import { NodeCache } from './node-cache.js';
import { Ownerships } from './ownerships.js';
import { Scheduler } from './scheduler.js';
import type { RouteSettings } from './settings.js';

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
    private readonly settings: RouteSettings,
    private readonly toolkit: Toolkit,
  ) {
    // The memory must hear of a Node before we ask about it.
    if (cloud.instances) instanceMemoryOf(toolkit);
    this.metrics = new RouteMetrics(toolkit.metrics);
    this.nodes = new NodeCache(cloud.instances);
    this.watches = [toolkit.nodes.subscribe(this.nodes)];
  }

  async run(shift: Shift): Promise<void> {
    const { cloud, nodes, settings, metrics, toolkit } = this;
    const { clusterCIDRs } = settings;
    this.scheduler = new Scheduler({
      ...cloud,
      nodes,
      nodeWatch: this.watches[0],
      settings,
      metrics,
      toolkit,
      shift,
    });
    toolkit.log.info({ clusterCIDRs }, 'The route controller is running');
    if (clusterCIDRs.length === 0)
      toolkit.log.warn('No route will be deleted, because the option clusterCIDRs is empty');
    await shift.drainOnStop();
  }

  async dryRun(shift: Shift): Promise<DryRunSection> {
    const { cloud, nodes, settings, toolkit } = this;
    const listed = await new CloudRoutes(cloud.routes, shift, toolkit.log).list();
    if (!(listed instanceof Map)) throw new Error(`cannot list the cloud's routes: ${listed.message}`);
    const ownerships = new Ownerships({
      instances: cloud.instances,
      nodes,
      shift,
      toolkit,
      settings,
      onChange: () => {},
    });
    return dryRun({ nodes, ownerships, clusterCIDRs: settings.clusterCIDRs }, listed);
  }

  busyWith(): string[] {
    return this.scheduler?.busyWith() ?? [];
  }
}
