import type { LeaderContext } from '../../kernel/leader-context.js';
import { DONE, type ReconcileQueue, type Result } from '../../kernel/reconcile-queue.js';
import { timestamp } from '../../kube/stored.js';
import { describeError, publishable } from '../../util/error-text.js';
import { NETWORK_CONDITION, type NodeFacts, type NodeView, subjectOf } from '../instances/node-facts.js';
import { isOutdated, NodeWriter } from '../instances/node-writer.js';
import {
  conditionToWrite,
  describeUnrouted,
  type NodeRouteStatus,
  ROUTED_REASON,
  UNROUTED_REASON,
} from './node-status.js';

const CONCURRENCY = 32;
/** A Node that has no route yet may wait this long for one before that is worth a Warning. */
const QUIET_WAIT_MS = 30_000;
/** Two writers that each answered the other at once would never stop. */
const CONTESTED_REST_MS = 300_000;
const REASON = 'FailedToCreateRoute';

/** Keeps each Node's NetworkUnavailable condition, and says why a Node has no route. */
export class Conditions {
  private readonly queue: ReconcileQueue;
  private readonly writer: NodeWriter;
  /** Both by Node name. */
  private readonly written = new Map<string, { readonly status: string; readonly at: number }>();
  private readonly pendingSince = new Map<string, number>();

  constructor(
    private readonly nodes: NodeView,
    /** One for each of its pod ranges. */
    private readonly statusesOf: (facts: NodeFacts) => NodeRouteStatus[],
    private readonly leader: LeaderContext,
  ) {
    this.writer = new NodeWriter(leader.api, nodes);
    this.queue = leader.reconcileQueue({
      noun: 'conditions',
      concurrency: CONCURRENCY,
      reconcile: (name) => this.write(name),
    });
    leader.every(QUIET_WAIT_MS / 2, () => {
      for (const name of this.pendingSince.keys()) this.review(nodes.get(name) as NodeFacts);
    });
  }

  review(facts: NodeFacts): void {
    const { statusesOf, leader } = this;
    const { node, network } = facts;
    const statuses = statusesOf(facts);
    if (conditionToWrite(facts, statuses)) this.queue.add(node.name);
    const now = leader.clock.now();
    const since = this.pendingSince.get(node.name) ?? now;
    // A Node that has had its routes is not worth a Warning merely because they cannot be checked.
    const isPending = statuses.some(
      (status) => status.kind === 'pending' && (status.awaitsCall || network?.status !== 'False'),
    );
    if (isPending) this.pendingSince.set(node.name, since);
    else this.pendingSince.delete(node.name);

    const isOverdue = isPending && now - since >= QUIET_WAIT_MS;
    const message = describeUnrouted(facts, statuses, ({ kind, isPostponed }) =>
      kind === 'pending' ? isOverdue : !isPostponed,
    );
    const isHeld = message !== '' && statuses.some(({ kind }) => kind === 'unproven');
    const subject = subjectOf(node, REASON);
    const doubt =
      'The Node stays schedulable, because the cloud seems not to see this cluster. Check the account and the region';
    leader.reporter.hold(
      node.name,
      isHeld ? { cause: 'cloud_blind', message: `${message}. ${doubt}` } : undefined,
      subject,
    );
    if (message !== '' && !isHeld)
      leader.reporter.warn(subject, { cause: isOverdue ? 'pending' : 'failed', message });
  }

  forget(name: string): void {
    this.written.delete(name);
    this.pendingSince.delete(name);
    this.queue.forget(name);
    this.leader.reporter.hold(name, undefined);
  }

  private async write(name: string): Promise<Result> {
    const { nodes, statusesOf, leader } = this;
    const { clock, log } = leader;
    const facts = nodes.get(name);
    const condition = facts && conditionToWrite(facts, statusesOf(facts));
    if (!condition) return DONE;
    const last = this.written.get(name);
    const isOurs = [ROUTED_REASON, UNROUTED_REASON].includes(facts.network?.reason ?? ROUTED_REASON);
    const restMs =
      !isOurs && last?.status === condition.status ? last.at + CONTESTED_REST_MS - clock.now() : 0;
    // The next list of routes brings the Node here again.
    if (restMs > 0) return DONE;
    const now = timestamp(clock.date());
    const times = { lastHeartbeatTime: now, lastTransitionTime: now };
    const conditions = [
      { type: NETWORK_CONDITION, ...condition, message: publishable(condition.message), ...times },
    ];
    try {
      await this.writer.patchStatus(facts.node, { conditions });
      if (nodes.get(name)?.node.uid === facts.node.uid)
        this.written.set(name, { status: condition.status, at: clock.now() });
      return DONE;
    } catch (error) {
      // If the Node has gone, or is a namesake now, the watch will say so.
      const level = isOutdated(error) || leader.stopping.aborted ? 'debug' : 'error';
      log[level]({ node: name, error: describeError(error) }, `Could not write ${NETWORK_CONDITION}`);
      return { kind: 'failed' };
    }
  }
}
