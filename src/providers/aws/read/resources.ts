import type { Listener, LoadBalancer, TargetGroup } from '@aws-sdk/client-elastic-load-balancing-v2';
import { defaultLoadBalancerName, type Service } from '../../../index.js';
import { allPages, type AwsApi, inBatches } from '../api/aws-api.js';
import { ignoreNotFound } from '../api/aws-error.js';
import { namePrefix } from '../stored/names.js';
import { belongsTo, clusterIdsIn, fromList, type Tags } from '../stored/tags.js';

export interface Tagged<Resource> {
  readonly arn: string;
  readonly resource: Resource;
  readonly tags: Tags;
}

/** What Elastic Load Balancing holds for one Service. */
export interface NlbResources {
  readonly balancer: Tagged<LoadBalancer> | undefined;
  readonly listeners: readonly Tagged<Listener>[];
  /** Those behind its listeners, and those of its own that no listener uses. */
  readonly groups: readonly (Tagged<TargetGroup> & { readonly isOurs: boolean })[];
  /** Of all target groups in the region. */
  readonly groupNames: ReadonlySet<string | undefined>;
}

const PAGE_SIZE = 400;
const ARNS_PER_REQUEST = 20;

export function groupArnOf({ DefaultActions = [] }: Listener): string | undefined {
  return (
    DefaultActions[0]?.TargetGroupArn ?? DefaultActions[0]?.ForwardConfig?.TargetGroups?.[0]?.TargetGroupArn
  );
}

export async function readTags(aws: AwsApi, arns: string[]): Promise<Map<string | undefined, Tags>> {
  const found = new Map<string | undefined, Tags>();
  for (const ResourceArns of inBatches(arns, ARNS_PER_REQUEST)) {
    const answer = await aws.elb('describeTags', { ResourceArns }).catch(ignoreNotFound);
    for (const { ResourceArn, Tags } of answer?.TagDescriptions ?? []) found.set(ResourceArn, fromList(Tags));
    if (answer || ResourceArns.length === 1) continue;
    // Another Service has just deleted one of them, which fails the whole batch.
    for (const arn of ResourceArns) for (const entry of await readTags(aws, [arn])) found.set(...entry);
  }
  return found;
}

export async function findNlb(aws: AwsApi, name: string): Promise<LoadBalancer | undefined> {
  const answer = await aws.elb('describeLoadBalancers', { Names: [name] }).catch(ignoreNotFound);
  return answer?.LoadBalancers?.[0];
}

/** Of the whole region, and of every type but Classic. */
export async function listBalancers(aws: AwsApi): Promise<LoadBalancer[]> {
  const pages = await allPages((Marker) => aws.elb('describeLoadBalancers', { PageSize: PAGE_SIZE, Marker }));
  return pages.flatMap((page) => page.LoadBalancers ?? []);
}

/** Of the whole region. */
export async function listTargetGroups(aws: AwsApi): Promise<TargetGroup[]> {
  const pages = await allPages((Marker) => aws.elb('describeTargetGroups', { PageSize: PAGE_SIZE, Marker }));
  return pages.flatMap((page) => page.TargetGroups ?? []);
}

/** The load balancer with this Service's name is someone else's. */
export class ForeignBalancerError extends Error {}

/** A cluster that was restored from another's backup has its UIDs, and so the names of its live load balancers. */
export function checkOwner(what: string, tags: Tags | undefined, clusterId: string | undefined): void {
  if (!tags) throw new Error(`AWS does not show the tags of ${what} yet`);
  const owners = clusterIdsIn(tags);
  if (clusterId === undefined || owners.length === 0 || owners.includes(clusterId)) return;
  throw new ForeignBalancerError(
    `${what} is tagged for cluster ${owners.join(', ')}, not ${clusterId}, so it is left untouched`,
  );
}

export function checkVpc(actual: string | undefined, vpcId: string): void {
  if (actual === vpcId) return;
  throw new Error(
    `the load balancer is in ${actual}, but the cluster's VPC is taken to be ${vpcId}; correct VPC in the cloud configuration`,
  );
}

export async function readResources(
  aws: AwsApi,
  service: Service,
  knownClusterId: string | undefined,
): Promise<NlbResources> {
  const name = defaultLoadBalancerName(service);
  const balancer = await findNlb(aws, name);
  if (balancer && balancer.Type !== 'network')
    throw new ForeignBalancerError(
      `the load balancer ${name} is of type ${balancer.Type}, so it is left untouched`,
    );
  const arn = balancer?.LoadBalancerArn;
  const listenerPages = arn
    ? await allPages((Marker) =>
        aws.elb('describeListeners', { LoadBalancerArn: arn, PageSize: PAGE_SIZE, Marker }),
      )
    : [];
  const listeners = listenerPages.flatMap((page) => page.Listeners ?? []);
  // Only the whole list shows target groups that an interrupted sync left without a listener.
  const allGroups = await listTargetGroups(aws);
  const isUsed = (group: TargetGroup): boolean =>
    listeners.some((listener) => groupArnOf(listener) === group.TargetGroupArn);
  const isLoose = ({ LoadBalancerArns: users = [], TargetGroupName = '' }: TargetGroup): boolean =>
    // Just after a deletion, a group may still name its NLB.
    users.every((user) => user.includes(`/${name}/`)) &&
    [namePrefix(service), 'k8s-tg-'].some((prefix) => TargetGroupName.startsWith(prefix));
  const candidates = allGroups.filter((group) => isUsed(group) || isLoose(group));

  const arns = [
    arn,
    ...listeners.map((entry) => entry.ListenerArn),
    ...candidates.map((entry) => entry.TargetGroupArn),
  ];
  const tags = await readTags(
    aws,
    arns.flatMap((entry) => entry ?? []),
  );
  const tagged = <Resource>(resource: Resource, id = ''): Tagged<Resource> => ({
    arn: id,
    resource,
    tags: tags.get(id) ?? {},
  });
  if (balancer) checkOwner(`the NLB ${name}`, tags.get(arn), knownClusterId);
  const clusterId = knownClusterId ?? clusterIdsIn(tags.get(arn) ?? {})[0];
  return {
    balancer: balancer && tagged(balancer, arn),
    listeners: listeners.map((listener) => tagged(listener, listener.ListenerArn)),
    groups: candidates
      .map((group) => tagged(group, group.TargetGroupArn))
      // Old releases of the Go controller did not tag every target group.
      .map((group) => ({
        ...group,
        isOurs:
          belongsTo(group.tags, service, clusterId) ||
          (isUsed(group.resource) &&
            Object.keys(group.tags).length === 0 &&
            group.resource.TargetGroupName?.startsWith('k8s-') === true),
      }))
      .filter((group) => group.isOurs || isUsed(group.resource)),
    groupNames: new Set(allGroups.map((group) => group.TargetGroupName)),
  };
}

export function namesIn({ balancer, groups }: NlbResources): (string | undefined)[] {
  return [balancer?.resource.LoadBalancerName, ...groups.map(({ resource }) => resource.TargetGroupName)];
}
