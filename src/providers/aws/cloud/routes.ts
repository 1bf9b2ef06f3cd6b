import type { Instance, RouteTable } from '@aws-sdk/client-ec2';
import type { CloudNode, Route, Routes } from '../../../index.js';
import { type Account, cannotTell } from '../account.js';
import { allPages, type AwsApi } from '../api/aws-api.js';
import { ignoreNotFound } from '../api/aws-error.js';
import { findInstances } from '../api/find-instances.js';
import { CLUSTER_PREFIX } from '../stored/tags.js';
import { byDeviceIndex } from './addresses.js';
import { candidatesFor, isTaggedFor, lookupFor, matchOf } from './lookup.js';
import {
  canonicalCidr,
  listed,
  type ClusterInstances,
  planRoute,
  staticCidrOf,
  type TableRoute,
} from './route-plan.js';

type RequestOf<Verb extends 'list' | 'ensure' | 'ensureDeleted'> = Parameters<Routes[Verb]>[0];

const destination = (
  cidr: string,
): { DestinationCidrBlock: string } | { DestinationIpv6CidrBlock: string } =>
  cidr.includes(':') ? { DestinationIpv6CidrBlock: cidr } : { DestinationCidrBlock: cidr };

/** EC2 takes an instance's ID for a route, and for its source/destination check, only if it has one interface. */
function targetFor({ InstanceId, NetworkInterfaces = [] }: Instance): {
  InstanceId?: string;
  NetworkInterfaceId?: string;
} {
  const [primary, second] = byDeviceIndex(NetworkInterfaces);
  return second ? { NetworkInterfaceId: primary?.NetworkInterfaceId } : { InstanceId };
}

/** Without this, the instance drops packets for its pods. */
async function stopSourceCheck(aws: AwsApi, instance: Instance): Promise<void> {
  if (instance.SourceDestCheck === false) return;
  const { InstanceId, NetworkInterfaceId } = targetFor(instance);
  const SourceDestCheck = { Value: false };
  if (InstanceId) await aws.ec2('modifyInstanceAttribute', { InstanceId, SourceDestCheck });
  else await aws.ec2('modifyNetworkInterfaceAttribute', { NetworkInterfaceId, SourceDestCheck });
}

async function deleteRoute(aws: AwsApi, RouteTableId: string, cidr: string): Promise<void> {
  await aws.ec2('deleteRoute', { RouteTableId, ...destination(cidr) }).catch(ignoreNotFound);
}

/** The routes of one VPC route table. EC2 deletes by range alone, so each write follows a fresh read. */
export class AwsRoutes implements Routes {
  readonly concurrency = 8;
  private readonly providerIDs = new Map<string | undefined, string>();

  constructor(
    private readonly account: Account,
    private readonly routeTableId: string | undefined,
  ) {}

  async list({ signal }: RequestOf<'list'>): Promise<Route[]> {
    const knownBefore = [...this.providerIDs.keys()];
    const { tableId, entries } = await this.read(this.account.homeApi(signal));
    const routedTo = new Set(entries.map(({ route }) => route.InstanceId));
    for (const id of knownBefore) if (!routedTo.has(id)) this.providerIDs.delete(id);
    return entries.flatMap((entry) => listed(tableId, entry, this.cluster) ?? []);
  }

  async ensure({ cidr: typed, node, signal }: RequestOf<'ensure'>): Promise<void> {
    const cidr = canonicalCidr(typed);
    const aws = this.account.homeApi(signal);
    const instance = await this.instanceOf(aws, node);
    // A route that was made or deleted a moment ago may not show so yet.
    await aws.eventually(['RouteAlreadyExists'], async () => {
      const { tableId, entries } = await this.read(aws, cidr);
      const action = planRoute(entries[0], instance, this.cluster);
      await stopSourceCheck(aws, instance);
      // ReplaceRoute would do it in one step, but the role of cloud-provider-aws does not allow it.
      if (action === 'replace') await deleteRoute(aws, tableId, cidr);
      if (action !== 'keep')
        await aws.ec2('createRoute', { RouteTableId: tableId, ...destination(cidr), ...targetFor(instance) });
    });
    if (node.providerID) this.providerIDs.set(instance.InstanceId, node.providerID);
  }

  async ensureDeleted({ route, signal }: RequestOf<'ensureDeleted'>): Promise<void> {
    const aws = this.account.homeApi(signal);
    const { tableId, entries } = await this.read(aws, canonicalCidr(route.cidr));
    const now = entries[0] && listed(tableId, entries[0], this.cluster);
    const isAsListed = now && (route.id ?? now.id) === now.id && (now.blackhole || !route.blackhole);
    if (isAsListed) await deleteRoute(aws, tableId, now.cidr);
  }

  private get cluster(): ClusterInstances {
    return { clusterId: this.account.clusterId, providerIDs: this.providerIDs };
  }

  private async instanceOf(aws: AwsApi, node: CloudNode): Promise<Instance> {
    const lookup = lookupFor(node, this.account);
    if (lookup instanceof Error) throw lookup;
    const instance =
      lookup !== 'unmanaged' && matchOf(lookup, await candidatesFor(aws, [lookup]), this.account.clusterId);
    if (!instance)
      throw new Error(`EC2 shows no instance for the Node ${node.name} in ${this.account.region}`);
    return instance;
  }

  private async read(aws: AwsApi, onlyCidr?: string): Promise<{ tableId: string; entries: TableRoute[] }> {
    const { RouteTableId: tableId = '', Routes: all = [] } = await this.findTable(aws);
    const routes = all.flatMap((route) => {
      const cidr = staticCidrOf(route);
      return cidr && cidr === (onlyCidr ?? cidr) ? { cidr, route } : [];
    });
    const ids = routes.flatMap(({ route }) => route.InstanceId || []);
    const instances = new Map(
      (await findInstances(aws, 'instance-id', ids)).map((one) => [one.InstanceId, one]),
    );
    return {
      tableId,
      entries: routes.map((entry) => ({ ...entry, instance: instances.get(entry.route.InstanceId) })),
    };
  }

  private async findTable(aws: AwsApi): Promise<RouteTable> {
    const { routeTableId } = this;
    const { clusterId } = this.account;
    if (!routeTableId && !clusterId)
      throw cannotTell('route table', 'KubernetesClusterID', 'the cluster ID is unknown');
    const Filters = routeTableId
      ? [{ Name: 'route-table-id', Values: [routeTableId] }]
      : [{ Name: 'tag-key', Values: [`${CLUSTER_PREFIX}${clusterId}`, 'KubernetesCluster'] }];
    const pages = await allPages((NextToken) => aws.ec2('describeRouteTables', { Filters, NextToken }));
    // Clusters in different VPCs often have the same ID, and the same pod ranges.
    const vpcId = routeTableId ? undefined : await this.account.knownVpc(aws);
    const tables = pages
      .flatMap((page) => page.RouteTables ?? [])
      .filter((table) => routeTableId ?? isTaggedFor(clusterId, table))
      .filter(({ VpcId }) => vpcId === undefined || VpcId === vpcId);
    const [table, second] = tables;
    if (table && !second) return table;
    if (routeTableId)
      throw new Error(`AWS does not show ${routeTableId}, the RouteTableID of the cloud configuration`);
    const which = table ? `${table.RouteTableId} and ${second?.RouteTableId} are both` : 'none is';
    throw cannotTell('route table', 'RouteTableID', `${which} tagged for cluster ${clusterId}`);
  }
}
