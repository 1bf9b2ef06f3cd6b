import type { LeaderContext } from '../../kernel/leader-context.js';
import { DONE, type ReconcileQueue, type Result, WAITING } from '../../kernel/reconcile-queue.js';
import type { Change } from '../../kernel/view.js';
import type { BackoffPolicy } from '../../util/backoff.js';
import { describeError } from '../../util/error-text.js';
import type { Answer } from '../instances/answer.js';
import type { Lookups } from '../instances/lookups.js';
import type { NodeCaches } from '../instances/node-caches.js';
import { type NodeFacts, subjectOf } from '../instances/node-facts.js';
import { keepsChanging, MAX_WRITE_ATTEMPTS, NodeWriter } from '../instances/node-writer.js';
import type { Settings } from '../settings.js';
import { formatAddresses } from './addresses.js';
import { Claims } from './claims.js';
import { labelRepairs } from './labels.js';
import type { NodeMetrics } from './metrics.js';
import { mismatchOf, needsNewLookUp, type NodeProblem, plan } from './plan.js';

/** The work on one Node, until it succeeds. It is dropped when the Node changes, so a late answer has no effect. */
interface Progress {
  answer?: Answer | 'asked' | undefined;
  /** Since when each answer has been a retry-after. */
  postponedSince?: number | undefined;
  problem?: NodeProblem;
}

/** No pod can start on a Node that waits, so its retries stay frequent. */
const LONGEST_RETRY_MS = 30_000;
/** A cloud may put a new Node off for this long before that is worth a Warning. */
const QUIET_WAIT_MS = 60_000;

/** Takes each Node through a look-up, and then through the writes that the plan calls for. */
export class NodeReconciler {
  private readonly progress = new Map<string, Progress>();
  private readonly claims: Claims;
  private readonly writer: NodeWriter;
  private readonly queue: ReconcileQueue;

  constructor(
    private readonly caches: NodeCaches,
    private readonly lookups: Lookups,
    private readonly metrics: NodeMetrics,
    private readonly settings: Settings,
    private readonly leader: LeaderContext,
  ) {
    this.claims = new Claims(caches.nodes);
    this.writer = new NodeWriter(leader.api, caches.nodes);
    this.queue = leader.reconcileQueue({
      noun: 'Nodes',
      concurrency: settings.concurrentNodeSyncs,
      metrics: metrics.queue,
      backoff: (name) => this.backoffOf(name),
      reconcile: (name) => this.reconcile(name),
    });
    caches.nodes.follow((change) => this.nodeChanged(change));
  }

  /** All at once, so that the batches are full. */
  refreshAll(): void {
    for (const { node } of this.caches.nodes.all()) this.queue.add(node.name, 'low');
  }

  problemOf(name: string): NodeProblem | undefined {
    return this.progress.get(name)?.problem;
  }

  /** A heartbeat wakes nothing. New Nodes go first, and their look-ups before their writes, so that batches are full. */
  private nodeChanged({ key, old, entry }: Change<NodeFacts>): void {
    const isNews = !old || !entry || needsNewLookUp(old, entry);
    if (isNews || old.isInitialized !== entry.isInitialized) {
      this.progress.delete(key);
      this.queue.forget(key);
    }
    if (entry && (isNews || (entry.isInitialized && labelRepairs(entry.node.labels))))
      this.queue.add(key, entry.isInitialized ? 'low' : 'high');
  }

  private backoffOf(name: string): BackoffPolicy {
    const { caches, settings } = this;
    const longestMs = caches.nodes.get(name)?.isInitialized
      ? settings.nodeStatusUpdateFrequencyMs
      : LONGEST_RETRY_MS;
    return { initialMs: settings.minBackoffMs, maxMs: Math.min(settings.maxBackoffMs, longestMs) };
  }

  private async reconcile(name: string): Promise<Result> {
    const { caches, leader } = this;
    leader.events.holdBack(this.queue.depth > 0);
    const facts = caches.nodes.get(name);
    if (!facts || facts.isOptedOut) return DONE;
    const progress = this.progress.get(name) ?? {};
    this.progress.set(name, progress);
    const { answer } = progress;
    // A worker that waited for the cloud would keep batches as small as the number of workers.
    if (!answer) void this.lookUp(facts, progress);
    if (!answer || answer === 'asked') return WAITING;

    const problem = await this.write(name, progress, answer).catch((error: unknown): NodeProblem => ({
      cause: 'write_failed',
      message: describeError(error),
    }));
    if (this.progress.get(name) !== progress) return DONE;
    progress.answer = undefined;
    const retryAfterMs = answer.state === 'unknown' ? answer.retryAfterMs : undefined;
    if (problem) this.report(facts, progress, problem, retryAfterMs);
    if (problem || retryAfterMs !== undefined) return { kind: 'failed', retryAfterMs };
    this.progress.delete(name);
    const mismatch = facts.isInitialized && mismatchOf(facts, answer);
    if (mismatch) leader.reporter.warn(subjectOf(facts.node, 'NodeOutOfDate'), mismatch);
    return DONE;
  }

  private async lookUp(facts: NodeFacts, progress: Progress): Promise<void> {
    const { node, isInitialized } = facts;
    progress.answer = 'asked';
    // A cached answer could be about an earlier machine of that name.
    progress.answer = await this.lookups.ask(node, { fresh: !isInitialized });
    if (this.progress.get(node.name) !== progress) return;
    this.claims.offer(facts, progress.answer);
    this.queue.add(node.name, isInitialized ? 'low' : 'normal');
  }

  /** Plans again after each write, for as long as the answer is about the Node as it is. */
  private async write(name: string, progress: Progress, answer: Answer): Promise<NodeProblem | undefined> {
    const { caches, leader } = this;
    for (let attempt = 0; attempt < MAX_WRITE_ATTEMPTS; attempt++) {
      const facts = caches.nodes.get(name);
      if (!facts || this.progress.get(name) !== progress) return undefined;
      const action = plan({ facts, answer, rival: this.claims.rivalOf(facts, answer) });
      if (action.kind === 'none') return undefined;
      if (action.kind === 'refuse') return action.problem;
      const outcome = await (action.kind === 'set-addresses'
        ? this.writer.setAddresses(facts.node, action.addresses)
        : this.writer.edit(facts, action.edit));
      if (outcome === 'gone') return undefined;
      if (outcome === 'outdated') continue;
      if (action.kind === 'set-addresses' && facts.isInitialized)
        leader.log.info(
          { node: name, addresses: formatAddresses(action.addresses) },
          "Updated a Node's addresses",
        );
      // A webhook may have put the taint back.
      if (action.kind === 'initialize' && caches.nodes.get(name)?.isInitialized)
        this.announce(facts, action.labelsLeftOut);
    }
    throw keepsChanging();
  }

  private announce({ node, createdAt }: NodeFacts, labelsLeftOut: readonly string[]): void {
    const { metrics, leader } = this;
    const { object, reason } = subjectOf(node, 'Synced');
    metrics.initialized(createdAt, leader.clock.date());
    leader.reporter.record(object, { type: 'Normal', reason, message: 'Node synced successfully' });
    if (labelsLeftOut.length === 0) return;
    const message = `Left out some of the cloud's labels: ${labelsLeftOut.join('; ')}`;
    leader.reporter.record(object, { type: 'Warning', reason: 'LabelsLeftOut', message });
  }

  private report(facts: NodeFacts, progress: Progress, problem: NodeProblem, retryAfterMs?: number): void {
    const { leader } = this;
    const now = leader.clock.now();
    progress.problem = problem;
    progress.postponedSince = retryAfterMs === undefined ? undefined : (progress.postponedSince ?? now);
    if (retryAfterMs && now + retryAfterMs - (progress.postponedSince ?? now) <= QUIET_WAIT_MS) return;
    const [reason, verb] = facts.isInitialized
      ? ['FailedToUpdateNode', 'update']
      : ['FailedToInitializeNode', 'initialize'];
    const message = `Cannot ${verb} the Node: ${problem.message}`;
    leader.reporter.warn(subjectOf(facts.node, reason), { cause: problem.cause, message });
  }
}
