import type { SecurityGroup, Subnet } from '@aws-sdk/client-ec2';
import { type LoadBalancerRequest } from '../../../index.js';
import type { Account, Identity } from '../account.js';
import { allPages, type AwsApi } from '../api/aws-api.js';
import type { Config } from '../config/config.js';
import { isCertificateClaim } from '../plan/certificates.js';
import { findSecurityGroup } from '../plan/rules.js';
import { type Annotations } from '../spec/annotations.js';
import type { Attributes } from '../spec/attributes.js';
import { securityGroupName } from '../stored/names.js';
import { claimsIn, fromList } from '../stored/tags.js';
import { type Backends, readBackends, readTargets, type Target } from './backends.js';
import { type Goal, goalOf, type Observed } from './goal.js';
import { checkVpc, type NlbResources, readResources } from './resources.js';
import { discoverSubnets, listSubnets, namedSubnets, subnetsOf } from './subnets.js';

/** All that a plan is made from: what the Service asks for, and what AWS holds. */
export interface PlanInput extends Identity, Observed, Goal {
  readonly request: LoadBalancerRequest;
  readonly config: Config;
  readonly now: number;
  readonly backends: Backends;
  /** Those that the NLB should be in. */
  readonly subnets: readonly Subnet[];
  readonly ownGroup: SecurityGroup | undefined;
  /** By the ARN of the listener, where they matter. */
  readonly extraCertificates: ReadonlyMap<string, readonly string[]>;
}

async function observe(
  aws: AwsApi,
  { service }: LoadBalancerRequest,
  { vpcId, clusterId }: Identity,
): Promise<Observed> {
  const resources = await readResources(aws, service, clusterId);
  const { balancer, groups } = resources;
  if (balancer) checkVpc(balancer.resource.VpcId, vpcId);
  const groupDetails = new Map<string, { attributes: Attributes; targets: Target[] }>();
  for (const { arn } of groups) {
    const { Attributes } = await aws.elb('describeTargetGroupAttributes', { TargetGroupArn: arn });
    groupDetails.set(arn, { attributes: fromList(Attributes), targets: await readTargets(aws, arn) });
  }
  const answer =
    balancer && (await aws.elb('describeLoadBalancerAttributes', { LoadBalancerArn: balancer.arn }));
  return {
    resources,
    groupDetails,
    attributes: fromList(answer?.Attributes),
    vpcSubnets: await listSubnets(aws, vpcId),
  };
}

async function chooseSubnets(
  aws: AwsApi,
  { vpcSubnets, resources: { balancer } }: Observed,
  { given, scheme, access: { isDualStack } }: Goal,
  identity: Identity,
): Promise<Subnet[]> {
  if (given.subnets?.length) return namedSubnets(vpcSubnets, given.subnets);
  if (balancer) return subnetsOf(vpcSubnets, balancer.resource);
  return discoverSubnets(aws, vpcSubnets, { ...identity, isDualStack, isInternal: scheme === 'internal' });
}

/** Only where there are, or were, several: a role from before that feature lacks the right to ask. */
async function readExtraCertificates(
  aws: AwsApi,
  { listeners }: NlbResources,
  given: Annotations,
): Promise<PlanInput['extraCertificates']> {
  const found = new Map<string, string[]>();
  for (const { arn, resource, tags } of listeners) {
    const hasSeveral = (given['ssl-cert']?.length ?? 0) > 1 || claimsIn(tags).some(isCertificateClaim);
    if (resource.Protocol !== 'TLS' || !hasSeveral) continue;
    const pages = await allPages((Marker) =>
      aws.elb('describeListenerCertificates', { ListenerArn: arn, Marker }),
    );
    const extra = pages.flatMap((page) => page.Certificates ?? []).filter(({ IsDefault }) => !IsDefault);
    found.set(
      arn,
      extra.flatMap(({ CertificateArn }) => CertificateArn ?? []),
    );
  }
  return found;
}

/** Only reads. AWS is asked before the Service is judged, because an NLB from before excuses bad text. */
export async function readPlanInput(
  request: LoadBalancerRequest,
  config: Config,
  account: Account,
): Promise<PlanInput> {
  const { service, nodes, clusterName } = request;
  const aws = account.api(request);
  const identity = await account.identify(aws, nodes);
  const observed = await observe(aws, request, identity);
  const { resources, vpcSubnets, groupDetails } = observed;
  const goal = goalOf(request, observed, config, identity);
  const { given, access } = goal;
  // An empty list would take every pod out of the load balancer.
  if (given['nlb-target-type'] === 'ip' && !request.endpointSlices)
    throw new Error('pod targets need the right to list and watch endpointslices.discovery.k8s.io');
  const mayHaveGroup =
    config.NLBSecurityGroupMode === 'Managed' ||
    access.needsOwnGroup ||
    resources.balancer?.resource.SecurityGroups?.length;
  const ownGroup = mayHaveGroup
    ? await findSecurityGroup(aws, identity.vpcId, securityGroupName(clusterName, service))
    : undefined;
  const subnets = await chooseSubnets(aws, observed, goal, identity);
  const selection = {
    kind: given['nlb-target-type'],
    labels: given['target-node-labels'] ?? {},
    clusterId: identity.clusterId,
    isShared: given['multi-cluster-target-group'] ?? false,
    zones: subnets.flatMap(({ AvailabilityZone }) => AvailabilityZone ?? []),
    vpcSubnets,
  };
  const registered = [...groupDetails.values()].flatMap(({ targets }) => targets);
  return {
    ...{ request, config, ...identity, ...observed, ...goal, subnets, ownGroup },
    now: Date.now(),
    backends: await readBackends(aws, account.instances, { request, selection, registered }),
    extraCertificates: await readExtraCertificates(aws, resources, given),
  };
}
