import type { Route } from '../../contract/cloud.js';
import type { Need } from './need.js';
import type { RoutedNode } from './node-cache.js';
import type { Write } from './route-table.js';
import { cannotCompare, isSameTarget, leadsTo } from './target.js';

export interface Observed {
  readonly need: Need;
  readonly routes: readonly Route[];
  /** Our last call for this destination. */
  readonly write: Write | undefined;
  /** The last list of routes began so long after that call that it must show it. */
  readonly isWriteSettled: boolean;
  /** The last list of routes began after that call. */
  readonly isListedSinceWrite: boolean;
  /** It also began after the destination last gained or lost a Node. */
  readonly isListCurrent: boolean;
  /** When the last list of routes began. */
  readonly listedAt: number;
  /** Whether each was read a moment ago, and since the destination last changed. */
  readonly isFresh: { readonly routes: boolean; readonly nodes: boolean };
  /** For this long, a list that contradicts a call that succeeded is taken to lag. */
  readonly doubtMs: number;
  readonly now: number;
}

export type Step =
  | { readonly kind: 'rest' }
  | { readonly kind: 'wait'; readonly until: number }
  | { readonly kind: 'ask'; readonly nodes: readonly RoutedNode[] }
  | { readonly kind: 'read'; readonly what: 'routes' | 'nodes'; readonly at: number }
  | Extract<Need, { kind: 'ensure' | 'delete' }>;

export interface Plan {
  readonly step: Step;
  /** The route leads to the need's owner. */
  readonly isRouted: boolean;
}

/** What a destination means for one of the Nodes that have it. */
export type Standing =
  | { readonly kind: 'routed' | 'pending' | 'ignored' }
  /** A `doubtful` route may work, although we cannot vouch for it. */
  | { readonly kind: 'missing' | 'doubtful'; readonly why: string; readonly isWaiting?: boolean };

const REST: Step = { kind: 'rest' };
const read = (what: 'routes' | 'nodes', at = -Infinity): Step => ({ kind: 'read', what, at });

/** The next step towards what a destination needs. Whatever takes a route away first gathers fresh evidence. */
export function plan(observed: Observed): Plan {
  const { need } = observed;
  if (need.kind === 'ask') return { step: need, isRouted: false };
  if ('owner' in need) return planOwned(need, observed);
  return {
    step: need.kind === 'delete' ? planDeletion(need, observed) : planIdle(observed),
    isRouted: false,
  };
}

/** The step when a call succeeded but the list does not show it. Undefined once the list is to be believed. */
function awaitLaggingList(write: Write, observed: Observed): Step | undefined {
  const trustedFrom = write.endedAt + observed.doubtMs;
  if (!observed.isListedSinceWrite) return REST;
  return observed.listedAt < trustedFrom ? read('routes', trustedFrom) : undefined;
}

/** A route that we made may no longer be wanted. We can judge that only once a list shows the route. */
function planIdle(observed: Observed): Step {
  const { write, isListedSinceWrite } = observed;
  if (!write) return REST;
  if (!isListedSinceWrite) return read('routes');
  return (write.node && awaitLaggingList(write, observed)) ?? REST;
}

function planDeletion(need: Extract<Need, { kind: 'delete' }>, observed: Observed): Step {
  const { write, isFresh, isListCurrent, now } = observed;
  if (write && !write.node) {
    if (write.failure && now < write.failure.retryAt) return { kind: 'wait', until: write.failure.retryAt };
    const step = write.failure ? undefined : awaitLaggingList(write, observed);
    if (step) return step;
  }
  if (!isListCurrent || !isFresh.routes) return read('routes');
  return isFresh.nodes ? need : read('nodes');
}

function planOwned(need: Extract<Need, { owner: RoutedNode }>, observed: Observed): Plan {
  const { write, routes, isListCurrent, isFresh, now } = observed;
  const { owner } = need;
  const unrouted = (step: Step): Plan => ({ step, isRouted: false });
  const isRepeat = write?.node !== undefined && isSameTarget(write.node, owner);
  if (isRepeat && !write.failure) {
    const step = need.kind === 'keep' ? REST : awaitLaggingList(write, observed);
    if (step) return { step, isRouted: true };
  }
  if (need.kind === 'keep' && isListCurrent && !mayHaveUndone(observed, owner))
    return { step: REST, isRouted: true };
  if (isRepeat && write.failure && now < write.failure.retryAt)
    return unrouted({ kind: 'wait', until: write.failure.retryAt });
  // A new range is the common case, and it needs no list.
  if ((routes.length > 0 || write) && !isListCurrent) return unrouted(read('routes'));
  if (need.kind === 'blocked') return unrouted(REST);
  if (need.kind === 'keep') return unrouted({ kind: 'ensure', owner, wrong: [] });
  if (need.wrong.every(({ blackhole }) => blackhole)) return unrouted(need);
  return unrouted(!isFresh.routes ? read('routes') : isFresh.nodes ? need : read('nodes'));
}

/** A lagging list can show a route as right that our own last call has removed or moved. */
function mayHaveUndone({ write, isWriteSettled, routes }: Observed, owner: RoutedNode): boolean {
  if (!write || isWriteSettled) return false;
  const { node, failure } = write;
  return failure !== undefined || node?.uid !== owner.uid || !routes.some((route) => leadsTo(route, node));
}

/** For a Node that is initialised, and this cloud's. */
export function standingOf(node: RoutedNode, observed: Observed): Standing {
  const { need, write } = observed;
  if (need.kind === 'leave')
    return {
      kind: 'doubtful',
      why: `another Node has the same pod range, and ${need.why}`,
    };
  if (!('owner' in need)) return { kind: 'pending' };
  const { step, isRouted } = plan(observed);
  if (need.owner.uid !== node.uid) {
    const why = `the Node ${need.owner.name} has the same pod range`;
    return step.kind === 'read' && !isRouted ? { kind: 'pending' } : { kind: 'missing', why };
  }
  if (isRouted) return { kind: 'routed' };
  if (need.kind === 'blocked' && step.kind === 'rest') return { kind: 'doubtful', why: need.why };
  if (!write?.failure || write.node?.uid !== node.uid) return { kind: 'pending' };
  const mayWork =
    need.kind !== 'ensure' ||
    observed.routes.some((route) => leadsTo(route, node) || cannotCompare(route, node));
  return {
    kind: mayWork ? 'doubtful' : 'missing',
    why: write.failure.message,
    isWaiting: write.failure.isWaiting,
  };
}
