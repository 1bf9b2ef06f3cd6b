import type { Route } from '../../contract/cloud.js';
import { type Evidence, judge, type Ruling } from '../../kernel/evidence.js';
import type { Problem } from '../../kernel/reporter.js';
import type { RouteObservation, TargetStatus } from './observation.js';
import { describeRoute } from './target.js';

export interface UnclaimedRoute {
  readonly route: Route;
  readonly ruling: Ruling;
  /** The cloud should be asked about its machine now. */
  readonly needsLookUp: boolean;
  readonly judgeAgainAt: number;
}

/** Lets a Node register again, and a machine that the cloud has lost sight of come back. */
const WAIT_MS = 30_000;
const ANSWER_LIFE_MS = 60_000;

/** Whether a route to a range that no Node has may go. */
export function judgeUnclaimed(route: Route, observed: RouteObservation): UnclaimedRoute {
  const { now } = observed;
  const judged = (evidence: Evidence, needsLookUp = false, againAt = Infinity): UnclaimedRoute => ({
    route,
    ruling: judge(evidence),
    needsLookUp,
    judgeAgainAt: againAt > now ? againAt : Infinity,
  });
  if (route.blackhole) return judged({ isPositive: true, remainingMs: 0 });
  const target = observed.targetOf(route);
  const departure = observed.departureAt(route);
  const isUnmanaged = typeof target === 'object' && target.answer.state === 'unmanaged';
  if (departure?.isWatched && !isUnmanaged) {
    const dueAt = departure.goneAt + WAIT_MS;
    const isAnswered = typeof target === 'object' && target.askedAt >= departure.goneAt;
    const evidence = { isPositive: isAnswered && isGone(target), remainingMs: dueAt - now };
    return judged(evidence, now < dueAt && !isAnswered && target !== 'unaskable', dueAt);
  }
  if (target === 'unaskable') {
    const why = 'the cloud cannot be asked whether that machine exists';
    return judged({ blindness: held(route, 'unconfirmed', why), remainingMs: WAIT_MS });
  }
  if (target === 'unasked') return judged({ remainingMs: WAIT_MS }, true);
  const evidence = evidenceOf(route, target);
  const ruling = judge(evidence);
  const askAt =
    ruling.kind === 'wait' ? target.askedAt + ruling.remainingMs : target.answeredAt + ANSWER_LIFE_MS;
  // Nothing goes on an old answer.
  const isStale = ruling.kind === 'destroy' && askAt <= now;
  return judged(isStale ? { remainingMs: WAIT_MS } : evidence, askAt <= now, askAt);
}

const isGone = ({ answer, canSee }: TargetStatus): boolean =>
  answer.state === 'terminated' || (answer.state === 'not-found' && canSee);

function evidenceOf(route: Route, target: TargetStatus): Evidence {
  const { answer, askedAt, since, repeats } = target;
  const remainingMs = since + WAIT_MS - askedAt;
  // Even "terminated" must be said twice.
  if (answer.state === 'terminated') return { isPositive: repeats > 1, remainingMs: 1 };
  if (isGone(target)) return { remainingMs };
  if (answer.state === 'unknown')
    return {
      remainingMs,
      blindness: held(route, 'cloud_error', `its machine cannot be looked up: ${answer.message}`),
    };
  if (answer.state === 'not-found')
    return {
      remainingMs,
      blindness: held(route, 'unconfirmed', 'the cloud finds neither that machine nor that of any Node'),
    };
  return {
    remainingMs,
    life: held(
      route,
      'alive',
      "that machine exists. It may be another cluster's, or a restore of etcd may have lost its Node",
    ),
  };
}

const held = (route: Route, cause: string, why: string): Problem => ({
  cause,
  message:
    `No Node has this range, but its route to ${describeRoute(route)} stays, because ${why}. ` +
    'If no pod uses the range, delete the route yourself',
});
