import { type Evidence, judge } from '../../kernel/evidence.js';
import type { Problem } from '../../kernel/reporter.js';
import type { History } from '../instances/instance-memory.js';
import { type NodeFacts, OPT_OUT_LABEL } from '../instances/node-facts.js';
import { isAbsent, LONG_WAIT_MS, type MachineStatus, SHORT_WAIT_MS } from './machine-status.js';

export const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';

export interface LifecycleObservation {
  readonly facts: NodeFacts;
  /** Undefined for a Node that the cloud is not asked about. */
  readonly status: MachineStatus | undefined;
  readonly history: History | undefined;
  /** Set if that many Nodes have been deleted on not-found in the last minute, and no more may be. */
  readonly reachedLimit: number | undefined;
  readonly now: number;
}

export type LifecycleAction =
  | { readonly kind: 'none' | 'taint' | 'untaint' | 'read-lease' }
  | { readonly kind: 'wait'; readonly remainingMs: number }
  | { readonly kind: 'hold'; readonly hold: Problem; readonly reason: string }
  | { readonly kind: 'delete'; readonly evidence: 'terminated' | 'not-found' };

const NONE: LifecycleAction = { kind: 'none' };
const MIN_ANSWERS = 3;
const FAILURES_BEFORE_WARNING = 3;
/** Counted from the question, so that a slow cloud or a paused process cannot make us act on an old answer. */
const ANSWER_LIFE_MS = 60_000;
/** How old a reading of the Lease may be while we wait, and when we delete. */
const LEASE_AGE_MS = { waiting: 20_000, deleting: 5000 };
/** A Node stays Ready for under a minute after its machine has gone. */
const LONGEST_AFTERLIFE_MS = 120_000;

export const hasShutdownTaint = ({ taints }: NodeFacts): boolean =>
  taints.some(({ key }) => key === SHUTDOWN_TAINT);

export function plan(observation: LifecycleObservation): LifecycleAction {
  const { facts, status, history, now } = observation;
  if (facts.isOptedOut || history?.isUnmanaged) return NONE;
  if (facts.isReady) return hasShutdownTaint(facts) ? { kind: 'untaint' } : NONE;
  if (!status) return NONE;
  const { state, failure, lease } = status;
  if (failure && failure.failures >= FAILURES_BEFORE_WARNING) {
    const message = `Cannot tell whether the Node's machine exists: ${failure.message}`;
    return { kind: 'hold', hold: { cause: 'cloud_error', message }, reason: 'FailedToLookUpInstance' };
  }
  const isCurrent = !failure && now - status.askedAt < ANSWER_LIFE_MS;
  if (state === 'stopped') return isCurrent && !hasShutdownTaint(facts) ? { kind: 'taint' } : NONE;
  // Even "terminated" must be said twice.
  if (!isAbsent(state) || status.repeats < 2) return NONE;

  const evidence = evidenceOf(status, observation);
  const ruling = judge(evidence);
  if (state === 'not-found' && isCurrent && !evidence.blindness) {
    const oldestMs = ruling.kind === 'destroy' ? LEASE_AGE_MS.deleting : LEASE_AGE_MS.waiting;
    const isDue =
      !lease || now - lease.readAt >= oldestMs || (lease.readAt < lease.silentAt && lease.silentAt <= now);
    if (isDue) return { kind: 'read-lease' };
  }
  if (ruling.kind === 'destroy') return isCurrent ? { kind: 'delete', evidence: state } : NONE;
  if (ruling.kind === 'wait') return ruling;
  const message = `The Node is not deleted, because ${ruling.hold.message}`;
  return { kind: 'hold', hold: { cause: ruling.hold.cause, message }, reason: 'NodeNotDeleted' };
}

function evidenceOf(status: MachineStatus, { facts, history, reachedLimit }: LifecycleObservation): Evidence {
  const { state, askedAt, blindness, absence, lease, postedAt = -Infinity } = status;
  const foundAt = history?.foundAt ?? -Infinity;
  // A new machine is often invisible. One that was found only by name may have been an earlier one.
  const wasFound = facts.node.providerID !== '' && foundAt > -Infinity;
  // Another controller's look-up may have found the machine in between.
  const since = Math.max(absence?.since ?? askedAt, foundAt);
  const leaseMs = lease ? lease.silentAt - lease.readAt : SHORT_WAIT_MS;
  const absenceMs = since + (wasFound ? SHORT_WAIT_MS : LONG_WAIT_MS) - askedAt;
  const isAlive = (lease?.wasRenewed && leaseMs > 0) || askedAt < postedAt + LONG_WAIT_MS;
  const isInvisible = state === 'not-found' && !wasFound && status.outlivedMs > LONGEST_AFTERLIFE_MS;
  return {
    isPositive: state === 'terminated' && !blindness,
    blindness: blindness ?? (isInvisible ? NEVER_FOUND : undefined),
    life: isAlive ? ALIVE : undefined,
    remainingMs: Math.max(absenceMs, leaseMs, (absence?.answers ?? 0) < MIN_ANSWERS ? 1 : 0),
    limit: reachedLimit === undefined ? undefined : rateLimit(reachedLimit),
  };
}

const NEVER_FOUND: Problem = {
  cause: 'never_found',
  message:
    'the cloud could not find its machine even while it was Ready. If the machine is gone, delete the Node ' +
    `yourself. If it is not this cloud's, give the Node the label ${OPT_OUT_LABEL}`,
};

const ALIVE: Problem = {
  cause: 'alive',
  message:
    "its kubelet still reports, although the cloud cannot find its machine. Check the account and the Node's " +
    `providerID, or give the Node the label ${OPT_OUT_LABEL}`,
};

const rateLimit = (limit: number): Problem => ({
  cause: 'rate_limit',
  message:
    `at most ${limit} Nodes that the cloud cannot find may be deleted in a minute. ` +
    'The flag --max-not-found-deletions sets that limit',
});
