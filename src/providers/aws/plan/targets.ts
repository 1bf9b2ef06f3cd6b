import type { V1Endpoint } from '@kubernetes/client-node';
import ipaddr from 'ipaddr.js';
import { isIP } from 'node:net';
import { type LoadBalancerNode, nodeAddress } from '../../../index.js';
import { instanceIdOf } from '../api/instance-cache.js';
import type { Backends, Target } from '../read/backends.js';
import { rangesOf } from '../read/subnets.js';
import { type Family, familyOf } from '../spec/access.js';
import { PREFIX } from '../spec/annotations.js';
import { type Group, type Listener, PLACEHOLDER_PORT } from '../spec/model.js';
import { listSome } from './step.js';

export interface Targets {
  readonly wanted: readonly Target[];
  /** Cannot be registered now, but stay if they are: a lagging EC2 must not take a live node out. */
  readonly tolerated: readonly Target[];
  /** The IDs of other clusters' instances, which stay on any port. */
  readonly foreign?: ReadonlySet<string>;
}

/** What the choice of targets depends on. */
export type Port = Pick<Listener, 'portName' | 'group'>;
type Destination = Pick<Group, 'protocol' | 'port' | 'family'>;

const OLD_FAMILIES = [
  'c1',
  'cc1',
  'cc2',
  'cg1',
  'cg2',
  'cr1',
  'g1',
  'g2',
  'hi1',
  'hs1',
  'm1',
  'm2',
  'm3',
  't1',
];

function privateAddress(node: LoadBalancerNode, family: Family): string | undefined {
  return nodeAddress(
    { ...node, addresses: node.addresses.filter(({ type }) => type === 'InternalIP') },
    family,
  );
}

/** Why a node cannot be a target in this group, if it cannot. */
function objection(
  node: LoadBalancerNode,
  group: Destination,
  { instances, clusterId, kind }: Backends,
): string | undefined {
  const id = instanceIdOf(node);
  const instance = instances.get(id ?? '');
  const isOld = instance !== undefined && OLD_FAMILIES.includes(instance.type.split('.')[0] ?? '');
  if (isOld && kind !== 'classic' && (kind !== 'node-ip' || group.protocol.includes('UDP')))
    return `an NLB cannot target a ${instance.type} instance this way`;
  if (instance && !instance.clusterIds.includes(clusterId))
    return `${id} lacks the tag of cluster ${clusterId}`;
  if (kind === 'node-ip')
    return privateAddress(node, group.family) ? undefined : `it has no internal ${group.family} address`;
  if (!id) return 'its providerID names no EC2 instance';
  if (!instance) return `EC2 does not know ${id}`;
  return instance.state === 'running' ? undefined : `${id} is ${instance.state}`;
}

/** AWS finds the zone of an address in one of the VPC's subnets, and must be told `all` for any other. */
function addressTargets({ vpcSubnets }: Backends, family: Family): (Id: string, Port: number) => Target {
  const ranges = vpcSubnets
    .flatMap((subnet) => rangesOf(subnet, family))
    .map((range) => ipaddr.parseCIDR(range));
  return (Id, Port) => {
    const isInside = ranges.length === 0 || ranges.some((range) => ipaddr.parse(Id).match(range));
    return isInside ? { Id, Port } : { Id, Port, AvailabilityZone: 'all' };
  };
}

function readyPods({ portName, group }: Port, { request }: Backends): (Target & { endpoint: V1Endpoint })[] {
  return (request.endpointSlices ?? []).flatMap(({ ports, endpoints }) => {
    const Port = ports?.find((port) => (port.name ?? '') === portName)?.port;
    const ready = endpoints.filter(({ conditions }) => conditions?.ready !== false);
    return ready.flatMap((endpoint) => {
      const [Id = ''] = endpoint.addresses;
      return Port && isIP(Id) && familyOf(Id) === group.family ? { Id, Port, endpoint } : [];
    });
  });
}

function zoneOf(node: LoadBalancerNode | undefined, { instances }: Backends): string | undefined {
  return (
    node && (instances.get(instanceIdOf(node) ?? '')?.zone ?? node.labels['topology.kubernetes.io/zone'])
  );
}

/** They are registered all the same, so that they serve as soon as the load balancer gains the zone. */
function warnOfZones(
  { request, zones }: Backends,
  targets: readonly { name: string; zone?: string }[],
): void {
  const stranded = targets.filter(({ zone }) => zone !== undefined && !zones.includes(zone));
  if (stranded.length === 0 || zones.length === 0) return;
  const lacking = [...new Set(stranded.map(({ zone }) => zone))].sort().join(', ');
  request.events.warning(
    'TargetsInOtherZone',
    `The load balancer has no subnet in ${lacking}, so these targets get no traffic: ${listSome(stranded.map(({ name }) => name))}. List a subnet for each zone in ${PREFIX}subnets`,
  );
}

function podTargets(port: Port, backends: Backends): Targets {
  const pods = readyPods(port, backends);
  const nodes = new Map(backends.nodes.map((node) => [node.name, node]));
  warnOfZones(
    backends,
    pods.map(({ Id, endpoint: { zone, nodeName = '' } }) => ({
      name: Id,
      zone: zone ?? zoneOf(nodes.get(nodeName), backends),
    })),
  );
  const target = addressTargets(backends, port.group.family);
  return { wanted: pods.map(({ Id, Port }) => target(Id, Port)), tolerated: [] };
}

/** Pure, but for Warnings about targets that are skipped or get no traffic. */
export function desiredTargets(port: Port, backends: Backends): Targets {
  return backends.kind === 'ip' ? podTargets(port, backends) : nodeTargets(port.group, backends);
}

export function nodeTargets(group: Destination, backends: Backends): Targets {
  const { request, kind, foreign } = backends;
  const byAddress = addressTargets(backends, group.family);
  const judged = backends.nodes.map((node) => {
    const address = kind === 'node-ip' && privateAddress(node, group.family);
    const target = address
      ? byAddress(address, group.port)
      : { Id: instanceIdOf(node) ?? '', Port: group.port };
    return { node, target, why: objection(node, group, backends) };
  });
  const skipped = judged.filter(({ why }) => why !== undefined);
  const usable = judged.filter(({ why }) => why === undefined);
  if (skipped.length > 0) {
    request.events.warning(
      'NodesSkipped',
      `These nodes were not registered: ${listSome(skipped.map(({ node, why }) => `${node.name} (${why})`))}`,
    );
  }
  warnOfZones(
    backends,
    usable.map(({ node }) => ({ name: node.name, zone: zoneOf(node, backends) })),
  );
  return {
    wanted: usable.map(({ target }) => target),
    tolerated: skipped.map(({ target }) => target),
    foreign,
  };
}

/** A pod's port may be known only from its EndpointSlice. */
export function portsOf({ port }: Group, targets: readonly Target[]): number[] {
  return [
    ...new Set([...(port === PLACEHOLDER_PORT ? [] : [port]), ...targets.map(({ Port }) => Port)]),
  ].sort();
}
