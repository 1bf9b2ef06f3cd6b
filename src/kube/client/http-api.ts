import { sleep, systemClock } from '../../util/clock.js';
import { ApiError, type ApiRequest, type KubeApi, type WatchEvent, type WatchRequest } from '../api.js';
import { type KubeConfigLike, loginSourceOf } from './client-node.js';
import { type ConnectionSource, Credentials } from './credentials.js';
import { ConnectionError, type Exchange, HttpChannel } from './http-exchange.js';
import type { LoginSource } from './login.js';
import { isProtobuf, Message } from '../protobuf.js';
import { proxyOf } from './proxy-choice.js';
import { RateLimiter } from './rate-limiter.js';
import { describeTarget, refusal, type Target } from './refusal.js';

export interface HttpApiOptions {
  readonly kubeConfig: KubeConfigLike | LoginSource;
  /** In place of the kubeconfig's own credentials. */
  readonly connections?: ConnectionSource;
  /** Requests a second. Default: no limit. */
  readonly qps?: number;
  readonly burst?: number;
}

const METHODS = { get: 'GET', list: 'GET', create: 'POST', update: 'PUT', patch: 'PATCH', delete: 'DELETE' };
const REQUEST_TIMEOUT_MS = 15_000;
const MAX_ATTEMPTS = 4;
const DEFAULT_BURST = 30;

// Bookmarks are no dependable heartbeat, but the server does end a watch on time. One that outlasts
// this is on a dead connection.
const WATCH_SECONDS = 10;
const WATCH_GRACE_MS = 3000;

type Place = Pick<ApiRequest, 'resource' | 'namespace' | 'name' | 'subresource' | 'query'>;

function pathOf({ resource, namespace, name, subresource, query }: Place): string {
  const root = resource.group === '' ? '/api' : `/apis/${resource.group}`;
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  const object = (name ? `/${encodeURIComponent(name)}` : '') + (subresource ? `/${subresource}` : '');
  const path = `${resource.version}${scope}/${resource.plural}${object}`;
  return `${root}/${path}${query ? `?${new URLSearchParams(query).toString()}` : ''}`;
}

function parseAnswer(target: Target, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new ConnectionError(`cannot ${describeTarget(target)}: the answer is not JSON`);
  }
}

/** How long to wait before sending the request again, or undefined if that is for the caller to decide. */
function retryDelayMs(error: unknown, attempt: number): number | undefined {
  if (attempt >= MAX_ATTEMPTS) return undefined;
  // All our writes are safe to repeat: each is conditional, or creates a name that can exist only once.
  if (error instanceof ConnectionError) return error.wasStale ? 0 : undefined;
  if (!(error instanceof ApiError)) return undefined;
  if (error.status === 401) return attempt === 1 ? 0 : undefined;
  if (error.status === 429) return error.details.retryAfterMs ?? 1000;
  return error.status >= 500 ? error.details.retryAfterMs : undefined;
}

/** A real API server. The pool has no upper size, so no request ever waits for another's connection. */
export class HttpApi implements KubeApi {
  private readonly connections: ConnectionSource;
  private readonly channel: HttpChannel;
  private readonly limiter: RateLimiter | undefined;

  constructor({ kubeConfig, connections, qps = 0, burst = 0 }: HttpApiOptions) {
    const logins = 'applyToHTTPSOptions' in kubeConfig ? loginSourceOf(kubeConfig) : kubeConfig;
    this.connections = connections ?? new Credentials(logins);
    this.channel = new HttpChannel(logins.server, this.connections, proxyOf(logins));
    this.limiter = qps > 0 ? new RateLimiter(qps, burst || DEFAULT_BURST, systemClock) : undefined;
  }

  async request(request: ApiRequest): Promise<unknown> {
    const { readProtobuf, signal, urgent, beforeSend, timeoutMs = REQUEST_TIMEOUT_MS } = request;
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const method = METHODS[request.verb];
    const exchange: Exchange = {
      target: request,
      method,
      path: pathOf(request),
      accept: readProtobuf && 'application/vnd.kubernetes.protobuf, application/json',
      body,
      signal,
      timeoutMs,
      beforeSend,
    };
    for (let attempt = 1; ; attempt++) {
      if (this.limiter && !urgent) await this.limiter.take(signal);
      try {
        const answer = await this.channel.send(exchange);
        return readProtobuf && isProtobuf(answer)
          ? readProtobuf(Message.unwrap(answer))
          : parseAnswer(request, answer.toString());
      } catch (error) {
        const delayMs = retryDelayMs(error, attempt);
        if (delayMs === undefined || (urgent && delayMs > 0)) throw error;
        if (delayMs > 0) await sleep(systemClock, delayMs, signal);
      }
    }
  }

  async watch(request: WatchRequest, onEvent: (event: WatchEvent) => void): Promise<void> {
    const { resource, resourceVersion, signal } = request;
    const target = { verb: 'watch', resource };
    const options = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: String(WATCH_SECONDS) };
    let partialLine = '';
    const onText = (text: string): void => {
      const lines = text.split('\n');
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop() ?? '';
      for (const line of lines.filter((candidate) => candidate !== '')) {
        const event = parseAnswer(target, line) as
          WatchEvent | { type: 'ERROR'; object: { code?: number; message?: string } };
        if (event.type === 'ERROR') throw refusal(target, event.object.code ?? 500, event.object);
        onEvent(event);
      }
    };
    try {
      await this.channel.send({
        target,
        method: 'GET',
        path: pathOf({ ...request, query: { ...request.query, ...options, resourceVersion } }),
        timeoutMs: WATCH_SECONDS * 1000 + WATCH_GRACE_MS,
        signal,
        onText,
      });
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  close(): void {
    this.connections.close();
  }
}
