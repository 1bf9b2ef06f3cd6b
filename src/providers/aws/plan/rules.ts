import type { Filter, IpPermission, SecurityGroup } from '@aws-sdk/client-ec2';
import { allPages, type AwsApi } from '../api/aws-api.js';
import { hasCode, ignoreNotFound, isDenied } from '../api/aws-error.js';
import { familyOf } from '../spec/access.js';
import { type Ref, type AwsStep, step, TOO_EARLY } from './step.js';

/** An ingress rule for one source. For ICMP, the ports are the type and the code. */
export interface Rule {
  readonly protocol: string;
  readonly from: number;
  readonly to: number;
  /** A range of either family, or the ID of a prefix list or a security group. */
  readonly source: string;
  readonly description: string;
}

export const CLIENT = 'kubernetes.io/rule/nlb/client=';
export const HEALTH = 'kubernetes.io/rule/nlb/health=';
export const MTU = 'kubernetes.io/rule/nlb/mtu';

export const ALL_PROTOCOLS = '-1';

export const isRange = (source: string): boolean => source.includes('/');

/** AWS holds one rule for each key, whatever its description. */
export const keyOf = ({ protocol, from, to, source }: Rule): string =>
  protocol === ALL_PROTOCOLS
    ? `all from ${source}`
    : `${protocol} ${from === to ? from : `${from}/${to}`} from ${source}`;

export const portRule = (protocol: string, port: number, source: string, description: string): Rule => ({
  ...{ protocol, source, description },
  from: port,
  to: port,
});

/** Lets in "packet too big" from a range, without which path MTU discovery fails. */
export function mtuRules(source: string): Rule[] {
  const message =
    familyOf(source) === 'IPv6'
      ? { protocol: 'icmpv6', from: 2, to: 0 }
      : { protocol: 'icmp', from: 3, to: 4 };
  return isRange(source) ? [{ ...message, source, description: MTU }] : [];
}

export function transportsOf(protocol: string): string[] {
  return protocol === 'TCP_UDP' ? ['tcp', 'udp'] : [protocol === 'UDP' ? 'udp' : 'tcp'];
}

/** Those of `rules` whose key none of `others` has. Each key comes once, with its first description. */
export function without(rules: readonly Rule[], others: readonly Rule[]): Rule[] {
  const seen = new Set(others.map(keyOf));
  return rules.filter((rule) => !seen.has(keyOf(rule)) && seen.add(keyOf(rule)));
}

export function rulesOf({ IpPermissions = [] }: SecurityGroup): Rule[] {
  return IpPermissions.flatMap((permission) => {
    const { IpProtocol = '', FromPort: from = -1, ToPort: to = -1 } = permission;
    const { IpRanges = [], Ipv6Ranges = [], PrefixListIds = [], UserIdGroupPairs = [] } = permission;
    const protocol = IpProtocol === '58' ? 'icmpv6' : IpProtocol;
    return [
      ...IpRanges.map((entry) => [entry.CidrIp, entry.Description]),
      ...Ipv6Ranges.map((entry) => [entry.CidrIpv6, entry.Description]),
      ...PrefixListIds.map((entry) => [entry.PrefixListId, entry.Description]),
      ...UserIdGroupPairs.map((entry) => [entry.GroupId, entry.Description]),
    ].map(([source = '', description = '']) => ({ protocol, from, to, source, description }));
  });
}

export function toPermission({ protocol, from, to, source, description }: Rule): IpPermission {
  const ports = { IpProtocol: protocol, ...(protocol !== ALL_PROTOCOLS && { FromPort: from, ToPort: to }) };
  const Description = description || undefined;
  if (source.startsWith('pl-')) return { ...ports, PrefixListIds: [{ PrefixListId: source, Description }] };
  if (!isRange(source)) return { ...ports, UserIdGroupPairs: [{ GroupId: source, Description }] };
  return familyOf(source) === 'IPv6'
    ? { ...ports, Ipv6Ranges: [{ CidrIpv6: source, Description }] }
    : { ...ports, IpRanges: [{ CidrIp: source, Description }] };
}

export async function listSecurityGroups(
  aws: AwsApi,
  filters: Readonly<Record<string, string | undefined>>,
): Promise<SecurityGroup[]> {
  const Filters = Object.entries(filters).flatMap(([Name, value]): Filter[] =>
    value ? [{ Name, Values: [value] }] : [],
  );
  const pages = await allPages((NextToken) =>
    aws.ec2('describeSecurityGroups', { Filters, MaxResults: 1000, NextToken }),
  );
  return pages.flatMap((page) => page.SecurityGroups ?? []);
}

export async function findSecurityGroup(
  aws: AwsApi,
  vpcId: string | undefined,
  name: string,
): Promise<SecurityGroup | undefined> {
  return (await listSecurityGroups(aws, { 'vpc-id': vpcId, 'group-name': name }))[0];
}

/** `expendable` would be revoked afterwards anyway. In a full group it goes first, if that makes enough room. */
export function authorizeSteps(
  label: string,
  group: Ref,
  rules: readonly Rule[],
  expendable: readonly Rule[],
): AwsStep[] {
  const send = (aws: AwsApi, batch: readonly Rule[]): Promise<unknown> =>
    aws.eventually(TOO_EARLY, () =>
      aws.ec2('authorizeSecurityGroupIngress', { GroupId: group.id, IpPermissions: batch.map(toPermission) }),
    );
  // A listing may lack a rule that was just written, and that one fails the whole batch.
  const authorize = (aws: AwsApi, batch = rules): Promise<unknown> =>
    send(aws, batch).catch(async (error: unknown) => {
      if (!hasCode(error, 'InvalidPermission.Duplicate')) throw error;
      if (batch.length > 1) for (const rule of batch) await authorize(aws, [rule]);
    });
  const authorizeWithRoom: AwsStep['run'] = (aws) =>
    authorize(aws).catch(async (error: unknown) => {
      if (!hasCode(error, 'RulesPerSecurityGroupLimitExceeded') || expendable.length < rules.length)
        throw error;
      for (const rule of expendable) await revokeStep(group.id ?? '', rule).run(aws);
      return authorize(aws);
    });
  return rules.length > 0 ? [step(`${label}: allow ${rules.map(keyOf).join(', ')}`, authorizeWithRoom)] : [];
}

/** The `rules` whose source is in none of `wanted`. No client that is still welcome uses them. */
export function forOtherSources(rules: readonly Rule[], wanted: readonly Rule[]): Rule[] {
  return rules.filter(({ source }) => !wanted.some((rule) => rule.source === source));
}

/** One at a time, because a rule that is already gone fails a whole batch. */
export function revokeStep(GroupId: string, rule: Rule): AwsStep {
  return step(`${GroupId}: revoke ${keyOf(rule)}`, (aws) =>
    aws
      .ec2('revokeSecurityGroupIngress', { GroupId, IpPermissions: [toPermission(rule)] })
      .catch(ignoreNotFound),
  );
}

/** The role of cloud-provider-aws cannot edit a description. Under it, the rule is absent between two requests. */
export function relabelStep(GroupId: string, rule: Rule, description: string): AwsStep {
  const relabelled = { ...rule, description };
  return step(`${GroupId}: keep ${keyOf(rule)} as ${description}`, async (aws) => {
    try {
      const IpPermissions = [toPermission(relabelled)];
      await aws.ec2('updateSecurityGroupRuleDescriptionsIngress', { GroupId, IpPermissions });
    } catch (error) {
      if (!isDenied(error)) throw error;
      await revokeStep(GroupId, rule).run(aws);
      for (const { run } of authorizeSteps(GroupId, { id: GroupId }, [relabelled], [])) await run(aws);
    }
  });
}
