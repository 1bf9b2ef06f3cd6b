import type { LoadBalancer } from '@aws-sdk/client-elastic-load-balancing-v2';
import { type CloudProvider, defaultLoadBalancerName, type Inventory, type Service } from '../../../index.js';
import { type Account, cannotTell } from '../account.js';
import { allPages, type AwsApi } from '../api/aws-api.js';
import { ignoreNotFound } from '../api/aws-error.js';
import { readTags } from '../read/resources.js';
import { securityGroupName } from '../stored/names.js';
import { CLUSTER_PREFIX, clusterIdsIn, type Tags, UID_TAG } from '../stored/tags.js';

type Entry = Awaited<ReturnType<Inventory['list']>>[number];
type DeleteRequest = Parameters<NonNullable<Inventory['ensureDeleted']>>[0];

const NAME_FROM_UID = /^a([\da-f]{8})([\da-f]{4})([\da-f]{4})([\da-f]{4})([\da-f]{11})$/;
/** The AWS Load Balancer Controller and EKS Auto Mode put these on what they manage. */
const OTHER_CONTROLLERS_TAG =
  /^(?:(?:elbv2|service|ingress|gateway)\.k8s\.aws|[\w.]*eks\.amazonaws\.com|eks:)/;

/**
 * The Service that an NLB was made for, as far as the NLB shows it. Undefined unless the NLB is surely this
 * cluster's, and surely kube-ccm's or cloud-provider-aws's. The latter writes no UID tag, and its name has room
 * for all of the UID but the last digit.
 */
export function serviceOf(name: string, tags: Tags, clusterId: string): Service | undefined {
  const isOwned = (tags[CLUSTER_PREFIX + clusterId] ?? 'owned') === 'owned';
  const [cluster, otherCluster] = clusterIdsIn(tags);
  if (!isOwned || cluster !== clusterId || otherCluster !== undefined) return undefined;
  if (Object.keys(tags).some((key) => OTHER_CONTROLLERS_TAG.test(key))) return undefined;
  const [, namespace, serviceName] =
    /^([^/]+)\/([^/]+)$/.exec(tags['kubernetes.io/service-name'] ?? '') ?? [];
  const uid = tags[UID_TAG] ?? NAME_FROM_UID.exec(name)?.slice(1).join('-');
  if (!namespace || !serviceName || !uid) return undefined;
  const service = { metadata: { namespace, name: serviceName, uid }, spec: {} };
  return defaultLoadBalancerName(service) === name ? service : undefined;
}

/** The name of an NLB's own security group is made from the whole UID, so it gives the last digit away. */
async function withWholeUid(
  aws: AwsApi,
  service: Service,
  balancer: LoadBalancer,
  clusterName: string,
): Promise<Service> {
  const { SecurityGroups: ids = [] } = balancer;
  if (ids.length === 0) return service;
  const { SecurityGroups = [] } = await aws.ec2('describeSecurityGroups', { GroupIds: ids });
  const guesses = [...'0123456789abcdef'].map((digit) => ({
    ...service,
    metadata: { ...service.metadata, uid: service.metadata.uid + digit },
  }));
  const hasGroup = (guess: Service): boolean =>
    SecurityGroups.some(({ GroupName }) => GroupName === securityGroupName(clusterName, guess));
  return guesses.find(hasGroup) ?? service;
}

/** The cluster's NLBs, by their ARNs. */
export class AwsInventory implements Inventory {
  /** An NLB goes before its target groups and rules, so one whose deletion failed half-way stays listed. */
  private readonly unfinished = new Map<string, { serviceUID: string; service: Service }>();

  constructor(
    private readonly account: Account,
    private readonly loadBalancers: CloudProvider,
  ) {}

  async list({ signal }: Parameters<Inventory['list']>[0]): Promise<Entry[]> {
    const aws = this.account.homeApi(signal);
    const pages = await allPages((Marker) => aws.elb('describeLoadBalancers', { PageSize: 400, Marker }));
    const balancers = pages.flatMap((page) => page.LoadBalancers ?? []);
    const found = [...(await this.ours(aws, balancers))];
    const halfGone = [...this.unfinished].filter(
      ([id]) => !balancers.some((one) => one.LoadBalancerArn === id),
    );
    return [
      ...found.map(([id, { metadata }]) => ({ id, serviceUID: metadata.uid })),
      ...halfGone.map(([id, { serviceUID }]) => ({ id, serviceUID })),
    ];
  }

  async ensureDeleted({
    loadBalancer: { id, serviceUID },
    clusterName,
    signal,
    log,
  }: DeleteRequest): Promise<void> {
    // The manager refuses this for the cluster's name, but on AWS it is the ID that tells clusters apart.
    if (this.account.clusterId === 'kubernetes')
      throw new Error(
        `another cluster in this VPC may have the cluster ID kubernetes too, so delete ${id} by hand`,
      );
    const aws = this.account.homeApi(signal);
    const answer = await aws.elb('describeLoadBalancers', { LoadBalancerArns: [id] }).catch(ignoreNotFound);
    const [balancer] = answer?.LoadBalancers ?? [];
    if (balancer) {
      const shown = (await this.ours(aws, [balancer])).get(id);
      if (shown?.metadata.uid !== serviceUID)
        throw new Error(
          `the tags of ${id} do not give it to this cluster and that Service, so it is left untouched`,
        );
      this.unfinished.set(id, { serviceUID, service: await withWholeUid(aws, shown, balancer, clusterName) });
    }
    const service = this.unfinished.get(id)?.service;
    if (!service) return;
    const toLog = (reason: string, message: string): void => log.info({ reason }, message);
    const events = { normal: toLog, warning: toLog };
    await this.loadBalancers.ensureLoadBalancerDeleted({ service, clusterName, signal, log, events });
    this.unfinished.delete(id);
  }

  private async ours(aws: AwsApi, balancers: readonly LoadBalancer[]): Promise<Map<string, Service>> {
    // Clusters in different VPCs often have the same ID.
    const vpcId = await this.account.knownVpc(aws);
    const { clusterId } = this.account;
    if (!clusterId) throw cannotTell('cluster ID', 'KubernetesClusterID', 'no Service has been synced yet');
    if (!vpcId) throw cannotTell('VPC', 'VPC', 'no Service has been synced yet');
    const candidates = balancers.filter(
      ({ Type, VpcId, LoadBalancerName = '' }) =>
        Type === 'network' && VpcId === vpcId && NAME_FROM_UID.test(LoadBalancerName),
    );
    const tags = await readTags(
      aws,
      candidates.flatMap(({ LoadBalancerArn }) => LoadBalancerArn ?? []),
    );
    return new Map(
      candidates.flatMap(({ LoadBalancerArn: arn = '', LoadBalancerName: name = '' }) => {
        const service = serviceOf(name, tags.get(arn) ?? {}, clusterId);
        return service ? [[arn, service] as const] : [];
      }),
    );
  }
}
