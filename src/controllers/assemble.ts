import type { Cloud } from '../contract/cloud.js';
import type { Controller } from '../kernel/controller.js';
import type { Kernel } from '../kernel/kernel.js';
import type { LeaseRole } from '../kernel/leases.js';
import { Manager, type ManagerParts } from '../kernel/manager.js';
import { checkCloud } from './check-cloud.js';
import { CustomController } from './custom/controller.js';
import { type NodeCaches, nodeCaches } from './instances/node-caches.js';
import { NODE_CONTROLLER, NODE_LIFECYCLE_CONTROLLER, ROUTE_CONTROLLER, SERVICE_CONTROLLER } from './names.js';
import { NodeLifecycleController } from './node-lifecycle/controller.js';
import { NodeController } from './node/controller.js';
import { OrphanController } from './orphans/controller.js';
import { RouteController } from './route/controller.js';
import { LoadBalancerController } from './service/controller.js';
import { ProviderLifetime } from './service/provider-lifetime.js';
import type { Settings } from './settings.js';

/** What --controllers and a migration file can name. */
export interface Candidate {
  readonly name: string;
  readonly offByDefault?: boolean | undefined;
  build(kernel: Kernel, caches: () => NodeCaches): Controller[];
}

export interface Assembly extends Omit<ManagerParts, 'close'> {
  readonly cloud: Cloud;
  readonly settings: Settings;
  /** The controllers to run, each with its Lease. Default: all that are on by default, under the main Lease. */
  readonly roles?: ReadonlyMap<string, LeaseRole>;
}

const DEFAULT_LEASE = { namespace: 'kube-system', name: 'cloud-controller-manager' };

/** The controllers that this cloud and these settings allow. The built-in ones have Go's names. */
export function candidatesFor(cloud: Cloud, settings: Settings): Candidate[] {
  const { loadBalancers, inventory, instances, routes, controllers = {} } = cloud;
  const candidates: Candidate[] = [];
  const add = (name: string, build: Candidate['build'], offByDefault?: boolean): void =>
    void candidates.push({ name, build, offByDefault });
  if (loadBalancers ?? inventory) {
    add(SERVICE_CONTROLLER, (kernel) => {
      const provider = loadBalancers && new ProviderLifetime(loadBalancers, kernel);
      const services = provider && new LoadBalancerController(provider, Boolean(inventory), settings, kernel);
      const orphans = inventory && new OrphanController(inventory, provider, settings, kernel);
      return [services, orphans].filter((controller) => controller !== undefined);
    });
  }
  if (instances) {
    add(NODE_CONTROLLER, (kernel, caches) => [new NodeController(instances, caches(), settings, kernel)]);
    add(NODE_LIFECYCLE_CONTROLLER, (kernel, caches) => [
      new NodeLifecycleController(instances, caches(), settings, kernel),
    ]);
  }
  if (routes && settings.configureCloudRoutes)
    add(ROUTE_CONTROLLER, (kernel, caches) => [
      new RouteController({ routes, instances }, caches(), settings, kernel),
    ]);
  for (const [name, definition] of Object.entries(controllers))
    add(name, (kernel) => [new CustomController(name, definition, kernel)], definition.offByDefault);
  return candidates;
}

/** The manager that the command line, the harness and the embedding classes all wrap. */
export function assembleManager(assembly: Assembly): Manager {
  const { cloud, roles, ...parts } = assembly;
  const { settings, lease, log } = parts;
  const chosen = candidatesFor(checkCloud(cloud), settings).filter(
    ({ name, offByDefault }) => roles?.has(name) ?? !offByDefault,
  );
  const manager = new Manager({ ...parts, close: () => cloud.close?.() });
  const { kernel } = manager;
  let caches: NodeCaches | undefined;
  for (const candidate of chosen) {
    for (const controller of candidate.build(kernel, () => (caches ??= nodeCaches(kernel, cloud.instances))))
      manager.add(controller, roles?.get(candidate.name));
  }
  const servesOnlyClasses =
    !settings.claimUnclassed && chosen.map(({ name }) => name).join() === SERVICE_CONTROLLER;
  if (
    servesOnlyClasses &&
    lease?.name === DEFAULT_LEASE.name &&
    lease.namespace === DEFAULT_LEASE.namespace
  ) {
    log.warn(
      `This manager serves only classes, but it takes the default Lease ${lease.namespace}/${lease.name}. ` +
        "While it holds that, the cluster's own manager cannot run. Name another with --leader-elect-resource-name",
    );
  }
  return manager;
}
