import { RetryAfterError } from 'kube-ccm';

export interface BalancerSpec {
  /** The cloud does not keep this unique, but can search by it. */
  label: string;
  ports: { port: number; targetPort: number; protocol: string }[];
  targets: string[];
  sourceRanges: string[];
  healthCheck: { port: number; path: string };
  algorithm: string;
  idleTimeoutSeconds: number;
  proxyProtocol: boolean;
}

export interface Balancer {
  id: string;
  spec: BalancerSpec;
  /** Absent while it is being provisioned. */
  ip?: string;
}

/** The cloud's REST API. Every request obeys the signal of the call that makes it. */
export class CloudClient {
  constructor(
    private readonly url: string,
    private readonly token: string,
  ) {}

  get(id: string, signal: AbortSignal): Promise<Balancer | undefined> {
    return this.send('GET', `/balancers/${encodeURIComponent(id)}`, signal);
  }

  async search(label: string, signal: AbortSignal): Promise<Balancer[]> {
    return this.required(await this.send('GET', `/balancers?label=${encodeURIComponent(label)}`, signal));
  }

  async create(spec: BalancerSpec, signal: AbortSignal): Promise<Balancer> {
    return this.required(await this.send('POST', '/balancers', signal, spec));
  }

  async replace(id: string, spec: BalancerSpec, signal: AbortSignal): Promise<Balancer> {
    return this.required(await this.send('PUT', `/balancers/${encodeURIComponent(id)}`, signal, spec));
  }

  async delete(id: string, signal: AbortSignal): Promise<void> {
    await this.send('DELETE', `/balancers/${encodeURIComponent(id)}`, signal);
  }

  private required<Answer>(answer: Answer | undefined): Answer {
    if (answer === undefined) throw new Error('the cloud answered 404');
    return answer;
  }

  /** Gives undefined for "not found". */
  private async send<Answer>(
    method: string,
    path: string,
    signal: AbortSignal,
    body?: object,
  ): Promise<Answer | undefined> {
    const headers = { authorization: `Bearer ${this.token}`, 'content-type': 'application/json' };
    const response = await fetch(this.url + path, { method, headers, signal, body: JSON.stringify(body) });
    const text = await response.text();
    if (response.status === 404) return undefined;
    if (response.status === 429) {
      const seconds = Number(response.headers.get('retry-after')) || 5;
      throw new RetryAfterError('the cloud is rate limiting', { afterMs: seconds * 1000 });
    }
    if (!response.ok) throw new Error(`${method} ${path}: the cloud answered ${response.status}: ${text}`);
    return JSON.parse(text) as Answer;
  }
}
