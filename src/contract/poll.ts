import { sleep, systemClock } from '../util/clock.js';
import { RetryAfterError } from './errors.js';

const FIRST_WAIT_MS = 100;

/**
 * Calls `check` until it gives something other than undefined, null or false, and returns that. An error from
 * `check` ends the polling. So does the signal, with its reason.
 */
export async function pollUntil<Result>(
  check: () => Result | Promise<Result>,
  options: {
    /** The signal of the call. */
    readonly signal: AbortSignal;
    /** The waits double from 100 ms up to this. Default 2 seconds. */
    readonly intervalMs?: number;
    /** After this long it throws a RetryAfterError, which frees the worker. Default: it polls until the signal. */
    readonly timeoutMs?: number;
    /** For the message of that error: "still waiting for …". */
    readonly what?: string;
  },
): Promise<Exclude<Result, undefined | null | false>> {
  const { signal, intervalMs = 2000, timeoutMs = Infinity, what = 'the cloud' } = options;
  for (const [name, ms] of Object.entries({ intervalMs, timeoutMs }))
    if (!(ms > 0)) throw new RangeError(`pollUntil: ${name} must be above 0, and is ${ms}`);
  const deadline = systemClock.now() + timeoutMs;
  for (let waitMs = FIRST_WAIT_MS; ; waitMs *= 2) {
    signal.throwIfAborted();
    const result = await check();
    if (result !== undefined && result !== null && result !== false)
      return result as Exclude<Result, undefined | null | false>;
    const leftMs = deadline - systemClock.now();
    if (leftMs <= 0) throw new RetryAfterError(`still waiting for ${what}`, { afterMs: intervalMs });
    await sleep(systemClock, Math.min(waitMs, intervalMs, leftMs), signal);
  }
}
