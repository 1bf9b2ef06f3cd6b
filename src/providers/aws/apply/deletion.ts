import type { SecurityGroup } from '@aws-sdk/client-ec2';
import {
  defaultLoadBalancerName,
  type LoadBalancerNode,
  RetryAfterError,
  type Service,
  type ServiceRequest,
} from '../../../index.js';
import { type Account, CLUSTER_ANNOTATION, ignoreUnknownSetting, REGION_ANNOTATION } from '../account.js';
import type { AwsApi } from '../api/aws-api.js';
import { hasCode, ignoreNotFound, isDenied } from '../api/aws-error.js';
import { findElb, hostnameOf, type TaggedElb, withTags } from '../classic/elb.js';
import { planNodeRule } from '../classic/node-rule.js';
import { regionOfZone } from '../config/config.js';
import { deleteTargetGroupStep } from '../plan/draining.js';
import { NO_RULES } from '../plan/node-rule-plan.js';
import { deleteGroupStep } from '../plan/own-group.js';
import { listSecurityGroups } from '../plan/rules.js';
import { addTags, step } from '../plan/step.js';
import { ForeignBalancerError, namesIn, type NlbResources, readResources } from '../read/resources.js';
import { isImplementedElsewhere, peek, PREFIX } from '../spec/annotations.js';
import { PROTECTION } from '../spec/attributes.js';
import { readKept } from '../stored/kept.js';
import { elbGroupName, securityGroupName } from '../stored/names.js';
import { clusterIdsIn, fromList, serviceTags, type Tags, toList, UID_TAG } from '../stored/tags.js';
import { Run } from './run.js';
import type { Shared } from './shared.js';

/** The region is noted on a Service before anything is made for it. The Go controller leaves only the host name. */
function regionShownBy(service: Service): string | undefined {
  // Another controller's host name is no sign that this one has made anything.
  const hostname = isImplementedElsewhere(service) ? '' : hostnameOf(service);
  const labels = /\.amazonaws\.com(\.cn)?$/.test(hostname) ? hostname.split('.').slice(1) : [];
  return [service.metadata.annotations?.[REGION_ANNOTATION] ?? '', ...labels].map(regionOfZone).find(Boolean);
}

/** Throws if the region is unknown, because letting the Service go without a look could leak its load balancer. */
async function connect(
  account: Account,
  { service, signal }: ServiceRequest,
  nodes: readonly LoadBalancerNode[],
): Promise<AwsApi> {
  let aws: AwsApi;
  try {
    aws = account.api({ signal, nodes });
  } catch (error) {
    const region = regionShownBy(service);
    if (!region) throw error;
    return account.apiIn(region, signal);
  }
  await account.identify(aws, nodes).catch(ignoreUnknownSetting);
  return aws;
}

/** A Service that is being deleted gets no ensure, so an edit that lifts the protection is applied here. */
async function deleteNlb(
  aws: AwsApi,
  service: Service,
  { arn: LoadBalancerArn, tags, resource }: NonNullable<NlbResources['balancer']>,
): Promise<void> {
  const remove = (): Promise<unknown> =>
    aws.elb('deleteLoadBalancer', { LoadBalancerArn }).catch(ignoreNotFound);
  try {
    await remove();
  } catch (error) {
    if (!hasCode(error, 'OperationNotPermitted')) throw error;
    const { Attributes } = await aws.elb('describeLoadBalancerAttributes', { LoadBalancerArn });
    if (fromList(Attributes)[PROTECTION] !== 'true') throw error;
    const isFollowed = readKept(service, tags, ['attributes'])?.names.includes('attributes') === false;
    if (!isFollowed || peek(service, 'attributes')?.[PROTECTION] !== 'false') {
      const command = `aws elbv2 modify-load-balancer-attributes --load-balancer-arn ${LoadBalancerArn} --attributes Key=${PROTECTION},Value=false`;
      const edit = isFollowed ? `set ${PROTECTION}=false in annotation ${PREFIX}attributes, or ` : '';
      throw new Error(
        `the NLB ${resource.LoadBalancerName} has deletion protection, so nothing was removed. To let the deletion go on, ${edit}run: ${command}`,
        { cause: error },
      );
    }
    await aws.elb('modifyLoadBalancerAttributes', {
      LoadBalancerArn,
      Attributes: toList({ [PROTECTION]: 'false' }),
    });
    await remove();
  }
}

/**
 * Once the load balancer is gone, only these tags show whose its target groups and its security group are. One
 * that cannot be tagged is still deleted.
 */
async function markAsOurs(
  aws: AwsApi,
  service: Service,
  resources: readonly { id: string; tags: Tags }[],
): Promise<void> {
  for (const { id } of resources.filter(({ tags }) => tags[UID_TAG] !== service.metadata.uid)) {
    await addTags(aws, id, serviceTags(service)).catch((error: unknown) => {
      if (!hasCode(error, 'TooManyTags', 'TagLimitExceeded') && !isDenied(error)) ignoreNotFound(error);
    });
  }
}

/** A wrong cluster ID looks the same as another cluster's load balancer, and letting the Service go would leak it. */
function explainHold(error: unknown): never {
  if (!(error instanceof ForeignBalancerError)) throw error;
  throw new Error(
    `${error.message}. If it is not this Service's, let the deletion end by removing the finalizer service.kubernetes.io/load-balancer-cleanup`,
  );
}

interface Place {
  readonly service: Service;
  readonly vpcId: string | undefined;
  readonly clusterId: string | undefined;
}

async function findOwnGroups(
  aws: AwsApi,
  { service, vpcId, clusterId }: Place,
  clusterName: string,
): Promise<SecurityGroup[]> {
  const groups: SecurityGroup[] = [];
  for (const name of [securityGroupName(clusterName, service), elbGroupName(service)])
    groups.push(...(await listSecurityGroups(aws, { 'vpc-id': vpcId, 'group-name': name })));
  return groups.filter(
    ({ Tags }) => clusterId === undefined || clusterIdsIn(fromList(Tags)).includes(clusterId),
  );
}

/**
 * The rule goes first, because only the ELB shows which groups it had. Both go in one turn, so that of two
 * Services that share a group the second finds it unused.
 */
function deleteElb(
  { config, nodeRules }: Shared,
  run: Run,
  place: Place,
  elb: TaggedElb | undefined,
): Promise<void> {
  const name = defaultLoadBalancerName(place.service);
  const remove = step(`delete the Classic ELB ${name}`, (aws) =>
    aws.classic('deleteLoadBalancer', { LoadBalancerName: name }),
  );
  return nodeRules.inTurn(run, async () => {
    const { close } = await planNodeRule(run.aws, config, {
      service: place.service,
      vpcId: elb?.VPCId ?? place.vpcId,
      clusterId: place.clusterId ?? clusterIdsIn(elb?.tags ?? {})[0],
      attached: elb?.SecurityGroups ?? [],
      wanted: [],
      instances: [],
      mayBeElsewhere: false,
    });
    await run.steps(close);
    run.finish();
    if (elb) await run.steps([remove]);
  });
}

/**
 * Deletes load balancers of both kinds. Each part is looked for by itself, so a deletion that was interrupted
 * anywhere can be finished. What has tags goes after the node rules, so that the inventory still finds it.
 */
export async function deleteAll(
  shared: Shared,
  request: ServiceRequest,
  nodes: readonly LoadBalancerNode[],
): Promise<void> {
  const { account, nodeRules, recentCreations } = shared;
  const { service, clusterName } = request;
  const { uid, annotations } = service.metadata;
  const aws = await connect(account, request, nodes);
  const { vpcId, clusterId = annotations?.[CLUSTER_ANNOTATION] } = account;
  const place = { service, vpcId, clusterId };
  const resources = await readResources(aws, service, clusterId).catch(explainHold);
  const found = await findElb(aws, defaultLoadBalancerName(service));
  const elb = found && (await withTags(aws, found, clusterId).catch(explainHold));
  const targetGroups = resources.groups.filter(({ isOurs }) => isOurs);
  const ownGroups = await findOwnGroups(aws, place, clusterName);
  const groupNames = ownGroups.map(({ GroupName }) => GroupName);
  recentCreations.see(uid, [...namesIn(resources), elb?.LoadBalancerName, ...groupNames]);
  await markAsOurs(aws, service, [
    ...targetGroups.map(({ arn, tags }) => ({ id: arn, tags })),
    ...ownGroups.map(({ GroupId = '', Tags }) => ({ id: GroupId, tags: fromList(Tags) })),
  ]);

  const run = new Run(aws, request);
  if (resources.balancer) await deleteNlb(aws, service, resources.balancer);
  if (elb || groupNames.includes(elbGroupName(service))) await deleteElb(shared, run, place, elb);
  await nodeRules.apply(run, { ...place, needs: () => NO_RULES, instances: [], mayBeElsewhere: false }, true);
  nodeRules.forget(service);
  run.finish();
  await run.steps(targetGroups.map(deleteTargetGroupStep));
  run.finish();
  await run.steps(ownGroups.map(({ GroupId }) => deleteGroupStep(GroupId)));

  const { consistencyMs } = aws.tuning;
  const awaited = recentCreations.awaited(uid, consistencyMs / 2);
  if (awaited.length > 0)
    throw new RetryAfterError(`waiting for AWS to show whether it made ${awaited.join(', ')}`, {
      afterMs: consistencyMs / 10,
    });
}
