import type { Clock } from './clock.js';
import type { Term } from './leadership.js';
import type { Log } from './log.js';
import type { Throttle } from './throttle.js';
import { type Outcome, type Verdict, verdictOn } from './verdict.js';

export interface CallObserver {
  /** A call has passed its deadline (1), or such a call has returned (-1). */
  overdue(change: 1 | -1): void;
  ended(operation: string, outcome: Outcome, ms: number): void;
}

export interface CloudCallsOptions {
  readonly term: Term;
  readonly timeoutMs: number;
  readonly clock: Clock;
  readonly observer: CallObserver;
  readonly throttle: Throttle;
  readonly log: Log;
}

export interface CallHooks {
  /** Knows what the call is about. */
  readonly log?: Log;
  /** The call's signal is about to abort. */
  onDeadline?(message: string): void;
}

const SLOW_CALL_MS = 30_000;

export type CloudCall = (signal: AbortSignal) => Promise<void>;

/**
 * Runs the calls to one part of a cloud. It calls only while leading, sets a deadline, and catches whatever
 * is thrown.
 */
export class CloudCalls {
  private readonly running = new Set<AbortController>();
  private stopReason: Error | undefined;

  constructor(private readonly options: CloudCallsOptions) {}

  /** Never rejects. Waits for the call even after its deadline, because a late success counts. */
  async run(operation: string, call: CloudCall, hooks: CallHooks = {}): Promise<Verdict> {
    const { term, timeoutMs, clock, observer, throttle } = this.options;
    const { log = this.options.log } = hooks;
    if (!term.isHeld()) return verdictOn(term.lost.reason);
    if (this.stopReason) return verdictOn(this.stopReason);
    if (throttle.reason !== undefined)
      return {
        outcome: 'pending',
        message: throttle.reason,
        afterMs: Math.max(throttle.remainingMs, 1),
        isThrottled: true,
      };
    const abort = new AbortController();
    const startedAt = clock.now();
    let lateness: string | undefined;
    const passDeadline = (): void => {
      lateness = `the provider's ${operation} call passed its deadline of ${timeoutMs / 1000}s`;
      observer.overdue(1);
      hooks.onDeadline?.(lateness);
      abort.abort(new DOMException(lateness, 'TimeoutError'));
    };
    const slowMs = Math.min(SLOW_CALL_MS, timeoutMs / 2);
    let cancelTimer = clock.after(slowMs, () => {
      log.warn(
        { operation, seconds: slowMs / 1000, deadlineSeconds: timeoutMs / 1000 },
        'A call to the cloud is slow',
      );
      cancelTimer = clock.after(startedAt + timeoutMs - clock.now(), passDeadline);
    });
    this.running.add(abort);
    let verdict: Verdict = { outcome: 'done' };
    try {
      await call(abort.signal);
    } catch (error) {
      verdict = verdictOn(error);
      if (lateness && verdict.outcome === 'failed' && !verdict.message.includes(lateness)) {
        verdict = { ...verdict, message: verdictOn(new Error(lateness, { cause: error })).message };
      }
    }
    cancelTimer();
    this.heed(verdict);
    this.running.delete(abort);
    if (lateness) observer.overdue(-1);
    observer.ended(operation, verdict.outcome, clock.now() - startedAt);
    return verdict;
  }

  /** Like `run`, but the deadline ends the wait. For calls that only read, whose late answer is of no use. */
  read(operation: string, call: CloudCall, hooks: CallHooks = {}): Promise<Verdict> {
    return new Promise((resolve) => {
      const onDeadline = (message: string): void => resolve({ outcome: 'failed', message });
      void this.run(operation, call, { ...hooks, onDeadline }).then(resolve);
    });
  }

  /** Tells the running calls to stop, and starts no more. */
  abortAll(reason: Error): void {
    this.stopReason ??= reason;
    for (const abort of this.running) abort.abort(reason);
  }

  private heed(verdict: Verdict): void {
    const { throttle, log } = this.options;
    if (this.stopReason) return;
    if (verdict.outcome !== 'pending' || !verdict.isThrottled) return throttle.passed();
    if (throttle.reason === undefined)
      log.warn(
        { cause: verdict.message, waitMs: verdict.afterMs },
        'The cloud is throttling us, so all calls wait',
      );
    throttle.pause(verdict.afterMs, verdict.message);
  }
}
