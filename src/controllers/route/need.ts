import type { Route } from '../../contract/cloud.js';
import type { RoutedNode } from './node-cache.js';
import { cannotCompare, describeRoute, hasTarget, leadsTo } from './target.js';

/** `unknown` is a Node about which the cloud was asked, and gave no answer. */
export type Ownership = 'managed' | 'excluded' | 'unknown' | 'unasked';

/** One destination, as the Nodes and the last list of routes show it. */
export interface Facts {
  /** The Nodes that have it as a pod range. */
  readonly claimants: readonly RoutedNode[];
  readonly routes: readonly Route[];
  /** The UID of the Node that we last routed it to, while the list may not show that yet. */
  readonly routedUid?: string | undefined;
  /** Where it lies. It is `unbounded` if no cluster CIDR was given. */
  scope(): 'inside' | 'outside' | 'unbounded';
  nodesAt(route: Route): readonly RoutedNode[];
  ownershipOf(node: RoutedNode): Ownership;
}

export type Need =
  | { readonly kind: 'nothing' }
  /** The cloud must first say whether these Nodes are its own. */
  | { readonly kind: 'ask'; readonly nodes: readonly RoutedNode[] }
  | { readonly kind: 'leave'; readonly why: string }
  | { readonly kind: 'delete'; readonly routes: readonly Route[] }
  | { readonly kind: 'keep'; readonly owner: RoutedNode }
  /** Without `wrong` routes, there is none yet. */
  | { readonly kind: 'ensure'; readonly owner: RoutedNode; readonly wrong: readonly Route[] }
  | { readonly kind: 'blocked'; readonly owner: RoutedNode; readonly why: string };

export const OUTSIDE = 'it is not wholly inside the cluster CIDR';

const isForeign = (route: Route): boolean => !route.blackhole && !hasTarget(route);

/** What a destination needs, if the facts are current. A route to a range that a Node has is never deleted. */
export function needOf(facts: Facts): Need {
  const { claimants, routes } = facts;
  if (claimants.length > 0) return needOfClaimed(facts);
  if (routes.length === 0) return { kind: 'nothing' };
  if (facts.scope() !== 'inside') return { kind: 'leave', why: OUTSIDE };
  const unasked = routes.flatMap((route) => facts.nodesAt(route)).filter(is('unasked', facts));
  if (unasked.length > 0) return { kind: 'ask', nodes: unasked };
  const reasons = routes.map((route) => whyToSpare(route, facts));
  const stale = routes.filter((_, index) => reasons[index] === undefined);
  return stale.length > 0 ? { kind: 'delete', routes: stale } : { kind: 'leave', why: reasons.join('; ') };
}

function is(ownership: Ownership, facts: Facts): (node: RoutedNode) => boolean {
  return (node) => facts.ownershipOf(node) === ownership;
}

function whyToSpare(route: Route, facts: Facts): string | undefined {
  if (isForeign(route)) return 'its target is no Node';
  const nodes = facts.nodesAt(route);
  const other = nodes.find((node) => facts.ownershipOf(node) !== 'managed');
  if (other) return whyNotOurs(other, facts);
  // A Node without a range keeps its route. Its pods may still run on the old range, or a network plug-in may give out the ranges.
  const rangeless = route.blackhole ? undefined : nodes.find(({ cidrs }) => cidrs.length === 0);
  return rangeless && `the Node ${rangeless.name} has no pod range yet`;
}

function whyNotOurs(node: RoutedNode, facts: Facts): string {
  return facts.ownershipOf(node) === 'excluded'
    ? `the Node ${node.name} is unmanaged or has opted out`
    : `the cloud has not said whether the Node ${node.name} is its own`;
}

function needOfClaimed(facts: Facts): Need {
  const { claimants, routes } = facts;
  const owner = chooseOwner(facts);
  if (owner.isInitializing) return { kind: 'leave', why: `the Node ${owner.name} is not initialised yet` };
  const unasked = claimants.filter(is('unasked', facts));
  if (unasked.length > 0) return { kind: 'ask', nodes: unasked };
  if (facts.ownershipOf(owner) !== 'managed') return { kind: 'leave', why: whyNotOurs(owner, facts) };

  const wrong = routes.filter((route) => !isForeign(route) && !leadsTo(route, owner));
  if (wrong.length === 0 && routes.some((route) => leadsTo(route, owner))) return { kind: 'keep', owner };
  if (routes.length === 0) return { kind: 'ensure', owner, wrong };
  if (wrong.length === 0) return { kind: 'blocked', owner, why: 'it is routed to a target that is no Node' };
  return needOfMisrouted(owner, wrong, facts);
}

function needOfMisrouted(owner: RoutedNode, wrong: readonly Route[], facts: Facts): Need {
  for (const route of wrong.filter(({ blackhole }) => !blackhole)) {
    const blocked = (why: string): Need => ({
      kind: 'blocked',
      owner,
      why: `it is routed to ${describeRoute(route)}, and ${why}`,
    });
    if (!route.providerID && cannotCompare(route, owner)) return blocked('the Node has no address');
    if (facts.scope() === 'outside') return blocked(OUTSIDE);
    const other = facts.nodesAt(route).find((node) => facts.ownershipOf(node) !== 'managed');
    if (other && facts.ownershipOf(other) === 'unasked') return { kind: 'ask', nodes: [other] };
    if (other) return blocked(whyNotOurs(other, facts));
  }
  return { kind: 'ensure', owner, wrong };
}

/** Of several Nodes with one range, the one that has the route keeps it, so that it never flaps between them. */
function chooseOwner(facts: Facts): RoutedNode {
  const { claimants, routes, routedUid } = facts;
  const preferences: ((node: RoutedNode) => boolean)[] = [
    ({ uid }) => uid === routedUid,
    (node) => routes.some((route) => leadsTo(route, node)),
    is('excluded', facts),
    ({ isInitializing }) => !isInitializing,
    ({ isReady }) => isReady,
  ];
  const rank = (node: RoutedNode): string =>
    `${preferences.map((isPreferred) => Number(!isPreferred(node))).join('')} ${node.createdAt} ${node.name}`;
  return claimants.reduce((best, node) => (rank(node) < rank(best) ? node : best));
}
