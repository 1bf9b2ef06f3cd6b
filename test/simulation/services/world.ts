import { setImmediate as nextTurn } from 'node:timers/promises';
import { assembleManager } from '../../../src/controllers/assemble.js';
import { parseSettings } from '../../../src/controllers/settings.js';
import {
  type ApiRequest,
  EVENTS,
  NODES,
  SERVICES,
  type WatchEvent,
  type WatchRequest,
} from '../../../src/kube/api.js';
import { LEASES } from '../../../src/kube/lease/record.js';
import { parseLeaseSettings } from '../../../src/kube/lease/settings.js';
import { MemoryCluster } from '../../../src/testing/cluster/memory-cluster.js';
import { VirtualClock } from '../../../src/testing/virtual-clock.js';
import { Random } from '../../support/random.js';
import { CheckingProvider } from './cloud.js';
import { UnreliableApi } from '../unreliable-api.js';

export const CALL_TIMEOUT_MS = 10_000;
export const OUR_CLASS = 'example.com/ours';
export const OTHER_CLASS = 'example.com/other';
export const CALM = { apiFailures: 0, cloudFailures: 0, latencyMs: 0, watchLagMs: 0, cloudMs: 0 };

const HOUR = 3_600_000;
const RESTORE_OUTAGE_MS = 6000;
const SETTINGS = parseSettings({
  clusterName: 'simulated',
  concurrency: 2,
  callTimeoutMs: CALL_TIMEOUT_MS,
  maxBackoffMs: 30_000,
  loadBalancerClasses: [OUR_CLASS],
  orphanPolicy: 'delete',
  orphanGracePeriodMs: 1000,
});
// Renewals would be most of the steps, so the Lease is long, and a crash frees it at once.
const LEASE = parseLeaseSettings({
  leaseDurationMs: 24 * HOUR,
  renewDeadlineMs: 20 * HOUR,
  retryPeriodMs: 10 * HOUR,
});

export const asksUs = ({ spec, metadata }: any) =>
  spec.type === 'LoadBalancer' && spec.loadBalancerClass !== OTHER_CLASS && !metadata.deletionTimestamp;

/** What stays the same through a history. */
export interface Traits {
  hasStandby: boolean;
  hasWebhook: boolean;
  hasInventory: boolean;
  hasLockKeys: boolean;
  hasUpdate: boolean;
  updatesDuringFailure: boolean | undefined;
}

interface Balancer {
  ip: string;
  className: string | undefined;
  port: number;
  nodes: string[];
  pods: string[] | undefined;
  /** The Service of the call that set the backends. */
  shown: any;
}

/** While the world says so, it shows no Node. */
export class BlindableApi extends UnreliableApi {
  hasListedNoNodes = false;

  constructor(private readonly owner: World) {
    super(owner);
  }

  override async request(request: ApiRequest) {
    const { resource, namespace, name = '' } = request;
    const event =
      resource === EVENTS && (this.owner.cluster.get<any>(EVENTS, { namespace, name }) ?? request.body);
    if (event?.reason === 'BackendsHeld') this.owner.holdWarnings++;
    const answer: any = await super.request(request);
    if (request.resource !== NODES || request.query?.limit === '1') return answer;
    this.hasListedNoNodes = this.owner.areNodesHidden;
    return this.hasListedNoNodes ? { ...answer, items: [] } : answer;
  }

  override watch(request: WatchRequest, onEvent: (event: WatchEvent) => void) {
    const isDeaf = () => request.resource === NODES && this.hasListedNoNodes;
    return super.watch(request, (event) => isDeaf() || onEvent(event));
  }
}

interface Process {
  api: UnreliableApi;
  provider: CheckingProvider;
  stop: AbortController;
}

/** A cluster, a cloud and the manager's processes, in virtual time. */
export class World {
  readonly clock = new VirtualClock();
  readonly cluster = new MemoryCluster(this.clock);
  /** Apart, so that a restore leaves the leader in place. That is the case in which it must notice by itself. */
  readonly leases = new MemoryCluster(this.clock);
  readonly random: Random;
  readonly balancers = new Map<string, Balancer>();
  /** UIDs from which a user or a restore has stripped finalizers. */
  readonly tampered = new Set<string>();
  /** Those of them that no leader saw through. Only an inventory can know of their balancers. */
  readonly mayLeak = new Set<string>();
  /** UIDs for which a user has ever asked that the balancer go. */
  readonly givenUp = new Set<string>();
  /** What the managers have logged, from the level info up. */
  logged = '';
  areNodesHidden = false;
  /** UIDs whose balancer a restore made wanted again, after its deletion may have been decided. */
  readonly revived = new Set<string>();
  readonly edits = new Map<string, number>();
  readonly violations: string[] = [];
  weather = CALM;
  addressesIssued = 0;
  writes = 0;
  /** A hold repeats its Warning, because the server drops an Event after an hour. */
  holdWarnings = 0;
  calls = 0;
  restores = 0;
  hadApiFailures = false;
  outageEndsAt = 0;
  /** The leader, or the process that is next in line for it. */
  process: Process;
  private ticks = 0;
  private standby: Process | undefined;
  private draining: Process[] = [];
  private undo = this.cluster.backUp();
  private readonly wantedSince = new Map<string, number>();

  constructor(
    seed: number,
    readonly traits: Traits,
  ) {
    this.random = new Random(seed);
    this.process = this.start();
  }

  check(holds: unknown, violation: string) {
    if (!holds) this.violations.push(`at ${this.clock.now()} ms: ${violation}`);
  }

  services = () => this.cluster.list<any>(SERVICES);
  serviceByUid = (uid: string) => this.services().find(({ metadata }) => metadata.uid === uid);

  /** For how long without a break the Service has asked for a balancer of that class. */
  wantedFor(uid: string, className: string | undefined) {
    return this.clock.now() - (this.wantedSince.get(`${uid} ${className}`) ?? Infinity);
  }

  noteWhatIsWanted() {
    const wanted = this.services()
      .filter(asksUs)
      .map(({ metadata, spec }) => `${metadata.uid} ${spec.loadBalancerClass}`);
    for (const key of this.wantedSince.keys()) if (!wanted.includes(key)) this.wantedSince.delete(key);
    for (const key of wanted) if (!this.wantedSince.has(key)) this.wantedSince.set(key, this.clock.now());
  }

  tamper(uid: string) {
    this.tampered.add(uid);
    if (!this.process.provider.context) this.mayLeak.add(uid);
  }

  crash() {
    for (const { api, provider, stop } of [...this.draining.splice(0), this.process]) {
      api.crash();
      provider.isCrashed = true;
      stop.abort();
    }
    for (const lease of this.leases.list(LEASES))
      this.leases.update(LEASES, { ...lease, spec: { holderIdentity: '' } });
    this.succeed();
  }

  handOver() {
    this.process.stop.abort();
    this.draining.push(this.process);
    this.succeed();
  }

  backUp() {
    this.undo = this.cluster.backUp();
  }

  /** Each manager lists the Nodes again. */
  hideNodes(areHidden: boolean) {
    this.areNodesHidden = areHidden;
    this.cluster.create(LEASES, { metadata: { namespace: 'default', name: `tick-${++this.ticks}` } });
    this.cluster.compact();
    for (const process of [...this.draining, this.process, this.standby]) process?.api.breakWatches();
  }

  restore() {
    const before = this.services();
    this.undo();
    this.restores++;
    this.hadApiFailures = true;
    // It is back in the middle of a change of class, so a new leader takes its balancer for the old class's.
    for (const { metadata, spec } of this.services()) {
      const isOfClass = (finalizer: string) =>
        finalizer.startsWith('kube-ccm/') === (spec.loadBalancerClass === OUR_CLASS);
      if (!(metadata.finalizers ?? []).every(isOfClass)) this.revived.add(metadata.uid);
    }
    this.outageEndsAt = this.clock.now() + RESTORE_OUTAGE_MS;
    for (const process of [...this.draining, this.process, this.standby]) process?.api.breakWatches();
    for (const { metadata, spec } of [...before, ...this.services()]) {
      this.tamper(metadata.uid);
      this.edits.set(metadata.name, (this.edits.get(metadata.name) ?? 0) + 1);
      if (this.wantedFor(metadata.uid, spec.loadBalancerClass) < 0) this.revived.add(metadata.uid);
    }
  }

  /** Node.js keeps a signal that has listeners until it aborts, and with it the whole world. */
  async end() {
    for (const process of [this.process, this.standby]) process?.stop.abort();
    // Crashed processes end when their Lease runs out.
    await this.pass(LEASE.leaseDurationMs);
  }

  async pass(ms: number) {
    const until = this.clock.now() + ms;
    do {
      await nextTurn();
      if (this.traits.hasStandby && this.process.provider.context && !this.process.stop.signal.aborted)
        this.standby ??= this.start();
    } while (this.clock.step(until));
  }

  private succeed() {
    for (const uid of this.tampered) this.mayLeak.add(uid);
    this.process = this.standby ?? this.start();
    this.standby = undefined;
  }

  private start(): Process {
    const api = new BlindableApi(this);
    const stop = new AbortController();
    const provider = new CheckingProvider(this, api, stop.signal);
    const write = (...parts: unknown[]) => void (api.isCrashed || (this.logged += JSON.stringify(parts)));
    const log = { debug() {}, info: write, warn: write, error: write, child: () => log };
    assembleManager({
      api,
      cloud: {
        loadBalancers: provider,
        inventory: this.traits.hasInventory ? provider.inventory : undefined,
      },
      settings: SETTINGS,
      lease: LEASE,
      log,
      clock: this.clock,
      random: () => this.random.next(),
    })
      .run({ signal: stop.signal })
      .catch((error) => this.check(api.isCrashed, `the manager ended: ${error.stack}`));
    return { api, provider, stop };
  }
}
