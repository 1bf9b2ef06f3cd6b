import type { CloudNode, Route } from '../../contract/cloud.js';
import type { Problem } from '../../kernel/reporter.js';
import type { NodeFacts } from '../instances/node-facts.js';
import { type DesiredRoute, desiredRoute } from './desired.js';
import type { RouteObservation, RouteWrite } from './observation.js';
import { isSameTarget } from './target.js';
import { judgeUnclaimed } from './unclaimed.js';

/** Points each of the routes at the Node, or makes one if there are none. Without a Node, it deletes them. */
export interface RouteCall {
  readonly node?: CloudNode;
  readonly routes: readonly Route[];
  /** A watch can lag without knowing it, so these Nodes are read afresh first. */
  readonly reliesOn: readonly string[];
}

/** The next steps for one destination. Times are on the clock. */
export interface RoutePlan {
  readonly desired: DesiredRoute;
  /** The route leads to the owner. */
  readonly isRouted?: boolean;
  readonly call?: RouteCall;
  /** A list of the routes is needed then. */
  readonly listAt?: number;
  /** The cloud should be asked about the machines of these. */
  readonly lookUps?: readonly Route[];
  readonly planAgainAt?: number;
  readonly hold?: Problem;
}

type Steps = Omit<RoutePlan, 'desired'>;

/** How old a list may be when a route is taken away. A deletion can wait long for its turn. */
const FRESH_LIST_MS = 120_000;
const LIST_NOW: Steps = { listAt: -Infinity };

export function plan(observed: RouteObservation): RoutePlan {
  const desired = desiredRoute(observed);
  if (desired.kind === 'ask') return { desired };
  if ('owner' in desired) return { desired, ...planOwned(desired, observed) };
  if (desired.kind === 'unclaimed') return { desired, ...planUnclaimed(desired.routes, observed) };
  return { desired, ...awaitOwnRoute(observed) };
}

/** For a call that succeeded, but that the list does not show. Undefined once the list is to be believed. */
function awaitLaggingList(write: RouteWrite, { list, doubtMs }: RouteObservation): Steps | undefined {
  const trustedFrom = write.endedAt + doubtMs;
  if (!list.followsWrite) return {};
  return list.startedAt < trustedFrom ? { listAt: trustedFrom } : undefined;
}

/** A route that we made may no longer be wanted. We can judge that only once a list shows the route. */
function awaitOwnRoute(observed: RouteObservation): Steps | undefined {
  const { write, list } = observed;
  if (write && !list.followsWrite) return LIST_NOW;
  return write?.node && awaitLaggingList(write, observed);
}

function reliance(routes: readonly Route[], observed: RouteObservation): string[] {
  return routes.flatMap((route) => (route.blackhole ? [] : (observed.departureAt(route)?.node.name ?? [])));
}

function failedDeletion(write: RouteWrite | undefined): Problem | undefined {
  if (!write?.failure || write.node || write.failure.isRequested) return undefined;
  const message = `No Node has this range, but its route cannot be deleted: ${write.failure.message}`;
  return { cause: 'write_failed', message };
}

function planUnclaimed(unclaimed: readonly Route[], observed: RouteObservation): Steps {
  const { write, list, now } = observed;
  const judged = unclaimed.map((route) => judgeUnclaimed(route, observed));
  const holds = judged.flatMap(({ ruling }) => (ruling.kind === 'hold' ? ruling.hold : []));
  const watching = {
    lookUps: judged.filter(({ needsLookUp }) => needsLookUp).map(({ route }) => route),
    planAgainAt: Math.min(...judged.map(({ judgeAgainAt }) => judgeAgainAt)),
    hold: holds[0] ?? failedDeletion(write),
  };
  const routes = judged.filter(({ ruling }) => ruling.kind === 'destroy').map(({ route }) => route);
  if (routes.length === 0) return { ...watching, ...(list.isCurrent ? awaitOwnRoute(observed) : LIST_NOW) };
  if (write && !write.node) {
    if (write.failure && now < write.failure.at) return { ...watching, planAgainAt: write.failure.at };
    const lagging = !write.failure && awaitLaggingList(write, observed);
    if (lagging) return { ...watching, ...lagging };
  }
  if (!list.isCurrent || now - list.endedAt > FRESH_LIST_MS) return { ...watching, ...LIST_NOW };
  return { ...watching, call: { routes, reliesOn: reliance(routes, observed) } };
}

function planOwned(desired: Extract<DesiredRoute, { owner: NodeFacts }>, observed: RouteObservation): Steps {
  const { write, routes, list, now } = observed;
  const { node } = desired.owner;
  const isRepeat = write?.node !== undefined && isSameTarget(write.node, node);
  if (isRepeat && !write.failure) {
    const steps = desired.kind === 'keep' ? {} : awaitLaggingList(write, observed);
    if (steps) return { ...steps, isRouted: true };
  }
  if (desired.kind === 'keep' && list.isCurrent && !mayHaveUndone(node, observed)) return { isRouted: true };
  if (isRepeat && write.failure && now < write.failure.at) return { planAgainAt: write.failure.at };
  // A new range is the common case, and it needs no list.
  if ((routes.length > 0 || write) && !list.isCurrent) return LIST_NOW;
  if (desired.kind === 'blocked') return {};
  const wrong = desired.kind === 'ensure' ? desired.wrong : [];
  if (wrong.every(({ blackhole }) => blackhole)) return { call: { node, routes: wrong, reliesOn: [] } };
  if (now - list.endedAt > FRESH_LIST_MS) return LIST_NOW;
  return { call: { node, routes: wrong, reliesOn: [node.name, ...reliance(wrong, observed)] } };
}

/** A lagging list can show a route as right that our own last call has removed or moved. */
function mayHaveUndone(owner: CloudNode, observed: RouteObservation): boolean {
  const { write, list, routes } = observed;
  if (!write || list.mustShowWrite) return false;
  const { node, failure } = write;
  return (
    failure !== undefined || node?.uid !== owner.uid || !routes.some((route) => observed.leadsTo(route, node))
  );
}
