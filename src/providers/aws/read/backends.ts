import type { Subnet } from '@aws-sdk/client-ec2';
import { annotation, type LoadBalancerNode, type LoadBalancerRequest, type Service } from '../../../index.js';
import type { AwsApi } from '../api/aws-api.js';
import { type Instance, type InstanceCache, instanceIdsOf } from '../api/instance-cache.js';
import { type Annotations, peek, textOf } from '../spec/annotations.js';
import { goMap, goText } from '../spec/go-reading.js';

export interface Target {
  readonly Id: string;
  readonly Port: number;
  /** For an address outside the VPC. */
  readonly AvailabilityZone?: 'all';
}

type Labels = Readonly<Record<string, string>>;

/** How targets are chosen. It changes only with the Service or its load balancer. */
export interface Selection {
  readonly kind: Annotations['nlb-target-type'] | 'classic';
  readonly labels: Labels;
  readonly clusterId: string;
  /** Other clusters register their instances in the same target groups. */
  readonly isShared: boolean;
  /** Those that the load balancer is in. */
  readonly zones: readonly string[];
  readonly vpcSubnets: readonly Subnet[];
}

/** What targets are chosen from. */
export interface Backends extends Selection {
  readonly request: LoadBalancerRequest;
  readonly nodes: readonly LoadBalancerNode[];
  readonly instances: ReadonlyMap<string, Instance>;
  /** The registered instances that are another cluster's. */
  readonly foreign: ReadonlySet<string>;
}

const hasLabels = ({ labels }: LoadBalancerNode, wanted: Labels): boolean =>
  Object.entries(wanted).every(
    ([key, value]) => Object.hasOwn(labels, key) && (value === '' || labels[key] === value),
  );

/** A bad annotation still narrows the nodes, by the pairs in it that can be read. */
export function labelsOf(service: Service): Labels {
  const items = textOf(service, 'target-node-labels')?.split(/[,\n]/) ?? [];
  const pairs = items.flatMap((item) => Object.entries(annotation.map().safeParse(item).data ?? {}));
  return Object.fromEntries(pairs);
}

/**
 * Lets through the nodes of either reading, since only the NLB's tags say which holds. With pod targets
 * there is no filter: the nodes only say which security groups to open.
 */
export function nodeFilter(service: Service): ((node: LoadBalancerNode) => boolean) | undefined {
  if (!textOf(service, 'target-node-labels') || peek(service, 'nlb-target-type') === 'ip') return undefined;
  const readings = [labelsOf(service), goMap(goText(service, 'target-node-labels'))];
  return (node) => readings.some((labels) => hasLabels(node, labels));
}

/** A draining target counts as absent: registering it again brings it back. */
export async function readTargets(aws: AwsApi, TargetGroupArn: string): Promise<Target[]> {
  const { TargetHealthDescriptions: found = [] } = await aws.elb('describeTargetHealth', { TargetGroupArn });
  return found
    .filter(({ TargetHealth }) => TargetHealth?.State !== 'draining')
    .map(({ Target: { Id = '', Port = 0, AvailabilityZone } = {} }) =>
      AvailabilityZone === 'all' ? { Id, Port, AvailabilityZone } : { Id, Port },
    );
}

export async function readBackends(
  aws: AwsApi,
  cache: InstanceCache,
  {
    request,
    selection,
    registered,
  }: { request: LoadBalancerRequest; selection: Selection; registered: readonly Target[] },
): Promise<Backends> {
  const { kind, labels, isShared, clusterId } = selection;
  const nodes = request.nodes.filter((node) => kind === 'ip' || hasLabels(node, labels));
  const asNodes = (isShared ? registered : []).map(({ Id }) => ({
    name: Id,
    providerID: Id,
    labels: {},
    annotations: {},
    addresses: [],
  }));
  const others = [...(await cache.of(aws, asNodes)).values()].filter(
    ({ clusterIds }) => !clusterIds.includes(clusterId),
  );
  const foreign = new Set(others.map(({ id }) => id));
  return { ...selection, request, nodes, foreign, instances: await cache.of(aws, nodes) };
}

/** `mayBeElsewhere`: some live target may be behind a security group that none of these instances has. */
export function whereTargetsAre({ request, kind, nodes, instances, clusterId }: Backends): {
  instances: Instance[];
  mayBeElsewhere: boolean;
} {
  const known = [...instances.values()].filter(
    ({ clusterIds, groupIds }) => clusterIds.includes(clusterId) && groupIds.length > 0,
  );
  const names = new Set(nodes.map(({ name }) => name));
  const pods = kind === 'ip' ? (request.endpointSlices ?? []).flatMap(({ endpoints }) => endpoints) : [];
  const hasStrayPod = pods.some(({ nodeName }) => nodeName !== undefined && !names.has(nodeName));
  const hasUnknownNode = instanceIdsOf(nodes).some((id) => !instances.has(id));
  return { instances: known, mayBeElsewhere: known.length === 0 || hasStrayPod || hasUnknownNode };
}
