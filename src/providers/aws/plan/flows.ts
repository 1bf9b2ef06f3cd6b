import type { Subnet } from '@aws-sdk/client-ec2';
import { rangesOf } from '../read/subnets.js';
import { type Access, ANYWHERE, familyOf } from '../spec/access.js';
import type { Group } from '../spec/model.js';
import type { WantedRules } from './node-rule-plan.js';
import { CLIENT, HEALTH, portRule, type Rule, transportsOf, without } from './rules.js';

/** The traffic that one target group sends to the nodes. */
export interface Flow {
  readonly group: Group;
  readonly ports: readonly number[];
  readonly preservesClients: boolean;
}

/** The way that traffic takes to the nodes. */
export interface Path {
  readonly balancerName: string;
  readonly access: Pick<Access, 'ranges' | 'isDualStack'>;
  readonly subnets: readonly Subnet[];
  /** A security group on the NLB keeps strangers out, so the NLB's own addresses may be let in. */
  readonly isFilteredAtNlb: boolean;
  /** A security group of the NLB, where it alone says who the clients are. */
  readonly viaGroup: string | undefined;
}

function nlbSources({ subnets, viaGroup }: Path, { family }: Group): string[] {
  return viaGroup ? [viaGroup] : subnets.flatMap((subnet) => rangesOf(subnet, family));
}

/** Where the clients' packets come from when they reach a target. */
function clientSources(path: Path, { group, preservesClients }: Flow): string[] {
  // A pod's port may be a node's too, such as 22, so it is opened no wider than needed.
  if (path.viaGroup || (!preservesClients && group.targetType === 'ip')) return nlbSources(path, group);
  const ranges = path.access.ranges.filter((range) => familyOf(range) === group.family);
  const comesFromNlb = path.access.isDualStack || (!preservesClients && path.isFilteredAtNlb);
  return comesFromNlb && !ranges.includes(ANYWHERE[group.family])
    ? [...ranges, ...nlbSources(path, group)]
    : ranges;
}

/** Pure: the node rules that these flows need. */
export function rulesForFlows(path: Path, flows: readonly Flow[]): WantedRules {
  const clients = flows.flatMap((flow) =>
    transportsOf(flow.group.protocol).flatMap((protocol) =>
      flow.ports.flatMap((port) =>
        clientSources(path, flow).map((source) =>
          portRule(protocol, port, source, CLIENT + path.balancerName),
        ),
      ),
    ),
  );
  const health = flows.flatMap(({ group, ports }) =>
    (group.check.port === 'traffic-port' ? ports : [Number(group.check.port)]).flatMap((port) =>
      nlbSources(path, group).map((source) => portRule('tcp', port, source, HEALTH + path.balancerName)),
    ),
  );
  const isOpen = ({ from, source }: Rule): boolean =>
    clients.some(
      (rule) => rule.protocol === 'tcp' && rule.from === from && rule.source === ANYWHERE[familyOf(source)],
    );
  return {
    required: without([...clients, ...health.filter((rule) => !isOpen(rule))], []),
    tolerated: health.filter(isOpen),
  };
}

export const allOf = ({ required, tolerated }: WantedRules): Rule[] => [...required, ...tolerated];
