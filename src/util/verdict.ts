import { causeChain, describeError, errorDetails } from './error-text.js';

/** A provider call that did not succeed. */
export type Failure = {
  readonly message: string;
  /** Log fields for an unexpected throw, such as its stack. */
  readonly details?: object;
} & (
  | { readonly outcome: 'failed' | 'invalid' | 'elsewhere'; readonly afterMs?: undefined }
  /** With `isThrottled`, the wait holds for the whole account. */
  | { readonly outcome: 'pending'; readonly afterMs: number; readonly isThrottled?: boolean }
);

/** How a provider call ended. */
export type Verdict = { readonly outcome: 'done' } | Failure;

export type Outcome = Verdict['outcome'];

const LONGEST_RETRY_AFTER_MS = 24 * 3_600_000;
const LONGEST_THROTTLE_MS = 3_600_000;

/** Goes by `code` along the cause chain, so that wrapping and a second copy of the package both work. */
export function verdictOn(error: unknown): Failure {
  const message = describeError(error);
  try {
    for (const link of causeChain(error)) {
      const { code, afterMs, scope } = (link ?? {}) as Record<string, unknown>;
      if (code === 'KUBE_CCM_INVALID_SERVICE') return { outcome: 'invalid', message };
      if (code === 'KUBE_CCM_IMPLEMENTED_ELSEWHERE') return { outcome: 'elsewhere', message };
      // A wait that is zero or no number would spin, so it counts as a plain failure and backs off.
      if (code === 'KUBE_CCM_RETRY_AFTER' && typeof afterMs === 'number' && afterMs > 0) {
        const isThrottled = scope === 'provider';
        const longestMs = isThrottled ? LONGEST_THROTTLE_MS : LONGEST_RETRY_AFTER_MS;
        return { outcome: 'pending', message, afterMs: Math.min(afterMs, longestMs), isThrottled };
      }
    }
  } catch {
    // A getter threw.
  }
  return { outcome: 'failed', message, details: errorDetails(error) };
}
