import { EC2 } from '@aws-sdk/client-ec2';
import { ElasticLoadBalancing, paginateDescribeLoadBalancers } from '@aws-sdk/client-elastic-load-balancing';
import {
  ElasticLoadBalancingV2,
  paginateDescribeListeners,
  paginateDescribeTargetGroups,
} from '@aws-sdk/client-elastic-load-balancing-v2';
import { defaultLoadBalancerName, type Service } from '../../../src/index.js';
import { buildNode } from '../../../src/testing/index.js';
import type { Aws } from './guard.js';

export const CLUSTER_TAG = { Key: 'kubernetes.io/cluster/demo', Value: 'owned' };
export const CERTIFICATE = 'arn:aws:iam::123456789012:server-certificate/web';
export const PREFIX = 'service.beta.kubernetes.io/aws-load-balancer-';
export const prefixed = (annotations: Record<string, string>) =>
  Object.fromEntries(Object.entries(annotations).map(([name, value]) => [PREFIX + name, value]));

const byKey = (list: any[] = []) => Object.fromEntries(list.map(({ Key, Value }) => [Key, Value]));

async function collect(pages: AsyncIterable<any>, name: string) {
  const items: any[] = [];
  for await (const page of pages) items.push(...page[name]);
  return items;
}

/** A fresh account with a VPC, two public subnets and a node security group, as its administrator sees it. */
export async function newAccount(aws: Aws) {
  await aws.reset();
  const options = {
    region: 'us-east-1',
    endpoint: aws.adminUrl,
    credentials: { accessKeyId: 'testing', secretAccessKey: 'testing' },
  };
  const [ec2, elb, classic] = [
    new EC2(options),
    new ElasticLoadBalancingV2(options),
    new ElasticLoadBalancing(options),
  ];
  const VpcId = (await ec2.createVpc({ CidrBlock: '10.0.0.0/16' })).Vpc!.VpcId!;
  const GatewayId = (await ec2.createInternetGateway({})).InternetGateway!.InternetGatewayId;
  await ec2.attachInternetGateway({ VpcId, InternetGatewayId: GatewayId });
  const RouteTableId = (await ec2.createRouteTable({ VpcId })).RouteTable!.RouteTableId;
  await ec2.createRoute({ RouteTableId, GatewayId, DestinationCidrBlock: '0.0.0.0/0' });

  let subnetCount = 0;
  async function addSubnet(zone: string, { isPublic = true, tags = {}, bits = 24 } = {}) {
    const { Subnet } = await ec2.createSubnet({
      VpcId,
      AvailabilityZone: `us-east-1${zone}`,
      CidrBlock: `10.0.${++subnetCount}.0/${bits}`,
    });
    const Tags = Object.entries<string>(tags).map(([Key, Value]) => ({ Key, Value }));
    if (Tags.length > 0) await ec2.createTags({ Resources: [Subnet!.SubnetId!], Tags });
    if (isPublic) await ec2.associateRouteTable({ RouteTableId, SubnetId: Subnet!.SubnetId });
    return Subnet!.SubnetId!;
  }
  /** Gives each subnet an IPv6 range. Each result is a prefix such as `2600:1:2:300::`. */
  async function addIpv6(ids: readonly string[] = subnets) {
    const answer = await ec2.associateVpcCidrBlock({ VpcId, AmazonProvidedIpv6CidrBlock: true });
    const block = answer.Ipv6CidrBlockAssociation!.Ipv6CidrBlock!;
    const prefixes = ids.map((_, index) => block.replace(/0::\/56$/, `${index + 1}::`));
    for (const [index, SubnetId] of ids.entries())
      await ec2.associateSubnetCidrBlock({ SubnetId, Ipv6CidrBlock: `${prefixes[index]}/64` });
    return prefixes;
  }
  async function addGroup(GroupName: string, Tags = [CLUSTER_TAG]) {
    const { GroupId } = await ec2.createSecurityGroup({ VpcId, GroupName, Description: GroupName });
    if (Tags.length > 0) await ec2.createTags({ Resources: [GroupId!], Tags });
    return GroupId!;
  }
  const subnets = [await addSubnet('a'), await addSubnet('b')] as const;
  const nodeGroup = await addGroup('nodes');
  const nodeNames = new Map<string, string>();

  /** Its name has nothing to do with the instance's host name. */
  async function addNode(
    name: string,
    {
      type = 'm5.large',
      groups = [nodeGroup],
      Tags = [CLUSTER_TAG],
      labels = {},
      subnet = subnets[0] as string,
    } = {},
  ) {
    const TagSpecifications = [{ ResourceType: 'instance' as const, Tags }];
    const input = {
      ImageId: 'ami-12345678',
      InstanceType: type as any,
      MinCount: 1,
      MaxCount: 1,
      SubnetId: subnet,
      SecurityGroupIds: groups,
      TagSpecifications,
    };
    const { InstanceId, PrivateIpAddress } = (await ec2.runInstances(input)).Instances![0]!;
    nodeNames.set(InstanceId!, name).set(PrivateIpAddress!, `ip of ${name}`);
    return buildNode({
      name,
      labels,
      address: PrivateIpAddress,
      providerID: `aws:///us-east-1a/${InstanceId}`,
    });
  }

  const tagsOf = async (arn: string) =>
    byKey((await elb.describeTags({ ResourceArns: [arn] })).TagDescriptions![0]!.Tags);
  const targetGroups = () => collect(paginateDescribeTargetGroups({ client: elb }, {}), 'TargetGroups');
  const balancers = async () => (await elb.describeLoadBalancers({})).LoadBalancers!;
  const securityGroups = async () =>
    (await ec2.describeSecurityGroups({ Filters: [{ Name: 'vpc-id', Values: [VpcId] }] })).SecurityGroups!;

  async function describeListener(listener: any, groups: any[]) {
    const group = groups.find(
      ({ TargetGroupArn }) => TargetGroupArn === listener.DefaultActions[0].TargetGroupArn,
    );
    const { TargetHealthDescriptions } = await elb.describeTargetHealth({
      TargetGroupArn: group.TargetGroupArn,
    });
    const live = TargetHealthDescriptions!.filter(({ TargetHealth }) => TargetHealth!.State === 'healthy');
    return {
      ...listener,
      group,
      attributes: byKey(
        (await elb.describeTargetGroupAttributes({ TargetGroupArn: group.TargetGroupArn })).Attributes,
      ),
      targets: live.map(({ Target }) => `${nodeNames.get(Target!.Id!) ?? Target!.Id}:${Target!.Port}`).sort(),
    };
  }

  /** A Service's NLB with its listeners by port, or undefined. */
  async function nlb(service: Service): Promise<any> {
    const found = (await balancers()).find(
      ({ LoadBalancerName }) => LoadBalancerName === defaultLoadBalancerName(service),
    );
    if (!found) return undefined;
    const { LoadBalancerArn } = found;
    const groups = await targetGroups();
    const listeners = await collect(
      paginateDescribeListeners({ client: elb }, { LoadBalancerArn }),
      'Listeners',
    );
    return {
      ...found,
      subnets: found.AvailabilityZones!.map(({ SubnetId }) => SubnetId),
      tags: await tagsOf(LoadBalancerArn!),
      attributes: byKey((await elb.describeLoadBalancerAttributes({ LoadBalancerArn })).Attributes),
      ports: Object.fromEntries(
        await Promise.all(
          listeners.map(async (listener) => [listener.Port, await describeListener(listener, groups)]),
        ),
      ),
    };
  }

  const elbs = () =>
    collect(paginateDescribeLoadBalancers({ client: classic }, {}), 'LoadBalancerDescriptions');

  /** A Service's Classic ELB, or undefined. A listener is such as `HTTPS 443 HTTP 30443 policy`. */
  async function classicElb(service: Service): Promise<any> {
    const LoadBalancerName = defaultLoadBalancerName(service);
    const found = (await elbs()).find((one) => one.LoadBalancerName === LoadBalancerName);
    if (!found) return undefined;
    const { TagDescriptions } = await classic.describeTags({ LoadBalancerNames: [LoadBalancerName] });
    return {
      ...found,
      listeners: found.ListenerDescriptions.map(({ Listener: one, PolicyNames }: any) =>
        [one.Protocol, one.LoadBalancerPort, one.InstanceProtocol, one.InstancePort, ...PolicyNames].join(
          ' ',
        ),
      ).sort(),
      proxied: found.BackendServerDescriptions.map(({ InstancePort }: any) => InstancePort),
      targets: found.Instances.map(({ InstanceId }: any) => nodeNames.get(InstanceId) ?? InstanceId).sort(),
      tags: byKey(TagDescriptions![0]!.Tags),
      attributes: (await classic.describeLoadBalancerAttributes({ LoadBalancerName })).LoadBalancerAttributes,
    };
  }

  /** Such as `tcp 30080 0.0.0.0/0 client`. */
  async function rules(id = nodeGroup) {
    const { IpPermissions } = (await securityGroups()).find(({ GroupId }) => GroupId === id)!;
    const purpose = (description = '') => description.replace(/^kubernetes.io\/rule\/nlb\/|=a\w+$/g, '');
    return IpPermissions!
      .flatMap((rule) =>
        [rule.IpRanges, rule.Ipv6Ranges, rule.PrefixListIds, rule.UserIdGroupPairs]
          .flatMap((entries): any[] => entries ?? [])
          .map(({ CidrIp, CidrIpv6, PrefixListId, GroupId, Description }) =>
            `${rule.IpProtocol === '-1' ? 'all' : `${rule.IpProtocol} ${rule.FromPort}`} ${CidrIp ?? CidrIpv6 ?? PrefixListId ?? GroupId} ${purpose(Description)}`.trim(),
          ),
      )
      .sort();
  }

  /** The names of all that a provider has made. */
  async function remains() {
    return [
      ...[...(await balancers()), ...(await elbs())].map(({ LoadBalancerName }) => LoadBalancerName),
      ...(await targetGroups()).map(({ TargetGroupName }) => TargetGroupName),
      ...(await securityGroups()).flatMap(({ GroupName }) =>
        GroupName!.startsWith('k8s-') ? GroupName : [],
      ),
      ...(await rules()),
    ];
  }

  const overrides = ['ec2', 'elasticloadbalancing']
    .map(
      (name) =>
        `[ServiceOverride "${name}"]\nService=${name}\nRegion=us-east-1\nURL=${aws.url}\nSigningRegion=us-east-1\n`,
    )
    .join('');
  const config = (more = '') =>
    `[Global]\nZone=us-east-1a\nVPC=${VpcId}\nSubnetID=${subnets[0]}\nKubernetesClusterID=demo\n${more}\n${overrides}`;
  return {
    ec2,
    elb,
    classic,
    VpcId,
    subnets,
    nodeGroup,
    overrides,
    config,
    addSubnet,
    addIpv6,
    addGroup,
    addNode,
    nlb,
    classicElb,
    rules,
    remains,
    tagsOf,
    targetGroups,
    securityGroups,
    /** The instance ID or address behind a name in `targets`. */
    targetId: (name: string) => [...nodeNames].find(([, known]) => known === name)?.[0] ?? name,
  };
}

export type Account = Awaited<ReturnType<typeof newAccount>>;
