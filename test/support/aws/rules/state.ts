import { type Call, Refusal } from '../query-protocol.js';

// The sources that the rules name:
//   SDK    the documentation in @aws-sdk/client-elastic-load-balancing-v2 and @aws-sdk/client-ec2
//   Guide  the User Guide for Network Load Balancers
//   LBC    aws-load-balancer-controller, and its issues
// "Assumed" marks a rule, or an error code, that no source confirms.

export type Params = Call['params'];
export type Moto = (action: string, params: Params, api?: Call['api']) => Promise<any>;

export const GROUP_FIELD = 'DefaultActions.member.1.TargetGroupArn';

export function demand(condition: unknown, code: string, message?: string): asserts condition {
  if (!condition) throw new Refusal(code, message);
}

export const members = (values: Params) => ({
  member: Object.entries(values).map(([Key, Value]) => ({ Key, Value })),
});

/** What the guard keeps, because moto drops it. */
export class GuardState {
  /** Far below AWS's, so that every listing has several pages. */
  pageSize = 3;
  /** For a whole NLB, with each port counting again (Guide, "Quotas"). */
  targetQuota = 3000;
  readonly balancers = new Map<string, { params: Params; answer: any; now: Params; mappings: any[] }>();
  readonly groups = new Map<
    string,
    {
      params: Params;
      answer: any;
      targets: Map<string, { State: string; zone?: string }>;
      set: Params;
      codes?: string;
    }
  >();
  readonly listeners = new Map<string, Params>();
  readonly certificates = new Map<string, Set<string>>();

  constructor(readonly moto: Moto) {}

  balancer({ LoadBalancerArn }: Params) {
    const balancer = this.balancers.get(LoadBalancerArn!);
    demand(balancer, 'LoadBalancerNotFound');
    return balancer;
  }

  group({ TargetGroupArn }: Params) {
    const group = this.groups.get(TargetGroupArn!);
    demand(group, 'TargetGroupNotFound');
    return group;
  }

  listenersOf(balancerArn: string | undefined) {
    return [...this.listeners.values()].filter((listener) => listener.LoadBalancerArn === balancerArn);
  }

  usersOf(groupArn: string) {
    return [...this.listeners.values()]
      .filter((listener) => listener[GROUP_FIELD] === groupArn)
      .map((listener) => listener.LoadBalancerArn);
  }

  async subnets(): Promise<any[]> {
    const { subnetSet } = await this.moto('DescribeSubnets', {}, 'ec2');
    return subnetSet.item.map((subnet: any) => ({
      ...subnet,
      ipv6: subnet.ipv6CidrBlockAssociationSet?.item?.[0]?.ipv6CidrBlock,
    }));
  }

  page(items: any[] = [], { Marker = '0' }: Params, name: string) {
    const end = Number(Marker) + this.pageSize;
    return {
      [name]: { member: items.slice(Number(Marker), end) },
      ...(end < items.length && { NextMarker: end }),
    };
  }
}
