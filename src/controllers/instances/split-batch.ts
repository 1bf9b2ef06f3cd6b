/** `postponed` is for a cloud that asks us to wait. */
export type BatchOutcome = 'answered' | 'threw' | 'slow' | 'postponed';

const MAX_CALLS = 32;
const MAX_PARTS = 8;

function partsOf<Item>(items: readonly Item[]): Item[][] {
  const size = Math.ceil(items.length / MAX_PARTS);
  const count = items.length > 0 ? Math.ceil(items.length / size) : 0;
  return Array.from({ length: count }, (_, index) => items.slice(index * size, (index + 1) * size));
}

/**
 * A cloud may throw or hang for a whole batch because of one Node. This asks again in ever smaller parts, but only
 * once one of the `probes` shows that the cloud works. So a cloud that is down gets hardly more calls.
 */
export async function splitBatch<Item>(
  probes: readonly (readonly Item[])[],
  rest: readonly Item[],
  attempt: (part: readonly Item[]) => Promise<BatchOutcome>,
): Promise<void> {
  if (!(await Promise.all(probes.map(attempt))).includes('answered')) return;
  let calls = probes.length;
  async function narrow(part: readonly Item[]): Promise<void> {
    if (calls++ >= MAX_CALLS) return;
    const outcome = await attempt(part);
    if ((outcome === 'threw' || outcome === 'slow') && part.length > 1)
      await Promise.all(partsOf(part).map(narrow));
  }
  await Promise.all(partsOf(rest).map(narrow));
}
