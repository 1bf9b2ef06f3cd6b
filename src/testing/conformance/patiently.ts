import { setTimeout as delay } from 'node:timers/promises';
import { unlessAborted } from '../../util/clock.js';
import { verdictOn } from '../../util/verdict.js';

const FIRST_POLL_MS = 10;
const LONGEST_POLL_MS = 200;

/** Repeats a call for as long as it asks for a retry, but sooner than it asks. */
export async function patiently<Result>(
  operation: string,
  call: (signal: AbortSignal) => Promise<Result>,
  timeoutMs = 60_000,
): Promise<Result> {
  const deadline = new AbortController();
  const timer = setTimeout(
    () => deadline.abort(new Error(`${operation} did not finish in ${timeoutMs} ms`)),
    timeoutMs,
  );
  try {
    for (let pollMs = FIRST_POLL_MS; ; pollMs *= 2) {
      try {
        return await unlessAborted(call(deadline.signal), deadline.signal);
      } catch (error) {
        const verdict = verdictOn(error);
        if (deadline.signal.aborted) throw error;
        if (verdict.outcome !== 'pending')
          throw new Error(`${operation} threw: ${verdict.message}`, { cause: error });
        await unlessAborted(delay(Math.min(verdict.afterMs, pollMs, LONGEST_POLL_MS)), deadline.signal);
      }
    }
  } finally {
    clearTimeout(timer);
  }
}
