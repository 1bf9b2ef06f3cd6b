import type { CloudProvider } from '../../../contract/contract.js';
import { isSameIntent } from '../cache/intent.js';
import { ingressOf } from '../cache/stored.js';
import { readyCondition } from '../status/conditions.js';
import { hasAddress, hasWantedFinalizer, needsCleanup, type Tracked } from '../tracked.js';
import type { Call } from './attempt.js';

export type Action = Call | { readonly kind: 'wait'; readonly until: number };

/** An update that keeps failing may have lost its load balancer, which only an ensure brings back. */
const MAX_UPDATE_FAILURES = 3;

/** It was served before this run began, and nothing says that a user is waiting. */
function looksServed({ facts }: Tracked): boolean {
  const { service, wasEdited } = facts;
  const { status, reason } = readyCondition(service) ?? {};
  const isUp = ingressOf(service).length > 0 && status !== 'False' && reason !== 'Updating';
  return isUp && !wasEdited && hasWantedFinalizer(facts);
}

const isUsersChange = (action: Action): boolean =>
  action.kind !== 'wait' && action.cause === 'user' && !action.isRetry;

function planMainCall(tracked: Tracked, now: number): Action {
  const { facts, progress } = tracked;
  const { last } = progress;
  const isUnedited = last !== undefined && isSameIntent(last.intent, facts.intent);
  const retry = isUnedited && needsCleanup(facts) === (last.operation === 'delete') ? last.retry : undefined;
  if (retry && now < retry.at) return { kind: 'wait', until: retry.at };
  if (needsCleanup(facts)) return { kind: 'delete', cause: 'user', isRetry: retry !== undefined };
  if (facts.wantedFinalizer === undefined) return { kind: 'wait', until: Infinity };
  if (!last) return { kind: 'ensure', cause: looksServed(tracked) ? 'recheck' : 'user' };
  if (!isUnedited || last.operation === 'delete') return { kind: 'ensure', cause: 'user' };

  const { isOutdated } = progress.backends;
  const isRecheckDue = progress.isResyncAsked || now >= last.recheckAt;
  if (retry) {
    const mayUpdate = last.operation === 'update' && retry.failures < MAX_UPDATE_FAILURES && !isRecheckDue;
    return {
      kind: mayUpdate ? 'update' : 'ensure',
      cause: isOutdated && last.cause === 'recheck' ? 'backends' : last.cause,
      isRetry: true,
    };
  }
  if (last.outcome === 'done' && isOutdated)
    return { kind: isRecheckDue ? 'ensure' : 'update', cause: 'backends' };
  return isRecheckDue ? { kind: 'ensure', cause: 'recheck' } : { kind: 'wait', until: last.recheckAt };
}

/** The backends are behind, and the main calls will not mend that soon. */
function needsUpdateDuringFailure(tracked: Tracked, hasUpdate: boolean): boolean {
  const { facts, progress } = tracked;
  const { last, backends } = progress;
  if (!last || !backends.isBehind || facts.claims.size === 0 || needsCleanup(facts)) return false;
  // A careless update might create what was refused.
  if (!hasAddress(tracked)) return false;
  if (!hasUpdate) return progress.acceptedBeforeRefusal !== undefined;
  return last.outcome === 'invalid' || (last.operation === 'ensure' && last.retry !== undefined);
}

/** What to do next about one Service. Watch events only lead here; they decide nothing themselves. */
export function plan(tracked: Tracked, provider: CloudProvider, now: number): Action {
  const main = planMainCall(tracked, now);
  if (provider.updatesDuringFailure === false || isUsersChange(main)) return main;
  if (!needsUpdateDuringFailure(tracked, provider.updateLoadBalancer !== undefined)) return main;
  const earlier = tracked.progress.updateDuringFailure;
  const notBefore = earlier?.retry?.at ?? -Infinity;
  if (now < notBefore)
    return main.kind === 'wait' ? { kind: 'wait', until: Math.min(main.until, notBefore) } : main;
  // When both are due they take turns, so that neither can starve the other.
  if (main.kind !== 'wait' && earlier?.isLatest) return main;
  return { kind: 'update', cause: 'backends', isDuringFailure: true };
}

/** A user has made a change that no call has answered yet. */
export function userWaits(tracked: Tracked, now: number): boolean {
  const { running } = tracked.progress;
  if (!running) return isUsersChange(planMainCall(tracked, now));
  if (running.isOverdue) return false;
  return isUsersChange(running.call) || !isSameIntent(running.intent, tracked.facts.intent);
}
