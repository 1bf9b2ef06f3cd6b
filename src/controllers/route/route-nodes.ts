import type { Route } from '../../contract/cloud.js';
import type { Change } from '../../kernel/view.js';
import type { Clock } from '../../util/clock.js';
import type { NodeFacts, NodeView } from '../instances/node-facts.js';
import type { Departure } from './observation.js';
import { isSameTarget, NodeIndex } from './target.js';

/** A list of routes that lags may show a departed Node's route for this long. A take-over is sooner too. */
const KEPT_MS = 180_000;

/** The Nodes as routes see them, and those that have gone. A standby keeps this too, for the deletions that it watches. */
export class RouteNodes {
  private readonly present: NodeIndex<NodeFacts>;
  /** By name, oldest first. */
  private readonly departures = new Map<string, Departure>();
  private readonly departed: NodeIndex<Departure>;
  /** Until then, routes are not listed, and so nothing keeps a departure. */
  isLeading = false;

  constructor(
    private readonly nodes: NodeView,
    ignoresCase: boolean | undefined,
    private readonly clock: Clock,
  ) {
    this.present = new NodeIndex(nodes, ignoresCase);
    this.departed = new NodeIndex(this.departures, ignoresCase);
    nodes.follow((change) => this.nodeChanged(change));
  }

  withRange(cidr: string): NodeFacts[] {
    return this.present.withRange(cidr);
  }

  /** A Node that registers again has neither a providerID nor addresses at first, so its name must do. */
  at(route: Route): NodeFacts[] {
    const namesake = this.nodes.get(this.departureAt(route)?.node.name ?? '');
    return this.present.at(route).concat(namesake?.isInitialized === false ? namesake : []);
  }

  /** The last Node to go from the route's target. */
  departureAt(route: Route): Departure | undefined {
    return this.departed.at(route).at(-1);
  }

  /** Forgets the old departures that none of these routes leads to. */
  prune(routes: readonly Route[]): void {
    if (this.departures.size === 0) return;
    const needed = new Set(routes.map((route) => this.departureAt(route)));
    for (const [name, departure] of this.departures) {
      if (this.clock.now() - departure.goneAt < KEPT_MS) break;
      if (needed.has(departure)) continue;
      this.departures.delete(name);
      this.departed.update(name);
    }
  }

  private nodeChanged({ key, old, entry, isWatched }: Change<NodeFacts>): void {
    if (old && entry && old.cidrs === entry.cidrs && isSameTarget(old.node, entry.node)) return;
    this.present.update(key);
    if (!old || entry) return;
    if (!this.isLeading) this.prune([]);
    this.departures.delete(key);
    // The routes of a Node that had opted out were never ours.
    this.departures.set(key, { ...old, goneAt: this.clock.now(), isWatched: isWatched && !old.isOptedOut });
    this.departed.update(key);
  }
}
