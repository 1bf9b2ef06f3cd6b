import { backoffMs, type BackoffPolicy } from '../util/backoff.js';

/** A run of failures of one piece of work. Times are on the clock. */
export interface Retry {
  /** A wait that the cloud asked for is no failure. */
  readonly failures: number;
  readonly failedAt: number;
  /** No attempt before this time. */
  readonly at: number;
  /** The cloud asked for this wait, so nothing ends it early. */
  readonly isRequested: boolean;
}

export interface RetryOptions {
  readonly now: number;
  readonly policy: BackoffPolicy;
  /** The wait that the cloud asked for. */
  readonly afterMs?: number | undefined;
  /** Without it there is no jitter, so work that failed in one batch is tried again in one batch. */
  readonly random?: () => number;
}

export function nextRetry(last: Retry | undefined, options: RetryOptions): Retry {
  const { now, policy, afterMs, random = () => 0 } = options;
  const isRequested = afterMs !== undefined;
  const failures = (last?.failures ?? 0) + Number(!isRequested);
  return { failures, failedAt: now, at: now + (afterMs ?? backoffMs(policy, failures, random)), isRequested };
}

/** Backoff ends with its cause. `restMs` must still pass after the failure. */
export function cutShort(retry: Retry, restMs = 0): Retry {
  return retry.isRequested ? retry : { ...retry, at: Math.min(retry.at, retry.failedAt + restMs) };
}

export const policyOf = (settings: { minBackoffMs: number; maxBackoffMs: number }): BackoffPolicy => ({
  initialMs: settings.minBackoffMs,
  maxMs: settings.maxBackoffMs,
});
