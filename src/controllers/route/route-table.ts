import { ipaddr } from '../../util/commonjs.cjs';
import type { Instances, Route } from '../../contract/cloud.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import { cutShort } from '../../kernel/retry.js';
import { Lookups } from '../instances/lookups.js';
import type { NodeCaches } from '../instances/node-caches.js';
import type { NodeFacts } from '../instances/node-facts.js';
import type { Settings } from '../settings.js';
import type { NodeOwnership, RouteObservation, RouteWrite } from './observation.js';
import type { RouteNodes } from './route-nodes.js';
import { destinationOf, isForeign, leadsTo } from './target.js';
import { Targets } from './targets.js';

/** The fields that end in `Tick` tell the order of events, which a clock cannot: two may share an instant. */
interface Destination {
  routes: readonly Route[];
  /** When it last gained or lost a Node. */
  claimTick: number;
  write?: RouteWrite | undefined;
  writeTick: number;
}

/** A cloud's list may take this long to show a change. */
const LIST_LAG_MS = 60_000;

/** Groups a cloud's answer by canonical destination. `odd` has the entries that are no route to a range. */
export function sortRoutes(listed: readonly Route[]): { byCidr: Map<string, Route[]>; odd: unknown[] } {
  if (!Array.isArray(listed)) throw new TypeError('routes.list must give an array');
  const byCidr = new Map<string, Route[]>();
  const odd: unknown[] = [];
  for (const route of listed as readonly (Route | null)[]) {
    const cidr = route && isWellTyped(route) ? destinationOf(route) : undefined;
    // A copy, because a provider may change the objects that it gave out.
    if (route && cidr) byCidr.set(cidr, [...(byCidr.get(cidr) ?? []), { ...route }]);
    else odd.push(route);
  }
  return { byCidr, odd };
}

function isWellTyped({ cidr, providerID, nodeName, address }: Route): boolean {
  return [cidr, providerID ?? '', nodeName ?? '', address ?? ''].every((field) => typeof field === 'string');
}

/** Whether all of `inner` lies in `outer`. A default route lies in nothing: it is never a pod range. */
function contains(outer: string, inner: string): boolean {
  const [network, bits] = ipaddr.parseCIDR(outer);
  const [address, innerBits] = ipaddr.parseCIDR(inner);
  return address.kind() === network.kind() && innerBits >= Math.max(bits, 1) && address.match(network, bits);
}

/** What the cloud last listed for each destination, and what we have done to it. */
export class RouteTable {
  readonly lookups: Lookups | undefined;
  readonly targets: Targets;
  /** Between two lists that nobody asked for. */
  readonly periodMs: number;
  private readonly destinations = new Map<string, Destination>();
  private ticks = 0;
  private list: { tick: number; startedAt: number; endedAt: number; isEmpty: boolean } | undefined;

  constructor(
    private readonly instances: Instances | undefined,
    private readonly caches: NodeCaches,
    private readonly nodes: RouteNodes,
    private readonly settings: Settings,
    private readonly leader: LeaderContext,
  ) {
    this.lookups = instances && new Lookups(instances, caches.memory, leader);
    this.targets = new Targets(this.lookups, caches, nodes, leader.clock);
    this.periodMs = settings.routeReconciliationPeriodMs;
  }

  cidrs(): string[] {
    return [...this.destinations.keys()];
  }

  claimantsOf(cidr: string): NodeFacts[] {
    return this.nodes.withRange(cidr);
  }

  /** Call it when a list begins, and give its answer to the result. That answers whether a route has gone. */
  willList(): (byCidr: ReadonlyMap<string, readonly Route[]>) => boolean {
    const { nodes, targets, leader } = this;
    const [tick, startedAt] = [++this.ticks, leader.clock.now()];
    return (byCidr) => {
      const routes = [...byCidr.values()].flat();
      let hasShrunk = false;
      this.list = { tick, startedAt, endedAt: leader.clock.now(), isEmpty: routes.every(isForeign) };
      for (const cidr of new Set([...this.destinations.keys(), ...byCidr.keys()])) {
        const [destination, listed = []] = [this.destination(cidr), byCidr.get(cidr)];
        hasShrunk ||= listed.length < destination.routes.length;
        destination.routes = listed;
        const isIdle = listed.length === 0 && (!destination.write || this.mustShow(destination.write));
        if (isIdle && nodes.withRange(cidr).length === 0) this.destinations.delete(cidr);
      }
      nodes.prune(routes);
      targets.prune();
      return hasShrunk;
    };
  }

  claimChanged(cidr: string): void {
    this.destination(cidr).claimTick = ++this.ticks;
  }

  wrote(cidr: string, write: RouteWrite): void {
    Object.assign(this.destination(cidr), { write, writeTick: ++this.ticks });
  }

  /** A route that has gone may have made room under a quota. Gives the destinations that may be tried again now. */
  endBackoffs(): string[] {
    return [...this.destinations].flatMap(([cidr, destination]) => {
      const { write } = destination;
      if (!write?.node || !write.failure) return [];
      destination.write = { ...write, failure: { ...write.failure, ...cutShort(write.failure) } };
      return cidr;
    });
  }

  ownershipOf({ node, isOptedOut }: NodeFacts): NodeOwnership {
    if (isOptedOut) return 'excluded';
    if (!this.instances) return 'managed';
    const history = this.caches.memory.historyOf(node);
    if (!history) return 'unknown';
    return history.isUnmanaged ? 'excluded' : history.absentSince === undefined ? 'managed' : 'absent';
  }

  /** Undefined before the first list. */
  observe(cidr: string): RouteObservation | undefined {
    const { nodes, instances, targets, settings, leader } = this;
    const { list } = this;
    if (!list) return undefined;
    const { routes = [], write, claimTick = 0, writeTick = 0 } = this.destinations.get(cidr) ?? {};
    const { clusterCIDRs } = settings;
    return {
      claimants: nodes.withRange(cidr),
      routes,
      write,
      list: {
        startedAt: list.startedAt,
        endedAt: list.endedAt,
        isEmpty: list.isEmpty,
        followsWrite: list.tick > writeTick,
        isCurrent: list.tick > Math.max(writeTick, claimTick),
        mustShowWrite: write !== undefined && this.mustShow(write),
      },
      doubtMs: Math.min(LIST_LAG_MS, this.periodMs),
      now: leader.clock.now(),
      scope() {
        if (clusterCIDRs.length === 0) return 'unbounded';
        return clusterCIDRs.some((outer) => contains(outer, cidr)) ? 'inside' : 'outside';
      },
      leadsTo: (route, node) => leadsTo(route, node, instances?.ignoresCase),
      nodesAt: (route) => nodes.at(route),
      departureAt: (route) => nodes.departureAt(route),
      ownershipOf: (facts) => this.ownershipOf(facts),
      targetOf: (route) => targets.statusOf(route),
    };
  }

  private mustShow(write: RouteWrite): boolean {
    return this.list !== undefined && this.list.startedAt >= write.endedAt + LIST_LAG_MS;
  }

  private destination(cidr: string): Destination {
    const destination = this.destinations.get(cidr) ?? { routes: [], claimTick: 0, writeTick: 0 };
    this.destinations.set(cidr, destination);
    return destination;
  }
}
