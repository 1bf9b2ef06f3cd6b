import { type ClientRequest, type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { describeError } from '../../util/error-text.js';
import type { Connection, ConnectionSource } from './credentials.js';
import { describeTarget, parseStatus, refusal, type Target } from './refusal.js';

/** An address that drops packets refuses nothing, and a list would wait out its whole minute. */
const CONNECT_TIMEOUT_MS = 10_000;

export interface Exchange {
  readonly target: Target;
  readonly method: string;
  readonly path: string;
  /** Bytes, because Node.js would write the headers in the encoding of a string. */
  readonly body?: Buffer;
  readonly accept?: string;
  readonly signal?: AbortSignal;
  readonly timeoutMs: number;
  /** For a watch: gets the body as it comes, and each piece restarts the timeout. */
  readonly onText?: (text: string) => void;
  readonly beforeSend?: () => void;
}

/** No answer came, so the request may or may not have taken effect. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';

  constructor(
    message: string,
    /** The server had closed a kept connection. Another attempt will get a new one. */
    readonly wasStale = false,
  ) {
    super(message);
  }
}

/** Single HTTP exchanges with one server. Each ends, at the latest when its time is up. */
export class HttpChannel {
  /** For errors. An operator may not expect the environment's proxy to apply. */
  private readonly route: string;
  private readonly basePath: string;
  private readonly address: { hostname?: string | null; port?: string | number | null };
  private readonly open: typeof httpRequest;

  constructor(
    private readonly server: URL,
    private readonly connections: ConnectionSource,
    proxy: URL | undefined,
  ) {
    this.route = server.origin + (proxy ? ` through the proxy ${proxy.host}` : '');
    const { hostname, port } = urlToHttpOptions(server);
    this.address = { hostname, port };
    this.basePath = server.pathname.replace(/\/+$/, '');
    this.open = server.protocol === 'http:' ? httpRequest : httpsRequest;
  }

  /** Gives the body of a 2xx answer. */
  send(exchange: Exchange): Promise<Buffer> {
    const { target, signal, timeoutMs, onText } = exchange;
    return new Promise((resolve, reject) => {
      let outgoing: ClientRequest | undefined;
      let connectTimer: NodeJS.Timeout | undefined;
      let isOver = false;
      const end = (): void => {
        isOver = true;
        clearTimeout(timer);
        clearTimeout(connectTimer);
        signal?.removeEventListener('abort', onAbort);
      };
      const fail = (error: unknown): void => {
        if (isOver) return;
        end();
        outgoing?.destroy();
        // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- passed on as it was thrown
        reject(error);
      };
      const broke = (cause: string, wasStale = false): void =>
        fail(new ConnectionError(`cannot ${describeTarget(target)} at ${this.route}: ${cause}`, wasStale));
      const onAbort = (): void => fail(signal?.reason);
      const timer = setTimeout(() => {
        this.connections.dropIdleConnections();
        broke(`no answer in ${timeoutMs / 1000}s`);
      }, timeoutMs);
      if (signal?.aborted) return onAbort();
      signal?.addEventListener('abort', onAbort);

      const receive = (response: IncomingMessage, connection: Connection): void => {
        const code = response.statusCode ?? 0;
        const isSuccess = code >= 200 && code < 300;
        const chunks: Buffer[] = [];
        response.on('error', (error) => broke(describeError(error)));
        if (isSuccess && onText) {
          response.setEncoding('utf8').on('data', (text: string) => {
            if (isOver) return;
            timer.refresh();
            try {
              onText(text);
            } catch (error) {
              fail(error);
            }
          });
        } else response.on('data', (chunk: Buffer) => chunks.push(chunk));
        response.on('end', () => {
          const body = Buffer.concat(chunks);
          end();
          if (code === 401) this.connections.invalidate(connection);
          if (isSuccess) resolve(body);
          else reject(refusal(target, code, parseStatus(body), response.headers['retry-after']));
        });
      };

      const start = (connection: Connection): void => {
        if (isOver) return;
        exchange.beforeSend?.();
        outgoing = this.open(this.requestOptions(exchange, connection), (response) =>
          receive(response, connection),
        );
        outgoing.on('error', (error: NodeJS.ErrnoException) => {
          const wasStale =
            outgoing?.reusedSocket === true && ['ECONNRESET', 'EPIPE'].includes(error.code ?? '');
          if (wasStale && !isOver) this.connections.dropIdleConnections();
          broke(describeError(error), wasStale);
        });
        // Otherwise the proxy's refusal of a tunnel would pass for the API server's answer.
        outgoing.on('proxyConnect', ({ statusCode }: { statusCode: number }) => {
          if (statusCode !== 200) broke(`the proxy answered ${statusCode}`);
        });
        if (!outgoing.reusedSocket)
          connectTimer = setTimeout(
            broke,
            CONNECT_TIMEOUT_MS,
            `no connection in ${CONNECT_TIMEOUT_MS / 1000}s`,
          );
        outgoing.end(exchange.body, () => clearTimeout(connectTimer));
      };
      Promise.resolve(this.connections.get()).then(start).catch(fail);
    });
  }

  private requestOptions(
    { target, method, path, body, accept = 'application/json' }: Exchange,
    { agent, headers }: Connection,
  ): object {
    // As a flat list, Node.js writes them out without building a table of its own.
    const all = [...headers, 'host', this.server.host, 'accept', accept, 'user-agent', 'kube-ccm'];
    if (body !== undefined) {
      const patch = target.isPlainMerge ? 'merge-patch+json' : 'strategic-merge-patch+json';
      const type = `application/${method === 'PATCH' ? patch : 'json'}`;
      all.push('content-type', type, 'content-length', String(body.length));
    }
    const { hostname, port } = this.address;
    return { hostname, port, agent, method, path: this.basePath + path, headers: all };
  }
}
