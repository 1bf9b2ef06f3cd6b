import { setTimeout as delay } from 'node:timers/promises';
import type { V1Node } from '@kubernetes/client-node';
import { checkCloud } from '../../controllers/check-cloud.js';
import { toCloudNode } from '../../controllers/instances/node-facts.js';
import { sortRoutes } from '../../controllers/route/route-table.js';
import { describeRoute, leadsTo } from '../../controllers/route/target.js';
import type { StoredNode } from '../../kube/node.js';
import type { CloudNode, Route, Routes } from '../../contract/cloud.js';
import type { Context } from '../../contract/contract.js';
import { canonicalRange } from '../../contract/source-ranges.js';
import { buildNode } from '../builders.js';
import { silentLog } from '../silent-log.js';
import { patiently } from './patiently.js';

export interface RoutesConformanceOptions {
  /** Called for each case, and twice for one of them. Each call must reach the same route table. */
  createRoutes(): Routes | Promise<Routes>;
  /** Two Nodes whose machines the cloud knows. Default: `buildNode` with the names node-1 and node-2. */
  readonly nodes?: readonly V1Node[];
  /** Two ranges that have no route. Default 10.244.201.0/24 and 10.244.202.0/24. */
  readonly cidrs?: readonly string[];
  /** Adds the case for dual-stack Nodes. */
  readonly ipv6Cidr?: string;
  /** For one call with its retry-afters, or for the list to show a change. Default 1 minute. */
  readonly timeoutMs?: number;
}

const POLL_MS = 200;

function two<Item>(option: string, [first, second]: readonly Item[]): readonly [Item, Item] {
  if (first === undefined || second === undefined)
    throw new TypeError(`the option ${option} needs two entries`);
  return [first, second];
}

function range(typed: string): string {
  const cidr = canonicalRange(typed.trim());
  if (cidr === undefined) throw new TypeError(`${typed} is not a CIDR range`);
  return cidr;
}

function cloudNodeOf(node: V1Node): CloudNode {
  const metadata = { uid: `uid-of-${node.metadata?.name}`, ...node.metadata };
  return toCloudNode({ ...node, metadata } as StoredNode, Object.keys(metadata.annotations ?? {}));
}

/** Calls a cloud's routes as the controller would, for one conformance case. */
export class RouteTrial {
  readonly nodes: readonly [CloudNode, CloudNode];
  readonly cidrs: readonly [string, string];
  readonly ipv6Cidr: string;
  /** The ranges that we asked for, and so may delete. */
  private readonly used = new Set<string>();

  constructor(
    private readonly options: RoutesConformanceOptions,
    public routes: Routes,
  ) {
    const { nodes = ['node-1', 'node-2'].map((name) => buildNode({ name })), ipv6Cidr } = options;
    checkCloud({ routes });
    this.nodes = two('nodes', nodes.map(cloudNodeOf));
    this.cidrs = two('cidrs', (options.cidrs ?? ['10.244.201.0/24', '10.244.202.0/24']).map(range));
    this.ipv6Cidr = ipv6Cidr === undefined ? '' : range(ipv6Cidr);
  }

  async restart(): Promise<void> {
    this.routes = await this.options.createRoutes();
  }

  /** The cases would take over a route that is in use, and then delete it. */
  async refuseTakenRanges(): Promise<void> {
    const listed = await this.list();
    const taken = [...this.cidrs, this.ipv6Cidr].find((cidr) => listed.has(cidr));
    if (taken) throw new Error(`${taken} already has a route; delete it, or give the cases other ranges`);
  }

  ensure(cidr: string, node: CloudNode, existing?: Route): Promise<void> {
    this.used.add(cidr);
    return this.call('ensure', (context) =>
      this.routes.ensure({ ...context, cidr, node, ...(existing && { existing }) }),
    );
  }

  delete(route: Route): Promise<void> {
    return this.call('ensureDeleted', (context) => this.routes.ensureDeleted({ ...context, route }));
  }

  /** Waits until the list has exactly one route to the range, and it leads to this Node. */
  async expectRoute(cidr: string, node: CloudNode): Promise<Route> {
    const isRight = ([route, second]: Route[]): boolean =>
      route !== undefined && !second && leadsTo(route, node);
    const wanted = `one route to ${node.name}`;
    return (await this.expectListed(cidr, wanted, isRight))[0] as Route;
  }

  async expectNoRoute(cidr: string): Promise<void> {
    await this.expectListed(cidr, 'no route', (routes) => routes.length === 0);
  }

  /** Even after a failed case, a real cloud should not be left with routes. */
  async cleanUp(): Promise<void> {
    const listed = await this.list();
    for (const cidr of this.used) {
      for (const route of listed.get(cidr) ?? []) await this.delete(route);
      await this.expectNoRoute(cidr);
    }
  }

  private async expectListed(
    cidr: string,
    wanted: string,
    holds: (routes: Route[]) => boolean,
  ): Promise<Route[]> {
    const { timeoutMs = 60_000 } = this.options;
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      const routes = (await this.list()).get(cidr) ?? [];
      if (holds(routes)) return routes;
      if (performance.now() > deadline) {
        const found = routes.map((route) => `a route to ${describeRoute(route)}`).join(' and ');
        throw new Error(`for ${cidr}, expected ${wanted}, but list gives ${found || 'none'}`);
      }
      await delay(Math.min(POLL_MS, timeoutMs));
    }
  }

  private list(): Promise<Map<string, Route[]>> {
    return this.call('list', async (context) => sortRoutes(await this.routes.list(context)).byCidr);
  }

  private call<Result>(operation: string, call: (context: Context) => Promise<Result>): Promise<Result> {
    const withContext = (signal: AbortSignal): Promise<Result> =>
      call({ clusterName: 'kubernetes', signal, log: silentLog });
    return patiently(operation, withContext, this.options.timeoutMs);
  }
}
