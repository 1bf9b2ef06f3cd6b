import type { Counter } from 'prom-client';
import type { Instances, Routes } from '../../contract/cloud.js';
import type { Controller } from '../../kernel/controller.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Reading } from '../../kernel/metrics.js';
import type { DryRunSection } from '../../kernel/preview.js';
import { type QueueMetrics, queueMetrics } from '../../kernel/queue-metrics.js';
import type { Watch } from '../../kube/informer.js';
import type { NodeCaches } from '../instances/node-caches.js';
import type { NodeFacts } from '../instances/node-facts.js';
import { ROUTE_CONTROLLER } from '../names.js';
import type { Settings } from '../settings.js';
import { CloudRoutes } from './cloud-routes.js';
import { plan } from './plan.js';
import { previewRoutes } from './preview.js';
import { RouteReconciler } from './reconciler.js';
import { RouteNodes } from './route-nodes.js';
import { RouteTable } from './route-table.js';

/** Routes each Node's pod ranges to it. */
export class RouteController implements Controller {
  readonly name = ROUTE_CONTROLLER;
  readonly identity = { alias: 'route', eventSource: 'route_controller', serviceAccount: 'route-controller' };
  readonly watches: readonly Watch[];
  private readonly nodes: RouteNodes;
  private readonly metrics: {
    readonly queue: QueueMetrics;
    readonly lists: Counter;
    readonly unrouted: Reading;
  };

  constructor(
    private readonly cloud: { readonly routes: Routes; readonly instances: Instances | undefined },
    private readonly caches: NodeCaches,
    private readonly settings: Settings,
    kernel: Kernel,
  ) {
    const { metrics, clock } = kernel;
    this.metrics = {
      queue: queueMetrics(metrics, 'Routes'),
      lists: metrics.counter('route_controller_route_sync_total', "Attempts to list the cloud's routes.", [
        'outcome',
        'trigger',
      ]),
      unrouted: metrics.reading(
        'kube_ccm_nodes_without_routes',
        'Nodes with a pod range that is not known to be routed to them.',
      ),
    };
    this.nodes = new RouteNodes(caches.nodes, cloud.instances?.ignoresCase, clock);
    this.watches = [caches.watch];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { caches, metrics } = this;
    const { clusterCIDRs } = this.settings;
    const { cloud, table } = this.readers(leader);
    this.nodes.isLeading = true;
    const reconciler = new RouteReconciler(cloud, caches, table, metrics, leader);
    const isUnrouted = (facts: NodeFacts): boolean => reconciler.isUnrouted(facts);
    metrics.unrouted.from(() => caches.nodes.all().filter(isUnrouted).length, leader.over);
    leader.log.info({ clusterCIDRs }, 'The route controller is running');
    if (clusterCIDRs.length === 0)
      leader.log.warn('No route will be deleted, because the option clusterCIDRs is empty');
    await leader.drainOnStop();
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { cloud, table } = this.readers(leader);
    const all = this.caches.nodes.all();
    for (const cidr of all.flatMap(({ cidrs }) => cidrs)) table.claimChanged(cidr);
    const store = table.willList();
    const listed = await cloud.list();
    if (!(listed instanceof Map)) throw new Error(`cannot list the cloud's routes: ${listed.message}`);
    store(listed);
    await table.lookups?.askAll(
      all.filter((facts) => table.ownershipOf(facts) === 'unknown').map(({ node }) => node),
    );
    const planAll = (): Parameters<typeof previewRoutes>[0] =>
      table.cidrs().flatMap((cidr) => {
        const observed = table.observe(cidr);
        return observed ? { cidr, observed, planned: plan(observed) } : [];
      });
    await Promise.all(
      planAll().flatMap(({ planned }) => (planned.lookUps ?? []).map((route) => table.targets.lookUp(route))),
    );
    return previewRoutes(planAll());
  }

  /** All that reads the cloud, for a run and for a dry run alike. */
  private readers(leader: LeaderContext): { cloud: CloudRoutes; table: RouteTable } {
    const { cloud, caches, nodes, settings } = this;
    const table = new RouteTable(cloud.instances, caches, nodes, settings, leader);
    return { cloud: new CloudRoutes(cloud.routes, leader), table };
  }
}
