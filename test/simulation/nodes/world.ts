import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Registry } from 'prom-client';
import { assembleManager } from '../../../src/controllers/assemble.js';
import { parseSettings } from '../../../src/controllers/settings.js';
import { ApiError, type ApiRequest, NODES } from '../../../src/kube/api.js';
import { LEASES } from '../../../src/kube/lease/record.js';
import { hasTaint, isNodeReady, UNINITIALIZED_TAINT } from '../../../src/kube/node.js';
import { MemoryCluster } from '../../../src/testing/cluster/memory-cluster.js';
import { buildNode } from '../../../src/testing/index.js';
import { silentLog } from '../../../src/testing/silent-log.js';
import { VirtualClock } from '../../../src/testing/virtual-clock.js';
import { Random } from '../../support/random.js';
import { UnreliableApi } from '../unreliable-api.js';
import { LyingCloud } from './lying-cloud.js';

export interface Machine {
  readonly id: string;
  readonly name: string;
  readonly visibleAt: number;
  readonly flickers: boolean;
  readonly leavesRecord: boolean;
  readonly kubeletKnowsID: boolean;
  readonly isOptedOut: boolean;
  state: 'running' | 'stopped' | 'terminated';
  ip: string;
  /** It runs, but its Node is not Ready. */
  isUnwell: boolean;
  /** It runs and its kubelet reports, but the cloud does not find it. */
  isLost?: boolean;
  /** When its kubelet last renewed its Lease, and last posted its status. */
  lastBeatAt: number;
  lastPostAt: number;
  vanishedUntil: number;
  glitch?: 'due' | 'over';
}

export const CALM = {
  apiFailures: 0,
  cloudFailures: 0,
  latencyMs: 0,
  watchLagMs: 0,
  hangs: 0,
  hasCache: false,
};
const TICK_MS = 20_000;
const GRACE_MS = 40_000;
const POST_MS = 300_000;
const SETTINGS = parseSettings({ clusterName: 'simulated', drainTimeoutMs: 0, callTimeoutMs: 90_000 });

const timeOf = (ms: number) => new Date(ms).toISOString();

export const isForeign = ({ id, isOptedOut }: Machine) => isOptedOut || id.startsWith('other://');

/** Machines, their kubelets, a cluster and one manager, in virtual time. It checks each write as it lands. */
export class NodeWorld {
  readonly clock = new VirtualClock();
  readonly cluster = new MemoryCluster(this.clock);
  readonly random: Random;
  readonly machines: Machine[] = [];
  /** The truth that the controllers must work out: by the UID of each Node. */
  readonly machineOf = new Map<string, Machine>();
  readonly violations: string[] = [];
  readonly traits = {};
  weather = CALM;
  isAccountWrong = false;
  /** No kubelet reaches the API server, so no Node stays Ready. */
  isCutOff = false;
  writes = 0;
  /** Of Nodes, by the manager. */
  changes = 0;
  restores = 0;
  deletions = 0;
  outageEndsAt = 0;
  process!: { api: UnreliableApi; cloud: LyingCloud; stop: AbortController; registry: Registry };
  private restoreBackup: (() => void) | undefined;

  constructor(
    seed: number,
    private readonly batchSize: number,
    private readonly mayReadLeases: boolean,
  ) {
    this.random = new Random(seed);
    const request = this.cluster.request.bind(this.cluster);
    this.cluster.request = (given) => this.checked(given, request);
    this.restart();
    this.tick();
  }

  node = (name: string) => this.cluster.get<any>(NODES, { name });
  nodes = () => this.cluster.list<any>(NODES);

  boot(name: string, fields: Partial<Machine> = {}) {
    const serial = this.machines.length;
    const machine: Machine = {
      ...{
        id: `sim://${serial}`,
        name,
        ip: `10.0.0.${serial}`,
        state: 'running',
        visibleAt: 0,
        vanishedUntil: 0,
      },
      ...{ flickers: false, leavesRecord: false, kubeletKnowsID: false, isOptedOut: false, isUnwell: false },
      lastBeatAt: this.clock.now(),
      lastPostAt: this.clock.now(),
      ...fields,
    };
    this.machines.push(machine);
    this.register(machine);
  }

  /** Replaces any Node of that name. */
  register(machine: Machine) {
    const { name, id, kubeletKnowsID, isOptedOut, isUnwell } = machine;
    if (this.node(name)) this.cluster.delete(NODES, { name });
    const labels = { 'kube-ccm/unmanaged': String(isOptedOut) };
    const node = buildNode({
      name,
      labels,
      uninitialized: true,
      ready: !isUnwell,
      providerID: kubeletKnowsID ? id : undefined,
    });
    this.machineOf.set(this.cluster.create(NODES, node).metadata.uid, machine);
  }

  restart() {
    this.process?.api.crash();
    this.process?.stop.abort();
    const { api, cloud, stop, registry } = (this.process = {
      api: new UnreliableApi(this as any),
      cloud: new LyingCloud(this, this.batchSize),
      stop: new AbortController(),
      registry: new Registry(),
    });
    const { clock, random } = this;
    assembleManager({
      api,
      cloud: { instances: cloud },
      settings: SETTINGS,
      log: silentLog,
      registry,
      clock,
      random: () => random.next(),
    })
      .run({ signal: stop.signal })
      .catch((error) => this.violations.push(`the manager failed: ${error.stack}`));
  }

  /** The first call takes the backup. */
  restore() {
    if (!this.restoreBackup) return void (this.restoreBackup = this.cluster.backUp());
    this.restoreBackup();
    this.restores++;
    this.process.cloud.hasShown.clear();
    // A Node that has no providerID belongs to whichever machine has its name.
    for (const machine of this.machines.filter(({ state }) => state !== 'terminated')) {
      const node = this.node(machine.name);
      if (node && !node.spec.providerID && this.machineOf.get(node.metadata.uid) !== machine)
        this.register(machine);
    }
    this.outageEndsAt = this.clock.now() + 6000;
    this.process.api.breakWatches();
  }

  /** A manager that still runs keeps the whole world in memory. */
  async end() {
    this.process.stop.abort();
    await this.pass(TICK_MS);
  }

  async pass(ms: number) {
    const until = this.clock.now() + ms;
    do await nextTurn();
    while (this.clock.step(until));
  }

  /** What the kubelets and kube-controller-manager do. */
  private tick() {
    const now = this.clock.now();
    for (const node of this.nodes()) {
      const machine = this.machineOf.get(node.metadata.uid)!;
      const isReporting = machine.state === 'running' && !this.isCutOff;
      if (isReporting) machine.lastBeatAt = now;
      const isSilent = now - machine.lastBeatAt >= GRACE_MS;
      const status = isSilent ? 'Unknown' : machine.isUnwell ? 'False' : 'True';
      const isNews = node.status.conditions[0].status !== status;
      const isPosting = isReporting && (isNews || now - machine.lastPostAt >= POST_MS);
      if (isPosting) machine.lastPostAt = now;
      else if (!isNews) continue;
      node.status.conditions = [{ type: 'Ready', status, lastHeartbeatTime: timeOf(machine.lastPostAt) }];
      this.cluster.update(NODES, node);
    }
    this.clock.after(TICK_MS, () => this.tick());
  }

  private checked(request: ApiRequest, send: (request: ApiRequest) => Promise<unknown>) {
    if (this.clock.now() < this.outageEndsAt) return Promise.reject(new Error('the server is away'));
    if (request.resource === LEASES) return this.leaseOf(request.name!);
    const before = request.resource === NODES && request.name && this.node(request.name);
    const answer = send(request);
    const after = before && this.node(request.name!);
    const fault = before && !isDeepStrictEqual(before, after) && this.faultIn(before, after);
    if (fault) this.violations.push(`at ${this.clock.now()} ms, ${request.name} ${fault}`);
    return answer;
  }

  /** Made on demand, which is quicker than storing each renewal. The kubelets' clocks are decades off. */
  private async leaseOf(name: string) {
    if (!this.mayReadLeases) throw new ApiError('forbidden', 403);
    const machine = this.machineOf.get(this.node(name)?.metadata.uid);
    if (!machine) throw new ApiError('not found', 404);
    return { spec: { renewTime: timeOf(machine.lastBeatAt), leaseDurationSeconds: 40 } };
  }

  private faultIn(before: any, after: any) {
    this.changes++;
    const machine = this.machineOf.get(before.metadata.uid)!;
    if (isForeign(machine)) return "was changed, and is not this cloud's";
    if (!after) {
      this.deletions++;
      return machine.state !== 'terminated'
        ? 'was deleted alive'
        : isNodeReady(before) && 'was deleted while Ready';
    }
    if ((after.spec.providerID ?? machine.id) !== machine.id) return "got another machine's providerID";
    const ip = after.status.addresses.find(({ type }: any) => type === 'InternalIP')?.address;
    if (ip && ip.split('.')[3] !== machine.ip.split('.')[3]) return "got another machine's address";
    if (!hasTaint(after, UNINITIALIZED_TAINT) && !(ip && after.spec.providerID))
      return 'lost its taint too early';
    return hasTaint(before, 'own') !== hasTaint(after, 'own') && "had a user's taint changed";
  }
}
