import type { CloudNode } from '../../contract/cloud.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { Change } from '../../kernel/view.js';
import { hasStatus } from '../../kube/api.js';
import { LEASES } from '../../kube/lease/record.js';
import { describeError } from '../../util/error-text.js';
import type { Answer } from '../instances/answer.js';
import type { Lookups } from '../instances/lookups.js';
import type { NodeCaches } from '../instances/node-caches.js';
import type { NodeFacts } from '../instances/node-facts.js';
import { Controls } from './controls.js';
import {
  afterLeaseReading,
  afterLookUp,
  isAbsent,
  type LeaseReading,
  type MachineStatus,
} from './machine-status.js';

export interface MonitorOptions {
  readonly caches: NodeCaches;
  readonly lookups: Lookups;
  readonly periodMs: number;
  readonly kernel: Kernel;
  /** The cloud has answered for this Node, or failed to. */
  readonly onAnswer?: (name: string, answer: Answer) => void;
}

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
  private readonly spells = new Map<string, Spell>();
  private hasLoggedLeases = false;

  constructor(private readonly options: MonitorOptions) {
    options.caches.nodes.follow((change) => this.nodeChanged(change));
  }

  statusOf(name: string): MachineStatus | undefined {
    return this.spells.get(name)?.status;
  }

  /** It does not wait for the last pass, so a call that hangs holds up only its own Nodes. */
  async pass(limit = BATCHES_PER_PASS * this.options.lookups.batchSize): Promise<void> {
    const now = this.options.kernel.clock.now();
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
    if (this.options.caches.nodes.get(name)?.node.uid === uid) this.spells.delete(name);
  }

  async readLease({ name }: CloudNode): Promise<void> {
    const spell = this.spells.get(name);
    const reading = await this.leaseOf(name);
    if (spell) spell.status = afterLeaseReading(spell.status, reading, this.options.kernel.clock.now());
  }

  private nodeChanged({ key, old, entry }: Change<NodeFacts>): void {
    if (!entry || entry.isReady || entry.isDeleting || entry.isOptedOut) return void this.spells.delete(key);
    const now = this.options.kernel.clock.now();
    const spell = old?.node.providerID === entry.node.providerID ? this.spells.get(key) : undefined;
    if (!spell) {
      const absentSince =
        (old?.isReady ? this.options.caches.memory.historyOf(entry.node)?.absentSince : now) ?? now;
      const status = { repeats: 0, askedAt: -Infinity, outlivedMs: now - absentSince };
      this.spells.set(key, { status, isAsking: false });
    } else if (isAbsent(spell.status.state) && old?.heartbeat !== entry.heartbeat) {
      spell.status = { ...spell.status, postedAt: now };
    }
  }

  /** The controls are asked about at the same time. If the credentials go wrong, they are affected too. */
  private async lookUp(names: readonly string[], withControls: boolean): Promise<void> {
    const { caches, lookups, periodMs, kernel, onAnswer } = this.options;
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
    const askedAt = kernel.clock.now();
    const answerFor = await lookups.askAll([...asked.keys(), ...(controls?.nodes ?? [])]);
    for (const [node, spell] of asked) {
      const answer = answerFor(node);
      const check = controls && { blindness: controls.blindnessAbout(node, answerFor) };
      spell.status = afterLookUp(spell.status, {
        answer,
        askedAt,
        answeredAt: kernel.clock.now(),
        periodMs,
        check,
      });
      spell.isAsking = false;
      onAnswer?.(node.name, answer);
    }
  }

  private async leaseOf(name: string): Promise<LeaseReading> {
    const { api, clock, log } = this.options.kernel;
    try {
      const lease = await api.request({ verb: 'get', resource: LEASES, namespace: KUBELET_LEASES, name });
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
