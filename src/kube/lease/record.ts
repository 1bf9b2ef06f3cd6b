import { type ApiRequest, type KubeApi, type KubeObject, type Resource, unlessRefused } from '../api.js';

export const LEASES: Resource = { group: 'coordination.k8s.io', version: 'v1', plural: 'leases' };

export interface LeaseSpec {
  holderIdentity?: string;
  leaseDurationSeconds?: number;
  acquireTime?: string;
  renewTime?: string;
  leaseTransitions?: number;
}

export interface Lease extends KubeObject {
  spec?: LeaseSpec;
}

/** The API server refuses a Lease time that has other than six fractional digits. */
export function microTime(date: Date): string {
  return date.toISOString().replace('Z', '000Z');
}

/** Reads and writes one Lease. */
export class LeaseRecord {
  constructor(
    private readonly api: KubeApi,
    private readonly place: { readonly namespace: string; readonly name: string },
    private readonly timeoutMs: number,
  ) {}

  read(signal?: AbortSignal): Promise<Lease | undefined> {
    return unlessRefused(this.send({ verb: 'get', name: this.place.name, signal }), 404);
  }

  /** Gives undefined if the stored Lease is no longer `previous`. Fields that others set are kept. */
  write(previous: Lease | undefined, spec: LeaseSpec, signal?: AbortSignal): Promise<Lease | undefined> {
    const body = {
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: previous ? { ...previous.metadata, managedFields: undefined } : this.place,
      spec: { ...previous?.spec, ...spec },
    };
    return previous
      ? unlessRefused(this.send({ verb: 'update', name: this.place.name, body, signal }), 404, 409)
      : unlessRefused(this.send({ verb: 'create', body, signal }), 409);
  }

  /** Reports each change after `from`, and undefined for a deletion. */
  watch(from: Lease, signal: AbortSignal, onChange: (lease: Lease | undefined) => void): Promise<void> {
    const { namespace, name } = this.place;
    const query = { fieldSelector: `metadata.name=${name}` };
    const { resourceVersion } = from.metadata;
    return this.api.watch({ resource: LEASES, namespace, query, resourceVersion, signal }, (event) => {
      if (event.type === 'BOOKMARK' || event.object.metadata.name !== name) return;
      onChange(event.type === 'DELETED' ? undefined : event.object);
    });
  }

  private async send(request: Pick<ApiRequest, 'verb' | 'name' | 'body' | 'signal'>): Promise<Lease> {
    const { namespace } = this.place;
    const { timeoutMs } = this;
    return (await this.api.request({
      ...request,
      resource: LEASES,
      namespace,
      timeoutMs,
      urgent: true,
    })) as Lease;
  }
}
