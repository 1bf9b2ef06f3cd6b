import type { CloudNode, Instances } from '../../contract/cloud.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Change } from '../../kernel/view.js';
import { hasStatus } from '../../kube/api.js';
import { LEASES } from '../../kube/lease/record.js';
import { describeError } from '../../util/error-text.js';
import type { Answer } from '../instances/answer.js';
import { Lookups } from '../instances/lookups.js';
import type { NodeCaches } from '../instances/node-caches.js';
import type { NodeFacts } from '../instances/node-facts.js';
import type { Settings } from '../settings.js';
import { Controls } from './controls.js';
import { DeletionLimit } from './deletion-limit.js';
import {
  afterLeaseReading,
  afterLookUp,
  isAbsent,
  type LeaseReading,
  type MachineStatus,
} from './machine-status.js';
import type { LifecycleObservation } from './plan.js';

/** One spell in which a Node on one machine is not Ready. Answers that come after its end have no effect. */
interface Spell {
  status: MachineStatus;
  isAsking: boolean;
}

/** Bounds what a cloud with small batches is asked. The Nodes that have waited longest go first. */
const BATCHES_PER_PASS = 20;
const UNMANAGED_REST_MS = 300_000;
const KUBELET_LEASES = 'kube-node-lease';
/** A kubelet renews its Lease every 10 s. */
const RECENT_MS = 20_000;

/** Reads what can be known of the Nodes that are not Ready. It changes nothing. */
export class Monitor {
  readonly lookups: Lookups;
  readonly limit: DeletionLimit;
  private readonly spells = new Map<string, Spell>();
  private hasLoggedLeases = false;

  constructor(
    instances: Instances,
    private readonly caches: NodeCaches,
    private readonly settings: Settings,
    private readonly leader: LeaderContext,
    /** The cloud has answered for this Node, or failed to. */
    private readonly onAnswer?: (name: string, answer: Answer) => void,
  ) {
    this.lookups = new Lookups(instances, caches.memory, leader);
    this.limit = new DeletionLimit(settings.maxNotFoundDeletions, caches.nodes, leader.clock);
    caches.nodes.follow((change) => this.nodeChanged(change));
  }

  observe(facts: NodeFacts): LifecycleObservation {
    const status = this.statusOf(facts.node.name);
    const history = this.caches.memory.historyOf(facts.node);
    return { facts, status, history, reachedLimit: this.limit.reached, now: this.leader.clock.now() };
  }

  /** It does not wait for the last pass, so a call that hangs holds up only its own Nodes. */
  async pass(limit = BATCHES_PER_PASS * this.lookups.batchSize): Promise<void> {
    const now = this.leader.clock.now();
    const idle = [...this.spells].filter(([, { isAsking }]) => !isAsking);
    const restsUntil = ({ failure, state, askedAt }: MachineStatus): number =>
      failure?.at ?? (state === 'unmanaged' ? askedAt + UNMANAGED_REST_MS : now);
    const lastTry = ({ status }: Spell): number => Math.max(status.failure?.failedAt ?? status.askedAt, 0);
    const due = idle
      .filter(([, { status }]) => restsUntil(status) <= now)
      .sort(
        ([, first], [, second]) =>
          lastTry(first) - lastTry(second) || first.status.repeats - second.status.repeats,
      )
      .slice(0, Math.max(limit - (this.spells.size - idle.length), 0))
      .map(([name]) => name);
    const wasAbsent = (name: string): boolean => isAbsent(this.statusOf(name)?.state);
    const [absent, others] = [due.filter(wasAbsent), due.filter((name) => !wasAbsent(name))];
    // Controls cost look-ups, so they join only once a first answer calls for them.
    const firstLook = this.lookUp(others, false).then(() => this.lookUp(others.filter(wasAbsent), true));
    await Promise.all([this.lookUp(absent, true), firstLook]);
  }

  /** For a Node that we have deleted, so that nothing is done again while the watch lags. */
  forget({ name, uid }: CloudNode): void {
    if (this.caches.nodes.get(name)?.node.uid === uid) this.spells.delete(name);
  }

  async readLease({ name }: CloudNode): Promise<void> {
    const spell = this.spells.get(name);
    const reading = await this.leaseOf(name);
    if (spell) spell.status = afterLeaseReading(spell.status, reading, this.leader.clock.now());
  }

  private statusOf(name: string): MachineStatus | undefined {
    return this.spells.get(name)?.status;
  }

  private nodeChanged({ key, old, entry }: Change<NodeFacts>): void {
    if (!entry || entry.isReady || entry.isDeleting || entry.isOptedOut) return void this.spells.delete(key);
    const now = this.leader.clock.now();
    const spell = old?.node.providerID === entry.node.providerID ? this.spells.get(key) : undefined;
    if (!spell) {
      const absentSince = (old?.isReady ? this.caches.memory.historyOf(entry.node)?.absentSince : now) ?? now;
      const status = { repeats: 0, askedAt: -Infinity, outlivedMs: now - absentSince };
      this.spells.set(key, { status, isAsking: false });
    } else if (isAbsent(spell.status.state) && old?.heartbeat !== entry.heartbeat) {
      spell.status = { ...spell.status, postedAt: now };
    }
  }

  /** The controls are asked about at the same time. If the credentials go wrong, they are affected too. */
  private async lookUp(names: readonly string[], withControls: boolean): Promise<void> {
    const { caches, lookups, leader, onAnswer } = this;
    const periodMs = this.settings.nodeMonitorPeriodMs;
    const asked = new Map<CloudNode, Spell>();
    for (const name of names) {
      const [facts, spell] = [caches.nodes.get(name), this.spells.get(name)];
      if (facts && spell && !spell.isAsking) asked.set(facts.node, spell);
    }
    if (asked.size === 0) return;
    for (const spell of asked.values()) spell.isAsking = true;
    const others = (): NodeFacts[] =>
      caches.nodes.all().filter(({ node }) => !isAbsent(this.statusOf(node.name)?.state));
    const controls = withControls ? new Controls([...asked.keys()], others(), caches.memory) : undefined;
    const askedAt = leader.clock.now();
    const answerFor = await lookups.askAll([...asked.keys(), ...(controls?.nodes ?? [])]);
    const answeredAt = leader.clock.now();
    for (const [node, spell] of asked) {
      const answer = answerFor(node);
      const check = controls && { blindness: controls.blindnessAbout(node, answerFor) };
      spell.status = afterLookUp(spell.status, { answer, askedAt, answeredAt, periodMs, check });
      spell.isAsking = false;
      onAnswer?.(node.name, answer);
    }
  }

  private async leaseOf(name: string): Promise<LeaseReading> {
    const { reads, clock, log } = this.leader;
    try {
      const lease = await reads.request({ verb: 'get', resource: LEASES, namespace: KUBELET_LEASES, name });
      const { spec } = lease as { spec?: { renewTime?: string; leaseDurationSeconds?: number } };
      const { renewTime = '', leaseDurationSeconds = 0 } = spec ?? {};
      const isRecent = Math.abs(clock.date().getTime() - Date.parse(renewTime)) < RECENT_MS;
      return { renewal: renewTime, durationMs: leaseDurationSeconds * 1000, isRecent };
    } catch (error) {
      if (hasStatus(error, 404)) return { renewal: 'missing' };
      const message = `Cannot read a Lease in ${KUBELET_LEASES}, so a Node that the cloud cannot find waits longer`;
      log[this.hasLoggedLeases ? 'debug' : 'warn']({ node: name, error: describeError(error) }, message);
      this.hasLoggedLeases = true;
      return { renewal: 'unreadable' };
    }
  }
}
