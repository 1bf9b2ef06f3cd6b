import type { Controller, Kernel } from '../kernel/controller.js';
import type { LeaseRole } from '../kernel/leases.js';
import { Manager, type ManagerParts } from '../kernel/manager.js';
import type { CloudPart } from '../kernel/leader-context.js';
import type { Cloud } from '../contract/cloud.js';
import { checkCloud } from './check-cloud.js';
import { NODE_CONTROLLER, NODE_LIFECYCLE_CONTROLLER, ROUTE_CONTROLLER, SERVICE_CONTROLLER } from './names.js';
import { NodeLifecycleController } from './node-lifecycle/controller.js';
import { NodeController } from './node/controller.js';
import { RouteController } from './route/controller.js';
import { OrphanController } from './orphans/controller.js';
import { LoadBalancerController } from './service/controller.js';
import type { Settings } from './settings.js';

interface BuiltIn {
  /** As in Go. */
  readonly name: string;
  /** It runs if the cloud has one of these parts. */
  readonly parts: readonly CloudPart[];
  /** False if a setting switches it off. */
  isOn?(settings: Settings): boolean;
  build(cloud: Cloud, settings: Settings, kernel: Kernel): Controller[];
}

export const BUILT_IN: readonly BuiltIn[] = [
  {
    name: SERVICE_CONTROLLER,
    parts: ['loadBalancers', 'inventory'],
    build({ loadBalancers, inventory }, settings, kernel) {
      const services = loadBalancers && new LoadBalancerController(loadBalancers, settings, kernel);
      const orphans = inventory && new OrphanController(inventory, services, settings, kernel);
      return [services, orphans].filter((controller) => controller !== undefined);
    },
  },
  {
    name: NODE_CONTROLLER,
    parts: ['instances'],
    build: ({ instances }, settings, kernel) =>
      instances ? [new NodeController(instances, settings, kernel)] : [],
  },
  {
    name: NODE_LIFECYCLE_CONTROLLER,
    parts: ['instances'],
    build: ({ instances }, settings, kernel) =>
      instances ? [new NodeLifecycleController(instances, settings, kernel)] : [],
  },
  {
    name: ROUTE_CONTROLLER,
    parts: ['routes'],
    isOn: ({ configureCloudRoutes }) => configureCloudRoutes,
    build: ({ routes, instances }, settings, kernel) =>
      routes ? [new RouteController({ routes, instances }, settings, kernel)] : [],
  },
];

export interface Assembly extends Omit<ManagerParts, 'close'> {
  readonly cloud: Cloud;
  readonly settings: Settings;
  /** The controllers to run, each with its Lease. Default: all that the cloud allows, under the main Lease. */
  readonly roles?: ReadonlyMap<string, LeaseRole>;
}

const DEFAULT_LEASE = { namespace: 'kube-system', name: 'cloud-controller-manager' };

/** The built-in controllers that this cloud and these settings allow. */
export function controllersFor(cloud: Cloud, settings: Settings): BuiltIn[] {
  return BUILT_IN.filter(
    (builtIn) => builtIn.parts.some((part) => cloud[part]) && (builtIn.isOn?.(settings) ?? true),
  );
}

/** The manager that the command line, the harness and the embedding classes all wrap. */
export function assembleManager(assembly: Assembly): Manager {
  const { cloud, roles, ...parts } = assembly;
  const { settings, lease, log } = parts;
  const chosen = controllersFor(checkCloud(cloud), settings).filter(({ name }) => roles?.has(name) ?? true);
  const manager = new Manager({ ...parts, close: () => cloud.close?.() });
  for (const builtIn of chosen) {
    for (const controller of builtIn.build(cloud, settings, manager.kernel))
      manager.add(controller, roles?.get(builtIn.name));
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
