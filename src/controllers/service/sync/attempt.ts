import type { CloudProvider } from '../../../contract/contract.js';
import { backoffMs } from '../../../util/backoff.js';
import type { Outcome, Verdict } from '../../../util/verdict.js';
import { type Intent, isSameIntent } from '../cache/intent.js';
import type { Settings } from '../../settings.js';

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
  /** In a row, this one included. */
  readonly failures: number;
  /** After `failed` and `pending`. */
  readonly retryAt: number;
  readonly recheckAt: number;
}

export interface Pacing {
  readonly settings: Settings;
  readonly now: number;
  readonly random: () => number;
}

export function retryDelayMs({ settings, random }: Pacing, failures: number): number {
  return backoffMs({ initialMs: settings.minBackoffMs, maxMs: settings.maxBackoffMs }, failures, random);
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
  pacing: Pacing,
): Attempt {
  const { settings, now, random } = pacing;
  const outcome = outcomeOf(call, verdict);
  const earlier = last && isSameIntent(last.intent, intent) ? last.failures : 0;
  const failures = outcome === 'failed' ? earlier + 1 : outcome === 'pending' ? earlier : 0;
  const waitMs =
    verdict.outcome === 'pending' ? verdict.afterMs : retryDelayMs(pacing, Math.max(failures, 1));
  const nextRecheck =
    settings.resyncPeriodMs === 0 ? Infinity : now + settings.resyncPeriodMs * (1 - random() / 5);
  // An update mends no drift, so node churn must not put the re-check off.
  const recheckAt = call.kind === 'update' && last ? last.recheckAt : nextRecheck;
  return {
    operation: call.kind,
    cause: call.cause,
    intent,
    outcome,
    failures,
    retryAt: now + waitMs,
    recheckAt,
  };
}
