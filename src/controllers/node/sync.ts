import { UNINITIALIZED_TAINT } from '../../kube/node.js';
import type { Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { SyncQueue } from '../../kernel/sync-queue.js';
import { describeError } from '../../util/error-text.js';
import { type Answer, isMachine, type Machine } from '../instances/answer.js';
import type { InstanceMemory } from '../instances/instance-memory.js';
import type { Lookups } from '../instances/lookups.js';
import { NodeReporter } from '../instances/node-reporter.js';
import { keepsChanging, MAX_WRITE_ATTEMPTS, NodeWriter } from '../instances/node-writer.js';
import { retryDelayMs } from '../instances/retry.js';
import { formatAddresses } from './addresses.js';
import {
  factsOf,
  type NodeFacts,
  type NodeProblem,
  type Progress,
  type TrackedNode,
  type TrackedNodes,
} from './cache.js';
import { labelRepairs, staleLabels } from './labels.js';
import type { NodeMetrics } from './metrics.js';
import { nextTask, nextWrite, problemWith, type Task } from './plan.js';
import type { Settings } from '../settings.js';

export interface NodeSyncParts {
  readonly nodes: TrackedNodes;
  readonly memory: InstanceMemory;
  readonly lookups: Lookups;
  readonly metrics: NodeMetrics;
  readonly settings: Settings;
  readonly leader: LeaderContext;
  readonly kernel: Kernel;
}

/** No pod can start on a Node that waits, so its retries stay frequent. */
const LONGEST_RETRY_MS = 30_000;
/** If the watch has not shown a write by then, the work is done again. */
const WATCH_LAG_MS = 30_000;
/** A cloud may put a new Node off for this long before that is worth a Warning. */
const QUIET_WAIT_MS = 60_000;
const IDLE: Task = { kind: 'wait', until: Infinity };
const READD_TAINT = `Add the taint ${UNINITIALIZED_TAINT} to have the Node initialized again`;

/** Carries out the plans for all Nodes. */
export class NodeSync {
  private readonly queue: SyncQueue;
  private readonly writer: NodeWriter;
  private readonly reporter: NodeReporter;

  constructor(private readonly parts: NodeSyncParts) {
    const { leader, kernel, settings, metrics } = parts;
    this.writer = new NodeWriter(leader.api);
    this.reporter = new NodeReporter(leader, kernel);
    this.queue = leader.queue({
      noun: 'Nodes',
      concurrency: settings.concurrentNodeSyncs,
      metrics: metrics.queue,
      due: (name) => {
        const task = this.taskOf(parts.nodes.byName.get(name));
        return task.kind === 'wait' ? task.until : task.priority;
      },
      work: (name) => this.work(name),
    });
  }

  wake(name: string): void {
    this.queue.wake(name);
  }

  /** All at once, so that the batches are full. A Node that waits for a retry keeps waiting. */
  refreshAll(): void {
    for (const [name, { progress }] of this.parts.nodes.byName) {
      if (progress.lookUpAt === Infinity && !progress.isAsking && !progress.machine)
        progress.lookUpAt = -Infinity;
      this.wake(name);
    }
  }

  private get now(): number {
    return this.parts.kernel.clock.now();
  }

  private taskOf(tracked: TrackedNode | undefined): Task {
    return tracked ? nextTask(tracked, this.now) : IDLE;
  }

  private async work(name: string): Promise<void> {
    const { nodes, leader } = this.parts;
    leader.events.holdBack(this.queue.depth > 0);
    const tracked = nodes.byName.get(name);
    if (!tracked) return;
    const task = this.taskOf(tracked);
    // A worker that waited for the cloud would keep batches as small as the number of workers.
    if (task.kind === 'look-up') void this.lookUp(tracked);
    else if (task.kind === 'write') await this.write(tracked, task.machine);
    else if (task.kind === 'repair-labels') await this.repairLabels(tracked);
  }

  private async lookUp(tracked: TrackedNode): Promise<void> {
    const { facts, progress } = tracked;
    const { name } = facts.node;
    Object.assign(progress, { isAsking: true, lookUpAt: Infinity });
    // A cached answer could be about an earlier machine of that name.
    const answer = await this.parts.lookups.ask(facts.node, { fresh: !facts.isInitialized });
    progress.isAsking = false;
    if (this.parts.nodes.byName.get(name)?.progress !== progress) return;
    this.take(tracked, answer);
    this.wake(name);
  }

  private take(tracked: TrackedNode, answer: Answer): void {
    const { facts, progress } = tracked;
    if (answer.state !== 'unknown') {
      progress.putOffSince = undefined;
      this.parts.nodes.offer(tracked, isMachine(answer) ? answer : undefined);
    }
    if (isMachine(answer)) progress.machine = answer;
    else if (answer.state === 'unmanaged') Object.assign(progress, { failures: 0, problem: undefined });
    else if (answer.state === 'unknown' && answer.retryAfterMs !== undefined) {
      progress.problem = problemWith(facts, answer);
      progress.lookUpAt = this.now + answer.retryAfterMs;
      progress.putOffSince ??= this.now;
      if (!facts.isInitialized && progress.lookUpAt - progress.putOffSince > QUIET_WAIT_MS)
        this.warn(facts, progress, progress.problem);
    } else if (!facts.isInitialized) this.fail(facts, progress, problemWith(facts, answer));
  }

  private async write(tracked: TrackedNode, machine: Machine): Promise<void> {
    const { facts, progress } = tracked;
    let problem: NodeProblem | undefined;
    try {
      problem = await this.bringInLine(tracked, machine);
    } catch (error) {
      problem = { cause: 'write_failed', message: describeError(error) };
    }
    progress.machine = undefined;
    if (problem) return this.fail(facts, progress, problem);
    Object.assign(progress, { failures: 0, problem: undefined });
    if (facts.isInitialized) this.reportWhatStays(tracked, machine);
    else progress.lookUpAt = this.now + WATCH_LAG_MS;
  }

  /** Plans again from the answer to each write, so it does not depend on the watch keeping up. */
  private async bringInLine(tracked: TrackedNode, machine: Machine): Promise<NodeProblem | undefined> {
    const { nodes, kernel } = this.parts;
    let { facts } = tracked;
    const { node, isInitialized: isRefresh } = facts;
    for (let attempt = 0; attempt < MAX_WRITE_ATTEMPTS; attempt++) {
      const write = nextWrite(facts, machine, nodes.rivalOf(tracked));
      // The answer of a refresh may have come from a cache, so it initializes nothing.
      if (write.kind === 'none' || (isRefresh && !facts.isInitialized)) return undefined;
      if (write.kind === 'refuse') return write.problem;
      if (write.kind === 'set-addresses') {
        const { node: stored } = await this.writer.setAddresses(facts.node, write.addresses);
        if (!stored) return undefined;
        facts = factsOf(stored);
        const addresses = formatAddresses(facts.node.addresses);
        if (isRefresh) kernel.log.info({ node: node.name, addresses }, "Updated a Node's addresses");
        continue;
      }
      const result = await this.writer.edit({ ...node, resourceVersion: facts.resourceVersion }, write.edit);
      if (!result.node) return undefined;
      facts = factsOf(result.node);
      if (result.isApplied && facts.isInitialized) return void this.announce(facts, write.labelsLeftOut);
    }
    throw keepsChanging();
  }

  private announce({ node, creationTimestamp }: NodeFacts, labelsLeftOut: readonly string[]): void {
    this.parts.metrics.initialized(creationTimestamp, this.parts.kernel.clock.date());
    this.reporter.record(node, { type: 'Normal', reason: 'Synced', message: 'Node synced successfully' });
    if (labelsLeftOut.length === 0) return;
    const message = `Left out some of the cloud's labels: ${labelsLeftOut.join('; ')}`;
    this.reporter.record(node, { type: 'Warning', reason: 'LabelsLeftOut', message });
  }

  /** A refresh writes only addresses. Whatever else is out of date is for a person to decide. */
  private reportWhatStays(tracked: TrackedNode, machine: Machine): void {
    const { node } = tracked.facts;
    const stale = staleLabels(machine, node.labels);
    if (node.providerID === '')
      stale.unshift(`it has no providerID, and the cloud offers ${machine.providerID}`);
    if (stale.length === 0) return;
    const message = `The Node differs from its machine: ${stale.join('; ')}. ${READD_TAINT}`;
    this.reporter.warn(node, tracked, 'NodeOutOfDate', { cause: 'stale', message });
  }

  private async repairLabels(tracked: TrackedNode): Promise<void> {
    const { node, resourceVersion } = tracked.facts;
    tracked.repairAt = this.now + WATCH_LAG_MS;
    if (this.parts.memory.isUnmanaged(node)) return;
    try {
      let result = await this.writer.edit(
        { ...node, resourceVersion },
        { labels: labelRepairs(node.labels) },
      );
      for (let attempt = 1; result.node && !result.isApplied && attempt < MAX_WRITE_ATTEMPTS; attempt++) {
        const { metadata } = result.node;
        const labels = labelRepairs(metadata.labels ?? {});
        if (!labels) return;
        result = await this.writer.edit(metadata, { labels });
      }
    } catch (error) {
      const message = `Cannot copy the Node's beta labels to their successors: ${describeError(error)}`;
      this.reporter.warn(node, tracked, 'FailedToUpdateNode', { cause: 'write_failed', message });
    }
  }

  private fail(facts: NodeFacts, progress: Progress, problem: NodeProblem): void {
    const { settings, metrics } = this.parts;
    const longestMs = facts.isInitialized ? settings.nodeStatusUpdateFrequencyMs : LONGEST_RETRY_MS;
    const policy = { initialMs: settings.minBackoffMs, maxMs: Math.min(settings.maxBackoffMs, longestMs) };
    progress.problem = problem;
    progress.lookUpAt = this.now + retryDelayMs(policy, ++progress.failures);
    metrics.queue.retries.inc();
    this.warn(facts, progress, problem);
  }

  private warn({ node, isInitialized }: NodeFacts, progress: Progress, problem: NodeProblem): void {
    const [reason, action] = isInitialized
      ? ['FailedToUpdateNode', "update the Node's addresses"]
      : ['FailedToInitializeNode', 'initialize the Node'];
    this.reporter.warn(node, progress, reason, {
      ...problem,
      message: `Cannot ${action}: ${problem.message}`,
    });
  }
}
