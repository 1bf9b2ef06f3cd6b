import type { CloudProvider } from '../../../contract/contract.js';
import type { LeaderContext } from '../../../kernel/leader-context.js';
import type { Retry } from '../../../kernel/retry.js';
import type { Outcome, Verdict } from '../../../util/verdict.js';
import type { Settings } from '../../settings.js';
import { type Intent, isSameIntent } from '../cache/intent.js';

export type Operation = 'ensure' | 'update' | 'delete';

/** Why a sync runs. A retry keeps the cause of the attempt that failed. */
export type Cause = 'user' | 'backends' | 'recheck';

export interface Call {
  readonly kind: Operation;
  readonly cause: Cause;
  /** It tries again what the last call could not do. */
  readonly isRetry?: boolean;
  /** An update that keeps the backends right while ensure does not succeed. It is retried on its own. */
  readonly isDuringFailure?: boolean;
}

/** Whether the call goes to the provider's ensure. That also stands in for an update that the provider lacks. */
export const mayCreate = ({ kind }: Call, provider: CloudProvider): boolean =>
  kind === 'ensure' || (kind === 'update' && !provider.updateLoadBalancer);

/** One call to the provider, once it has settled. */
export interface Attempt {
  readonly operation: Operation;
  readonly cause: Cause;
  readonly intent: Intent;
  readonly outcome: Outcome;
  /** After `failed` and `pending`. */
  readonly retry: Retry | undefined;
  readonly recheckAt: number;
}

export interface Pacing {
  readonly settings: Settings;
  readonly leader: LeaderContext;
}

function outcomeOf({ kind, isDuringFailure }: Call, { outcome }: Verdict): Outcome {
  // A delete, or an update during a failure, cannot wait for an edit. So it is retried whatever the error.
  if (outcome === 'invalid' && (kind === 'delete' || isDuringFailure)) return 'failed';
  return outcome === 'elsewhere' && isDuringFailure ? 'failed' : outcome;
}

/** Remembers how a call ended, and when the next one is due. */
export function recordAttempt(
  last: Attempt | undefined,
  { call, intent, verdict }: { readonly call: Call; readonly intent: Intent; readonly verdict: Verdict },
  { settings, leader }: Pacing,
): Attempt {
  const now = leader.clock.now();
  const outcome = outcomeOf(call, verdict);
  const earlier = last && isSameIntent(last.intent, intent) ? last.retry : undefined;
  const isRetried = verdict.outcome !== 'done' && (outcome === 'failed' || outcome === 'pending');
  const retry = isRetried ? leader.nextRetry(earlier, verdict.afterMs) : undefined;
  const nextRecheck = now + (settings.resyncPeriodMs || Infinity) * (1 - leader.random() / 5);
  // An update mends no drift, so node churn must not put the re-check off.
  const recheckAt = call.kind === 'update' && last ? last.recheckAt : nextRecheck;
  return { operation: call.kind, cause: call.cause, intent, outcome, retry, recheckAt };
}
