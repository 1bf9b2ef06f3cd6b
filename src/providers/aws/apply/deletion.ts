import {
  defaultLoadBalancerName,
  RetryAfterError,
  type Service,
  type ServiceRequest,
} from '../../../index.js';
import { CLUSTER_ANNOTATION, REGION_ANNOTATION } from '../account.js';
import { readKept } from '../stored/kept.js';
import type { AwsApi } from '../api/aws-api.js';
import { hasCode, ignoreNotFound } from '../api/aws-error.js';
import { regionOfZone } from '../config/config.js';
import { deleteTargetGroupStep } from '../plan/draining.js';
import { NO_RULES } from '../plan/node-rule-plan.js';
import { deleteGroupStep } from '../plan/own-group-plan.js';
import { listSecurityGroups } from '../plan/rules.js';
import {
  ForeignBalancerError,
  hasClassicBalancer,
  namesIn,
  type NlbResources,
  readResources,
} from '../read/resources.js';
import { isImplementedElsewhere, peek, PREFIX } from '../spec/annotations.js';
import { PROTECTION } from '../spec/attributes.js';
import { securityGroupName } from '../stored/names.js';
import { clusterIdsIn, fromList, toList, UID_TAG } from '../stored/tags.js';
import { Run } from './run.js';
import type { Shared } from './shared.js';

/** The region is noted on a Service before anything is made for it. The Go controller leaves only the host name. */
function regionShownBy({ metadata, status }: Service): string | undefined {
  const hostname = status?.loadBalancer?.ingress?.[0]?.hostname ?? '';
  const labels = /\.amazonaws\.com(\.cn)?$/.test(hostname) ? hostname.split('.').slice(1) : [];
  return [metadata.annotations?.[REGION_ANNOTATION] ?? '', ...labels].map(regionOfZone).find(Boolean);
}

/** A Service that is being deleted gets no ensure, so an edit that lifts the protection is applied here. */
async function deleteBalancer(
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
    const isFollowed = readKept(service, tags)?.names.includes('attributes') === false;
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
 * Once the NLB is gone, only this tag shows whose target groups these are. A group with no room for the tag
 * is still deleted.
 */
async function markAsOurs(aws: AwsApi, groups: NlbResources['groups'], uid: string): Promise<void> {
  for (const { arn } of groups.filter(({ tags }) => tags[UID_TAG] !== uid)) {
    await aws
      .elb('addTags', { ResourceArns: [arn], Tags: toList({ [UID_TAG]: uid }) })
      .catch((error: unknown) => {
        if (!hasCode(error, 'TooManyTags')) ignoreNotFound(error);
      });
  }
}

async function checkNothingRemains(
  { recentCreations }: Shared,
  aws: AwsApi,
  service: Service,
): Promise<void> {
  const { consistencyMs } = aws.timeouts;
  const awaited = recentCreations.awaited(service.metadata.uid, consistencyMs / 2);
  if (awaited.length > 0)
    throw new RetryAfterError(`waiting for AWS to show whether it made ${awaited.join(', ')}`, {
      afterMs: consistencyMs / 10,
    });
  if (!(await hasClassicBalancer(aws, service))) return;
  const command = `aws elb delete-load-balancer --load-balancer-name ${defaultLoadBalancerName(service)}`;
  throw new Error(
    `the Service has a Classic ELB, which this provider never touches. The deletion goes on once you have run: ${command}`,
  );
}

/** A wrong cluster ID looks the same as another cluster's NLB, and letting the Service go would leak it. */
function explainHold(error: unknown): never {
  if (!(error instanceof ForeignBalancerError)) throw error;
  throw new Error(
    `${error.message}. If it is not this Service's, let the deletion end by removing the finalizer service.kubernetes.io/load-balancer-cleanup`,
  );
}

/** Each part is looked for by itself, so a deletion that was interrupted anywhere can be finished. */
export async function deleteAll(shared: Shared, request: ServiceRequest): Promise<void> {
  const { account, nodeRules, recentCreations } = shared;
  const { service, clusterName, signal, log } = request;
  const { uid, annotations } = service.metadata;
  const { vpcId, clusterId = annotations?.[CLUSTER_ANNOTATION] } = account;
  // Another controller's host name is no sign that this one has made anything.
  const region =
    account.region ?? regionShownBy(isImplementedElsewhere(service) ? { ...service, status: {} } : service);
  if (region === undefined) return log.info('The Service shows no AWS region, so no NLB was made for it');
  const aws = account.apiIn(region, signal);
  const run = new Run(aws, log);
  const resources = await readResources(aws, service, clusterId).catch(explainHold);
  const groups = resources.groups.filter(({ isOurs }) => isOurs);
  recentCreations.see(uid, namesIn(resources));
  await markAsOurs(aws, groups, uid);
  if (resources.balancer) await deleteBalancer(aws, service, resources.balancer);
  await run.steps(groups.map(deleteTargetGroupStep));
  const goal = { service, vpcId, clusterId, needs: () => NO_RULES, instances: [], mayBeElsewhere: false };
  await nodeRules.apply(run, goal, true);
  nodeRules.forget(service);
  run.finish();

  const named = await listSecurityGroups(aws, {
    'vpc-id': vpcId,
    'group-name': securityGroupName(clusterName, service),
  });
  const ownGroups = named.filter(
    ({ Tags }) => clusterId === undefined || clusterIdsIn(fromList(Tags)).includes(clusterId),
  );
  recentCreations.see(
    uid,
    ownGroups.map(({ GroupName }) => GroupName),
  );
  await run.steps(ownGroups.map(({ GroupId }) => deleteGroupStep(GroupId)));
  await checkNothingRemains(shared, aws, service);
}
