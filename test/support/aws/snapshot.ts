import type { Service } from '../../../src/index.js';
import type { Account } from './account.js';

const pick = (from: any, ...names: string[]) =>
  Object.fromEntries(names.flatMap((name) => (from[name] === undefined ? [] : [[name, from[name]]])));

const listed = (tags: object) => Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));

const GROUP_FIELDS = [
  ...[
    'Protocol',
    'Port',
    'TargetType',
    'HealthCheckProtocol',
    'HealthCheckPort',
    'HealthCheckIntervalSeconds',
  ],
  ...['HealthCheckTimeoutSeconds', 'HealthyThresholdCount', 'UnhealthyThresholdCount'],
];

/** Such as `tcp 80 80 0.0.0.0/0 description`, for IPv4 ranges. */
function rulesOf({ IpPermissions }: any): string[] {
  return IpPermissions.flatMap(({ IpProtocol, FromPort, ToPort, IpRanges }: any) =>
    IpRanges.map(({ CidrIp, Description = '' }: any) =>
      `${IpProtocol} ${FromPort} ${ToPort} ${CidrIp} ${Description}`.trim(),
    ),
  ).sort();
}

/** For the conformance cases. The nodes' group is what admits the clients of an NLB that has none of its own. */
export async function inspect(account: Account, service: Service) {
  const nlb = await account.nlb(service);
  if (!nlb) return undefined;
  const listeners = Object.values<any>(nlb.ports);
  const targets = listeners.flatMap(({ targets }) => targets.map((target: string) => target.split(':')));
  const clientRules = (await account.rules()).filter((rule) => rule.endsWith(' client'));
  return {
    ports: listeners.map(({ Port }) => Port),
    targetPorts: targets.map(([, port]) => Number(port)),
    nodes: targets.map(([name]) => name),
    protocols: listeners.flatMap(({ Protocol }) => Protocol.split('_')),
    sourceRanges: clientRules.map((rule) => rule.split(' ')[2]!),
    healthCheckPort: Number(listeners[0]?.group.HealthCheckPort),
  };
}

/** All that AWS holds for a Service, without the IDs that differ between accounts. */
export async function snapshot(account: Account, service: Service): Promise<any> {
  const nlb = await account.nlb(service);
  const groups = await account.securityGroups();
  const own = groups.find(({ GroupId }) => nlb.SecurityGroups?.includes(GroupId));
  const ports = Object.values<any>(nlb.ports).map(async ({ group, attributes, targets, ...listener }) => ({
    listener: pick(listener, 'Port', 'Protocol', 'SslPolicy', 'Certificates', 'AlpnPolicy'),
    listenerTags: await account.tagsOf(listener.ListenerArn),
    group: {
      Name: group.TargetGroupName,
      ...pick(
        group,
        ...GROUP_FIELDS,
        ...(group.HealthCheckProtocol === 'TCP' ? [] : ['HealthCheckPath', 'Matcher']),
      ),
    },
    groupTags: await account.tagsOf(group.TargetGroupArn),
    attributes: pick(
      attributes,
      'proxy_protocol_v2.enabled',
      'preserve_client_ip.enabled',
      'deregistration_delay.timeout_seconds',
    ),
    targets,
  }));
  return {
    balancer: { Name: nlb.LoadBalancerName, ...pick(nlb, 'Scheme', 'IpAddressType') },
    addresses: nlb.AvailabilityZones.map((zone: any) => zone.LoadBalancerAddresses[0] ?? {}),
    tags: nlb.tags,
    attributes: pick(
      nlb.attributes,
      'load_balancing.cross_zone.enabled',
      'access_logs.s3.enabled',
      'deletion_protection.enabled',
    ),
    ownGroup: own && {
      name: own.GroupName,
      tags: Object.fromEntries(own.Tags!.map(({ Key, Value }) => [Key, Value])),
      rules: rulesOf(own),
    },
    ports: await Promise.all(ports),
    nodeRules: rulesOf(groups.find(({ GroupId }) => GroupId === account.nodeGroup)),
  };
}

/** Makes in an empty account what a snapshot describes. */
export async function restore(
  { elb, ec2, VpcId, subnets, nodeGroup, addGroup, targetId }: Account,
  sample: any,
) {
  async function allow(GroupId: string, rules: string[]) {
    const IpPermissions = rules.map((rule) => {
      const [IpProtocol, from, to, CidrIp, Description] = rule.split(' ');
      return { IpProtocol, FromPort: Number(from), ToPort: Number(to), IpRanges: [{ CidrIp, Description }] };
    });
    if (rules.length > 0) await ec2.authorizeSecurityGroupIngress({ GroupId, IpPermissions });
  }
  const own = sample.ownGroup && (await addGroup(sample.ownGroup.name, listed(sample.ownGroup.tags)));
  if (own) await allow(own, sample.ownGroup.rules);
  await allow(nodeGroup, sample.nodeRules);
  const { LoadBalancers } = await elb.createLoadBalancer({
    ...sample.balancer,
    Type: 'network',
    SubnetMappings: sample.addresses.map((address: object, index: number) => ({
      SubnetId: subnets[index],
      ...address,
    })),
    SecurityGroups: own && [own],
    Tags: listed(sample.tags),
  });
  const { LoadBalancerArn } = LoadBalancers![0]!;
  await elb.modifyLoadBalancerAttributes({ LoadBalancerArn, Attributes: listed(sample.attributes) });
  for (const { listener, listenerTags, group, groupTags, attributes, targets } of sample.ports) {
    const { TargetGroups } = await elb.createTargetGroup({ ...group, VpcId, Tags: listed(groupTags) });
    const { TargetGroupArn } = TargetGroups![0]!;
    await elb.modifyTargetGroupAttributes({ TargetGroupArn, Attributes: listed(attributes) });
    const Targets = targets.map((target: string) => {
      const [name, port] = target.split(':');
      return { Id: targetId(name!), Port: Number(port) };
    });
    await elb.registerTargets({ TargetGroupArn, Targets });
    const DefaultActions = [{ Type: 'forward', TargetGroupArn }];
    await elb.createListener({ ...listener, LoadBalancerArn, DefaultActions, Tags: listed(listenerTags) });
  }
}
