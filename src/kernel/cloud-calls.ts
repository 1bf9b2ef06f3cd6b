import type { Term } from '../kube/lease/term.js';
import type { Log } from '../util/log.js';
import type { Throttle } from '../util/throttle.js';
import { type Failure, type Outcome, type Verdict, verdictOn } from '../util/verdict.js';
import type { Kernel } from './kernel.js';
import type { ManagerMetrics } from './manager-metrics.js';

export interface CloudCallsOptions {
  readonly term: Term;
  readonly settings: { readonly callTimeoutMs: number };
  readonly kernel: Kernel;
  readonly metrics: ManagerMetrics;
}

export interface CallHooks {
  /** Knows what the call is about. */
  readonly log?: Log;
  /** The call's signal is about to abort. */
  onDeadline?(message: string): void;
}

const SLOW_CALL_MS = 30_000;
const RESULTS: Record<Outcome, string> = {
  done: 'success',
  failed: 'error',
  pending: 'retry_after',
  invalid: 'invalid',
  elsewhere: 'elsewhere',
};

export type CloudCall = (signal: AbortSignal) => Promise<void>;

/**
 * Runs the calls to one part of a cloud. It calls only while leading, sets a deadline, and catches whatever
 * is thrown.
 */
export class CloudCalls {
  private readonly running = new Set<AbortController>();
  private stopReason: Error | undefined;

  constructor(
    private readonly options: CloudCallsOptions,
    private readonly throttle: Throttle,
  ) {}

  /** Never rejects. Waits for the call even after its deadline, because a late success counts. */
  async run(operation: string, call: CloudCall, hooks: CallHooks = {}): Promise<Verdict> {
    const { term, settings, kernel, metrics } = this.options;
    const { throttle } = this;
    const { clock } = kernel;
    const { log = kernel.log } = hooks;
    const timeoutMs = settings.callTimeoutMs;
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
      metrics.overdueCalls.inc();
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
    if (lateness) metrics.overdueCalls.dec();
    metrics.callSeconds.observe(
      { operation, result: RESULTS[verdict.outcome] },
      (clock.now() - startedAt) / 1000,
    );
    return verdict;
  }

  /** Like `run`, but the deadline ends the wait. For calls that only read, whose late answer is of no use. */
  read<Value>(
    operation: string,
    call: (signal: AbortSignal) => Promise<Value>,
  ): Promise<{ readonly outcome: 'done'; readonly value: Value } | Failure> {
    return new Promise((resolve) => {
      let value: Value;
      const onDeadline = (message: string): void => resolve({ outcome: 'failed', message });
      void this.run(operation, async (signal) => void (value = await call(signal)), { onDeadline }).then(
        (verdict) => resolve(verdict.outcome === 'done' ? { ...verdict, value } : verdict),
      );
    });
  }

  /** Tells the running calls to stop, and starts no more. */
  abortAll(reason: Error): void {
    this.stopReason ??= reason;
    for (const abort of this.running) abort.abort(reason);
  }

  private heed(verdict: Verdict): void {
    const { throttle } = this;
    if (this.stopReason) return;
    if (verdict.outcome !== 'pending' || !verdict.isThrottled) return throttle.passed();
    if (throttle.reason === undefined)
      this.options.kernel.log.warn(
        { cause: verdict.message, waitMs: verdict.afterMs },
        'The cloud is throttling us, so all calls wait',
      );
    throttle.pause(verdict.afterMs, verdict.message);
  }
}
