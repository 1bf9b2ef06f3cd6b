import {
  type CloudProvider,
  type Context,
  defaultLoadBalancerName,
  type Inventory,
  type OrphanDeletionRequest,
  type Service,
} from '../../../index.js';
import { type Account, cannotTell } from '../account.js';
import type { AwsApi } from '../api/aws-api.js';
import { listElbs, readElbTags } from '../classic/elb.js';
import { listSecurityGroups } from '../plan/rules.js';
import { listBalancers, listTargetGroups, readTags } from '../read/resources.js';
import { securityGroupName } from '../stored/names.js';
import { CLUSTER_PREFIX, clusterIdsIn, fromList, SERVICE_TAG, type Tags, UID_TAG } from '../stored/tags.js';

interface Entry {
  readonly id: string;
  readonly service: Service;
  /** The IDs of an NLB's security groups. */
  readonly groupIds?: readonly string[] | undefined;
}

const NAME_FROM_UID = /^a([\da-f]{8})([\da-f]{4})([\da-f]{4})([\da-f]{4})([\da-f]{11})$/;
/** The AWS Load Balancer Controller and EKS Auto Mode put these on what they manage. */
const OTHER_CONTROLLERS_TAG =
  /^(?:(?:elbv2|service|ingress|gateway)\.k8s\.aws|[\w.]*eks\.amazonaws\.com|eks:)/;

/**
 * The Service that a load balancer was made for, as far as it shows that. Undefined unless it is surely this
 * cluster's, and surely kube-ccm's or cloud-provider-aws's. The latter writes no UID tag, and its name has room
 * for all of the UID but the last digit.
 */
export function serviceOf(name: string, tags: Tags, clusterId: string): Service | undefined {
  const isOwned = (tags[CLUSTER_PREFIX + clusterId] ?? 'owned') === 'owned';
  const [cluster, otherCluster] = clusterIdsIn(tags);
  if (!isOwned || cluster !== clusterId || otherCluster !== undefined) return undefined;
  if (Object.keys(tags).some((key) => OTHER_CONTROLLERS_TAG.test(key))) return undefined;
  const [, namespace, serviceName] = /^([^/]+)\/([^/]+)$/.exec(tags[SERVICE_TAG] ?? '') ?? [];
  const uid = tags[UID_TAG] ?? NAME_FROM_UID.exec(name)?.slice(1).join('-');
  if (!namespace || !serviceName || !uid) return undefined;
  const service = { metadata: { namespace, name: serviceName, uid }, spec: {} };
  return defaultLoadBalancerName(service) === name ? service : undefined;
}

/** The name of an NLB's own security group is made from the whole UID, so it gives the last digit away. */
async function withWholeUid(
  aws: AwsApi,
  { service, groupIds = [] }: Entry,
  clusterName: string,
): Promise<Service> {
  if (groupIds.length === 0) return service;
  const { SecurityGroups = [] } = await aws.ec2('describeSecurityGroups', { GroupIds: [...groupIds] });
  const guesses = [...'0123456789abcdef'].map((digit) => ({
    ...service,
    metadata: { ...service.metadata, uid: service.metadata.uid + digit },
  }));
  const hasGroup = (guess: Service): boolean =>
    SecurityGroups.some(({ GroupName }) => GroupName === securityGroupName(clusterName, guess));
  return guesses.find(hasGroup) ?? service;
}

/** The Service whose target group or security group this is. A deletion tags those before it removes anything. */
function ownerOfPart(tags: Tags, clusterId: string): Service | undefined {
  const uid = tags[UID_TAG] ?? '';
  const name = defaultLoadBalancerName({ metadata: { namespace: '', name: '', uid }, spec: {} });
  return uid ? serviceOf(name, tags, clusterId) : undefined;
}

/** The cluster's NLBs by their ARNs, its Classic ELBs by their names, and what an interrupted deletion left. */
export class AwsInventory implements Inventory {
  /** By the load balancer's name. What is left of it is listed as it was, so that the grace period does not start again. */
  private readonly unfinished = new Map<string, { id: string; serviceUID: string }>();

  constructor(
    private readonly account: Account,
    private readonly loadBalancers: CloudProvider,
  ) {}

  async list({ signal }: Context): Promise<{ id: string; serviceUID: string }[]> {
    return (await this.survey(signal)).map(({ id, service }) => ({ id, serviceUID: this.uidOf(service) }));
  }

  async ensureDeleted({ loadBalancer, clusterName, signal, log }: OrphanDeletionRequest): Promise<void> {
    const { id, serviceUID } = loadBalancer;
    // The manager refuses this for the cluster's name, but on AWS it is the ID that tells clusters apart.
    if (this.account.clusterId === 'kubernetes')
      throw new Error(
        `another cluster in this VPC may have the cluster ID kubernetes too, so delete ${id} by hand`,
      );
    const entry = (await this.survey(signal)).find((one) => one.id === id);
    if (!entry) return;
    const name = defaultLoadBalancerName(entry.service);
    if (this.uidOf(entry.service) !== serviceUID)
      throw new Error(`the tags of ${id} do not give it to that Service, so it is left untouched`);
    const service = await withWholeUid(this.account.homeApi(signal), entry, clusterName);
    const toLog = (reason: string, message: string): void => log.info({ reason }, message);
    const events = { normal: toLog, warning: toLog };
    const annotate = async (): Promise<void> => undefined;
    this.unfinished.set(name, loadBalancer);
    await this.loadBalancers.ensureLoadBalancerDeleted({
      service,
      clusterName,
      signal,
      log,
      events,
      annotate,
    });
    this.unfinished.delete(name);
  }

  private uidOf(service: Service): string {
    return this.unfinished.get(defaultLoadBalancerName(service))?.serviceUID ?? service.metadata.uid;
  }

  private async survey(signal: AbortSignal): Promise<Entry[]> {
    const aws = this.account.homeApi(signal);
    await this.account.checkRole({ signal, nodes: [] });
    // Clusters in different VPCs often have the same ID.
    const vpcId = await this.account.knownVpc(aws);
    const { clusterId } = this.account;
    if (!clusterId) throw cannotTell('cluster ID', 'KubernetesClusterID', 'no Service has been synced yet');
    if (!vpcId) throw cannotTell('VPC', 'VPC', 'no Service has been synced yet');
    const [balancers, elbs] = [await listBalancers(aws), await listElbs(aws)];

    const nlbs = balancers.filter(
      ({ Type, VpcId, LoadBalancerName = '' }) =>
        Type === 'network' && VpcId === vpcId && NAME_FROM_UID.test(LoadBalancerName),
    );
    const looseGroups = (await listTargetGroups(aws))
      .filter(({ VpcId, TargetGroupName }) => VpcId === vpcId && TargetGroupName?.startsWith('k8s-'))
      .filter(
        ({ LoadBalancerArns = [] }) =>
          !balancers.some((one) => LoadBalancerArns.includes(one.LoadBalancerArn ?? '')),
      )
      .map(({ TargetGroupArn = '' }) => TargetGroupArn);
    const tags = await readTags(aws, [
      ...nlbs.map(({ LoadBalancerArn = '' }) => LoadBalancerArn),
      ...looseGroups,
    ]);
    const elbNames = elbs
      .filter(({ VPCId, LoadBalancerName = '' }) => VPCId === vpcId && NAME_FROM_UID.test(LoadBalancerName))
      .map(({ LoadBalancerName = '' }) => LoadBalancerName);
    const elbTags = await readElbTags(aws, elbNames);
    const entries = [
      ...nlbs.map(({ LoadBalancerArn: id = '', LoadBalancerName: name = '', SecurityGroups: groupIds }) => ({
        id,
        groupIds,
        service: serviceOf(name, tags.get(id) ?? {}, clusterId),
      })),
      ...elbNames.map((id) => ({ id, service: serviceOf(id, elbTags.get(id) ?? {}, clusterId) })),
    ];

    const securityGroups = await listSecurityGroups(aws, { 'vpc-id': vpcId, 'tag-key': UID_TAG });
    const seen = new Set([...balancers, ...elbs].map(({ LoadBalancerName }) => LoadBalancerName));
    for (const partTags of [
      ...securityGroups.map(({ Tags }) => fromList(Tags)),
      ...looseGroups.map((arn) => tags.get(arn)),
    ]) {
      const service = ownerOfPart(partTags ?? {}, clusterId);
      const name = service && defaultLoadBalancerName(service);
      if (!name || seen.has(name)) continue;
      seen.add(name);
      entries.push({ id: this.unfinished.get(name)?.id ?? `${name}/remains`, service });
    }
    return entries.flatMap(({ service, ...entry }) => (service ? { ...entry, service } : []));
  }
}
