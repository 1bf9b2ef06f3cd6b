import type { CloudNode, Route } from '../../contract/cloud.js';
import type { Retry } from '../../kernel/retry.js';
import type { Answer } from '../instances/answer.js';
import type { NodeFacts } from '../instances/node-facts.js';

// What the planners of the route controller are given. Times are on the clock.

/** A Node as it was when it went. */
export interface Departure extends NodeFacts {
  readonly goneAt: number;
  /** A watch showed its deletion. Otherwise a list lacked it, as after a restore of etcd. */
  readonly isWatched: boolean;
}

/** A call that changed a destination, or may have. */
export interface RouteWrite {
  /** The Node that it was pointed at. Absent for a deletion. */
  readonly node?: CloudNode | undefined;
  readonly endedAt: number;
  readonly failure?: (Retry & { readonly message: string }) | undefined;
}

/** What the cloud has said of the machine that a route leads to. */
export interface TargetStatus {
  readonly answer: Answer;
  /** It found the machine of some Node, asked about in the same way and at the same time. */
  readonly canSee: boolean;
  readonly askedAt: number;
  readonly answeredAt: number;
  /** When it was first asked and gave this answer, and how often it has given it since. */
  readonly since: number;
  readonly repeats: number;
}

/** `absent` is a Node of this cloud whose machine the cloud does not find. */
export type NodeOwnership = 'managed' | 'absent' | 'excluded' | 'unknown';

/** One destination range. */
export interface RouteObservation {
  /** The Nodes that have it as a pod range. */
  readonly claimants: readonly NodeFacts[];
  readonly routes: readonly Route[];
  /** Our last call for it. */
  readonly write: RouteWrite | undefined;
  readonly list: {
    readonly startedAt: number;
    readonly endedAt: number;
    /** It has no route to any machine, so it may be of the wrong table. */
    readonly isEmpty: boolean;
    readonly followsWrite: boolean;
    /** It began after our last call, and after the range last gained or lost a Node. */
    readonly isCurrent: boolean;
    /** It began so long after our last call that it must show it. */
    readonly mustShowWrite: boolean;
  };
  /** For this long, a list that contradicts a call that succeeded is taken to lag. */
  readonly doubtMs: number;
  readonly now: number;
  /** Where it lies. It is `unbounded` if no cluster CIDR was given. */
  scope(): 'inside' | 'outside' | 'unbounded';
  leadsTo(route: Route, node: CloudNode): boolean;
  /** With the namesakes of departed ones, which may lack a providerID so far. */
  nodesAt(route: Route): readonly NodeFacts[];
  departureAt(route: Route): Departure | undefined;
  ownershipOf(facts: NodeFacts): NodeOwnership;
  /** `unaskable` if the cloud has no instances, or the route names its machine only by an address. */
  targetOf(route: Route): TargetStatus | 'unasked' | 'unaskable';
}
