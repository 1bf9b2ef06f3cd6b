import { type Call, listOf, Refusal } from './query-protocol.js';

type Params = Call['params'];
type Moto = (action: string, params: Params, api: 'ec2') => Promise<any>;

const items = (set: any): any[] => set?.item ?? [];
const destinationOf = (route: any) => route.destinationCidrBlock ?? route.destinationIpv6CidrBlock;
/** A few of those in the EC2 user guide, "Prerequisites for Amazon EC2 instance topology". */
const HAS_TOPOLOGY = /^(p4d|p5|trn1|hpc6a)\./;
/** Far below AWS's 20, so that a listing has several pages. */
const TOPOLOGY_PAGE = 2;

/**
 * The rules of EC2 for routes and instances that moto skips. Each method is an action. "SDK" is the
 * documentation in @aws-sdk/client-ec2.
 */
export class Ec2Rules {
  /** Static routes in one table, of each family. VPC user guide, "Amazon VPC quotas". */
  routeQuota = 50;

  constructor(private readonly moto: Moto) {}

  /**
   * A route to a machine names both its instance and its interface (SDK, Route). It is a blackhole once the
   * instance is terminated (SDK, Route.State) or stopped (bobtfish/AWSnycast#21).
   */
  async DescribeRouteTables(params: Params) {
    const answer = await this.moto('DescribeRouteTables', params, 'ec2');
    const routes = items(answer.routeTableSet)
      .flatMap((table) => items(table.routeSet))
      .filter((route) => route.instanceId ?? route.networkInterfaceId);
    const instances = routes.length > 0 ? await this.instances() : [];
    for (const route of routes) {
      const instance = instances.find(
        (candidate) =>
          candidate.instanceId === route.instanceId ||
          items(candidate.networkInterfaceSet).some(
            (eni) => eni.networkInterfaceId === route.networkInterfaceId,
          ),
      );
      route.instanceId ??= instance?.instanceId;
      route.networkInterfaceId ??= items(instance?.networkInterfaceSet)[0]?.networkInterfaceId;
      if (!instance || ['stopped', 'terminated'].includes(instance.instanceState.name))
        route.state = 'blackhole';
    }
    return answer;
  }

  /** moto sees a duplicate only for IPv4 and an instance. The codes are in the EC2 API reference, "Error codes". */
  async CreateRoute(params: Params) {
    // SDK, CreateRouteRequest.InstanceId.
    if (params.InstanceId) await this.demandOneInterface(params.InstanceId);
    const cidr = params.DestinationCidrBlock ?? params.DestinationIpv6CidrBlock!;
    if (cidr.includes(':') === 'DestinationCidrBlock' in params) throw new Refusal('InvalidParameterValue');
    const { routeTableSet } = await this.moto(
      'DescribeRouteTables',
      { 'RouteTableId.1': params.RouteTableId! },
      'ec2',
    );
    const siblings = items(items(routeTableSet)[0].routeSet)
      .filter(({ origin }) => origin === 'CreateRoute')
      .map(destinationOf)
      .filter((other) => other?.includes(':') === cidr.includes(':'));
    if (siblings.includes(cidr)) throw new Refusal('RouteAlreadyExists');
    if (siblings.length >= this.routeQuota)
      throw new Refusal('RouteLimitExceeded', 'The maximum number of routes has been reached.');
    return this.moto('CreateRoute', params, 'ec2');
  }

  /** hashicorp/terraform-provider-aws#7107. */
  async ModifyInstanceAttribute(params: Params) {
    if (params['SourceDestCheck.Value']) await this.demandOneInterface(params.InstanceId!);
    return this.moto('ModifyInstanceAttribute', params, 'ec2');
  }

  /** SDK, DescribeInstanceTopologyRequest.InstanceIds. moto lacks the action. */
  async DescribeInstanceTopology(params: Params) {
    const ids = listOf(params, 'InstanceId');
    if (ids.length > 100) throw new Refusal('InvalidParameterValue', 'more than 100 instance IDs');
    if (ids.length > 0 && params.MaxResults) throw new Refusal('InvalidParameterCombination');
    const all = (await this.instances())
      .filter(({ instanceId, instanceState }) => ids.includes(instanceId) && instanceState.name === 'running')
      .filter(({ instanceType }) => HAS_TOPOLOGY.test(instanceType))
      .map(({ instanceId }) => ({
        instanceId,
        networkNodeSet: { item: ['nn-top', 'nn-middle', `nn-${instanceId.slice(2)}`] },
      }));
    const end = Number(params.NextToken ?? 0) + TOPOLOGY_PAGE;
    return {
      instanceSet: { item: all.slice(end - TOPOLOGY_PAGE, end) },
      ...(end < all.length && { nextToken: end }),
    };
  }

  private async instances(params: Params = {}) {
    const { reservationSet } = await this.moto('DescribeInstances', params, 'ec2');
    return items(reservationSet).flatMap((reservation) => items(reservation.instancesSet));
  }

  private async demandOneInterface(id: string) {
    const [instance] = await this.instances({ 'InstanceId.1': id });
    if (items(instance.networkInterfaceSet).length > 1)
      throw new Refusal('InvalidInstanceID', `There are multiple interfaces attached to instance '${id}'.`);
  }
}
