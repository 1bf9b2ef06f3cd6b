import { isIP } from 'node:net';
import { listOf } from '../query-protocol.js';
import { demand, type GuardState, type Params } from './state.js';

const sourcesIn = (rule: any): string[] =>
  [rule.ipRanges, rule.ipv6Ranges, rule.prefixListIds, rule.groups]
    .flatMap((set) => set?.item ?? [])
    .map((entry) => entry.cidrIp ?? entry.cidrIpv6 ?? entry.prefixListId ?? entry.groupId);

export function securityGroupRules({ moto }: GuardState) {
  const describe = async (params: Params) =>
    (await moto('DescribeSecurityGroups', params, 'ec2')).securityGroupInfo.item as any[];

  /** By the IDs of the group and the list. */
  const listDescriptions = new Map<string, string>();

  return {
    /** moto drops the description of a rule for a prefix list (SDK, PrefixListId). */
    async DescribeSecurityGroups(params: Params) {
      const answer = await moto('DescribeSecurityGroups', params, 'ec2');
      for (const { groupId, ipPermissions } of answer.securityGroupInfo?.item ?? [])
        for (const entry of (ipPermissions?.item ?? []).flatMap(
          (rule: any) => rule.prefixListIds?.item ?? [],
        ))
          entry.description = listDescriptions.get(groupId + entry.prefixListId);
      return answer;
    },

    /** cloud-provider-aws keeps to 200 filter values, and to no MaxResults beside IDs (SDK, DescribeInstancesRequest). */
    async DescribeInstances(params: Params) {
      demand(
        listOf(params, 'Filter').every((filter) => listOf(filter, 'Value').length <= 200),
        'FilterLimitExceeded',
      );
      demand(!params.MaxResults || !params['InstanceId.1'], 'InvalidParameterCombination');
      return moto('DescribeInstances', params, 'ec2');
    },

    /** Rules that differ only in their description collide (kubernetes#84363). moto would apply such a batch in part. */
    async AuthorizeSecurityGroupIngress(params: Params) {
      const [group] = await describe({ 'GroupId.1': params.GroupId! });
      const keys = (group.ipPermissions?.item ?? []).flatMap((rule: any) =>
        sourcesIn(rule).map((source) => [rule.ipProtocol, rule.fromPort, rule.toPort, source].join()),
      );
      for (const rule of listOf(params, 'IpPermissions')) {
        // SDK, IpPermission.
        demand(
          /^(tcp|udp|icmp|icmpv6|-?\d+)$/.test(rule.IpProtocol),
          'InvalidParameterValue',
          'bad protocol',
        );
        const [v4, v6] = [listOf(rule, 'IpRanges'), listOf(rule, 'Ipv6Ranges')];
        demand(
          v4.every(({ CidrIp }) => isIP(CidrIp.split('/')[0]) === 4),
          'InvalidParameterValue',
          'not IPv4',
        );
        demand(
          v6.every(({ CidrIpv6 }) => isIP(CidrIpv6.split('/')[0]) === 6),
          'InvalidParameterValue',
          'not IPv6',
        );
        for (const entry of [...v4, ...v6, ...listOf(rule, 'PrefixListIds'), ...listOf(rule, 'Groups')]) {
          const source = entry.CidrIp ?? entry.CidrIpv6 ?? entry.PrefixListId ?? entry.GroupId;
          if (entry.PrefixListId) listDescriptions.set(params.GroupId + source, entry.Description);
          keys.push([rule.IpProtocol, rule.FromPort, rule.ToPort, source].join());
        }
      }
      demand(new Set(keys).size === keys.length, 'InvalidPermission.Duplicate');
      return moto('AuthorizeSecurityGroupIngress', params, 'ec2');
    },

    /** SDK, DeleteSecurityGroup: not while a network interface has it, or another group's rule names it. */
    async DeleteSecurityGroup(params: Params) {
      const balancers = [
        ...((await moto('DescribeLoadBalancers', {})).LoadBalancers?.member ?? []),
        ...((await moto('DescribeLoadBalancers', {}, 'classic')).LoadBalancerDescriptions?.member ?? []),
      ];
      const named = (await describe({}))
        .flatMap((group) => group.ipPermissions?.item ?? [])
        .flatMap(sourcesIn);
      const attached = balancers.flatMap(({ SecurityGroups }: any) => SecurityGroups?.member ?? []);
      demand(![...named, ...attached].includes(params.GroupId), 'DependencyViolation');
      return moto('DeleteSecurityGroup', params, 'ec2');
    },
  };
}
