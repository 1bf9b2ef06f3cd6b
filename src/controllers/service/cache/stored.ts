import type { V1EndpointSlice, V1LoadBalancerIngress, V1ServiceSpec } from '@kubernetes/client-node';
import type { StoredMetadata } from '../../../kube/stored.js';
import type { Service } from '../../../contract/contract.js';

export interface StoredCondition {
  type: string;
  status: string;
  reason: string;
  message: string;
  lastTransitionTime: string;
}

/** These are objects as JSON gives them. Once cached they are never changed. */
export interface StoredService {
  metadata: StoredMetadata & { namespace: string };
  spec: V1ServiceSpec;
  status?: { loadBalancer?: { ingress?: V1LoadBalancerIngress[] }; conditions?: StoredCondition[] };
}

export interface StoredSlice extends Pick<V1EndpointSlice, 'addressType' | 'ports'> {
  metadata: StoredMetadata & { namespace: string };
  endpoints: V1EndpointSlice['endpoints'] | null;
}

export const ingressOf = (service: StoredService): readonly V1LoadBalancerIngress[] =>
  service.status?.loadBalancer?.ingress ?? [];

// The API server's versions are etcd revisions, so those of one resource compare as numbers.
export const versionOf = (service: StoredService): number => Number(service.metadata.resourceVersion);

/** managedFields is often half of an object, and nothing here reads it. */
export function withoutManagedFields<Stored extends { metadata: StoredMetadata }>(stored: Stored): Stored {
  // In place, because each object comes fresh from the parser, and a copy on every watch event adds up.
  stored.metadata.managedFields = undefined;
  return stored;
}

const DATE_FIELDS = ['creationTimestamp', 'deletionTimestamp', 'lastTransitionTime'];

function reviveDates(holder: object): void {
  const fields = holder as Record<string, unknown>;
  for (const name of DATE_FIELDS) if (typeof fields[name] === 'string') fields[name] = new Date(fields[name]);
}

// The declared types have no null, which the server writes for some empty fields.
function copy(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copy);
  const result: Record<string, unknown> = {};
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key];
    if (field !== null && field !== undefined) result[key] = copy(field);
  }
  return result;
}

/** A provider's own copy, with the Dates that client-node's types declare. */
export function toService(stored: StoredService): Service {
  const service = copy({ apiVersion: 'v1', kind: 'Service', ...stored }) as Service;
  reviveDates(service.metadata);
  service.status?.conditions?.forEach(reviveDates);
  return service;
}

export function toEndpointSlice(stored: StoredSlice): V1EndpointSlice {
  const whole = {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    ...stored,
    endpoints: stored.endpoints ?? [],
  };
  const slice = copy(whole) as V1EndpointSlice;
  reviveDates(slice.metadata ?? {});
  return slice;
}
