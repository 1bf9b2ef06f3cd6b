import type { Route } from '../../contract/cloud.js';
import type { NodeFacts } from '../instances/node-facts.js';
import type { RouteObservation } from './observation.js';
import { cannotCompare, describeRoute, isForeign } from './target.js';

export type DesiredRoute =
  | { readonly kind: 'nothing' }
  /** The cloud must first say whether these Nodes are its own. */
  | { readonly kind: 'ask'; readonly nodes: readonly NodeFacts[] }
  | { readonly kind: 'leave'; readonly why: string }
  /** No Node needs these. Each goes once the evidence allows it. */
  | { readonly kind: 'unclaimed'; readonly routes: readonly Route[] }
  | { readonly kind: 'keep'; readonly owner: NodeFacts }
  /** Without `wrong` routes, there is none yet. */
  | { readonly kind: 'ensure'; readonly owner: NodeFacts; readonly wrong: readonly Route[] }
  | { readonly kind: 'blocked'; readonly owner: NodeFacts; readonly why: string };

export const OUTSIDE = 'it is not wholly inside the cluster CIDR';

const whyExcluded = ({ node }: NodeFacts): string => `the Node ${node.name} is unmanaged or has opted out`;

/** What a destination should have, if what was observed is current. A range that a Node has is never left unrouted. */
export function desiredRoute(observed: RouteObservation): DesiredRoute {
  const { claimants, routes } = observed;
  if (claimants.length > 0) return desiredForClaimed(observed);
  if (routes.length === 0) return { kind: 'nothing' };
  if (observed.scope() !== 'inside') return { kind: 'leave', why: OUTSIDE };
  const ask = askAbout(
    routes.flatMap((route) => observed.nodesAt(route)),
    observed,
  );
  if (ask) return ask;
  const reasons = routes.map((route) => whyToSpare(route, observed));
  const unclaimed = routes.filter((_, index) => reasons[index] === undefined);
  return unclaimed.length > 0
    ? { kind: 'unclaimed', routes: unclaimed }
    : { kind: 'leave', why: reasons.join('; ') };
}

function askAbout(candidates: readonly NodeFacts[], observed: RouteObservation): DesiredRoute | undefined {
  const nodes = candidates.filter((facts) => observed.ownershipOf(facts) === 'unknown');
  return nodes.length > 0 ? { kind: 'ask', nodes } : undefined;
}

function whyToSpare(route: Route, observed: RouteObservation): string | undefined {
  if (isForeign(route)) return 'its target is no Node';
  const nodes = observed.nodesAt(route);
  const excluded = nodes.find((facts) => observed.ownershipOf(facts) === 'excluded');
  if (excluded) return whyExcluded(excluded);
  // Its pods may still run on the old range, or a network plug-in may give out the ranges.
  const rangeless = route.blackhole ? undefined : nodes.find(({ cidrs }) => cidrs.length === 0);
  return rangeless && `the Node ${rangeless.node.name} has no pod range yet`;
}

function desiredForClaimed(observed: RouteObservation): DesiredRoute {
  const { claimants, routes } = observed;
  const owner = chooseOwner(observed);
  if (!owner.isInitialized)
    return { kind: 'leave', why: `the Node ${owner.node.name} is not initialized yet` };
  const ask = askAbout(claimants, observed);
  if (ask) return ask;
  if (observed.ownershipOf(owner) === 'excluded') return { kind: 'leave', why: whyExcluded(owner) };

  const isRight = (route: Route): boolean => observed.leadsTo(route, owner.node);
  const wrong = routes.filter((route) => !isForeign(route) && !isRight(route));
  if (wrong.length === 0 && routes.some(isRight)) return { kind: 'keep', owner };
  if (routes.length === 0) return { kind: 'ensure', owner, wrong };
  if (wrong.length === 0) return { kind: 'blocked', owner, why: 'it is routed to a target that is no Node' };
  for (const route of wrong.filter(({ blackhole }) => !blackhole)) {
    const why = whyNotToTake(route, owner, observed);
    if (why) return { kind: 'blocked', owner, why: `it is routed to ${describeRoute(route)}, and ${why}` };
  }
  const holders = wrong.flatMap((route) => (route.blackhole ? [] : observed.nodesAt(route)));
  return askAbout(holders, observed) ?? { kind: 'ensure', owner, wrong };
}

function whyNotToTake(route: Route, owner: NodeFacts, observed: RouteObservation): string | undefined {
  if (!route.providerID && cannotCompare(route, owner.node)) return 'the Node has no address';
  if (observed.scope() === 'outside') return OUTSIDE;
  // A restore of etcd brings back Nodes whose ranges have since gone to other machines.
  if (observed.ownershipOf(owner) === 'absent') return "the cloud cannot find the Node's own machine";
  const excluded = observed.nodesAt(route).find((facts) => observed.ownershipOf(facts) === 'excluded');
  return excluded && whyExcluded(excluded);
}

/** Of several Nodes with one range, the one that has the route keeps it, so that it never flaps between them. */
function chooseOwner(observed: RouteObservation): NodeFacts {
  const { claimants, routes, write, list } = observed;
  const routedUid = list.mustShowWrite || write?.failure ? undefined : write?.node?.uid;
  const preferences: ((facts: NodeFacts) => boolean)[] = [
    ({ node }) => node.uid === routedUid,
    ({ node }) => routes.some((route) => observed.leadsTo(route, node)),
    (facts) => observed.ownershipOf(facts) === 'excluded',
    ({ isInitialized }) => isInitialized,
    ({ isReady }) => isReady,
  ];
  const rank = (facts: NodeFacts): string =>
    `${preferences.map((isPreferred) => Number(!isPreferred(facts))).join('')} ${facts.createdAt} ${facts.node.name}`;
  return claimants.reduce((best, facts) => (rank(facts) < rank(best) ? facts : best));
}
