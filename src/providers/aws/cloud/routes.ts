import type { Instance, RouteTable } from '@aws-sdk/client-ec2';
import type {
  CloudNode,
  Context,
  Route,
  RouteDeletionRequest,
  RouteRequest,
  Routes,
} from '../../../index.js';
import { type Account, cannotTell } from '../account.js';
import { allPages, type AwsApi } from '../api/aws-api.js';
import { ignoreNotFound } from '../api/aws-error.js';
import { findInstances } from '../api/find-instances.js';
import { CLUSTER_PREFIX, LEGACY_CLUSTER_TAG } from '../stored/tags.js';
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

interface Table {
  readonly id: string;
  readonly entries: readonly TableRoute[];
}

const labelOf = (tables: readonly Table[]): string =>
  tables
    .map(({ id }) => id)
    .sort()
    .join('+');

/** Goes on after a failure, so that a full table does not cut off the subnets of the others. */
async function inEach<Item>(items: readonly Item[], work: (item: Item) => Promise<void>): Promise<void> {
  const errors: unknown[] = [];
  for (const item of items) await work(item).catch((error: unknown) => errors.push(error));
  if (errors.length > 0) throw errors[0];
}

/** The routes of the cluster's route tables. EC2 deletes by range alone, so each write follows a fresh read. */
export class AwsRoutes implements Routes {
  readonly concurrency = 8;
  private readonly providerIDs = new Map<string | undefined, string>();
  /** The IDs of routes whose deletion has begun, and may have reached only some tables. */
  private readonly halfDeleted = new Set<string | undefined>();

  constructor(
    private readonly account: Account,
    private readonly routeTableId: string | undefined,
  ) {}

  /** A working route that some table lacks is left out, so that the controller asks for it again. */
  async list({ signal }: Context): Promise<Route[]> {
    const knownBefore = [...this.providerIDs.keys()];
    const tables = await this.read(this.account.homeApi(signal));
    const entries = tables.flatMap((table) => table.entries);
    const routedTo = new Set(entries.map(({ route }) => route.InstanceId));
    for (const id of knownBefore) if (!routedTo.has(id)) this.providerIDs.delete(id);
    const copies = new Map<string | undefined, Route[]>();
    for (const route of entries.flatMap((entry) => listed(labelOf(tables), entry, this.cluster) ?? []))
      copies.set(route.id, [...(copies.get(route.id) ?? []), route]);
    return [...copies].flatMap(([id, routes]) => {
      const isWhole = routes.length === tables.length || this.halfDeleted.has(id);
      return routes.find(({ blackhole }) => blackhole) ?? (isWhole ? routes.slice(0, 1) : []);
    });
  }

  async ensure({ cidr: typed, node, signal }: RouteRequest): Promise<void> {
    const cidr = canonicalCidr(typed);
    const aws = this.account.homeApi(signal);
    const instance = await this.instanceOf(aws, node);
    let sourceCheck: Promise<void> | undefined;
    const ensureIn = async ({ id, entries: [current] }: Table): Promise<void> => {
      const action = planRoute(current, instance, this.cluster);
      await (sourceCheck ??= stopSourceCheck(aws, instance));
      // ReplaceRoute would do it in one step, but the role of cloud-provider-aws does not allow it.
      if (action === 'replace') await deleteRoute(aws, id, cidr);
      if (action !== 'keep')
        await aws.ec2('createRoute', { RouteTableId: id, ...destination(cidr), ...targetFor(instance) });
    };
    // A route that was made or deleted a moment ago may not show so yet.
    await aws.eventually(['RouteAlreadyExists'], async () => inEach(await this.read(aws, cidr), ensureIn));
    if (node.providerID) this.providerIDs.set(instance.InstanceId, node.providerID);
  }

  async ensureDeleted({ route, signal }: RouteDeletionRequest): Promise<void> {
    const aws = this.account.homeApi(signal);
    const tables = await this.read(aws, canonicalCidr(route.cidr));
    this.halfDeleted.add(route.id);
    await inEach(tables, async ({ id, entries: [current] }) => {
      const now = current && listed(labelOf(tables), current, this.cluster);
      const isAsListed = now && (route.id ?? now.id) === now.id && (now.blackhole || !route.blackhole);
      if (isAsListed) await deleteRoute(aws, id, now.cidr);
    });
    this.halfDeleted.delete(route.id);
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

  private async read(aws: AwsApi, onlyCidr?: string): Promise<Table[]> {
    const tables = (await this.findTables(aws)).map(({ RouteTableId: id = '', Routes: all = [] }) => ({
      id,
      routes: all.flatMap((route) => {
        const cidr = staticCidrOf(route);
        return cidr && cidr === (onlyCidr ?? cidr) ? { cidr, route } : [];
      }),
    }));
    const ids = tables.flatMap(({ routes }) => routes).flatMap(({ route }) => route.InstanceId || []);
    const instances = new Map(
      (await findInstances(aws, 'instance-id', ids)).map((one) => [one.InstanceId, one]),
    );
    return tables.map(({ id, routes }) => ({
      id,
      entries: routes.map((entry) => ({ ...entry, instance: instances.get(entry.route.InstanceId) })),
    }));
  }

  private async findTables(aws: AwsApi): Promise<RouteTable[]> {
    const { routeTableId } = this;
    const { clusterId } = this.account;
    if (!routeTableId && !clusterId)
      throw cannotTell('route table', 'KubernetesClusterID', 'the cluster ID is unknown');
    const Filters = routeTableId
      ? [{ Name: 'route-table-id', Values: [routeTableId] }]
      : [{ Name: 'tag-key', Values: [`${CLUSTER_PREFIX}${clusterId}`, LEGACY_CLUSTER_TAG] }];
    const pages = await allPages((NextToken) => aws.ec2('describeRouteTables', { Filters, NextToken }));
    // Clusters in different VPCs often have the same ID, and the same pod ranges.
    const vpcId = routeTableId ? undefined : await this.account.knownVpc(aws);
    const tables = pages
      .flatMap((page) => page.RouteTables ?? [])
      .filter((table) => routeTableId ?? isTaggedFor(clusterId, table))
      .filter(({ VpcId }) => vpcId === undefined || VpcId === vpcId);
    if (new Set(tables.map(({ VpcId }) => VpcId)).size > 1)
      throw cannotTell('VPC', 'VPC', `route tables of several VPCs are tagged for cluster ${clusterId}`);
    if (tables.length > 0) return tables;
    if (routeTableId)
      throw new Error(`AWS does not show ${routeTableId}, the RouteTableID of the cloud configuration`);
    throw cannotTell('route table', 'RouteTableID', `none is tagged for cluster ${clusterId}`);
  }
}
