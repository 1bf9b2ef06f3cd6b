import ipaddr from 'ipaddr.js';
import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { listOf } from '../query-protocol.js';
import { demand, GROUP_FIELD, type GuardState, members, type Params } from './state.js';

/** SDK, RegisterTargets. */
const OLD_INSTANCE = /^(c1|cc1|cc2|cg1|cg2|cr1|g1|g2|hi1|hs1|m1|m2|m3|t1)\./;
/** SDK, CreateTargetGroupInput. */
const CHECK_RANGES = {
  HealthCheckIntervalSeconds: [5, 300],
  HealthCheckTimeoutSeconds: [2, 120],
  HealthyThresholdCount: [2, 10],
  UnhealthyThresholdCount: [2, 10],
};

/** SDK, TargetGroupAttribute. */
function defaultsOf({ TargetType, Protocol }: Params): Params {
  const hasUdp = Protocol!.includes('UDP');
  return {
    'proxy_protocol_v2.enabled': 'false',
    'preserve_client_ip.enabled': String(TargetType !== 'ip' || hasUdp),
    'deregistration_delay.timeout_seconds': '300',
    'deregistration_delay.connection_termination.enabled': String(hasUdp),
    'stickiness.enabled': 'false',
    'stickiness.type': 'source_ip',
    'load_balancing.cross_zone.enabled': 'use_load_balancer_configuration',
    'target_group_health.dns_failover.minimum_healthy_targets.count': '1',
    'target_group_health.dns_failover.minimum_healthy_targets.percentage': 'off',
    'target_group_health.unhealthy_state_routing.minimum_healthy_targets.count': '1',
    'target_group_health.unhealthy_state_routing.minimum_healthy_targets.percentage': 'off',
    'target_health_state.unhealthy.connection_termination.enabled': String(!hasUdp),
    'target_health_state.unhealthy.draining_interval_seconds': '0',
  };
}

/** SDK, CreateTargetGroupInput: a path and codes are for HTTP and HTTPS. Assumed: a path starts with a slash. */
function checkHealthCheck(params: Params) {
  const isForHttp = params.HealthCheckPath ?? params['Matcher.HttpCode'];
  demand(
    params.HealthCheckProtocol !== 'TCP' || !isForHttp,
    'ValidationError',
    'a TCP check has no path or codes',
  );
  demand(/^\/\S*$/.test(params.HealthCheckPath ?? '/'), 'ValidationError', 'bad path');
  for (const [name, [min, max]] of Object.entries(CHECK_RANGES))
    demand(
      !params[name] || (Number(params[name]) >= min! && Number(params[name]) <= max!),
      'ValidationError',
      name,
    );
}

export function targetGroupRules(state: GuardState) {
  const { moto, groups } = state;

  async function checkTargets({ TargetType, IpAddressType, VpcId }: Params, targets: any[]) {
    const isIp = TargetType === 'ip';
    const isIpv6 = IpAddressType === 'ipv6';
    const subnets = isIp || isIpv6 ? (await state.subnets()).filter(({ vpcId }) => vpcId === VpcId) : [];
    const answer = !isIp && (await moto('DescribeInstances', {}, 'ec2'));
    const instances = (answer.reservationSet?.item ?? []).flatMap((entry: any) => entry.instancesSet.item);
    for (const { Id, AvailabilityZone } of targets) {
      demand(
        isIp ? isIP(Id) === (isIpv6 ? 6 : 4) : Id.startsWith('i-'),
        'ValidationError',
        'wrong kind of target',
      );
      const notValid = `The following targets are not valid: '${Id}'`;
      if (isIp) {
        // SDK, TargetDescription.AvailabilityZone. Guide, "Target type": no public addresses.
        const ranges = subnets.flatMap(({ cidrBlock, ipv6 }) => (isIpv6 ? ipv6 : cidrBlock) ?? []);
        const isInside = ranges.some((range) => ipaddr.parse(Id).match(ipaddr.parseCIDR(range)));
        demand(isInside || ipaddr.parse(Id).range() === 'private', 'InvalidTarget', notValid);
        demand(
          isInside || AvailabilityZone === 'all',
          'ValidationError',
          `the IP address '${Id}' needs a zone`,
        );
        continue;
      }
      const instance = instances.find(({ instanceId }: any) => instanceId === Id);
      demand(
        instance?.instanceState.name === 'running' && !OLD_INSTANCE.test(instance.instanceType),
        'InvalidTarget',
        notValid,
      );
      // Guide, "Register targets": it needs a primary IPv6 address. Here each in a subnet with IPv6 has one.
      demand(
        !isIpv6 || subnets.some(({ subnetId, ipv6 }) => subnetId === instance.subnetId && ipv6),
        'InvalidTarget',
        notValid,
      );
    }
  }

  return {
    /** SDK, CreateTargetGroup: it is idempotent, and an HTTP check's timeout is 6 by default. */
    async CreateTargetGroup(params: Params) {
      const earlier = [...groups.values()].find((group) => isDeepStrictEqual(group.params, params));
      if (earlier) return earlier.answer;
      checkHealthCheck(params);
      const timeout = params.HealthCheckProtocol === 'HTTP' && { HealthCheckTimeoutSeconds: '6' };
      const { 'Matcher.HttpCode': codes, ...rest } = params;
      const answer = await moto('CreateTargetGroup', { ...timeout, ...rest });
      groups.set(answer.TargetGroups.member[0].TargetGroupArn, {
        params,
        answer,
        targets: new Map(),
        set: {},
        codes,
      });
      return answer;
    },

    async ModifyTargetGroup(params: Params) {
      checkHealthCheck(params);
      const { 'Matcher.HttpCode': codes, ...rest } = params;
      if (codes) state.group(params).codes = codes;
      return moto('ModifyTargetGroup', rest);
    },

    /** SDK, TargetGroupAttribute: the keys, and that UDP always preserves client addresses. */
    async ModifyTargetGroupAttributes(params: Params) {
      const group = state.group(params);
      const changes = listOf(params, 'Attributes');
      for (const { Key, Value } of changes) {
        demand(Key in defaultsOf(group.params), 'ValidationError', `unknown attribute ${Key}`);
        demand(
          Key !== 'preserve_client_ip.enabled' || Value === 'true' || !group.params.Protocol!.includes('UDP'),
          'InvalidConfigurationRequest',
        );
      }
      for (const { Key, Value } of changes) group.set[Key] = Value;
      return {};
    },

    async DescribeTargetGroupAttributes(params: Params) {
      const group = state.group(params);
      return { Attributes: members({ ...defaultsOf(group.params), ...group.set }) };
    },

    /** The ELB API reference: PageSize is 400 at most. SDK, Matcher: the default codes. */
    async DescribeTargetGroups({ LoadBalancerArn, Marker = '0', PageSize, ...rest }: Params) {
      demand(Number(PageSize ?? 0) <= 400, 'ValidationError');
      const all = ((await moto('DescribeTargetGroups', rest)).TargetGroups?.member ?? [])
        .map((group: any) => ({
          ...group,
          IpAddressType: state.group(group).params.IpAddressType ?? 'ipv4',
          Matcher:
            group.HealthCheckProtocol === 'TCP'
              ? undefined
              : { HttpCode: state.group(group).codes ?? '200-399' },
          LoadBalancerArns: { member: state.usersOf(group.TargetGroupArn) },
        }))
        .filter((group: any) => !LoadBalancerArn || group.LoadBalancerArns.member.includes(LoadBalancerArn));
      return state.page(all, { Marker }, 'TargetGroups');
    },

    /** SDK, DeleteTargetGroup. */
    async DeleteTargetGroup(params: Params) {
      demand(state.usersOf(params.TargetGroupArn!).length === 0, 'ResourceInUse');
      return groups.delete(params.TargetGroupArn!) ? moto('DeleteTargetGroup', params) : {};
    },

    /** LBC sends 200 at most. Assumed: a draining target does not count against the quota. */
    async RegisterTargets(params: Params) {
      const group = state.group(params);
      const targets = listOf(params, 'Targets');
      demand(targets.length <= 200, 'ValidationError', 'too many targets at once');
      await checkTargets(group.params, targets);
      const siblings = state
        .listenersOf(state.usersOf(params.TargetGroupArn!)[0])
        .map((listener) => groups.get(listener[GROUP_FIELD]!)!);
      const live = [...new Set([group, ...siblings])]
        .flatMap((one) => [...one.targets.values()])
        .filter(({ State }) => State === 'healthy');
      demand(live.length + targets.length <= state.targetQuota, 'TooManyTargets');
      for (const { Id, Port = group.params.Port, AvailabilityZone: zone } of targets)
        group.targets.set(`${Id} ${Port}`, { State: 'healthy', zone });
      return {};
    },

    /** SDK, DeregisterTargets: it succeeds for an absent target, and the others drain. */
    async DeregisterTargets(params: Params) {
      const group = state.group(params);
      for (const { Id, Port = group.params.Port } of listOf(params, 'Targets'))
        Object.assign(group.targets.get(`${Id} ${Port}`) ?? {}, { State: 'draining' });
      return {};
    },

    async DescribeTargetHealth(params: Params) {
      const member = [...state.group(params).targets].map(([key, { State, zone }]) => {
        const [Id, Port] = key.split(' ');
        return {
          Target: { Id, Port, AvailabilityZone: zone },
          TargetHealth: { State, ...(State === 'draining' && { Reason: 'Target.DeregistrationInProgress' }) },
        };
      });
      return { TargetHealthDescriptions: { member } };
    },
  };
}
