import type { RouteTable, Subnet } from '@aws-sdk/client-ec2';
import type { LoadBalancer } from '@aws-sdk/client-elastic-load-balancing-v2';
import { InvalidServiceError, quote } from '../../../index.js';
import type { Family } from '../spec/access.js';
import { PREFIX } from '../spec/annotations.js';
import { allPages, type AwsApi } from '../api/aws-api.js';
import { clusterIdsIn, fromList } from '../stored/tags.js';

/** AWS refuses a subnet with fewer. */
const MIN_FREE_ADDRESSES = 8;

export class NoSubnetError extends Error {}

const inVpc = (vpcId: string): { Name: string; Values: string[] }[] => [{ Name: 'vpc-id', Values: [vpcId] }];

export async function listSubnets(aws: AwsApi, vpcId: string): Promise<Subnet[]> {
  const pages = await allPages((NextToken) =>
    aws.ec2('describeSubnets', { Filters: inVpc(vpcId), MaxResults: 1000, NextToken }),
  );
  return pages.flatMap((page) => page.Subnets ?? []);
}

export function ipv6RangesOf({ Ipv6CidrBlockAssociationSet = [] }: Subnet): string[] {
  return Ipv6CidrBlockAssociationSet.filter(
    ({ Ipv6CidrBlockState }) => !/^(associating|disassociat|fail)/.test(Ipv6CidrBlockState?.State ?? ''),
  ).flatMap(({ Ipv6CidrBlock }) => Ipv6CidrBlock ?? []);
}

export function rangesOf(subnet: Subnet, family: Family): string[] {
  return family === 'IPv6' ? ipv6RangesOf(subnet) : [subnet.CidrBlock ?? []].flat();
}

export function subnetsOf(all: readonly Subnet[], { AvailabilityZones = [] }: LoadBalancer): Subnet[] {
  return all.filter(({ SubnetId }) => AvailabilityZones.some((zone) => zone.SubnetId === SubnetId));
}

/** By ID or Name tag. */
export function subnetsCalled(all: readonly Subnet[], name: string): Subnet[] {
  return all.filter(
    (subnet) => subnet.SubnetId === name.toLowerCase() || fromList(subnet.Tags).Name === name,
  );
}

/** In the annotation's order, which pairs them with addresses. */
export function namedSubnets(all: readonly Subnet[], names: readonly string[]): Subnet[] {
  const invalid = (problem: string): Error =>
    new InvalidServiceError(`annotation ${PREFIX}subnets: ${problem}`);
  const chosen = names.map((name) => {
    const matches = subnetsCalled(all, name);
    if (matches.length === 1) return matches[0] as Subnet;
    throw invalid(`${quote(name)} matches ${matches.length} subnets of the cluster's VPC, not one`);
  });
  const zones = chosen.map((subnet) => subnet.AvailabilityZone);
  const repeated = zones.find((zone, index) => zones.indexOf(zone) < index);
  if (repeated) throw invalid(`two subnets are in ${repeated}; a load balancer takes one for each zone`);
  return chosen;
}

function isPublic({ SubnetId }: Subnet, tables: readonly RouteTable[]): boolean {
  const table =
    tables.find(({ Associations }) => Associations?.some((link) => link.SubnetId === SubnetId)) ??
    tables.find(({ Associations }) => Associations?.some((link) => link.Main));
  return table?.Routes?.some((route) => route.GatewayId?.startsWith('igw')) ?? false;
}

/** One for each zone, sorted by zone, by the rules of cloud-provider-aws, among those that AWS would accept. */
export async function discoverSubnets(
  aws: AwsApi,
  all: readonly Subnet[],
  where: { vpcId: string; clusterId: string; isInternal: boolean; isDualStack: boolean },
): Promise<Subnet[]> {
  const { vpcId, clusterId, isInternal, isDualStack } = where;
  const role = `kubernetes.io/role/${isInternal ? 'internal-elb' : 'elb'}`;
  const routePages = isInternal
    ? []
    : await allPages((NextToken) =>
        aws.ec2('describeRouteTables', { Filters: inVpc(vpcId), MaxResults: 100, NextToken }),
      );
  const tables = routePages.flatMap((page) => page.RouteTables ?? []);
  const { AvailabilityZones: zones = [] } = await aws.ec2('describeAvailabilityZones', {});
  const edgeZones = zones
    .filter(({ ZoneType = 'availability-zone' }) => ZoneType !== 'availability-zone')
    .map((zone) => zone.ZoneName);

  const ranked = all
    .filter(({ AvailableIpAddressCount: free = Infinity }) => free >= MIN_FREE_ADDRESSES)
    .filter(({ OutpostArn }) => !OutpostArn)
    .filter((subnet) => !isDualStack || ipv6RangesOf(subnet).length > 0)
    .map((subnet) => ({
      subnet,
      hasRole: role in fromList(subnet.Tags),
      clusters: clusterIdsIn(fromList(subnet.Tags)),
    }))
    .filter(({ clusters }) => clusters.length === 0 || clusters.includes(clusterId))
    .filter(
      ({ subnet }) =>
        !edgeZones.includes(subnet.AvailabilityZone) && (isInternal || isPublic(subnet, tables)),
    )
    .map(({ subnet, hasRole, clusters }) => ({
      subnet,
      rank: [subnet.AvailabilityZone, hasRole ? 0 : 1, clusters.length > 0 ? 0 : 1, subnet.SubnetId].join(
        ' ',
      ),
    }))
    .sort((first, second) => (first.rank < second.rank ? -1 : 1))
    .map(({ subnet }) => subnet);
  const chosen = ranked.filter(
    (subnet, index) => ranked[index - 1]?.AvailabilityZone !== subnet.AvailabilityZone,
  );
  if (chosen.length > 0) return chosen;
  const needs = [
    `${MIN_FREE_ADDRESSES} free addresses`,
    ...(isInternal ? [] : ['a route to an internet gateway']),
    ...(isDualStack ? ['an IPv6 range'] : []),
  ];
  throw new NoSubnetError(
    `${vpcId} has no subnet with ${needs.join(' and ')} that cluster ${clusterId} may use; tag one, or set ${PREFIX}subnets`,
  );
}
