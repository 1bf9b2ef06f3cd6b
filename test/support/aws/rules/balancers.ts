import { isDeepStrictEqual } from 'node:util';
import { listOf } from '../query-protocol.js';
import { demand, GROUP_FIELD, type GuardState, type Params } from './state.js';

/** SDK, LoadBalancerAttribute. */
const KEYS =
  /^(deletion_protection\.enabled|load_balancing\.cross_zone\.enabled|access_logs\.s3\.(enabled|bucket|prefix)|ipv6\.deny_all_igw_traffic|zonal_shift\.config\.enabled|dns_record\.client_routing_policy|secondary_ips\.auto_assigned\.per_subnet)$/;

const mappingsOf = (params: Params) => [
  ...listOf(params, 'SubnetMappings'),
  ...listOf(params, 'Subnets').map((SubnetId) => ({ SubnetId })),
];

export function balancerRules(state: GuardState) {
  const { moto, balancers, listeners } = state;

  /** `present` are the subnets that the NLB is in already. */
  async function checkPlacement(mappings: any[], settings: Params, present: any[] = []) {
    const all = await state.subnets();
    const located = mappings.map((mapping) => {
      const subnet = all.find(({ subnetId }) => subnetId === mapping.SubnetId);
      demand(subnet, 'SubnetNotFound');
      const old = present.find(({ SubnetId }) => SubnetId === mapping.SubnetId);
      // LBC#2146.
      demand(
        old || Number(subnet.availableIpAddressCount) >= 8,
        'InvalidSubnet',
        'Not enough IP space available',
      );
      // Guide, "Update the IP address types".
      demand(
        settings.IpAddressType !== 'dualstack' || subnet.ipv6,
        'ValidationError',
        'a subnet has no IPv6 range',
      );
      // Guide, "Availability Zones": a subnet's address cannot be changed.
      demand(
        !old || old.AllocationId === mapping.AllocationId,
        'InvalidConfigurationRequest',
        'another address',
      );
      demand(/^(eipalloc-\w+)?$/.test(mapping.AllocationId ?? ''), 'AllocationIdNotFound');
      return { ...mapping, ZoneName: subnet.availabilityZone };
    });
    // SDK, SetSubnetsInput.
    demand(
      new Set(located.map(({ ZoneName }) => ZoneName)).size === located.length,
      'InvalidConfigurationRequest',
      'two subnets in one zone',
    );
    demand(
      settings.EnablePrefixForIpv6SourceNat !== 'on' || settings.IpAddressType === 'dualstack',
      'ValidationError',
      'source NAT needs dualstack',
    );
    return located;
  }

  async function setPlacement(params: Params, mappings: any[]) {
    const balancer = state.balancer(params);
    const now = { ...balancer.now, ...params };
    for (const listener of state.listenersOf(params.LoadBalancerArn)) {
      // Guide, "IP address type" of target groups.
      const isIpv6 = state.group({ TargetGroupArn: listener[GROUP_FIELD]! }).params.IpAddressType === 'ipv6';
      demand(
        now.IpAddressType === 'dualstack' ? isIpv6 || !listener.Protocol!.includes('UDP') : !isIpv6,
        'InvalidConfigurationRequest',
        'a target group has the wrong family',
      );
    }
    Object.assign(balancer, { mappings: await checkPlacement(mappings, now, balancer.mappings), now });
    return {};
  }

  function mend(balancer: any) {
    const { now = {}, mappings = [] } = balancers.get(balancer.LoadBalancerArn) ?? {};
    return Object.assign(balancer, {
      DNSName: `${balancer.LoadBalancerName}-${balancer.LoadBalancerArn.split('/').at(-1)}.elb.us-east-1.amazonaws.com`,
      IpAddressType: now.IpAddressType ?? 'ipv4',
      EnablePrefixForIpv6SourceNat: now.EnablePrefixForIpv6SourceNat ?? 'off',
      AvailabilityZones: {
        member: mappings.map(({ SubnetId, ZoneName, AllocationId, PrivateIPv4Address }) => ({
          ...{ SubnetId, ZoneName },
          LoadBalancerAddresses: {
            member: AllocationId || PrivateIPv4Address ? [{ AllocationId, PrivateIPv4Address }] : [],
          },
        })),
      },
    });
  }

  async function attributesOf({ LoadBalancerArn }: Params): Promise<Params> {
    const { Attributes } = await moto('DescribeLoadBalancerAttributes', {
      LoadBalancerArn: LoadBalancerArn!,
    });
    return Object.fromEntries(Attributes.member.map(({ Key, Value }: any) => [Key, Value]));
  }

  return {
    /** SDK, CreateLoadBalancer: it is idempotent, and the rules for the name. Guide, "Tags": 50 at most. */
    async CreateLoadBalancer(params: Params) {
      const earlier = [...balancers.values()].find((balancer) => balancer.params.Name === params.Name);
      demand(!earlier || isDeepStrictEqual(earlier.params, params), 'DuplicateLoadBalancerName');
      if (earlier) return earlier.answer;
      demand(
        /^(?!internal-)[a-z\d]([a-z\d-]{0,30}[a-z\d])?$/i.test(params.Name!),
        'ValidationError',
        'bad name',
      );
      demand(listOf(params, 'Tags').length <= 50, 'TooManyTags');
      const mappings = await checkPlacement(mappingsOf(params), params);
      const answer = await moto('CreateLoadBalancer', { Scheme: 'internet-facing', ...params });
      const [balancer] = answer.LoadBalancers.member;
      balancers.set(balancer.LoadBalancerArn, { params, answer, now: params, mappings });
      mend(balancer);
      return answer;
    },

    async DescribeLoadBalancers(params: Params) {
      const answer = await moto('DescribeLoadBalancers', params);
      answer.LoadBalancers?.member?.forEach(mend);
      return answer;
    },

    SetSubnets: (params: Params) => setPlacement(params, mappingsOf(params)),
    SetIpAddressType: (params: Params) => setPlacement(params, state.balancer(params).mappings),

    /** SDK, SetSecurityGroups: not for an NLB that was created without one. */
    async SetSecurityGroups(params: Params) {
      demand(
        listOf(state.balancer(params).params, 'SecurityGroups').length > 0,
        'InvalidConfigurationRequest',
      );
      return moto('SetSecurityGroups', params);
    },

    /** SDK, LoadBalancerAttribute: the keys, and that logs need a bucket that exists. */
    async ModifyLoadBalancerAttributes(params: Params) {
      const all = await attributesOf(params);
      for (const { Key, Value } of listOf(params, 'Attributes')) {
        demand(KEYS.test(Key), 'ValidationError', `unknown attribute ${Key}`);
        all[Key] = Value;
      }
      const hasBucket = /^(?!missing)[a-z\d.-]+$/.test(all['access_logs.s3.bucket'] ?? '');
      demand(
        all['access_logs.s3.enabled'] !== 'true' || hasBucket,
        'InvalidConfigurationRequest',
        'the bucket does not exist',
      );
      return moto('ModifyLoadBalancerAttributes', params);
    },

    /** SDK, DeleteLoadBalancer: it succeeds for an absent one, and not for a protected one. */
    async DeleteLoadBalancer(params: Params) {
      const arn = params.LoadBalancerArn!;
      if (!balancers.has(arn)) return {};
      demand((await attributesOf(params))['deletion_protection.enabled'] !== 'true', 'OperationNotPermitted');
      for (const [key, listener] of listeners) if (listener.LoadBalancerArn === arn) listeners.delete(key);
      balancers.delete(arn);
      return moto('DeleteLoadBalancer', params);
    },

    /** SDK, DescribeTagsInput. */
    async DescribeTags(params: Params) {
      demand(listOf(params, 'ResourceArns').length <= 20, 'ValidationError', 'more than 20 ARNs');
      return moto('DescribeTags', params);
    },

    /** The ELB API reference, Tag: the length and the characters of a value. */
    async AddTags(params: Params) {
      for (const { Value = '' } of listOf(params, 'Tags'))
        demand(/^[\p{L}\p{Z}\p{N}_.:/=+@-]{0,256}$/u.test(Value), 'ValidationError', 'bad tag value');
      return moto('AddTags', params);
    },
  };
}
