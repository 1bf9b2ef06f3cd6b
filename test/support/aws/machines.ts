import { type Account, CLUSTER_TAG } from './account.js';
import { cloudNode } from './cloud-node.js';

interface Launch {
  type?: string;
  Tags?: { Key: string; Value: string }[];
  subnet?: string;
  isPublic?: boolean;
  /** The device indexes of further interfaces, in the order of their attachment. Each has two addresses. */
  extraInterfaces?: number[];
}

let addressCount = 0;

/** moto would draw a further interface's addresses at random, and at times the same one twice. */
const spareAddress = (neighbour: string) => neighbour.replace(/\d+$/, String(254 - (addressCount++ % 100)));

/** Starts an instance. Its Node has the providerID that cloud-provider-aws would give. */
export async function launch({ ec2, subnets, nodeGroup }: Account, options: Launch = {}) {
  const { type = 'm5.large', Tags = [CLUSTER_TAG], subnet = subnets[0], isPublic = false } = options;
  const { Instances } = await ec2.runInstances({
    ImageId: 'ami-12345678',
    InstanceType: type as any,
    MinCount: 1,
    MaxCount: 1,
    NetworkInterfaces: [
      { DeviceIndex: 0, SubnetId: subnet, Groups: [nodeGroup], AssociatePublicIpAddress: isPublic },
    ],
    TagSpecifications: Tags.length > 0 ? [{ ResourceType: 'instance', Tags }] : undefined,
  });
  const { InstanceId, PrivateDnsName, PrivateIpAddress, Placement } = Instances![0]!;
  for (const DeviceIndex of options.extraInterfaces ?? []) {
    const { NetworkInterface } = await ec2.createNetworkInterface({
      SubnetId: subnet,
      PrivateIpAddresses: [true, false].map((Primary) => ({
        Primary,
        PrivateIpAddress: spareAddress(PrivateIpAddress!),
      })),
      Ipv6Addresses: [{ Ipv6Address: `2001:db8:0:0:0:0:0:${DeviceIndex}` }],
    });
    await ec2.attachNetworkInterface({
      InstanceId,
      DeviceIndex,
      NetworkInterfaceId: NetworkInterface!.NetworkInterfaceId,
    });
  }
  const id = InstanceId!;
  const providerID = `aws:///${Placement!.AvailabilityZone}/${id}`;
  return {
    id,
    providerID,
    dnsName: PrivateDnsName!,
    ip: PrivateIpAddress!,
    node: cloudNode(`node-${id}`, providerID),
    stop: () => ec2.stopInstances({ InstanceIds: [id] }),
    start: () => ec2.startInstances({ InstanceIds: [id] }),
    terminate: () => ec2.terminateInstances({ InstanceIds: [id] }),
  };
}

export type Machine = Awaited<ReturnType<typeof launch>>;

export async function addRouteTable({ ec2, VpcId }: Account, Tags = [CLUSTER_TAG]) {
  const RouteTableId = (await ec2.createRouteTable({ VpcId })).RouteTable!.RouteTableId!;
  if (Tags.length > 0) await ec2.createTags({ Resources: [RouteTableId], Tags });
  return {
    id: RouteTableId,
    add: (DestinationCidrBlock: string, target: object) =>
      ec2.createRoute({ RouteTableId, DestinationCidrBlock, ...target }),
    /** The target of each static route, by its range. */
    async routes(): Promise<Record<string, string>> {
      const [table] = (await ec2.describeRouteTables({ RouteTableIds: [RouteTableId] })).RouteTables!;
      return Object.fromEntries(
        table!
          .Routes!.filter(({ Origin }) => Origin === 'CreateRoute')
          .map((route) => [
            route.DestinationCidrBlock ?? route.DestinationIpv6CidrBlock,
            route.State === 'blackhole' ? 'blackhole' : (route.InstanceId ?? route.GatewayId),
          ]),
      );
    },
  };
}
