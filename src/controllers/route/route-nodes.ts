import type { Route } from '../../contract/cloud.js';
import { type Change, Index } from '../../kernel/view.js';
import type { Clock } from '../../util/clock.js';
import type { NodeFacts, NodeView } from '../instances/node-facts.js';
import type { Departure } from './observation.js';
import { canonicalAddress, destinationOf, isSameTarget, names } from './target.js';

/** A list of routes that lags may show a departed Node's route for this long. A take-over is sooner too. */
const KEPT_MS = 180_000;
const NO_RANGE = '';

/** All spellings of a providerID end alike. */
const lastPartOf = (providerID: string): string =>
  providerID.slice(providerID.lastIndexOf('/') + 1).toLowerCase();

function termsOf({ node, cidrs }: NodeFacts): string[] {
  const addresses = node.addresses.map(({ address }) => canonicalAddress(address));
  return cidrs.concat(addresses, node.providerID ? lastPartOf(node.providerID) : []);
}

/** The Nodes as routes see them, and those that have gone. A standby keeps this too, for the deletions that it watches. */
export class RouteNodes {
  /** The names of Nodes, by pod range and by what a route can point at. */
  private readonly present = new Index();
  /** By UID, oldest first. */
  private readonly departures = new Map<string, Departure>();
  /** Their UIDs, by pod range. */
  private readonly departed = new Index();
  /** Until then, routes are not listed, and so nothing keeps a departure. */
  isLeading = false;

  constructor(
    private readonly nodes: NodeView,
    private readonly ignoresCase: boolean | undefined,
    private readonly clock: Clock,
  ) {
    nodes.follow((change) => this.nodeChanged(change));
  }

  withRange(cidr: string): NodeFacts[] {
    return this.named(this.present.find(cidr)).filter(({ cidrs }) => cidrs.includes(cidr));
  }

  /** A Node that registers again has neither a providerID nor addresses at first, so its name must do. */
  at(route: Route): NodeFacts[] {
    const { providerID, nodeName, address = '' } = route;
    const term = providerID ? lastPartOf(providerID) : canonicalAddress(address);
    const candidates = this.named(!providerID && nodeName ? [nodeName] : this.present.find(term));
    const namesake = this.nodes.get(this.departureAt(route)?.node.name ?? '');
    return candidates
      .filter(({ node }) => names(route, node, this.ignoresCase))
      .concat(namesake?.isInitialized === false ? namesake : []);
  }

  /**
   * The last Node to go from the route's target. One that had another range does not count, because names and
   * addresses pass from machine to machine.
   */
  departureAt(route: Route): Departure | undefined {
    if (this.departures.size === 0) return undefined;
    return [NO_RANGE, destinationOf(route) ?? NO_RANGE]
      .flatMap((cidr) => this.departed.find(cidr))
      .flatMap((uid) => this.departures.get(uid) ?? [])
      .findLast(({ node }) => names(route, node, this.ignoresCase));
  }

  /** Forgets the old departures that none of these routes leads to. */
  prune(routes: readonly Route[]): void {
    const needed = new Set(routes.map((route) => this.departureAt(route)));
    for (const [uid, departure] of this.departures) {
      if (this.clock.now() - departure.goneAt < KEPT_MS) break;
      if (needed.has(departure)) continue;
      this.departures.delete(uid);
      this.departed.set(uid, []);
    }
  }

  private named(keys: readonly string[]): NodeFacts[] {
    return keys.flatMap((name) => this.nodes.get(name) ?? []);
  }

  private nodeChanged({ key, old, entry, isWatched }: Change<NodeFacts>): void {
    if (old && entry && old.cidrs === entry.cidrs && isSameTarget(old.node, entry.node)) return;
    this.present.set(key, entry ? termsOf(entry) : []);
    if (!old || entry) return;
    if (!this.isLeading) this.prune([]);
    const { uid } = old.node;
    this.departures.delete(uid);
    // The routes of a Node that had opted out were never ours.
    this.departures.set(uid, { ...old, goneAt: this.clock.now(), isWatched: isWatched && !old.isOptedOut });
    this.departed.set(uid, old.cidrs.length > 0 ? old.cidrs : [NO_RANGE]);
  }
}
