export type CancelTimer = () => void;

/** All waiting goes through a clock, so that tests can run hours in milliseconds. */
export interface Clock {
  /** Milliseconds that never run backwards. Only differences mean anything. */
  now(): number;
  /** Wall time, for timestamps that others read. */
  date(): Date;
  after(ms: number, callback: () => void): CancelTimer;
}

// setTimeout fires at once when asked to wait longer than this.
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  date: () => new Date(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(Math.ceil(ms), 0), LONGEST_TIMEOUT_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after `ms`, or as soon as the signal aborts. Never rejects. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(ms, finish);
    signal?.addEventListener('abort', finish);
  });
}

/** Node.js keeps a combined signal for as long as it has a listener, so the listener must go when it has run. */
export function whenAborted(signal: AbortSignal, act: () => void): void {
  signal.addEventListener('abort', act, { once: true });
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else whenAborted(signal, () => resolve());
  });
}

/** Stops waiting when the signal aborts, and rejects with its reason. The work goes on. */
export function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Waits for `work`, but no longer than `ms`. Answers whether it finished. */
export async function finishesWithin(clock: Clock, ms: number, work: Promise<unknown>): Promise<boolean> {
  const finished = new AbortController();
  const stopWaiting = (): void => finished.abort();
  work.then(stopWaiting, stopWaiting);
  await sleep(clock, ms, finished.signal);
  return finished.signal.aborted;
}
