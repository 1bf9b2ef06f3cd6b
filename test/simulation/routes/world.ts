import { setImmediate as nextTurn } from 'node:timers/promises';
import { assembleManager } from '../../../src/controllers/assemble.js';
import { ROUTE_CONTROLLER } from '../../../src/controllers/names.js';
import { parseSettings } from '../../../src/controllers/settings.js';
import { type Cloud, RetryAfterError, type Route } from '../../../src/index.js';
import { NODES } from '../../../src/kube/api.js';
import { sleep } from '../../../src/util/clock.js';
import { MemoryCluster } from '../../../src/testing/cluster/memory-cluster.js';
import { silentLog } from '../../../src/testing/silent-log.js';
import { VirtualClock } from '../../../src/testing/virtual-clock.js';
import { never, UnreliableApi } from '../unreliable-api.js';
import { Random } from '../../support/random.js';

export const PERIOD_MS = 30 * 60_000;
export const CALM = {
  apiFailures: 0,
  latencyMs: 0,
  watchLagMs: 0,
  cloudFailures: 0,
  cloudMs: 0,
  listLagMs: 0,
  lies: 0,
};
export const UNMANAGED = 'edge';

/** No controller can know of a Node that came after its last look. This is that look's age, with the call's own time. */
const BLIND_MS = 15_000;

export const isExcluded = ({ metadata }: any) =>
  metadata.name === UNMANAGED || metadata.labels?.['kube-ccm/unmanaged'] !== undefined;

/** A cluster, a route table and one route controller at a time, in virtual time. */
export class RouteWorld {
  readonly clock = new VirtualClock();
  readonly cluster = new MemoryCluster(this.clock);
  readonly random: Random;
  readonly violations: string[] = [];
  table = new Map<string, Route>();
  weather = CALM;
  /** To the API server. */
  writes = 0;
  changes = 0;
  /** It was given a list that only a re-check can correct. */
  wasMisled = false;
  /** UnreliableApi reads these too. */
  readonly traits = { hasWebhook: false };
  outageEndsAt = 0;
  api!: UnreliableApi;
  private stop!: AbortController;
  private readonly past: { at: number; table: Map<string, Route> }[] = [{ at: -Infinity, table: this.table }];
  /** By Node name, when a step last changed it. */
  private readonly changedAt = new Map<string, number>();

  constructor(
    seed: number,
    readonly by: 'nodeName' | 'providerID' | 'address',
  ) {
    this.random = new Random(seed);
    this.start();
  }

  nodes = () => this.cluster.list<any>(NODES);
  claimants = (cidr: string) => this.nodes().filter(({ spec }) => spec.podCIDRs?.includes(cidr));
  leadsTo = (route: Route | undefined, node: any) =>
    route !== undefined && !route.blackhole && route[this.by] === this.targetOf(node);

  targetOf({ metadata, spec, status }: any): string {
    return { nodeName: metadata.name, providerID: spec.providerID, address: status.addresses[0].address }[
      this.by
    ];
  }

  noteChange(name: string) {
    this.changedAt.set(name, this.clock.now());
  }

  setRoute(cidr: string, route: Route | undefined) {
    this.table = new Map(this.table);
    if (route) this.table.set(cidr, route);
    else this.table.delete(cidr);
    this.past.push({ at: this.clock.now(), table: this.table });
  }

  crash() {
    this.api.crash();
    this.stop.abort();
    // What it wrote is forgotten, so a list that lags cannot be told from a true one.
    this.wasMisled ||= this.weather.listLagMs > 0;
    this.start();
  }

  /** A manager that still runs keeps the whole world in memory. */
  async end() {
    this.stop.abort();
    await this.pass(60_000);
  }

  async pass(ms: number) {
    const until = this.clock.now() + ms;
    do await nextTurn();
    while (this.clock.step(until));
  }

  private check(holds: unknown, violation: string) {
    if (!holds) this.violations.push(`at ${this.clock.now()} ms: ${violation}`);
  }

  private start() {
    this.api = new UnreliableApi(this as any);
    this.stop = new AbortController();
    assembleManager({
      api: this.api,
      cloud: this.cloudFor(this.api),
      roles: new Map([[ROUTE_CONTROLLER, 'main']]),
      settings: parseSettings({
        clusterName: 'simulated',
        maxBackoffMs: 30_000,
        clusterCIDRs: ['10.244.0.0/16', 'fd00::/56'],
        routeReconciliationPeriodMs: PERIOD_MS,
      }),
      log: silentLog,
      clock: this.clock,
      random: () => this.random.next(),
    })
      .run({ signal: this.stop.signal })
      .catch((error) => this.check(false, `the controller ended: ${error.stack}`));
  }

  private list(): Route[] {
    const { random, weather } = this;
    const asOf = this.clock.now() - random.next() * weather.listLagMs;
    const routes = [...this.past.findLast(({ at }) => at <= asOf)!.table.values()];
    if (!random.chance(weather.lies)) return routes;
    this.wasMisled = true;
    return routes
      .filter(() => random.chance(0.5))
      .map((route) => (route[this.by] && random.chance(0.3) ? { ...route, blackhole: true } : route));
  }

  /** Like EC2, it goes by the destination alone, whatever the route that it was given. */
  private change(cidr: string, route: Route | undefined) {
    const old = this.table.get(cidr);
    const isKnown = ({ metadata }: any) => this.clock.now() - this.changedAt.get(metadata.name)! > BLIND_MS;
    const claimants = this.claimants(cidr);
    const loser = claimants.find(
      (node) => this.leadsTo(old, node) && !this.leadsTo(route, node) && isKnown(node),
    );
    // Only a list tells which of two Nodes has the route, and nothing tells of a route that a list leaves out.
    const isExcusable = route && (this.wasMisled || this.weather.listLagMs > 0);
    this.check(!loser || isExcusable, `${loser?.metadata.name} lost its route to ${cidr}`);
    this.check(/^(10\.244\.[0-8]\.|fd00)/.test(cidr), `the foreign route to ${cidr} was touched`);
    this.changes++;
    this.setRoute(cidr, route);
  }

  private cloudFor(api: UnreliableApi): Cloud {
    const busy = new Set<string>();
    const call = async <Result>(key: string, effect: () => Result) => {
      const { random, weather, clock } = this;
      this.check(!busy.has(key), `two calls at once for ${key}`);
      busy.add(key);
      const fate = random.chance(weather.cloudFailures)
        ? random.pick(['refused', 'lost', 'throttled'])
        : 'fine';
      try {
        if (weather.cloudMs > 0) await sleep(clock, random.next() * weather.cloudMs);
        if (api.isCrashed) await never();
        if (fate === 'refused') throw new Error('refused');
        if (fate === 'throttled')
          throw new RetryAfterError('throttled', { afterMs: 20_000, scope: 'provider' });
        const result = effect();
        if (weather.cloudMs > 0) await sleep(clock, random.next() * weather.cloudMs);
        if (fate === 'lost') throw new Error('the answer was lost');
        return result;
      } finally {
        busy.delete(key);
      }
    };
    let lookUps = 0;
    return {
      instances: {
        describe: ({ nodes }) =>
          call(
            `look-up ${lookUps++}`,
            () =>
              new Map(
                nodes.map(({ name }) => [name, { state: name === UNMANAGED ? 'unmanaged' : 'not-found' }]),
              ),
          ),
      },
      routes: {
        concurrency: 2,
        list: () => call('the list', () => this.list()),
        ensure: ({ cidr, node }) => {
          const target = {
            nodeName: node.name,
            providerID: node.providerID,
            address: node.addresses[0]?.address,
          };
          return call(cidr, () => this.change(cidr, { cidr, [this.by]: target[this.by] }));
        },
        ensureDeleted: ({ route: { cidr } }) => call(cidr, () => this.change(cidr, undefined)),
      },
    };
  }
}
