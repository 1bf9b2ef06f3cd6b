import type { Kernel } from '../../kernel/controller.js';
import type { CloudNode } from '../../contract/cloud.js';
import type { Answer, Unknown } from '../instances/answer.js';
import type { InstanceMemory } from '../instances/instance-memory.js';
import type { Lookups } from '../instances/lookups.js';
import type { NodeReporter } from '../instances/node-reporter.js';
import { retryDelayMs } from '../instances/retry.js';
import type { Inquiry, MonitoredNode, MonitoredNodes } from './cache.js';
import { type Evidence, type Hearing, judge, notDeleted } from './evidence.js';
import type { Settings } from '../settings.js';
import { askWithWitnesses, toSuspect } from './witnesses.js';

export interface MonitorParts {
  readonly nodes: MonitoredNodes;
  readonly memory: InstanceMemory;
  readonly lookups: Lookups;
  readonly reporter: NodeReporter;
  readonly settings: Settings;
  readonly kernel: Kernel;
  /** The Node may have an order to carry out. */
  readonly wake: (name: string) => void;
}

type Case = readonly [MonitoredNode, Inquiry];

/** Bounds what a cloud with small batches is asked. The Nodes that have waited longest go first. */
const BATCHES_PER_PASS = 20;
/** Counted from the question, so that a slow cloud or a paused process cannot make us act on an old answer. */
const ORDER_LIFE_MS = 60_000;
const LONGEST_RETRY_MS = 60_000;
const UNMANAGED_REST_MS = 300_000;
const FAILURES_BEFORE_WARNING = 3;

/** Asks the cloud about the Nodes that are not Ready, and turns its answers into orders. */
export class Monitor {
  constructor(private readonly parts: MonitorParts) {}

  /** It does not wait for the last pass, so a call that hangs holds up only its own Nodes. */
  pass(): void {
    const { nodes, lookups } = this.parts;
    const { now } = this;
    const idle = [...nodes.underInquiry].filter(([, { isAsking }]) => !isAsking);
    const room = BATCHES_PER_PASS * lookups.batchSize - (nodes.underInquiry.size - idle.length);
    const due = idle
      .filter(([, { restUntil }]) => restUntil <= now)
      .sort(
        ([, first], [, second]) =>
          Number(first.askedAt > second.askedAt) - Number(first.askedAt < second.askedAt),
      )
      .slice(0, Math.max(room, 0));
    void this.examine(due.filter(([, { evidence }]) => evidence));
    void this.survey(due.filter(([, { evidence }]) => !evidence));
  }

  private get now(): number {
    return this.parts.kernel.clock.now();
  }

  /** A first look. No deletion rests on it alone. */
  private async survey(cases: readonly Case[]): Promise<void> {
    if (cases.length === 0) return;
    const answers = await this.parts.lookups.askAll(this.begin(cases), { fresh: true });
    await this.examine(cases.filter((entry, index) => this.take(entry, answers[index] as Answer)));
  }

  private async examine(cases: readonly Case[]): Promise<void> {
    if (cases.length === 0) return;
    const { answers, hearing } = await askWithWitnesses(this.begin(cases), this.parts);
    cases.forEach((entry, index) => {
      const [, { evidence: earlier }] = entry;
      const evidence = this.take(entry, answers[index] as Answer);
      // Even "terminated" must be said twice.
      if (evidence && evidence === earlier) this.rule(entry, evidence, hearing);
    });
  }

  private begin(cases: readonly Case[]): CloudNode[] {
    for (const [, inquiry] of cases) Object.assign(inquiry, { isAsking: true, askedAt: this.now });
    return cases.map(([{ facts }]) => facts.node);
  }

  /** Gives the evidence if the machine is said to be absent, and deals with any other answer. */
  private take([monitored, inquiry]: Case, answer: Answer): Evidence | undefined {
    if (monitored.inquiry !== inquiry) return undefined;
    Object.assign(inquiry, { isAsking: false, order: undefined });
    if (answer.state === 'unknown') return void this.retryLater([monitored, inquiry], answer);
    inquiry.failures = 0;
    if (answer.state === 'not-found' || answer.state === 'terminated') {
      inquiry.evidence = answer.state;
      return answer.state;
    }
    Object.assign(inquiry, { evidence: undefined, absence: undefined, isHeardFrom: false, hold: undefined });
    if (answer.state === 'unmanaged') inquiry.restUntil = this.now + UNMANAGED_REST_MS;
    if (answer.state === 'stopped') inquiry.order = { kind: 'taint', until: inquiry.askedAt + ORDER_LIFE_MS };
    this.parts.wake(monitored.facts.node.name);
    return undefined;
  }

  private retryLater([{ facts }, inquiry]: Case, { message, retryAfterMs }: Unknown): void {
    if (retryAfterMs !== undefined) return void (inquiry.restUntil = this.now + retryAfterMs);
    const periodMs = this.parts.settings.nodeMonitorPeriodMs;
    const delayMs = retryDelayMs({ initialMs: periodMs, maxMs: LONGEST_RETRY_MS }, ++inquiry.failures);
    // The next pass is a period away in any case.
    inquiry.restUntil = this.now + delayMs - periodMs;
    if (inquiry.failures < FAILURES_BEFORE_WARNING) return;
    inquiry.hold = {
      cause: 'cloud_error',
      message: `Cannot tell whether the Node's machine exists: ${message}`,
    };
    this.parts.reporter.warn(facts.node, inquiry, 'FailedToLookUpInstance', inquiry.hold);
  }

  private rule([monitored, inquiry]: Case, evidence: Evidence, hearing: Hearing): void {
    const { memory, reporter, wake } = this.parts;
    const { node } = monitored.facts;
    // Use the time of the question. An answer that arrives late proves nothing about the time since.
    const ruling = judge(toSuspect(monitored, memory), evidence, hearing, inquiry.askedAt);
    inquiry.absence = ruling.absence;
    if (ruling.kind === 'wait') inquiry.hold = undefined;
    else if (ruling.kind === 'hold')
      reporter.warn(node, inquiry, 'NodeNotDeleted', notDeleted((inquiry.hold = ruling.hold)));
    else inquiry.order = { kind: 'delete', evidence, until: inquiry.askedAt + ORDER_LIFE_MS };
    wake(node.name);
  }
}
