import type { Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { CloudNode, Instances } from '../../contract/cloud.js';
import { whenAborted } from '../../util/clock.js';
import { SettleWindow } from '../../util/settle-window.js';
import { type Answer, checkAnswers, unknown, unknownAfter } from './answer.js';
import { type InstanceMemory, instanceMemoryOf } from './instance-memory.js';
import { type Attempt, salvage } from './salvage.js';

export interface LookupOptions {
  readonly instances: Instances;
  readonly leader: LeaderContext;
  readonly kernel: Kernel;
  /** How long a lone question waits for others to fill its batch. Default 0. */
  readonly settleMs?: number;
  /** Calls at a time with `fresh`, and without. Default 4 each. */
  readonly freshCalls?: number;
  readonly otherCalls?: number;
}

interface Question {
  readonly node: CloudNode;
  readonly resolve: (answer: Answer) => void;
}

interface Lane {
  readonly fresh: boolean;
  readonly limit: number;
  readonly waiting: Question[];
  running: number;
}

export const DEFAULT_BATCH_SIZE = 100;
const MAX_SETTLE_MS = 1000;
/** A batch that took longer than this to fail is not asked about in parts. */
const SLOW_FAILURE_MS = 5000;
const REPEAT_LOG_MS = 60_000;
const STOPPING = 'the controller is stopping';

/** Gathers one controller's questions about Nodes into few `describe` calls. Fresh ones go first. */
export class Lookups {
  readonly batchSize: number;
  private readonly memory: InstanceMemory;
  private readonly lanes: readonly [fresh: Lane, other: Lane];
  private readonly window: SettleWindow;
  private loggedAt = -Infinity;
  private failedBatches = 0;

  constructor(private readonly options: LookupOptions) {
    const { instances, leader, kernel, settleMs = 0, freshCalls = 4, otherCalls = 4 } = options;
    this.batchSize = instances.batchSize ?? DEFAULT_BATCH_SIZE;
    this.memory = instanceMemoryOf(kernel);
    this.lanes = [
      { fresh: true, limit: freshCalls, waiting: [], running: 0 },
      { fresh: false, limit: otherCalls, waiting: [], running: 0 },
    ];
    const limits = { quietMs: settleMs, maxOpenMs: () => MAX_SETTLE_MS };
    this.window = new SettleWindow(kernel.clock, limits, () => this.dispatch());
    leader.throttle('instances').onWiden(() => this.dispatch());
    whenAborted(leader.stopping, () => this.stop());
  }

  /** Never rejects. Without `fresh`, it shares a look-up of that Node which any controller has under way. */
  ask(node: CloudNode, { fresh = false } = {}): Promise<Answer> {
    if (this.options.leader.stopping.aborted) return Promise.resolve(unknown(STOPPING));
    const shared = fresh ? undefined : this.memory.pendingFor(node);
    if (shared) return shared;
    const { waiting } = this.lanes[fresh ? 0 : 1];
    const answer = new Promise<Answer>((resolve) => waiting.push({ node, resolve }));
    this.memory.expect(node, answer);
    this.window.touch();
    if (waiting.length === this.batchSize) queueMicrotask(() => this.dispatch());
    return answer;
  }

  /** Like `ask`, but it waits for no other questions. The answers are in the order of the Nodes. */
  askAll(nodes: readonly CloudNode[], options: { fresh?: boolean } = {}): Promise<Answer[]> {
    const answers = nodes.map((node) => this.ask(node, options));
    this.window.stop();
    this.dispatch();
    return Promise.all(answers);
  }

  /** For the controller's own `busyWith`. */
  busyWith(): string[] {
    const isPaused = this.options.leader.throttle('instances').capacity === 0;
    const isBusy = this.lanes.some(
      ({ running, waiting }) => running > 0 || (waiting.length > 0 && !isPaused),
    );
    return isBusy ? ['a look-up of instances'] : [];
  }

  private dispatch(): void {
    const throttle = this.options.leader.throttle('instances');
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
    const nodes = batch.map(({ node }) => node);
    const answers = new Map<CloudNode, Answer>();
    const attempt = (part: readonly CloudNode[]): Promise<Attempt> =>
      this.describe(part, lane.fresh, answers);
    lane.running++;
    if ((await attempt(nodes)) === 'threw') {
      const doubted = nodes.filter((node) => this.memory.wasUnanswered(node));
      const trusted = nodes.filter((node) => !this.memory.wasUnanswered(node));
      await salvage({ trusted, doubted, turn: this.failedBatches++ }, attempt);
    }
    lane.running--;
    for (const question of batch) this.answer(question, answers.get(question.node) as Answer);
    this.dispatch();
  }

  /** One call to the cloud. It puts an answer for each Node into `into`. */
  private async describe(
    nodes: readonly CloudNode[],
    fresh: boolean,
    into: Map<CloudNode, Answer>,
  ): Promise<Attempt> {
    const { instances, leader, kernel } = this.options;
    const startedAt = kernel.clock.now();
    let answers: Answer[] = [];
    const verdict = await leader.calls('instances').read('describe', async (signal) => {
      answers = checkAnswers(
        nodes,
        await instances.describe({ ...leader.context(signal), nodes: [...nodes], fresh }),
      );
    });
    if (verdict.outcome !== 'done') answers = nodes.map(() => unknownAfter(verdict));
    nodes.forEach((node, index) => into.set(node, answers[index] as Answer));
    if (verdict.outcome === 'pending') return 'give-up';
    this.logFailures(nodes, answers, 'details' in verdict && verdict.details);
    if (verdict.outcome === 'done') return 'answered';
    return kernel.clock.now() - startedAt > SLOW_FAILURE_MS ? 'give-up' : 'threw';
  }

  private answer({ node, resolve }: Question, answer: Answer): void {
    this.memory.record(node, answer);
    resolve(answer);
  }

  private logFailures(
    nodes: readonly CloudNode[],
    answers: readonly Answer[],
    details?: object | false,
  ): void {
    const { leader, kernel } = this.options;
    const failures = answers.flatMap((answer, index) =>
      answer.state === 'unknown' ? { node: nodes[index]?.name, error: answer.message } : [],
    );
    if (failures.length === 0 || leader.stopping.aborted) return;
    const isQuiet = kernel.clock.now() - this.loggedAt < REPEAT_LOG_MS;
    if (!isQuiet) this.loggedAt = kernel.clock.now();
    const fields = { ...failures[0], failed: failures.length, asked: nodes.length, ...details };
    kernel.log[isQuiet ? 'debug' : 'warn'](fields, 'Could not look up the machines of some Nodes');
  }

  /** A look-up changes nothing, so none is worth waiting for. */
  private stop(): void {
    this.window.stop();
    this.options.leader.calls('instances').abortAll(new Error(STOPPING));
    for (const question of this.lanes.flatMap(({ waiting }) => waiting.splice(0)))
      this.answer(question, unknown(STOPPING));
  }
}
