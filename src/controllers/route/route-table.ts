import type { CloudNode, Route } from '../../contract/cloud.js';
import { canonicalRange } from '../../contract/source-ranges.js';
import { isSameJson } from '../../util/same-json.js';

/** A call that changed a destination, or may have. */
export interface Write {
  /** The Node that it was pointed at. Absent for a deletion. */
  readonly node?: CloudNode | undefined;
  readonly endedAt: number;
  readonly failure?: Failure | undefined;
}

interface Failure {
  readonly message: string;
  /** The cloud asked for a retry later, which is no fault. */
  readonly isWaiting: boolean;
  /** Faults in a row. */
  readonly count: number;
  readonly retryAt: number;
}

/** The fields that end in `Tick` tell the order of events, which a clock cannot: two may share an instant. */
export interface Destination {
  readonly routes: readonly Route[];
  readonly routesTick: number;
  /** When it last gained or lost a Node. */
  readonly claimTick: number;
  readonly write?: Write | undefined;
  readonly writeTick: number;
}

const UNKNOWN: Destination = { routes: [], routesTick: 0, claimTick: 0, writeTick: 0 };

/** Groups a cloud's answer by canonical destination. `odd` has the entries that are no route to a range. */
export function sortRoutes(listed: readonly Route[]): { byCidr: Map<string, Route[]>; odd: unknown[] } {
  if (!Array.isArray(listed)) throw new TypeError('routes.list must give an array');
  const byCidr = new Map<string, Route[]>();
  const odd: unknown[] = [];
  for (const route of listed as readonly (Route | null)[]) {
    const cidr = route && isWellTyped(route) ? canonicalRange(route.cidr.trim()) : undefined;
    // A copy, because a provider may change the objects that it gave out.
    if (route && cidr) byCidr.set(cidr, [...(byCidr.get(cidr) ?? []), { ...route }]);
    else odd.push(route);
  }
  return { byCidr, odd };
}

function isWellTyped({ cidr, providerID, nodeName, address }: Route): boolean {
  return [cidr, providerID ?? '', nodeName ?? '', address ?? ''].every((field) => typeof field === 'string');
}

/** What the cloud last listed for each destination, and what we have done to it. */
export class RouteTable {
  private readonly destinations = new Map<string, Destination>();
  private ticks = 0;

  tick(): number {
    return ++this.ticks;
  }

  get(cidr: string): Destination {
    return this.destinations.get(cidr) ?? UNKNOWN;
  }

  cidrs(): string[] {
    return [...this.destinations.keys()];
  }

  listed(byCidr: ReadonlyMap<string, readonly Route[]>): void {
    for (const cidr of new Set([...this.destinations.keys(), ...byCidr.keys()])) {
      const routes = byCidr.get(cidr) ?? [];
      const old = this.get(cidr);
      // Only the contract's fields count: a provider's own could differ in every list.
      const isSame = isSameJson(old.routes.map(essenceOf), routes.map(essenceOf));
      this.change(cidr, { routes, routesTick: isSame ? old.routesTick : this.tick() });
    }
  }

  claimChanged(cidr: string): void {
    this.change(cidr, { claimTick: this.tick() });
  }

  wrote(cidr: string, write: Write): void {
    this.change(cidr, { write, writeTick: this.tick() });
  }

  forgetWrite(cidr: string): void {
    this.change(cidr, { write: undefined });
  }

  forget(cidr: string): void {
    this.destinations.delete(cidr);
  }

  private change(cidr: string, change: Partial<Destination>): void {
    this.destinations.set(cidr, { ...this.get(cidr), ...change });
  }
}

const essenceOf = ({ id, providerID, nodeName, address, blackhole }: Route): string =>
  [id, providerID, nodeName, address, blackhole].join();
