import { readFileSync } from 'node:fs';
import { fromRoot } from '../managers.js';
import type { Account } from './account.js';
import type { Interceptor } from './guard.js';
import { type Call, iamActionOf, listOf, Refusal } from './query-protocol.js';

/** Actions as IAM names them. The last two kinds need the tag KubernetesCluster. */
export interface Role {
  readonly always: readonly string[];
  readonly onTaggedResources?: readonly string[];
  readonly withTagInRequest?: readonly string[];
}

const named = (service: string) => (names: string) =>
  names
    .trim()
    .split(/\s+/)
    .map((name) => `${service}:${name}`);
const [ec2, elb] = [named('ec2'), named('elasticloadbalancing')];

const READS = [
  ...ec2(
    'DescribeAvailabilityZones DescribeInstances DescribeRouteTables DescribeSecurityGroups DescribeSubnets',
  ),
  ...elb(`DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancerPolicies DescribeLoadBalancers
    DescribeTargetGroups DescribeTargetHealth`),
];
const CREATIONS = [
  ...ec2('CreateSecurityGroup'),
  ...elb('CreateListener CreateLoadBalancer CreateTargetGroup'),
];
const CHANGES = [
  ...ec2(`AuthorizeSecurityGroupIngress CreateRoute CreateTags DeleteRoute DeleteSecurityGroup
    ModifyInstanceAttribute RevokeSecurityGroupIngress`),
  ...elb(`AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets ConfigureHealthCheck
    CreateLoadBalancerListeners CreateLoadBalancerPolicy DeleteListener DeleteLoadBalancer
    DeleteLoadBalancerListeners DeleteTargetGroup DeregisterInstancesFromLoadBalancer DeregisterTargets
    DetachLoadBalancerFromSubnets ModifyListener ModifyLoadBalancerAttributes ModifyTargetGroup
    RegisterInstancesWithLoadBalancer RegisterTargets SetLoadBalancerPoliciesForBackendServer
    SetLoadBalancerPoliciesOfListener`),
];

/** Of docs/prerequisites.md in cloud-provider-aws v1.37.1, without what concerns other services and volumes. */
export const GO_ROLE: Role = {
  always: [
    ...READS,
    ...CREATIONS,
    ...CHANGES,
    ...ec2('DescribeInstanceTopology'),
    ...elb('SetSecurityGroups'),
  ],
};

/** Of AddCCMPermissions in kOps' pkg/model/iam/iam_builder.go. */
export const KOPS_ROLE: Role = {
  always: READS,
  onTaggedResources: [...CHANGES, ...ec2('DeleteTags')],
  withTagInRequest: CREATIONS,
};

export const OUR_ROLE: Role = {
  always: JSON.parse(readFileSync(fromRoot('examples/aws/iam-policy.json'), 'utf8')).Statement.flatMap(
    ({ Action }: any) => Action,
  ),
};

export const withTwoReads = (role: Role): Role => ({
  ...role,
  always: [...role.always, ...elb('DescribeTags DescribeTargetGroupAttributes')],
});

/** Of a security group, or of a part of a load balancer. */
async function resourceTags({ ec2, elb, classic }: Account, { api, params }: Call) {
  if (api === 'ec2') {
    const GroupIds = [params.GroupId ?? params['ResourceId.1']!];
    return (await ec2.describeSecurityGroups({ GroupIds })).SecurityGroups![0]!.Tags;
  }
  const id = params.LoadBalancerName ?? params.ListenerArn ?? params.TargetGroupArn ?? params.LoadBalancerArn;
  const ids = [id ?? params['ResourceArns.member.1'] ?? params['LoadBalancerNames.member.1']!];
  const answer = await (api === 'elb'
    ? elb.describeTags({ ResourceArns: ids })
    : classic.describeTags({ LoadBalancerNames: ids }));
  return answer.TagDescriptions![0]!.Tags;
}

/** Refuses what the role does not allow, and adds the names of those actions to `denied`. */
export function enforce(role: Role, account: Account, denied = new Set<string>()): Interceptor {
  const hasTag = (tags: any[] = []) =>
    tags.some(({ Key, Value }) => Key === 'KubernetesCluster' && Value === 'demo');
  return async (call, apply) => {
    const action = iamActionOf(call);
    const requestTags = [...listOf(call.params, 'Tags'), ...listOf(call.params, 'TagSpecification.1.Tag')];
    const isAllowed =
      role.always.includes(action) ||
      (role.withTagInRequest?.includes(action) && hasTag(requestTags)) ||
      (role.onTaggedResources?.includes(action) && hasTag(await resourceTags(account, call)));
    if (isAllowed) return apply();
    denied.add(action);
    const code = call.api === 'ec2' ? 'UnauthorizedOperation' : 'AccessDenied';
    throw new Refusal(code, `not authorized to perform ${action}`, 403);
  };
}
