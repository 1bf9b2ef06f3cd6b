import { cpSync, readdirSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { say } from '../bench/progress.js';
import type { Cluster } from '../../test/upstream/cluster.js';
import { type Contender, readProbe, withProbe } from '../../test/upstream/contenders.js';
import { Random } from '../../test/support/random.js';
import type { RecordingCloud } from '../../test/upstream/recording-cloud.js';
import { until } from '../../test/upstream/until.js';
import { audit } from './audit.js';
import { Churn, type Owner, VETERAN_CLASS } from './churn.js';
import { CALL_TIMEOUT_MS, FlakyCloud } from './flaky-cloud.js';
import { FlakyMachines } from './flaky-machines.js';
import { CLUSTER_CIDR } from './fleet.js';
import { Replica } from './replica.js';

const STEP_MS = 40;
const SAMPLE_MS = 5000;
const BLOW_MS = 15_000;
/** Longer than a manager waits before it believes that a machine is absent. */
const BLIND_MS = 50_000;
const RENEWAL_MS = 5000;
const SETTLE_MS = 180_000;
/** A leader that the API server's absence cost its Lease exits within this time. */
const LEASE_LOSS_MS = 20_000;

const COMMON_FLAGS = [
  `--cluster-cidr=${CLUSTER_CIDR}`,
  `--provider-call-timeout=${CALL_TIMEOUT_MS}ms`,
  '--node-status-update-frequency=5s',
];
const PAIR_FLAGS = [
  ...COMMON_FLAGS,
  '--leader-elect-lease-duration=6s',
  '--leader-elect-renew-deadline=5s',
  '--leader-elect-retry-period=500ms',
];
// A heap can only show a leak in a process that lasts, so this Lease outlives any restart of the API server.
const VETERAN_FLAGS = [
  ...COMMON_FLAGS,
  `--load-balancer-class=${VETERAN_CLASS}`,
  '--claim-unclassed=false',
  '--leader-elect-resource-name=veteran',
  '--leader-elect-lease-duration=4m',
  '--leader-elect-renew-deadline=3m',
  '--leader-elect-retry-period=500ms',
];

interface Parts {
  readonly twin: Contender;
  readonly cluster: Cluster;
  readonly clouds: Record<Owner, RecordingCloud>;
  readonly seed: number;
  readonly logDirectory: string;
}

export class Soak {
  readonly faults: string[] = [];
  readonly churn: Churn;
  readonly clouds: readonly [pair: FlakyCloud, veteran: FlakyCloud];
  readonly machines: readonly FlakyMachines[];
  readonly counts = {
    SIGKILL: 0,
    SIGTERM: 0,
    apiServerRestarts: 0,
    restores: 0,
    blindSpells: 0,
    lostLeases: 0,
    audits: 0,
  };
  readonly samples: { heapBytes: number; descriptors: number }[] = [];
  readonly #pair: Replica[];
  readonly #veteran: Replica;
  #apiServerBackAt = -Infinity;
  // As a kubelet does, it tries again later if the API server is away.
  readonly #kubelets = setInterval(() => this.churn.fleet.renewLeases().catch(() => {}), RENEWAL_MS);

  constructor({ twin, cluster, clouds, seed, logDirectory }: Parts) {
    const fault = (text: string) => this.#fault(text);
    this.churn = new Churn(cluster, new Random(seed));
    const context = { churn: this.churn, random: new Random(-seed), fault };
    this.clouds = [
      new FlakyCloud('pair', clouds.pair, context),
      new FlakyCloud('veteran', clouds.veteran, context),
    ];
    this.machines = this.clouds.map(({ owner, cloud }) => new FlakyMachines(owner, cloud.machines, context));
    const surroundings = { cluster, logDirectory, fault };
    const rival = { contender: twin, cloud: clouds.pair, flags: PAIR_FLAGS };
    this.#pair = ['a', 'b'].map((name) => new Replica(name, rival, surroundings));
    const veteran = { contender: withProbe(twin), cloud: clouds.veteran, flags: VETERAN_FLAGS };
    this.#veteran = new Replica('veteran', veteran, surroundings);
  }

  async run(durationMs: number): Promise<void> {
    await this.churn.step();
    await until('both controllers work', async () => {
      await this.churn.step();
      return this.clouds.every(({ lastCaller }) => lastCaller) || sleep(200, false);
    });
    await this.#addLastingMachines();
    // Later edits would cover up a missed one, so the churn stops for an audit in each round.
    const blows = [
      () => this.#restoreEtcd(),
      () => this.#blindCloud(),
      () => this.#killLeader('SIGKILL'),
      () => this.#restartApiServer(),
      () => this.#killLeader('SIGTERM'),
    ];
    const endAt = performance.now() + durationMs;
    for (let turn = 0; performance.now() < endAt; turn++) {
      await this.#churnUntil(Math.min(endAt, performance.now() + BLOW_MS));
      await blows[turn % blows.length]!();
      if (turn % 4 !== 3) continue;
      await this.#churnUntil(performance.now() + 1000);
      await this.#settle();
      // The veteran's watch is sound now, so it sees the deletion.
      await this.churn.fleet.deleteNodeOnly('veteran');
    }
    await this.#settle();
    say('deleting every Service');
    for (const wanted of [...this.churn.services.values()]) await this.churn.remove(wanted);
    await this.#settle();
  }

  async stop(): Promise<void> {
    clearInterval(this.#kubelets);
    await Promise.all([...this.#pair, this.#veteran].map(({ process }) => process.stop('SIGKILL')));
  }

  #fault(text: string): void {
    this.faults.push(text);
    say(`FAULT ${text}`);
  }

  async #churnUntil(endAt: number): Promise<void> {
    let sampleAt = performance.now() + SAMPLE_MS / 2;
    while (performance.now() < endAt) {
      await Promise.all([this.churn.step(), sleep(STEP_MS)]);
      this.#revive();
      if (performance.now() < sampleAt) continue;
      sampleAt += SAMPLE_MS;
      const { process } = this.#veteran;
      const { heapBytes } = await readProbe(process);
      this.samples.push({ heapBytes, descriptors: readdirSync(`/proc/${process.pid}/fd`).length });
    }
  }

  #revive(): void {
    if (!this.#veteran.process.isRunning()) throw new Error('the veteran exited');
    for (const replica of this.#pair.filter(({ process }) => !process.isRunning())) {
      const output = replica.process.output().slice(-2000);
      const isExcused =
        performance.now() - this.#apiServerBackAt < LEASE_LOSS_MS && /Exiting.*lease/is.test(output);
      if (isExcused) this.counts.lostLeases++;
      else this.#fault(`${replica.name} exited by itself:\n${output}`);
      replica.start();
    }
  }

  async #killLeader(signal: 'SIGKILL' | 'SIGTERM'): Promise<void> {
    const [pair] = this.clouds;
    // Only a fresh call shows who leads, and it puts the blow in the middle of some work.
    pair.lastCaller = undefined;
    const deadline = performance.now() + SETTLE_MS;
    while (!pair.lastCaller) {
      if (performance.now() > deadline) throw new Error('neither of the pair leads');
      await this.#churnUntil(performance.now() + 1);
    }
    const leader = this.#pair.find(({ name }) => name === pair.lastCaller)!;
    this.#announce(`${signal} to the leader, ${leader.name}`);
    const { code } = await leader.process.stop(signal, 30_000);
    if (signal === 'SIGTERM' && code !== 0) this.#fault(`${leader.name} ended with ${code} on SIGTERM`);
    this.counts[signal]++;
    leader.start();
  }

  /** In each cloud, another cluster's machine, and a Node of ours that only its Lease keeps alive. */
  async #addLastingMachines(): Promise<void> {
    const { fleet } = this.churn;
    const hidden = [];
    for (const { owner, machines } of this.machines) {
      const { name, cidr } = fleet.outsiders.boot(owner, 'foreign');
      machines.addRoute(cidr, name);
      hidden.push(await fleet.add(owner));
    }
    await this.#settle();
    for (const member of hidden) await fleet.hide(member);
  }

  #blindCloud(): void {
    const cloud = this.machines[this.counts.blindSpells++ % this.machines.length]!;
    this.#announce(`blinding the ${cloud.owner}'s cloud`);
    cloud.blindUntil = performance.now() + BLIND_MS;
  }

  /** The churn rests meanwhile, so the restore loses only a Service, and a Node of each cloud. */
  async #restoreEtcd(): Promise<void> {
    const { churn } = this;
    const { directory, etcdDirectory } = churn.cluster.plane;
    const { balancers } = this.clouds[1].cloud;
    this.#announce('backing etcd up, and restoring it');
    await this.#copyWhileDown(etcdDirectory, `${directory}/backup`);
    balancers.delete(churn.lostService ?? '');
    const uid = (churn.lostService = await churn.createUnwished('veteran'));
    const areServed = [() => balancers.has(uid)];
    for (const { owner, machines } of this.machines) {
      const { name, cidr } = churn.fleet.outsiders.boot(owner, 'lost');
      await churn.fleet.register(name, cidr);
      areServed.push(() => machines.routes.has(cidr));
    }
    const isReady = () => (this.#revive(), areServed.every((isServed) => isServed()));
    await until('what will be lost is served', isReady, SETTLE_MS);
    await this.#copyWhileDown(`${directory}/backup`, etcdDirectory);
    this.counts.restores++;
  }

  async #copyWhileDown(from: string, to: string): Promise<void> {
    const { plane } = this.churn.cluster;
    await plane.stopApiServer();
    await plane.stopEtcd();
    rmSync(to, { recursive: true, force: true });
    cpSync(from, to, { recursive: true });
    await plane.startEtcd();
    await plane.startApiServer();
    this.#apiServerBackAt = performance.now();
  }

  async #restartApiServer(): Promise<void> {
    const { plane } = this.churn.cluster;
    this.#announce('killing the API server');
    await plane.stopApiServer();
    await plane.startApiServer();
    this.#apiServerBackAt = performance.now();
    this.counts.apiServerRestarts++;
  }

  #announce(blow: string): void {
    const heap = ((this.samples.at(-1)?.heapBytes ?? 0) / 1e6).toFixed(1);
    say(`${this.churn.steps} changes, heap ${heap} MB: ${blow}`);
  }

  /** The clouds go on failing meanwhile. */
  async #settle(): Promise<void> {
    const deadline = performance.now() + SETTLE_MS;
    for (;;) {
      this.#revive();
      const problems = await audit(this.churn, this.clouds);
      if (problems.length === 0) break;
      if (performance.now() > deadline) throw new Error(`it did not settle:\n${problems.join('\n')}`);
      await sleep(500);
    }
    this.counts.audits++;
    say(`audit passed, with ${this.churn.services.size} Services and ${this.churn.fleet.members.size} Nodes`);
  }
}
