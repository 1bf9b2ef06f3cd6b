import type { Instance, Route as Ec2Route } from '@aws-sdk/client-ec2';
import { canonicalRange, type Route } from '../../../index.js';
import { formatProviderID } from '../api/provider-id.js';
import { isTaggedFor, isTerminated } from './lookup.js';

/** A static route of the table, with the instance that it points at if EC2 shows one. */
export interface TableRoute {
  readonly cidr: string;
  readonly route: Ec2Route;
  readonly instance: Instance | undefined;
}

export interface ClusterInstances {
  readonly clusterId: string | undefined;
  /** By instance ID, the providerID of each Node that has asked for a route, as that Node spells it. */
  readonly providerIDs: ReadonlyMap<string | undefined, string>;
}

export function canonicalCidr(cidr: string): string {
  return canonicalRange(cidr) ?? cidr;
}

/** Routes to a prefix list have no range, and local or propagated ones cannot be changed. */
export function staticCidrOf({
  Origin,
  DestinationCidrBlock,
  DestinationIpv6CidrBlock,
}: Ec2Route): string | undefined {
  const cidr = DestinationCidrBlock || DestinationIpv6CidrBlock;
  return cidr && Origin === 'CreateRoute' ? canonicalCidr(cidr) : undefined;
}

const isBlackhole = ({ route, instance }: TableRoute): boolean =>
  route.State === 'blackhole' || (instance !== undefined && isTerminated(instance));

/**
 * A route has no tags, so its target decides: a machine of this cluster, or a machine that is gone. A gateway
 * or a VPN host is someone else's, even while it is down.
 */
function isOurs(entry: TableRoute, { clusterId, providerIDs }: ClusterInstances): boolean {
  const { route, instance } = entry;
  if (instance && !isTerminated(instance))
    return isTaggedFor(clusterId, instance) || providerIDs.has(instance.InstanceId);
  return isBlackhole(entry) && Boolean(route.InstanceId || route.NetworkInterfaceId);
}

/** The interface comes first, because a route keeps it when its instance is terminated. */
const targetOf = ({ NetworkInterfaceId, InstanceId }: Ec2Route): string | undefined =>
  NetworkInterfaceId || InstanceId;

/** As the route controller sees it. Undefined if it is someone else's. */
export function listed(tableIds: string, entry: TableRoute, cluster: ClusterInstances): Route | undefined {
  if (!isOurs(entry, cluster)) return undefined;
  const { cidr, route, instance } = entry;
  const providerID =
    instance &&
    (cluster.providerIDs.get(instance.InstanceId) ??
      formatProviderID(instance.Placement?.AvailabilityZone, instance.InstanceId));
  return {
    cidr,
    id: `${tableIds}/${targetOf(route)}/${cidr}`,
    ...(providerID && { providerID }),
    ...(isBlackhole(entry) && { blackhole: true }),
  };
}

/** What makes the range's route point at `instance`. Throws if that must not or cannot be done now. */
export function planRoute(
  current: TableRoute | undefined,
  instance: Instance,
  cluster: ClusterInstances,
): 'keep' | 'create' | 'replace' {
  const isWorking = current !== undefined && !isBlackhole(current);
  if (isWorking && current.route.InstanceId === instance.InstanceId) return 'keep';
  const state = instance.State?.Name;
  if (state !== 'running' && state !== 'pending')
    throw new Error(`the instance ${instance.InstanceId} is ${state}, so no route to it can work`);
  if (isWorking && !isOurs(current, cluster)) {
    const target = current.route.InstanceId ?? 'a gateway or an interface';
    throw new Error(
      `${current.cidr} is already routed to ${target}, which is not tagged for this cluster; delete that route if it is not needed`,
    );
  }
  return current ? 'replace' : 'create';
}
