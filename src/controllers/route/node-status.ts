import type { NodeFacts } from '../instances/node-facts.js';
import type { RouteObservation } from './observation.js';
import type { RoutePlan } from './plan.js';
import { cannotCompare } from './target.js';

/** What a destination means for one of the Nodes that have it. */
export type NodeRouteStatus =
  | { readonly kind: 'routed' | 'ignored' }
  | {
      /**
       * A `doubtful` route may work, although we cannot vouch for it. An `unproven` one is missing by the word of a
       * cloud that seems not to see.
       */
      readonly kind: 'pending' | 'missing' | 'doubtful' | 'unproven';
      readonly why: string;
      /** The cloud asked for a retry later, which is no fault. */
      readonly isPostponed?: boolean;
      /** A call is due or under way, so the wait is for more than a check. */
      readonly awaitsCall?: boolean;
    };

export interface NetworkCondition {
  readonly status: 'True' | 'False';
  readonly reason: string;
  readonly message: string;
}

export const ROUTED_REASON = 'RouteCreated';
export const UNROUTED_REASON = 'NoRouteCreated';

const ROUTED: NetworkCondition = {
  status: 'False',
  reason: ROUTED_REASON,
  message: 'Every pod range is routed to this Node',
};
const IN_PROGRESS = { kind: 'pending', why: 'the cloud is slow to list or to make routes' } as const;

export function nodeRouteStatus(
  facts: NodeFacts,
  planned: RoutePlan,
  observed: RouteObservation,
): NodeRouteStatus {
  const { desired, isRouted, listAt, call } = planned;
  const { node, network } = facts;
  const { write, routes, list } = observed;
  if (desired.kind === 'ask') {
    const names = desired.nodes.map((other) => other.node.name).join(' or ');
    return { kind: 'pending', why: `the cloud has not said whether the Node ${names} is its own` };
  }
  if (desired.kind === 'leave')
    return { kind: 'doubtful', why: `another Node has the same pod range, and ${desired.why}` };
  if (!('owner' in desired)) return IN_PROGRESS;
  if (desired.owner.node.uid !== node.uid) {
    const why = `the Node ${desired.owner.node.name} has the same pod range`;
    return {
      kind: !isRouted && (listAt !== undefined || call?.reliesOn.length) ? 'pending' : 'missing',
      why,
    };
  }
  if (isRouted) return { kind: 'routed' };
  const failure = write?.node?.uid === node.uid ? write.failure : undefined;
  const why = desired.kind === 'blocked' && listAt === undefined ? desired.why : failure?.message;
  if (why === undefined) return { ...IN_PROGRESS, awaitsCall: call !== undefined };
  const isBlind = observed.ownershipOf(facts) === 'absent' || (list.isEmpty && network?.status === 'False');
  const mayWork =
    desired.kind !== 'ensure' ||
    routes.some((route) => observed.leadsTo(route, node) || cannotCompare(route, node));
  return {
    kind: isBlind ? 'unproven' : mayWork ? 'doubtful' : 'missing',
    why,
    isPostponed: failure?.isRequested,
  };
}

/** The causes of those ranges whose status passes the test. Empty if there are none. */
export function describeUnrouted(
  { cidrs }: NodeFacts,
  statuses: readonly NodeRouteStatus[],
  test: (status: Extract<NodeRouteStatus, { why: string }>) => boolean,
): string {
  const causes = statuses.flatMap((status, index) =>
    'why' in status && test(status) ? `Cannot route ${cidrs[index]} to this Node: ${status.why}` : [],
  );
  return causes.join('; ');
}

/** Undefined while the condition should stay as it is. Its reason does not count, so that of a network plug-in stays. */
export function conditionToWrite(
  facts: NodeFacts,
  statuses: readonly NodeRouteStatus[],
): NetworkCondition | undefined {
  const status = facts.network?.status;
  if (statuses.length > 0 && statuses.every(({ kind }) => kind === 'routed'))
    return status === 'False' ? undefined : ROUTED;
  // True keeps new pods off the Node, so mere doubt does not overturn a False.
  const message = describeUnrouted(
    facts,
    statuses,
    ({ kind }) => kind === 'missing' || (kind === 'doubtful' && status !== 'False'),
  );
  return message === '' || status === 'True'
    ? undefined
    : { status: 'True', reason: UNROUTED_REASON, message };
}
