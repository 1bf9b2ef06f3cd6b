import { setTimeout as sleep } from 'node:timers/promises';
import { RetryAfterError, unlessAborted } from '../../../index.js';
import { AwsError, hasCode } from './aws-error.js';
import type { Metrics } from './metrics.js';
import type { Clients } from './sdk.js';

/** The promise form of an SDK method, which is the last but two of its overloads. */
type Signature<Method> = Method extends {
  (input: infer Input, options?: never): Promise<infer Output>;
  (input: never, callback: never): void;
  (input: never, options: never, callback: never): void;
}
  ? { input: Input; output: Output }
  : never;

type Caller<Client> = <Action extends keyof Client & string>(
  action: Action,
  input: Signature<Client[Action]>['input'],
) => Promise<Signature<Client[Action]>['output']>;

type Send = (input: unknown, options: { abortSignal: AbortSignal }) => Promise<unknown>;

export interface Timeouts {
  readonly requestMs: number;
  readonly firstRetryMs: number;
  /** How long AWS may take to agree with itself about what was just made or removed. */
  readonly consistencyMs: number;
}

export const DEFAULT_TIMEOUTS: Timeouts = { requestMs: 30_000, firstRetryMs: 200, consistencyMs: 20_000 };
const MAX_ATTEMPTS = 4;
const THROTTLED_PAUSE_MS = 5000;

export function inBatches<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** Follows a listing to its last page. */
export async function allPages<Page extends { NextMarker?: string; NextToken?: string }>(
  fetch: (token: string | undefined) => Promise<Page>,
): Promise<Page[]> {
  const pages: Page[] = [];
  for (let token: string | undefined; pages.length === 0 || token;) {
    const page = await fetch(token);
    pages.push(page);
    token = page.NextMarker ?? page.NextToken;
  }
  return pages;
}

/** AWS for one provider call: each request has a deadline, obeys the call's signal, and is retried and counted. */
export class AwsApi {
  readonly elb = this.caller('elb');
  readonly classic = this.caller('classic');
  readonly ec2 = this.caller('ec2');

  constructor(
    private readonly clients: Clients,
    private readonly metrics: Metrics,
    readonly timeouts: Timeouts,
    readonly signal: AbortSignal,
  ) {}

  withSignal(signal: AbortSignal): AwsApi {
    return new AwsApi(this.clients, this.metrics, this.timeouts, signal);
  }

  /** Repeats a request while it fails with a code that eventual consistency can explain. */
  async eventually<Result>(codes: string[], request: () => Promise<Result>): Promise<Result> {
    const deadline = performance.now() + this.timeouts.consistencyMs;
    for (let attempt = 1; ; attempt++) {
      try {
        return await request();
      } catch (error) {
        if (!hasCode(error, ...codes) || performance.now() > deadline) throw error;
        await this.pause(Math.min(attempt, MAX_ATTEMPTS));
      }
    }
  }

  private caller<Name extends keyof Clients>(name: Name): Caller<Clients[Name]> {
    const call = async (method: string, input: unknown): Promise<unknown> => {
      const send = (this.clients[name] as unknown as Record<string, Send>)[method]?.bind(
        this.clients[name],
      ) as Send;
      const action = method.charAt(0).toUpperCase() + method.slice(1);
      for (let attempt = 1; ; attempt++) {
        try {
          return await this.attempt(action, (abortSignal) => send(input, { abortSignal }));
        } catch (error) {
          if (!(error instanceof AwsError) || !(error.isThrottling || error.isUncertain)) throw error;
          if (attempt < MAX_ATTEMPTS) await this.pause(attempt);
          else if (error.isUncertain) throw error;
          else
            throw new RetryAfterError(error.message, {
              afterMs: THROTTLED_PAUSE_MS * (1 + Math.random()),
              scope: 'provider',
            });
        }
      }
    };
    return call;
  }

  private async attempt(request: string, send: (signal: AbortSignal) => Promise<unknown>): Promise<unknown> {
    const { signal, metrics, timeouts } = this;
    signal.throwIfAborted();
    const abort = new AbortController();
    const follow = (): void => abort.abort(signal.reason);
    const late = (): void =>
      abort.abort(
        Object.assign(new Error(`no answer in ${timeouts.requestMs / 1000}s`), { name: 'Timeout' }),
      );
    const timer = setTimeout(late, timeouts.requestMs);
    signal.addEventListener('abort', follow);
    const observe = metrics.seconds.startTimer({ request });
    try {
      // The SDK does not heed the signal while it fetches credentials.
      return await unlessAborted(send(abort.signal), abort.signal);
    } catch (thrown) {
      signal.throwIfAborted();
      const error = new AwsError(request, thrown as Error);
      if (!error.isNotFound) metrics.errors.inc({ request });
      if (error.isThrottling) metrics.throttles.inc({ operation_name: request });
      throw error;
    } finally {
      observe();
      clearTimeout(timer);
      signal.removeEventListener('abort', follow);
    }
  }

  private pause(attempt: number): Promise<void> {
    return sleep(this.timeouts.firstRetryMs * 2 ** (attempt - 1) * (0.5 + Math.random()), undefined, {
      signal: this.signal,
    });
  }
}
