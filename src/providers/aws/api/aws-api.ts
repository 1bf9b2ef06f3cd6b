import { setTimeout as sleep } from 'node:timers/promises';
import { RetryAfterError, unlessAborted } from '../../../index.js';
import { AwsError, hasCode } from './aws-error.js';
import type { Metrics } from './metrics.js';
import type { Pacer } from './pacer.js';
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

/** Only tests change these. */
export interface Tuning {
  readonly requestMs: number;
  readonly firstRetryMs: number;
  /** How long AWS may take to agree with itself about what was just made or removed. */
  readonly consistencyMs: number;
  /** How long a second of AWS's rate limits lasts. */
  readonly secondMs: number;
  readonly checksRole: boolean;
}

export const DEFAULT_TUNING: Tuning = {
  requestMs: 30_000,
  firstRetryMs: 200,
  consistencyMs: 20_000,
  secondMs: 1000,
  checksRole: true,
};
const SERVICE_IDS = { elb: 'Elastic Load Balancing v2', classic: 'Elastic Load Balancing', ec2: 'EC2' };
const MAX_ATTEMPTS = 4;
/** With the pauses between them, about a minute. */
const MAX_THROTTLED_ATTEMPTS = 14;
const MAX_DOUBLINGS = 5;
const THROTTLED_PAUSE_MS = 5000;

/** What all requests to one region share. */
export interface Connection {
  readonly clients: Clients;
  readonly pacer: Pacer;
  readonly metrics: Metrics;
}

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

/** AWS for one provider call: each request is paced, has a deadline, obeys the call's signal, and is retried. */
export class AwsApi {
  readonly elb = this.caller('elb');
  readonly classic = this.caller('classic');
  readonly ec2 = this.caller('ec2');

  constructor(
    private readonly connection: Connection,
    readonly tuning: Tuning,
    readonly signal: AbortSignal,
  ) {}

  withSignal(signal: AbortSignal): AwsApi {
    return new AwsApi(this.connection, this.tuning, signal);
  }

  /** Repeats a request while it fails with a code that eventual consistency can explain. */
  async eventually<Result>(codes: string[], request: () => Promise<Result>): Promise<Result> {
    const deadline = performance.now() + this.tuning.consistencyMs;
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
    return (method: string, input: unknown) => this.request(name, method, input);
  }

  /** A throttled request is repeated in place, so that its sync goes on where it stopped. */
  private async request(name: keyof Clients, method: string, input: unknown): Promise<unknown> {
    const { clients, pacer, metrics } = this.connection;
    const send = (clients[name] as unknown as Record<string, Send>)[method]?.bind(clients[name]) as Send;
    const action = method.charAt(0).toUpperCase() + method.slice(1);
    for (let attempt = 1; ; attempt++) {
      await pacer.take(name, action, this.signal);
      try {
        return await this.attempt(action, (abortSignal) => send(input, { abortSignal }));
      } catch (error) {
        if (!(error instanceof AwsError)) throw error;
        if (error.isThrottling) pacer.noteEmpty(name, action);
        const attempts = error.isThrottling ? MAX_THROTTLED_ATTEMPTS : error.isUncertain ? MAX_ATTEMPTS : 1;
        if (attempt < attempts) {
          await this.pause(attempt);
          continue;
        }
        if (error.status && error.status >= 400)
          metrics.statuses.inc({ service: SERVICE_IDS[name], operation: action, status_code: error.status });
        if (!error.isThrottling) throw error;
        const afterMs = THROTTLED_PAUSE_MS * (1 + Math.random());
        throw new RetryAfterError(error.message, { afterMs, scope: 'provider' });
      }
    }
  }

  private async attempt(request: string, send: (signal: AbortSignal) => Promise<unknown>): Promise<unknown> {
    const { signal, tuning } = this;
    const { metrics } = this.connection;
    signal.throwIfAborted();
    const abort = new AbortController();
    const follow = (): void => abort.abort(signal.reason);
    const late = (): void =>
      abort.abort(Object.assign(new Error(`no answer in ${tuning.requestMs / 1000}s`), { name: 'Timeout' }));
    const timer = setTimeout(late, tuning.requestMs);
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
    return sleep(
      this.tuning.firstRetryMs * 2 ** Math.min(attempt - 1, MAX_DOUBLINGS) * (0.5 + Math.random()),
      undefined,
      {
        signal: this.signal,
      },
    );
  }
}
