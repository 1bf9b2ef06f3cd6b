import { type ApiRequest, hasStatus, type KubeApi, type Resource, unlessRefused } from '../api.js';
import type { Connection, ConnectionSource } from './credentials.js';

const SERVICE_ACCOUNTS: Resource = { group: '', version: 'v1', plural: 'serviceaccounts' };
const LIFETIME_SECONDS = 3600;
const RENEW_AFTER_MS = 1_800_000;

/** Acts as a service account, with tokens that the manager's own identity asks for. */
export class ServiceAccountConnections implements ConnectionSource {
  private token: { readonly value: Promise<string>; readonly renewAt: number } | undefined;

  constructor(
    private readonly issuer: KubeApi,
    /** Must hold no client certificate, which would outrank the token. */
    private readonly anonymous: ConnectionSource,
    private readonly account: { readonly namespace: string; readonly name: string },
  ) {}

  async get(): Promise<Connection> {
    if (!this.token || performance.now() > this.token.renewAt) {
      this.token = { value: this.requestToken(), renewAt: performance.now() + RENEW_AFTER_MS };
      this.token.value.catch(() => this.invalidate());
    }
    const authorization = `Bearer ${await this.token.value}`;
    return { agent: (await this.anonymous.get()).agent, headers: ['authorization', authorization] };
  }

  invalidate(): void {
    this.token = undefined;
  }

  dropIdleConnections(): void {
    this.anonymous.dropIdleConnections();
  }

  close(): void {
    this.anonymous.close();
  }

  private async requestToken(): Promise<string> {
    const base = { verb: 'create', resource: SERVICE_ACCOUNTS, namespace: this.account.namespace } as const;
    const spec = { expirationSeconds: LIFETIME_SECONDS };
    const request: ApiRequest = { ...base, name: this.account.name, subresource: 'token', body: { spec } };
    const answer = await this.issuer.request(request).catch(async (error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
      await unlessRefused(this.issuer.request({ ...base, body: { metadata: this.account } }), 409);
      return this.issuer.request(request);
    });
    return (answer as { status: { token: string } }).status.token;
  }
}
