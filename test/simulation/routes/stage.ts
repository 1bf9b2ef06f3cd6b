import type { Route, Routes } from '../../../src/index.js';
import { buildNode, FakeCloud, startHarness } from '../../../src/testing/index.js';
import { recordingLog } from '../../support/recording-log.js';

export const MINUTE = 60_000;
export const [A, B, C] = ['10.244.1.0/24', '10.244.2.0/24', '10.244.3.0/24'];
export const OPTED_OUT = { 'kube-ccm/unmanaged': 'true' };

export const nodeWith = (name: string, cidrs: string | string[], options = {}) =>
  buildNode({ name, podCIDRs: [cidrs].flat(), ...options });

/** A route table that names targets in one way, and can hold several routes to one range. */
export class TestRoutes implements Routes {
  /** Each call, as `ensure 10.244.1.0/24 a` or `list`. */
  calls: string[] = [];
  /** What `list` gives instead of the table, as a cloud that lags would. */
  staleList: Route[] | undefined;
  /** Runs before a call takes effect. It may wait or throw. */
  before: (call: string) => unknown = () => {};
  concurrency?: number;

  constructor(
    public table: Route[] = [],
    private readonly by: 'nodeName' | 'providerID' | 'address' = 'nodeName',
  ) {}

  get changes() {
    return this.calls.filter((call) => call !== 'list');
  }

  async list() {
    await this.begin('list');
    return structuredClone(this.staleList ?? this.table);
  }

  async ensure({ cidr, node, existing }: Parameters<Routes['ensure']>[0]) {
    await this.begin(`${existing ? 'move' : 'ensure'} ${cidr} ${node.name}`);
    const target = { nodeName: node.name, providerID: node.providerID, address: node.addresses[0]?.address };
    const route = { cidr, [this.by]: target[this.by] };
    this.remove(existing, route);
    this.table.push(route);
  }

  async ensureDeleted({ route }: Parameters<Routes['ensureDeleted']>[0]) {
    await this.begin(`delete ${route.cidr}`);
    this.remove(route);
  }

  private remove(...routes: (Route | undefined)[]) {
    const texts = routes.map((route) => JSON.stringify(route));
    this.table = this.table.filter((route) => !texts.includes(JSON.stringify(route)));
  }

  private async begin(call: string) {
    this.calls.push(call);
    await this.before(call);
  }
}

/** The route controller, started on these Nodes. With `machines`, the cloud has instances too. */
export async function startRoutes(
  routes: TestRoutes,
  nodes: object[] = [],
  { machines, ...options }: { machines?: FakeCloud; [option: string]: unknown } = {},
) {
  const log = recordingLog();
  const cloud = { routes, instances: machines?.instances };
  const harness = await startHarness({
    cloud: { routes: new TestRoutes() },
    clusterCIDRs: ['10.244.0.0/16', 'fd00:10::/56'],
    log,
    ...options,
  });
  await harness.restart({ cloud, whileDown: () => harness.apply(...(nodes as any[])) });
  const condition = (name: string) =>
    harness.node(name)?.status?.conditions?.find(({ type }) => type === 'NetworkUnavailable');
  return {
    ...harness,
    log,
    network: condition,
    /** As `False RouteCreated`. */
    verdict: (name: string) => condition(name) && `${condition(name)!.status} ${condition(name)!.reason}`,
    warnings: (name: string) =>
      harness
        .nodeEvents(name)
        .filter(({ reason }) => /Route|Range/.test(reason))
        .map(({ reason, message }) => `${reason}: ${message}`),
    unrouted: () => harness.metric('kube_ccm_nodes_without_routes'),
    async add(...objects: any[]) {
      harness.apply(...objects);
      await harness.settle();
    },
    /** By default, for so long that the Node will not register again. */
    async remove(name: string, thenMs = 30_000) {
      harness.delete(buildNode({ name }));
      await harness.advance(thenMs);
    },
  };
}
