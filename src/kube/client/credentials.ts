import type { Agent } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import { describeError } from '../../util/error-text.js';
import { createAgent } from './agent.js';
import type { Login, LoginSource, TlsSettings } from './login.js';

/** How to reach the server, and as whom. */
export interface Connection {
  /** Names and values in turn. */
  readonly headers: readonly string[];
  readonly agent: Agent;
}

export interface ConnectionSource {
  get(): Connection | Promise<Connection>;
  /** The server refused these credentials. */
  invalidate(connection: Connection): void;
  /** A connection went silent, so the idle ones are suspect too. */
  dropIdleConnections(): void;
  close(): void;
}

const REFRESH_MS = 10_000;
const MIN_RELOAD_GAP_MS = 1000;
const LOAD_TIMEOUT_MS = 60_000;

function headerLines({ headers }: Login): string[] {
  return headers.flatMap(([name, value]) => {
    if (/\p{Cc}/u.test(value)) throw new Error(`the value for the ${name} header is not one line of text`);
    // Node.js sends one byte for each character, and the server reads UTF-8.
    return [name, Buffer.from(value).toString('latin1')];
  });
}

/** Turns logins into headers and kept connections, and follows tokens and certificates as they rotate. */
export class Credentials implements ConnectionSource {
  private current: { readonly login: Login; readonly connection: Connection } | undefined;
  private loading: Promise<Connection> | undefined;
  private loadedAt = -Infinity;
  private forcedAt = -Infinity;
  private pool: { readonly tls: TlsSettings; readonly agent: Agent } | undefined;

  constructor(private readonly logins: LoginSource) {}

  get(): Connection | Promise<Connection> {
    if (!this.current || Date.now() > (this.current.login.expiresAt ?? Infinity)) return this.reload();
    // In the background, so that a slow disk never holds up a Lease renewal.
    if (performance.now() - this.loadedAt > REFRESH_MS) this.reload().catch(() => undefined);
    return this.current.connection;
  }

  invalidate(connection: Connection): void {
    if (connection !== this.current?.connection) return;
    if (performance.now() - this.forcedAt < MIN_RELOAD_GAP_MS) return;
    this.forcedAt = performance.now();
    this.current.login.onRefused?.();
    this.current = undefined;
  }

  dropIdleConnections(): void {
    for (const socket of Object.values(this.pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  close(): void {
    this.pool?.agent.destroy();
  }

  /** One load at a time: each may start an exec plugin. */
  private reload(): Promise<Connection> {
    if (this.loading && performance.now() - this.loadedAt < LOAD_TIMEOUT_MS) return this.loading;
    this.loadedAt = performance.now();
    return (this.loading = this.load().finally(() => (this.loading = undefined)));
  }

  private async load(): Promise<Connection> {
    try {
      const login = await this.logins.read();
      const connection = { headers: headerLines(login), agent: await this.agentFor(login.tls) };
      this.current = { login, connection };
      return connection;
    } catch (error) {
      // eslint-disable-next-line preserve-caught-error -- the cause may hold a credential
      throw new Error(`cannot get credentials from the kubeconfig: ${describeError(error)}`);
    }
  }

  private async agentFor(tls: TlsSettings): Promise<Agent> {
    if (this.pool && isDeepStrictEqual(this.pool.tls, tls)) return this.pool.agent;
    const agent = await createAgent(this.logins, tls);
    this.dropIdleConnections();
    this.pool = { tls, agent };
    return agent;
  }
}
