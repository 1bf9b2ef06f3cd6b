import { publishable } from '../../../util/error-text.js';
import type { Nodes } from '../nodes/node-snapshot.js';
import { hasAddress, needsCleanup, type Tracked } from '../tracked.js';
import {
  conditionOf,
  type Degradation,
  DEGRADED_CONDITION,
  type DesiredStatus,
  isUp,
  NO_NODES,
  PROVISIONING,
  type Readiness,
  readyCondition,
  STALE_BACKENDS,
} from './conditions.js';

/** Shorter waits are not worth a write. */
const USER_PATIENCE_MS = 2000;
const BACKEND_PATIENCE_MS = 60_000;

/** What the status depends on besides the Service's own record. */
export interface Surroundings {
  readonly now: number;
  /** What keeps a call that is due from starting, other than the lack of a free worker. */
  obstacle(tracked: Tracked): string | undefined;
  /** Undefined if traffic can reach one of these nodes. */
  whyNoNodes(nodes: Nodes): string | undefined;
}

/** What to tell a user who has waited too long for the first answer to a change. */
function readinessWhileUserWaits(tracked: Tracked, around: Surroundings): Readiness | undefined {
  const { facts, progress } = tracked;
  const { running } = progress;
  const before = progress.status?.readiness ?? readyCondition(facts.service);
  const reason = hasAddress(tracked) && (!before || isUp(before)) ? 'Updating' : 'Provisioning';
  if (!running) return { reason, message: `Waiting for ${around.obstacle(tracked) ?? 'a free worker'}` };
  // The call has begun. Most calls end quickly, so reporting that at once would only double the writes.
  if (around.now < running.since + USER_PATIENCE_MS) return undefined;
  if (needsCleanup(facts)) return { reason, message: 'The load balancer is being deleted' };
  return hasAddress(tracked) ? { reason, message: 'An edit is being applied' } : PROVISIONING;
}

function staleAt(tracked: Tracked): number {
  const { behindSince, applied } = tracked.progress.backends;
  if (behindSince === undefined || !hasAddress(tracked)) return Infinity;
  // What the last leader found still holds until a call succeeds.
  const wasStale =
    !applied && conditionOf(tracked.facts.service, DEGRADED_CONDITION)?.reason === STALE_BACKENDS;
  return behindSince + (wasStale ? 0 : BACKEND_PATIENCE_MS);
}

function staleness(tracked: Tracked, around: Surroundings): Degradation {
  const { problem, running, backends } = tracked.progress;
  const waiting = (): string => `waiting for ${around.obstacle(tracked) ?? 'a free worker'}`;
  const cause = problem ?? (running ? 'a call to the provider has not returned' : waiting());
  const state = backends.applied
    ? 'The backends have been behind the cluster for over a minute'
    : 'The backends could not be set since this leader started';
  return { reason: STALE_BACKENDS, message: `${state}: ${cause}` };
}

function degradationOf(tracked: Tracked, around: Surroundings): Degradation | null | undefined {
  const { backends, warnings, last } = tracked.progress;
  const { applied, isBehind } = backends;
  const causes: Degradation[] = [];
  if (around.now >= staleAt(tracked)) causes.push(staleness(tracked, around));
  const lack =
    applied && !applied.slices && !isBehind && hasAddress(tracked) && around.whyNoNodes(applied.nodes);
  if (lack) causes.push({ reason: NO_NODES, message: `The load balancer has no nodes: ${lack}` });
  causes.push(...(warnings.ensure ?? []), ...(warnings.update ?? []));
  const [first] = causes;
  // Before its first call, a new leader knows less than the condition says.
  if (!first) return last ? null : undefined;
  const messages = new Set(causes.map(({ message }) => message));
  return { reason: first.reason, message: publishable([...messages].join('; ')) };
}

/** What the Service's status should say now. Undefined while we have nothing to say. */
export function desiredStatus(tracked: Tracked, around: Surroundings): DesiredStatus | undefined {
  const { facts, progress } = tracked;
  const { status, userWaitsSince = Infinity, isCleaningUp } = progress;
  if (status?.readiness === null) return { readiness: null, degradation: null };
  const isLate = around.now >= userWaitsSince + USER_PATIENCE_MS;
  const readiness = isLate ? readinessWhileUserWaits(tracked, around) : status?.readiness;
  if (needsCleanup(facts)) return isLate || isCleaningUp ? { readiness } : undefined;
  const degradation = degradationOf(tracked, around);
  return status || readiness || degradation
    ? { ingress: status?.ingress, readiness, degradation }
    : undefined;
}

/** When the desired status changes next, if nothing happens but that time passes. */
export function nextStatusChangeAt(tracked: Tracked, now: number): number {
  const { userWaitsSince = Infinity, running } = tracked.progress;
  const callIsSlowAt = running && userWaitsSince !== Infinity ? running.since + USER_PATIENCE_MS : Infinity;
  return Math.min(
    ...[userWaitsSince + USER_PATIENCE_MS, callIsSlowAt, staleAt(tracked)].filter((at) => at > now),
  );
}
