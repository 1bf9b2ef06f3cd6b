import { RetryAfterError } from 'kube-ccm';

export interface BalancerSpec {
  /** The cloud does not keep these two unique, but can search by them. */
  cluster: string;
  serviceUID: string;
  ports: { port: number; targetPort: number; protocol: string }[];
  targets: { name: string; address: string }[];
  sourceRanges: string[];
  healthCheck: { port: number; path: string };
  algorithm: string;
  idleTimeoutSeconds: number;
  proxyProtocol: boolean;
}

/** What the cloud holds, by the path of its collection. */
export interface Resources {
  /** It has no `ip` while it is being provisioned. */
  balancers: BalancerSpec & { id: string; ip?: string };
  machines: { id: string; name: string; isRunning: boolean; ip: string; size: string; zone: string };
  routes: { id: string; cluster: string; cidr: string; machineID: string };
  /** Opens ports of the cluster's machines to its load balancers alone, so that source ranges still hold. */
  firewalls: { id: string; cluster: string; ports: string[] };
}

type Kind = keyof Resources;

/** The cloud's REST API. Every request obeys the signal of the call that makes it. */
export class CloudClient {
  constructor(
    private readonly url: string,
    private readonly token: () => string | Promise<string>,
  ) {}

  /** Changes nothing, and fails if the token is wrong. */
  async checkAccess(signal: AbortSignal): Promise<void> {
    await this.send('GET', '/account', signal);
  }

  list<K extends Kind>(
    kind: K,
    filter: Record<string, string>,
    signal: AbortSignal,
  ): Promise<Resources[K][]> {
    return this.send('GET', `/${kind}?${new URLSearchParams(filter)}`, signal);
  }

  create<K extends Kind>(
    kind: K,
    fields: Omit<Resources[K], 'id'>,
    signal: AbortSignal,
  ): Promise<Resources[K]> {
    return this.send('POST', `/${kind}`, signal, fields);
  }

  change<K extends Kind>(
    kind: K,
    id: string,
    fields: Partial<Resources[K]>,
    signal: AbortSignal,
  ): Promise<Resources[K]> {
    return this.send('PATCH', `/${kind}/${encodeURIComponent(id)}`, signal, fields);
  }

  async delete(kind: Kind, id: string, signal: AbortSignal): Promise<void> {
    await this.send('DELETE', `/${kind}/${encodeURIComponent(id)}`, signal);
  }

  private async send<Answer>(
    method: string,
    path: string,
    signal: AbortSignal,
    body?: object,
  ): Promise<Answer> {
    const token = await this.token();
    // fetch would quote a bad header in its error, and errors reach Events.
    if (!/^[!-~]+$/.test(token)) throw new Error('the token must be one word of ASCII');
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const response = await fetch(this.url + path, { method, headers, signal, body: JSON.stringify(body) });
    const text = await response.text();
    if (response.status === 429) {
      const afterMs = (Number(response.headers.get('retry-after')) || 5) * 1000;
      // The limit is the account's, so other Services should wait too.
      throw new RetryAfterError('the cloud is rate limiting', { afterMs, scope: 'provider' });
    }
    const wasGone = method === 'DELETE' && response.status === 404;
    if (!response.ok && !wasGone)
      throw new Error(`${method} ${path}: the cloud answered ${response.status}: ${text}`);
    return (method === 'DELETE' ? undefined : JSON.parse(text)) as Answer;
  }
}
