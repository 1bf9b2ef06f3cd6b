import type { LoadBalancer } from '@aws-sdk/client-elastic-load-balancing-v2';
import { InvalidServiceError } from '../../../index.js';
import type { PlanInput } from '../read/plan-input.js';
import { ipv6RangesOf } from '../read/subnets.js';
import { refuseUnenforcedRanges } from '../spec/access.js';
import { PREFIX } from '../spec/annotations.js';
import { claimsIn, claimTags, toList } from '../stored/tags.js';
import { attributeSteps } from './balancer-attributes.js';
import { claimSteps } from './claims.js';
import { GROUPS_CLAIM } from './own-group-plan.js';
import { addedMappings, immutable, presentMappings, setSubnetsStep, subnetMappings } from './placement.js';
import { ACCESS, type Create, inPart, type Ref, type AwsStep, step, tagSteps, TOO_EARLY } from './step.js';

export interface BalancerRef extends Ref {
  hostname: string | undefined;
}

export interface BalancerPlan {
  readonly ref: BalancerRef;
  readonly prepare: AwsStep[];
  /** These wait until the NLB's own security group admits only those that it should. */
  readonly widen: AwsStep[];
  /** These wait until no listener has IPv6 targets. */
  readonly retire: AwsStep[];
}

export const ADDRESS_TYPE = 'address type';
const DUAL_STACK = 'dualstack';

const claimsOf = ({ access, given }: PlanInput): string[] => [
  ...(access.isDualStack ? [DUAL_STACK] : []),
  ...(given['security-groups'] ? [GROUPS_CLAIM] : []),
];

const needsSourceNat = ({ access, listeners }: PlanInput): boolean =>
  access.isDualStack && listeners.some(({ protocol }) => protocol.includes('UDP'));

function creation(
  input: PlanInput,
  ref: BalancerRef,
  securityGroups: readonly Ref[],
  create: Create,
): AwsStep {
  const { name, scheme, balancerTags, subnets, access } = input;
  const settings = {
    Name: name,
    Type: 'network',
    Scheme: scheme,
    SubnetMappings: subnetMappings(input),
    IpAddressType: access.isDualStack ? DUAL_STACK : undefined,
    EnablePrefixForIpv6SourceNat: needsSourceNat(input) ? 'on' : undefined,
    Tags: toList({ ...balancerTags, ...claimTags(claimsOf(input)) }),
  } as const;
  const kind = access.isDualStack ? `${scheme} dual-stack` : scheme;
  return step(
    `create the ${kind} NLB ${name} in ${subnets.map(({ SubnetId }) => SubnetId).join(', ')}`,
    async (aws) => {
      const SecurityGroups =
        securityGroups.length > 0 ? securityGroups.flatMap(({ id }) => id ?? []) : undefined;
      const answer = await create(name, () =>
        aws.eventually(TOO_EARLY, () => aws.elb('createLoadBalancer', { ...settings, SecurityGroups })),
      );
      ref.id = answer.LoadBalancers?.[0]?.LoadBalancerArn;
      ref.hostname = answer.LoadBalancers?.[0]?.DNSName;
    },
  );
}

function checkExisting({ scheme, access, resources }: PlanInput, actual: LoadBalancer): void {
  if (actual.State?.Code === 'failed')
    throw new Error(
      `the NLB is in the state failed (${actual.State.Reason}); delete it to have it made again`,
    );
  if (scheme !== actual.Scheme)
    throw immutable(
      `the NLB's scheme is ${actual.Scheme}, and the annotations ${PREFIX}internal and -scheme ask for ${scheme}`,
    );
  const udp = resources.listeners.find(({ resource }) => resource.Protocol?.includes('UDP'));
  if (udp && access.isDualStack && actual.IpAddressType !== DUAL_STACK)
    throw new InvalidServiceError(
      `the NLB cannot become dual-stack while port ${udp.resource.Port} carries UDP to IPv4 targets; remove that port first, and add it again afterwards`,
    );
}

/** Without the annotation, only an NLB that the annotation made dual-stack goes back to IPv4. */
function planExisting(
  input: PlanInput,
  balancer: NonNullable<PlanInput['resources']['balancer']>,
): Omit<BalancerPlan, 'ref'> {
  const { access, given, balancerTags } = input;
  const { arn, resource: actual, tags } = balancer;
  checkExisting(input, actual);
  const added = addedMappings(input, actual);
  const mappings = [...presentMappings(actual), ...added];
  const hasNat = actual.EnablePrefixForIpv6SourceNat === 'on';
  const setType = (IpAddressType: 'ipv4' | 'dualstack', wantsNat: boolean): AwsStep => {
    const says = `make the NLB ${IpAddressType}${wantsNat ? ', with source NAT for UDP' : ''}`;
    return wantsNat === hasNat
      ? step(says, (aws) => aws.elb('setIpAddressType', { LoadBalancerArn: arn, IpAddressType }))
      : setSubnetsStep(says, actual, mappings, {
          IpAddressType,
          EnablePrefixForIpv6SourceNat: wantsNat ? 'on' : 'off',
        });
  };
  const isDualStack = actual.IpAddressType === DUAL_STACK;
  const wantsNat = hasNat || needsSourceNat(input);
  const widens = access.isDualStack && (!isDualStack || wantsNat !== hasNat);
  const isAskedForIpv4 = given['ip-address-type'] === 'ipv4' || claimsIn(tags).includes(DUAL_STACK);
  const narrows = isDualStack && !access.isDualStack && isAskedForIpv4;
  if (isDualStack && !narrows && access.isRestricted && !actual.SecurityGroups?.length)
    refuseUnenforcedRanges(
      input.request,
      input.kept,
      'IPv6 clients pass a dual-stack NLB without a security group',
      `remove them, or set ${PREFIX}ip-address-type to ipv4`,
    );
  const claims = claimSteps('the NLB', balancer, claimsOf(input));
  const says = `add the subnets ${added.map(({ SubnetId }) => SubnetId).join(', ')}`;
  const keepNat = hasNat ? ({ EnablePrefixForIpv6SourceNat: 'on' } as const) : {};
  return {
    prepare: [
      ...tagSteps('the NLB', arn, tags, balancerTags),
      ...inPart('subnets', added.length > 0 ? [setSubnetsStep(says, actual, mappings, keepNat)] : []),
    ],
    widen: [...claims.before, ...(widens ? [setType(DUAL_STACK, wantsNat)] : [])],
    retire: inPart(ADDRESS_TYPE, [...(narrows ? [setType('ipv4', false)] : []), ...claims.after], [ACCESS]),
  };
}

/** Pure: the steps for the NLB itself. Throws InvalidServiceError rather than replace it. */
export function planBalancer(input: PlanInput, securityGroups: readonly Ref[], create: Create): BalancerPlan {
  const { balancer } = input.resources;
  const ref = { id: balancer?.arn, hostname: balancer?.resource.DNSName };
  const unfit = input.access.isDualStack && input.subnets.find((subnet) => ipv6RangesOf(subnet).length === 0);
  if (unfit)
    throw new InvalidServiceError(
      `annotation ${PREFIX}ip-address-type: a dual-stack NLB needs an IPv6 range in each subnet, and ${unfit.SubnetId} has none`,
    );
  const plan = balancer
    ? planExisting(input, balancer)
    : { prepare: [creation(input, ref, securityGroups, create)], widen: [], retire: [] };
  return { ...plan, ref, prepare: [...plan.prepare, ...attributeSteps(input, ref)] };
}
