import { backoffMs, type BackoffPolicy } from '../../util/backoff.js';

/** Without jitter, so that the Nodes of a batch that failed are asked about in one batch again. */
export const retryDelayMs = (policy: BackoffPolicy, failures: number): number =>
  backoffMs(policy, failures, () => 0);
