import type { CloudNode } from '../../contract/cloud.js';

/** `give-up` is for a cloud that is slow or asks us to wait. */
export type Attempt = 'answered' | 'threw' | 'give-up';

export interface FailedBatch {
  /** The cloud answered when it was last asked about these, or it was never asked. */
  readonly trusted: readonly CloudNode[];
  readonly doubted: readonly CloudNode[];
  /** Differs from one batch to the next, so that the same Nodes do not always go first. */
  readonly turn: number;
}

const MAX_CALLS = 32;

/**
 * A cloud may throw for a whole batch because of one Node. This asks again in ever smaller parts, but only once a first
 * part shows that the cloud works. So a cloud that is down gets one more call.
 */
export async function salvage(
  { trusted, doubted, turn }: FailedBatch,
  attempt: (nodes: readonly CloudNode[]) => Promise<Attempt>,
): Promise<void> {
  if (doubted.length === 0 || trusted.length + doubted.length === 1) return;
  const start = turn % doubted.length;
  const rest = [...doubted.slice(start), ...doubted.slice(0, start)];
  if ((await attempt(trusted.length > 0 ? trusted : rest.splice(0, 1))) !== 'answered') return;
  const parts = [rest];
  for (let calls = 1; calls < MAX_CALLS; calls++) {
    const part = parts.shift();
    if (!part) return;
    const result = await attempt(part);
    if (result === 'give-up') return;
    const half = Math.floor(part.length / 2);
    if (result === 'threw' && half > 0) parts.push(part.slice(0, half), part.slice(half));
  }
}
