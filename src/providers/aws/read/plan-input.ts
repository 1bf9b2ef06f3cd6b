import type { SecurityGroup, Subnet } from '@aws-sdk/client-ec2';
import { defaultLoadBalancerName, InvalidServiceError, type LoadBalancerRequest } from '../../../index.js';
import type { Account, Identity } from '../account.js';
import { allPages, type AwsApi } from '../api/aws-api.js';
import type { Config } from '../config/config.js';
import { isCertificateClaim } from '../plan/certificates.js';
import { listSecurityGroups } from '../plan/rules.js';
import { type Annotations, PREFIX } from '../spec/annotations.js';
import type { Attributes } from '../spec/attributes.js';
import { securityGroupName } from '../stored/names.js';
import { claimsIn, fromList } from '../stored/tags.js';
import { type Backends, readBackends, readTargets, type Target } from './backends.js';
import { type Goal, goalOf, type Observed } from './goal.js';
import { hasClassicBalancer, type NlbResources, readResources } from './resources.js';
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

async function refuseToReplace(
  aws: AwsApi,
  { service }: LoadBalancerRequest,
  { type }: Annotations,
): Promise<void> {
  const remedy = 'To move to an NLB, create a second Service and point DNS at it';
  if (await hasClassicBalancer(aws, service)) {
    throw new InvalidServiceError(
      `the Service has the Classic ELB ${defaultLoadBalancerName(service)}, which is left untouched and no longer follows nodes. ${remedy}`,
    );
  }
  if (type === undefined && service.status?.loadBalancer?.ingress?.length) {
    throw new InvalidServiceError(
      `the Service has an address that is not an NLB's, as from a Classic ELB, and is left untouched. To replace the address, set ${PREFIX}type to nlb`,
    );
  }
}

async function observe(
  aws: AwsApi,
  { service }: LoadBalancerRequest,
  { vpcId, clusterId }: Identity,
): Promise<Observed> {
  const resources = await readResources(aws, service, clusterId);
  const { balancer, groups } = resources;
  if (balancer && balancer.resource.VpcId !== vpcId) {
    throw new Error(
      `the NLB is in ${balancer.resource.VpcId}, but the cluster's VPC is taken to be ${vpcId}; correct VPC in the cloud configuration`,
    );
  }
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
  const goal = goalOf(request, observed, config, identity.clusterId);
  const { given, access } = goal;
  if (!resources.balancer) await refuseToReplace(aws, request, given);
  const mayHaveGroup =
    config.NLBSecurityGroupMode === 'Managed' ||
    access.needsOwnGroup ||
    resources.balancer?.resource.SecurityGroups?.length;
  const [ownGroup] = mayHaveGroup
    ? await listSecurityGroups(aws, {
        'vpc-id': identity.vpcId,
        'group-name': securityGroupName(clusterName, service),
      })
    : [];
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
