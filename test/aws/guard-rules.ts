import { isDeepStrictEqual } from 'node:util';
import { type Call, listOf, Refusal } from './query-protocol.js';

type Params = Call['params'];
type Moto = (action: string, params: Params, api?: Call['api']) => Promise<any>;

const OLD_INSTANCE = /^(c1|cc1|cc2|cg1|cg2|cr1|g1|g2|hi1|hs1|m1|m2|m3|t1)\./;
const GROUP_FIELD = 'DefaultActions.member.1.TargetGroupArn';
const CHECK_RANGES = {
  HealthCheckIntervalSeconds: [5, 300],
  HealthCheckTimeoutSeconds: [2, 120],
  HealthyThresholdCount: [2, 10],
  UnhealthyThresholdCount: [2, 10],
};
/** Far below AWS's, so that every listing has several pages. */
const PAGE_SIZE = 3;

function demand(condition: unknown, code: string, message?: string): asserts condition {
  if (!condition) throw new Refusal(code, message);
}

function page(items: any[] = [], { Marker = '0' }: Params, name: string, size: number) {
  const end = Number(Marker) + size;
  return {
    [name]: { member: items.slice(Number(Marker), end) },
    ...(end < items.length && { NextMarker: end }),
  };
}

/** Mends what moto answers wrongly, and enforces the rules of AWS that it skips. Each method is an action. */
export class GuardRules {
  pageSize = PAGE_SIZE;
  private readonly balancers = new Map<string, { params: Params; answer: any }>();
  private readonly groups = new Map<
    string,
    { params: Params; answer: any; targets: Map<string, string>; set: Params }
  >();
  private readonly listeners = new Map<string, Params>();

  constructor(private readonly moto: Moto) {}

  async CreateLoadBalancer(params: Params) {
    const earlier = [...this.balancers.values()].find((balancer) => balancer.params.Name === params.Name);
    demand(!earlier || isDeepStrictEqual(earlier.params, params), 'DuplicateLoadBalancerName');
    if (earlier) return earlier.answer;
    demand(
      /^(?!internal-)[a-z\d]([a-z\d-]{0,30}[a-z\d])?$/i.test(params.Name!),
      'ValidationError',
      'bad name',
    );
    demand(listOf(params, 'Tags').length <= 50, 'TooManyTags');
    const answer = await this.moto('CreateLoadBalancer', { Scheme: 'internet-facing', ...params });
    const [balancer] = answer.LoadBalancers.member;
    const zones = balancer.AvailabilityZones.member.map(({ ZoneName }: any) => ZoneName);
    demand(new Set(zones).size === zones.length, 'InvalidConfigurationRequest', 'two subnets in one zone');
    this.balancers.set(balancer.LoadBalancerArn, { params, answer });
    this.mendBalancer(balancer);
    return answer;
  }

  async DescribeLoadBalancers(params: Params) {
    const answer = await this.moto('DescribeLoadBalancers', params);
    answer.LoadBalancers?.member?.forEach((balancer: any) => this.mendBalancer(balancer));
    return answer;
  }

  async SetSecurityGroups(params: Params) {
    demand(
      listOf(this.balancers.get(params.LoadBalancerArn!)!.params, 'SecurityGroups').length > 0,
      'InvalidConfigurationRequest',
    );
    return this.moto('SetSecurityGroups', params);
  }

  async DeleteLoadBalancer(params: Params) {
    const arn = params.LoadBalancerArn!;
    if (!this.balancers.has(arn)) return {};
    const { Attributes } = await this.moto('DescribeLoadBalancerAttributes', params);
    demand(
      !Attributes.member.some(
        ({ Key, Value }: any) => Key === 'deletion_protection.enabled' && Value === 'true',
      ),
      'OperationNotPermitted',
    );
    for (const [key, listener] of this.listeners)
      if (listener.LoadBalancerArn === arn) this.listeners.delete(key);
    this.balancers.delete(arn);
    return this.moto('DeleteLoadBalancer', params);
  }

  async CreateTargetGroup(params: Params) {
    const earlier = [...this.groups.values()].find((group) => isDeepStrictEqual(group.params, params));
    if (earlier) return earlier.answer;
    this.checkHealthCheck(params);
    const timeout = params.HealthCheckProtocol === 'HTTP' && { HealthCheckTimeoutSeconds: '6' };
    const answer = await this.moto('CreateTargetGroup', { ...timeout, ...params });
    this.groups.set(answer.TargetGroups.member[0].TargetGroupArn, {
      params,
      answer,
      targets: new Map(),
      set: {},
    });
    return answer;
  }

  async ModifyTargetGroup(params: Params) {
    this.checkHealthCheck(params);
    return this.moto('ModifyTargetGroup', params);
  }

  async ModifyTargetGroupAttributes(params: Params) {
    const group = this.group(params);
    for (const { Key, Value } of listOf(params, 'Attributes')) {
      demand(
        ['proxy_protocol_v2.enabled', 'preserve_client_ip.enabled'].includes(Key),
        'ValidationError',
        `unknown attribute ${Key}`,
      );
      demand(
        Key !== 'preserve_client_ip.enabled' || Value === 'true' || !group.params.Protocol!.includes('UDP'),
        'InvalidConfigurationRequest',
      );
      group.set[Key] = Value;
    }
    return {};
  }

  async DescribeTargetGroupAttributes(params: Params) {
    const group = this.group(params);
    const preserves = group.params.TargetType !== 'ip' || group.params.Protocol!.includes('UDP');
    const all = {
      'proxy_protocol_v2.enabled': 'false',
      'preserve_client_ip.enabled': String(preserves),
      ...group.set,
    };
    return { Attributes: { member: Object.entries(all).map(([Key, Value]) => ({ Key, Value })) } };
  }

  async DescribeTargetGroups(params: Params) {
    const { LoadBalancerArn, Marker, PageSize, ...rest } = params;
    const all = ((await this.moto('DescribeTargetGroups', rest)).TargetGroups?.member ?? [])
      .map((group: any) => ({ ...group, LoadBalancerArns: { member: this.usersOf(group.TargetGroupArn) } }))
      .filter((group: any) => !LoadBalancerArn || group.LoadBalancerArns.member.includes(LoadBalancerArn));
    demand(Number(PageSize ?? 0) <= 400, 'ValidationError');
    return page(all, { Marker: Marker ?? '0' }, 'TargetGroups', this.pageSize);
  }

  async DeleteTargetGroup(params: Params) {
    demand(this.usersOf(params.TargetGroupArn!).length === 0, 'ResourceInUse');
    return this.groups.delete(params.TargetGroupArn!) ? this.moto('DeleteTargetGroup', params) : {};
  }

  async CreateListener(params: Params) {
    const siblings = [...this.listeners].filter(
      ([, listener]) => listener.LoadBalancerArn === params.LoadBalancerArn,
    );
    const [earlierArn, earlier] = siblings.find(([, { Port }]) => Port === params.Port) ?? [];
    demand(!earlier || isDeepStrictEqual(earlier, params), 'DuplicateListener');
    if (earlier) return { Listeners: { member: [{ ListenerArn: earlierArn }] } };
    demand(siblings.length < 50, 'TooManyListeners');
    this.checkListener(params);
    const answer = await this.moto('CreateListener', params);
    this.listeners.set(answer.Listeners.member[0].ListenerArn, params);
    return answer;
  }

  /** moto refuses most protocols here, so the guard keeps them and tells it only of the target group. */
  async ModifyListener(params: Params) {
    const old = { ...this.listeners.get(params.ListenerArn!)! };
    if (params.Protocol !== 'TLS')
      for (const field of ['SslPolicy', 'Certificates.member.1.CertificateArn']) delete old[field];
    this.checkListener({ ...old, ...params });
    const action = Object.entries(params).filter(([name]) => /^(ListenerArn|DefaultActions)/.test(name));
    const answer = await this.moto('ModifyListener', Object.fromEntries(action));
    this.listeners.set(params.ListenerArn!, { ...old, ...params });
    return answer;
  }

  async DescribeListeners(params: Params) {
    const all =
      (await this.moto('DescribeListeners', { LoadBalancerArn: params.LoadBalancerArn! })).Listeners
        ?.member ?? [];
    const mended = all.map((listener: any) => {
      const kept = this.listeners.get(listener.ListenerArn)!;
      const SslPolicy = kept.Protocol === 'TLS' ? (kept.SslPolicy ?? 'ELBSecurityPolicy-2016-08') : undefined;
      return {
        ...listener,
        Protocol: kept.Protocol,
        SslPolicy,
        Certificates: { member: listOf(kept, 'Certificates') },
      };
    });
    return page(mended, params, 'Listeners', this.pageSize);
  }

  async DeleteListener(params: Params) {
    this.listeners.delete(params.ListenerArn!);
    return this.moto('DeleteListener', params);
  }

  async DescribeTags(params: Params) {
    demand(listOf(params, 'ResourceArns').length <= 20, 'ValidationError', 'more than 20 ARNs');
    return this.moto('DescribeTags', params);
  }

  async RegisterTargets(params: Params) {
    const group = this.group(params);
    const targets = listOf(params, 'Targets');
    demand(targets.length <= 200, 'ValidationError', 'too many targets at once');
    const isIp = group.params.TargetType === 'ip';
    demand(
      targets.every(({ Id }) => Id.startsWith('i-') !== isIp),
      'ValidationError',
      'wrong kind of target',
    );
    const instances = isIp
      ? []
      : await this.moto('DescribeInstances', {}, 'ec2').then(({ reservationSet }) =>
          reservationSet.item.flatMap((entry: any) => entry.instancesSet.item),
        );
    for (const { Id } of targets) {
      const instance = instances.find(({ instanceId }: any) => instanceId === Id);
      const isFit = isIp
        ? Id.startsWith('10.')
        : instance?.instanceState.name === 'running' && !OLD_INSTANCE.test(instance.instanceType);
      demand(isFit, 'InvalidTarget', `The following targets are not valid: '${Id}'`);
    }
    for (const { Id, Port = group.params.Port } of targets) group.targets.set(`${Id}:${Port}`, 'healthy');
    return {};
  }

  async DeregisterTargets(params: Params) {
    const group = this.group(params);
    const keys = listOf(params, 'Targets').map(({ Id, Port = group.params.Port }) => `${Id}:${Port}`);
    for (const key of keys) if (group.targets.has(key)) group.targets.set(key, 'draining');
    return {};
  }

  async DescribeTargetHealth(params: Params) {
    const member = [...this.group(params).targets].map(([key, State]) => {
      const [Id, Port] = key.split(':');
      return {
        Target: { Id, Port },
        TargetHealth: { State, ...(State === 'draining' && { Reason: 'Target.DeregistrationInProgress' }) },
      };
    });
    return { TargetHealthDescriptions: { member } };
  }

  async DescribeInstances(params: Params) {
    demand(
      listOf(params, 'Filter').every((filter) => listOf(filter, 'Value').length <= 200),
      'FilterLimitExceeded',
    );
    demand(!params.MaxResults || !params['InstanceId.1'], 'InvalidParameterCombination');
    return this.moto('DescribeInstances', params, 'ec2');
  }

  /** moto applies a failed batch in part, and does not see a collision with a rule of another description. */
  async AuthorizeSecurityGroupIngress(params: Params) {
    const { securityGroupInfo } = await this.moto(
      'DescribeSecurityGroups',
      { 'GroupId.1': params.GroupId! },
      'ec2',
    );
    const keys = (securityGroupInfo.item[0].ipPermissions?.item ?? []).flatMap((rule: any) =>
      (rule.ipRanges?.item ?? []).map(({ cidrIp }: any) =>
        [rule.ipProtocol, rule.fromPort, rule.toPort, cidrIp].join(),
      ),
    );
    for (const rule of listOf(params, 'IpPermissions')) {
      for (const { CidrIp } of listOf(rule, 'IpRanges'))
        keys.push([rule.IpProtocol, rule.FromPort, rule.ToPort, CidrIp].join());
    }
    demand(new Set(keys).size === keys.length, 'InvalidPermission.Duplicate');
    return this.moto('AuthorizeSecurityGroupIngress', params, 'ec2');
  }

  async DeleteSecurityGroup(params: Params) {
    const balancers = (await this.moto('DescribeLoadBalancers', {})).LoadBalancers?.member ?? [];
    demand(
      !balancers.some(({ SecurityGroups }: any) => SecurityGroups?.member?.includes(params.GroupId)),
      'DependencyViolation',
    );
    return this.moto('DeleteSecurityGroup', params, 'ec2');
  }

  private group({ TargetGroupArn }: Params) {
    const group = this.groups.get(TargetGroupArn!);
    demand(group, 'TargetGroupNotFound');
    return group;
  }

  private usersOf(groupArn: string) {
    return [...this.listeners.values()]
      .filter((listener) => listener[GROUP_FIELD] === groupArn)
      .map((listener) => listener.LoadBalancerArn);
  }

  private checkListener(params: Params) {
    const groupProtocol = this.group({ TargetGroupArn: params[GROUP_FIELD]! }).params.Protocol;
    demand(
      groupProtocol === params.Protocol || (params.Protocol === 'TLS' && groupProtocol === 'TCP'),
      'IncompatibleProtocols',
    );
    demand(
      (params.Protocol === 'TLS') === listOf(params, 'Certificates').length > 0,
      'ValidationError',
      'only TLS has a certificate',
    );
    demand(
      this.usersOf(params[GROUP_FIELD]!).every((user) => user === params.LoadBalancerArn),
      'TargetGroupAssociationLimit',
    );
  }

  private checkHealthCheck(params: Params) {
    demand(
      params.HealthCheckProtocol !== 'TCP' || !params.HealthCheckPath,
      'ValidationError',
      'a TCP check has no path',
    );
    for (const [name, [min, max]] of Object.entries(CHECK_RANGES)) {
      demand(
        !params[name] || (Number(params[name]) >= min! && Number(params[name]) <= max!),
        'ValidationError',
        name,
      );
    }
  }

  private mendBalancer(balancer: any) {
    const mappings = listOf(this.balancers.get(balancer.LoadBalancerArn)?.params ?? {}, 'SubnetMappings');
    balancer.DNSName = `${balancer.LoadBalancerName}-${balancer.LoadBalancerArn.split('/').at(-1)}.elb.us-east-1.amazonaws.com`;
    for (const zone of balancer.AvailabilityZones.member) {
      const { AllocationId, PrivateIPv4Address } =
        mappings.find(({ SubnetId }) => SubnetId === zone.SubnetId) ?? {};
      zone.LoadBalancerAddresses = {
        member: AllocationId || PrivateIPv4Address ? [{ AllocationId, PrivateIPv4Address }] : [],
      };
    }
  }
}
