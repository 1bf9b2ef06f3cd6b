import type { Instance } from '@aws-sdk/client-ec2';
import type { CloudNode } from '../../../index.js';
import { type Account, cannotTell, regionOfNode } from '../account.js';
import type { AwsApi } from '../api/aws-api.js';
import { findInstances } from '../api/find-instances.js';
import { AWS_SCHEME, parseProviderID } from '../api/provider-id.js';
import { clusterIdsIn, fromList } from '../stored/tags.js';

/** How to find a Node's machine. `by` is the name of the EC2 filter. */
export interface Lookup {
  readonly by: 'instance-id' | 'private-dns-name' | 'private-ip-address';
  readonly value: string;
  readonly region: string;
}

/** A host name of EC2's "resource name" type, with any domain or none. */
const RESOURCE_NAME = /^i-[\da-f]{8,}(?=\.|$)/;

/** A host name of EC2's "IP name" type may lack its domain. */
function valuesFor({ value, region }: Lookup): string[] {
  const isShort = /^ip(?:-\d+){4}$/.test(value);
  return isShort ? [`${value}.ec2.internal`, `${value}.${region}.compute.internal`] : [value];
}

/** `fargate-10.0.0.1` or `fargate-ip-10-0-0-1.ec2.internal`. */
function fargateIp(id: string): string {
  const rest = id.slice('fargate-'.length);
  return /^ip-([^.]*)/.exec(rest)?.[1]?.replaceAll('-', '.') ?? rest;
}

export function lookupFor(
  node: CloudNode,
  { region: home, clusterId }: Pick<Account, 'region' | 'clusterId'>,
): Lookup | 'unmanaged' | Error {
  const { providerID, name } = node;
  const machine = parseProviderID(providerID);
  if (providerID && !machine) {
    if (!providerID.startsWith(AWS_SCHEME)) return 'unmanaged';
    return new Error('its providerID names no instance; it should look like aws:///us-east-1a/i-0123abcd');
  }
  if (home && machine?.region && machine.region !== home) return 'unmanaged';
  // A batch shows too few Nodes to learn the cluster's region from, so this one holds for this Node alone.
  const region = home ?? regionOfNode(node);
  if (!region) return cannotTell('AWS region', 'Region', 'the Node does not show it');
  const id = machine?.id ?? RESOURCE_NAME.exec(name)?.[0];
  if (id?.startsWith('fargate-')) return { by: 'private-ip-address', value: fargateIp(id), region };
  if (id) return { by: 'instance-id', value: id, region };
  if (!clusterId) return cannotTell('cluster ID', 'KubernetesClusterID', 'the Node has no providerID');
  return { by: 'private-dns-name', value: name, region };
}

export const isTerminated = ({ State }: Instance): boolean => State?.Name === 'terminated';

export const isTaggedFor = (clusterId: string | undefined, { Tags }: Pick<Instance, 'Tags'>): boolean =>
  clusterIdsIn(fromList(Tags)).includes(clusterId ?? '');

/** A private DNS name is reused, and is unique only within a VPC, so it needs a live instance of this cluster. */
export function matchOf(
  lookup: Lookup,
  instances: readonly Instance[],
  clusterId: string | undefined,
): Instance | undefined {
  if (lookup.by === 'instance-id') return instances.find(({ InstanceId }) => InstanceId === lookup.value);
  const names = valuesFor(lookup);
  const named = instances.filter(
    (instance) =>
      names.includes(instance.PrivateDnsName ?? '') &&
      !isTerminated(instance) &&
      isTaggedFor(clusterId, instance),
  );
  if (named.length <= 1) return named[0];
  const ids = named.map(({ InstanceId }) => InstanceId).join(' and ');
  throw new Error(
    `${ids} both have the Node's name as their private DNS name; start its kubelet with --provider-id`,
  );
}

/** One request for the IDs and one for the names. */
export async function candidatesFor(aws: AwsApi, lookups: readonly Lookup[]): Promise<Instance[]> {
  const found = new Map<string | undefined, Instance>();
  for (const filter of ['instance-id', 'private-dns-name'] as const) {
    const values = lookups.filter(({ by }) => by === filter).flatMap(valuesFor);
    for (const instance of await findInstances(aws, filter, values)) found.set(instance.InstanceId, instance);
  }
  return [...found.values()];
}
