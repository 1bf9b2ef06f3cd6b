import type { CloudNode, Instances } from '../../contract/cloud.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import { finishesWithin, whenAborted } from '../../util/clock.js';
import { SettleWindow } from '../../util/settle-window.js';
import { type Answer, checkAnswers, unknown, unknownAfter } from './answer.js';
import type { InstanceMemory } from './instance-memory.js';
import { subjectOf } from './node-facts.js';
import { type BatchOutcome, splitBatch } from './split-batch.js';

export interface LookupPacing {
  /** How long a question that follows others waits for more to fill its batch. Default 0. */
  readonly settleMs?: number;
  /** Calls at a time with `fresh`, and without. Default 4 each. */
  readonly freshCalls?: number;
  readonly otherCalls?: number;
}

interface Question {
  readonly node: CloudNode;
  readonly resolve: (answer: Answer) => void;
  /** Attempts that may still answer it. */
  attempts: number;
  failure?: Answer;
}

interface Lane {
  readonly fresh: boolean;
  readonly limit: number;
  readonly waiting: Question[];
  running: number;
}

export const DEFAULT_BATCH_SIZE = 100;
const MAX_SETTLE_MS = 1000;
const SLOW_MS = 30_000;
const REPEAT_LOG_MS = 60_000;
const STOPPING = 'the controller is stopping';
const SLOW = {
  cause: 'slow',
  message: `The cloud has not described the Node's machine in ${SLOW_MS / 1000}s`,
};

/** Gathers one controller's questions about Nodes into few `describe` calls. Fresh ones go first. */
export class Lookups {
  readonly batchSize: number;
  private readonly lanes: readonly [fresh: Lane, other: Lane];
  private readonly open = new Set<Question>();
  private readonly window: SettleWindow;
  private loggedAt = -Infinity;
  private failedBatches = 0;

  constructor(
    private readonly instances: Instances,
    private readonly memory: InstanceMemory,
    private readonly leader: LeaderContext,
    { settleMs = 0, freshCalls = 4, otherCalls = 4 }: LookupPacing = {},
  ) {
    this.batchSize = instances.batchSize ?? DEFAULT_BATCH_SIZE;
    this.lanes = [
      { fresh: true, limit: freshCalls, waiting: [], running: 0 },
      { fresh: false, limit: otherCalls, waiting: [], running: 0 },
    ];
    const limits = { quietMs: settleMs, maxOpenMs: () => MAX_SETTLE_MS };
    this.window = new SettleWindow(leader.clock, limits, () => this.dispatch());
    const throttle = leader.throttle('instances');
    throttle.onWiden(() => this.dispatch());
    leader.track(() => (this.open.size > 0 && throttle.capacity > 0 ? ['a look-up of instances'] : []));
    whenAborted(leader.stopping, () => this.stop());
  }

  /** Never rejects. Without `fresh`, it shares a look-up of that Node which any controller has under way. */
  ask(node: CloudNode, { fresh = false } = {}): Promise<Answer> {
    const { leader, memory } = this;
    if (leader.stopping.aborted) return Promise.resolve(unknown(STOPPING));
    const shared = fresh ? undefined : memory.pendingFor(node);
    if (shared) return shared;
    const { waiting } = this.lanes[fresh ? 0 : 1];
    const answer = new Promise<Answer>((resolve) => {
      const question = { node, resolve, attempts: 1 };
      waiting.push(question);
      this.open.add(question);
    });
    memory.expect(node, answer);
    this.window.touch({ isUrgent: fresh });
    if (waiting.length === this.batchSize) queueMicrotask(() => this.dispatch());
    return answer;
  }

  /** Asks afresh, and waits for no other questions. */
  async askAll(nodes: readonly CloudNode[]): Promise<(node: CloudNode) => Answer> {
    const pending = nodes.map((node) => this.ask(node, { fresh: true }));
    this.window.stop();
    this.dispatch();
    const answers = new Map((await Promise.all(pending)).map((answer, index) => [nodes[index], answer]));
    return (node) => answers.get(node) ?? unknown('the cloud was not asked');
  }

  private dispatch(): void {
    const throttle = this.leader.throttle('instances');
    const hasRoom = (lane: Lane): boolean =>
      lane.running < lane.limit && this.lanes[0].running + this.lanes[1].running < throttle.capacity;
    const smallest = this.window.isOpen ? this.batchSize : 1;
    for (const lane of this.lanes)
      while (lane.waiting.length >= smallest && hasRoom(lane)) void this.call(lane, this.takeBatch(lane));
  }

  /** Answers come by name, so a Node and its namesake must not share a call. */
  private takeBatch({ waiting }: Lane): Question[] {
    const names = new Set<string>();
    for (const { node } of waiting) {
      if (names.size === this.batchSize || names.has(node.name)) break;
      names.add(node.name);
    }
    return waiting.splice(0, names.size);
  }

  private async call(lane: Lane, batch: readonly Question[]): Promise<void> {
    lane.running++;
    const outcome = await this.attempt(batch, lane.fresh);
    if (outcome === 'slow') {
      for (const { node } of batch)
        if (node.uid !== '') this.leader.reporter.warn(subjectOf(node, 'FailedToLookUpInstance'), SLOW);
    }
    if (batch.length > 1 && (outcome === 'slow' || outcome === 'threw'))
      await this.retryInParts(batch, outcome, lane.fresh);
    lane.running--;
    for (const question of batch) this.endAttempt(question);
    this.dispatch();
  }

  /** A first throw is left to the usual retry. A hang is not, because its deadline is minutes away. */
  private async retryInParts(
    batch: readonly Question[],
    outcome: BatchOutcome,
    fresh: boolean,
  ): Promise<void> {
    const isDoubted = ({ node }: Question): boolean => outcome === 'slow' || this.memory.wasUnanswered(node);
    const trusted = batch.filter((question) => !isDoubted(question));
    const doubted = batch.filter(isDoubted);
    if (doubted.length === 0) return;
    // The same Node must not always go first.
    const start = this.failedBatches++ % doubted.length;
    const rest = [...doubted.slice(start), ...doubted.slice(0, start)];
    const probeCount = outcome === 'slow' ? 2 : 1;
    const probes = trusted.length > 0 ? [trusted] : rest.splice(0, probeCount).map((question) => [question]);
    await splitBatch(probes, rest, (part) => this.attempt(part, fresh));
  }

  /** A slow call goes on, and its answers count if they come first. */
  private async attempt(part: readonly Question[], fresh: boolean): Promise<BatchOutcome> {
    const unanswered = part.filter((question) => this.open.has(question));
    if (unanswered.length === 0) return 'answered';
    const outcome = this.describe(unanswered, fresh);
    return (await finishesWithin(this.leader.clock, SLOW_MS, outcome)) ? outcome : 'slow';
  }

  private async describe(part: readonly Question[], fresh: boolean): Promise<BatchOutcome> {
    const { instances, leader } = this;
    const nodes = part.map(({ node }) => node);
    for (const question of part) question.attempts++;
    const verdict = await leader.calls('instances').read('describe', async (signal) => {
      const given = await instances.describe({ ...leader.context(signal), nodes: [...nodes], fresh });
      return checkAnswers(nodes, given, instances.ignoresCase);
    });
    const answers = verdict.outcome === 'done' ? verdict.value : nodes.map(() => unknownAfter(verdict));
    if (verdict.outcome !== 'pending')
      this.logFailures(nodes, answers, verdict.outcome === 'done' ? undefined : verdict.details);
    part.forEach((question, index) => {
      if (verdict.outcome === 'done') return this.answer(question, answers[index] as Answer);
      question.failure = answers[index];
      this.endAttempt(question);
    });
    if (verdict.outcome === 'done') return 'answered';
    return verdict.outcome === 'pending' ? 'postponed' : 'threw';
  }

  private endAttempt(question: Question): void {
    if (--question.attempts === 0 && question.failure) this.answer(question, question.failure);
  }

  private answer(question: Question, answer: Answer): void {
    if (!this.open.delete(question)) return;
    this.memory.record(question.node, answer);
    question.resolve(answer);
  }

  private logFailures(nodes: readonly CloudNode[], answers: readonly Answer[], details?: object): void {
    const { leader } = this;
    const failures = answers.flatMap((answer, index) =>
      answer.state === 'unknown' ? { node: nodes[index]?.name, error: answer.message } : [],
    );
    if (failures.length === 0 || leader.stopping.aborted) return;
    const isQuiet = leader.clock.now() - this.loggedAt < REPEAT_LOG_MS;
    if (!isQuiet) this.loggedAt = leader.clock.now();
    const fields = { ...failures[0], failed: failures.length, asked: nodes.length, ...details };
    leader.log[isQuiet ? 'debug' : 'warn'](fields, 'Could not look up the machines of some Nodes');
  }

  /** A look-up changes nothing, so none is worth waiting for. */
  private stop(): void {
    this.window.stop();
    this.leader.calls('instances').abortAll(new Error(STOPPING));
    for (const { waiting } of this.lanes) waiting.length = 0;
    for (const question of this.open) this.answer(question, unknown(STOPPING));
  }
}
