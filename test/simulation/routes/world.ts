import { setImmediate as nextTurn } from 'node:timers/promises';
import { Registry } from 'prom-client';
import { assembleManager } from '../../../src/controllers/assemble.js';
import { ROUTE_CONTROLLER } from '../../../src/controllers/names.js';
import { parseSettings } from '../../../src/controllers/settings.js';
import type { Route } from '../../../src/index.js';
import { type ApiRequest, NODES } from '../../../src/kube/api.js';
import { MemoryCluster } from '../../../src/testing/cluster/memory-cluster.js';
import { silentLog } from '../../../src/testing/silent-log.js';
import { VirtualClock } from '../../../src/testing/virtual-clock.js';
import { Random } from '../../support/random.js';
import { UnreliableApi } from '../unreliable-api.js';
import { unreliableCloud } from './cloud.js';

export interface Machine {
  readonly id: string;
  readonly name: string;
  readonly leavesRecord: boolean;
  /** All that its pods have used. */
  readonly ranges: Set<string>;
  address: string;
  isRunning: boolean;
  vanishedUntil: number;
}

export const PERIOD_MS = 30 * 60_000;
export const CALM = {
  apiFailures: 0,
  latencyMs: 0,
  watchLagMs: 0,
  cloudFailures: 0,
  cloudMs: 0,
  hangs: 0,
  listLagMs: 0,
  lies: 0,
};
export const UNMANAGED = 'edge';

/** No controller can know of a Node that came after its last look. This is that look's age, with the call's own time. */
const BLIND_MS = 15_000;
/** A deleted Node has this long to register again. */
const RETURN_MS = 30_000;

export const isExcluded = ({ metadata }: any) =>
  metadata.name === UNMANAGED || metadata.labels?.['kube-ccm/unmanaged'] !== undefined;

export const statusOf = (node: any) =>
  node?.status.conditions.find(({ type }: any) => type === 'NetworkUnavailable')?.status;

/** Machines, a cluster, a route table and one route controller at a time, in virtual time. */
export class RouteWorld {
  readonly clock = new VirtualClock();
  readonly cluster = new MemoryCluster(this.clock);
  readonly random: Random;
  readonly machines: Machine[] = [];
  /** As each was registered. */
  readonly everyNode: any[] = [];
  readonly violations: string[] = [];
  table = new Map<string, Route>();
  weather = CALM;
  blindTo: 'machines' | 'everything' | undefined;
  /** To the API server. */
  writes = 0;
  changes = 0;
  /** It was given an answer that only a re-check can correct. */
  wasMisled = false;
  /** UnreliableApi reads these too. */
  readonly traits = { hasWebhook: false };
  outageEndsAt = 0;
  restores = 0;
  api!: UnreliableApi;
  registry!: Registry;
  /** The machines that this process has been shown. */
  readonly shown = new Set<Machine>();
  /** The Nodes whose deletion this process has watched. */
  watchedGo: any[] = [];
  private stop!: AbortController;
  private restoreBackup: (() => void) | undefined;
  private readonly past: { at: number; table: Map<string, Route> }[] = [{ at: -Infinity, table: this.table }];
  private readonly deletions: { node: any; at: number }[] = [];
  /** By Node name, when a step last changed it. */
  private readonly changedAt = new Map<string, number>();

  constructor(
    seed: number,
    readonly by: 'nodeName' | 'providerID' | 'address',
  ) {
    this.random = new Random(seed);
    const request = this.cluster.request.bind(this.cluster);
    this.cluster.request = (given) => this.checked(given, request);
    this.start();
  }

  node = (name: string) => this.cluster.get<any>(NODES, { name });
  nodes = () => this.cluster.list<any>(NODES);
  claimants = (cidr: string) => this.nodes().filter(({ spec }) => spec.podCIDRs?.includes(cidr));
  machineOf = (node: any) => this.machines.find(({ id }) => id === node.spec.providerID)!;
  routesAt = (time: number) => [...this.past.findLast(({ at }) => at <= time)!.table.values()];
  isRouted = (node: any) =>
    node.spec.podCIDRs.every((cidr: string) => this.leadsTo(this.table.get(cidr), node));

  routeTo(cidr: string, { name, id, address }: Pick<Machine, 'name' | 'id' | 'address'>): Route {
    return { cidr, [this.by]: { nodeName: name, providerID: id, address }[this.by] };
  }

  leadsTo(route: Route | undefined, { metadata, spec, status }: any) {
    const machine = { name: metadata.name, id: spec.providerID, address: status.addresses[0].address };
    return route !== undefined && route[this.by] === this.routeTo(route.cidr, machine)[this.by];
  }

  /** The running machine that gets the route's traffic. */
  targetOf(route: Route) {
    return this.machines.find(
      (machine) => machine.isRunning && this.routeTo(route.cidr, machine)[this.by] === route[this.by],
    );
  }

  noteChange(name: string) {
    this.changedAt.set(name, this.clock.now());
  }

  deleteNode(node: any) {
    this.cluster.delete(NODES, node.metadata);
    this.deletions.push({ node, at: this.clock.now() });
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

  /** The first call takes the backup. */
  restore() {
    if (!this.restoreBackup) return void (this.restoreBackup = this.cluster.backUp());
    this.restoreBackup();
    this.restores++;
    for (const { metadata } of this.nodes()) this.noteChange(metadata.name);
    this.outageEndsAt = Math.max(this.outageEndsAt, this.clock.now() + 6000);
    this.api.breakWatches();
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

  check(holds: unknown, violation: string) {
    if (!holds) this.violations.push(`at ${this.clock.now()} ms: ${violation}`);
  }

  /** Like EC2, it goes by the destination alone, whatever the route that it was given. */
  change(cidr: string, given: Route | undefined, route: Route | undefined) {
    const old = this.table.get(cidr);
    const loser = this.claimants(cidr).find(
      (node) => this.leadsTo(old, node) && !this.leadsTo(route, node) && this.isKnown(node),
    );
    // Only a list tells which of two Nodes has the route, and nothing tells of a route that a list leaves out.
    const isExcusable = route && (this.wasMisled || this.weather.listLagMs > 0);
    this.check(!loser || isExcusable, `${loser?.metadata.name} lost its route to ${cidr}`);
    this.check(/^(10\.244\.[0-8]\.|fd00)/.test(cidr), `the foreign route to ${cidr} was touched`);
    const wasListedTruly = old && given?.[this.by] === old[this.by] && !given?.blackhole;
    if (wasListedTruly && this.targetOf(old)?.ranges.has(cidr)) this.checkLiveRoute(old, route);
    this.changes++;
    this.setRoute(cidr, route);
  }

  /** A running machine keeps its route, unless its Node was deleted or a live Node has the range. */
  private checkLiveRoute(old: Route, route: Route | undefined) {
    const now = this.clock.now();
    const isReleased = this.deletions.some(({ node, at }) => {
      const { isRunning, vanishedUntil } = this.machineOf(node);
      const isOver = now - at >= RETURN_MS || !isRunning || vanishedUntil > at;
      return isOver && this.leadsTo(old, node) && node.spec.podCIDRs.includes(old.cidr);
    });
    const hasHeir = route && [...this.shown].some(({ ranges }) => ranges.has(old.cidr));
    const { name } = this.targetOf(old)!;
    this.check(isReleased || hasHeir, `the running machine ${name} lost its route to ${old.cidr}`);
  }

  private isKnown({ metadata }: any) {
    return this.clock.now() - this.changedAt.get(metadata.name)! > BLIND_MS;
  }

  private checked(request: ApiRequest, send: (request: ApiRequest) => Promise<unknown>) {
    const before = request.resource === NODES && request.name && this.node(request.name);
    const answer = send(request);
    const isMarked = before && statusOf(before) === 'False' && statusOf(this.node(request.name!)) === 'True';
    // With these, the route may have been missing, or have seemed so, when the write was sent.
    const { lies, listLagMs, watchLagMs, apiFailures } = this.weather;
    if (isMarked && lies + listLagMs + watchLagMs + apiFailures === 0 && this.blindTo)
      this.check(!this.isRouted(before), `${request.name} was marked NetworkUnavailable while it worked`);
    return answer;
  }

  private start() {
    const api = (this.api = new UnreliableApi(this as any));
    const watch = api.watch.bind(api);
    api.watch = (request, onEvent) =>
      watch(request, (event) => {
        if (event.type === 'DELETED') this.watchedGo.push(event.object);
        onEvent(event);
      });
    this.watchedGo = [];
    this.shown.clear();
    this.stop = new AbortController();
    this.registry = new Registry();
    assembleManager({
      api,
      cloud: unreliableCloud(this, api),
      roles: new Map([[ROUTE_CONTROLLER, 'main']]),
      settings: parseSettings({
        clusterName: 'simulated',
        maxBackoffMs: 30_000,
        callTimeoutMs: 60_000,
        clusterCIDRs: ['10.244.0.0/16', 'fd00::/56'],
        routeReconciliationPeriodMs: PERIOD_MS,
      }),
      log: silentLog,
      registry: this.registry,
      clock: this.clock,
      random: () => this.random.next(),
    })
      .run({ signal: this.stop.signal })
      .catch((error) => this.check(false, `the controller ended: ${error.stack}`));
  }
}
