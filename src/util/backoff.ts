export interface BackoffPolicy {
  readonly initialMs: number;
  readonly maxMs: number;
}

/** Doubles with each failure in a row. Jitter takes up to a fifth off, so the maximum is never passed. */
export function backoffMs(policy: BackoffPolicy, failures: number, random: () => number): number {
  const full = Math.min(policy.initialMs * 2 ** (failures - 1), policy.maxMs);
  return Math.ceil(full * (1 - random() / 5));
}
