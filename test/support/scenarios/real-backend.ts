import { onTestFinished } from 'vitest';
import { ENDPOINT_SLICES, EVENTS, NODES, type Resource, SERVICES } from '../../../src/kube/api.js';
import { HttpApi } from '../../../src/kube/client/http-api.js';
import { loadKubeConfig } from '../../../src/kube/client/kube-config.js';
import type { ControlPlane } from '../control-plane.js';
import type { Backend } from './rig.js';

/** All that the service controller may ask for. */
export const LEAST_RIGHTS = [
  { apiGroups: [''], resources: ['services', 'nodes'], verbs: ['list', 'watch'] },
  { apiGroups: [''], resources: ['services/status'], verbs: ['patch'] },
  { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] },
];

function pathOf(resource: Resource, ...rest: (string | undefined)[]) {
  const root = resource.group ? `/apis/${resource.group}/v1` : '/api/v1';
  return [root, resource !== NODES && 'namespaces/default', resource.plural, ...rest]
    .filter(Boolean)
    .join('/');
}

function undefinedIfAbsent(error: any) {
  if (error.status !== 404) throw error;
}

/** Empties the cluster, and gives the controller a connection by that kubeconfig. */
export async function realBackend({ request }: ControlPlane, kubeconfig: string): Promise<Backend> {
  const api = new HttpApi({ kubeConfig: await loadKubeConfig({ path: kubeconfig }) });
  onTestFinished(() => api.close());
  const backend: Backend = {
    api,
    get: (resource, name) => request('GET', pathOf(resource, name)).catch(undefinedIfAbsent),
    list: async (resource) => (await request('GET', pathOf(resource))).items,
    create: (resource, object) => request('POST', pathOf(resource), object),
    replace: (resource, object, subresource) =>
      request('PUT', pathOf(resource, object.metadata.name, subresource), object),
    delete: (resource, name) => request('DELETE', pathOf(resource, name)),
  };
  for (const resource of [SERVICES, NODES, ENDPOINT_SLICES]) {
    for (const { metadata } of await backend.list(resource)) {
      if (metadata.name === 'kubernetes') continue;
      await backend.delete(resource, metadata.name);
      await request('PATCH', pathOf(resource, metadata.name), { metadata: { finalizers: null } }).catch(
        undefinedIfAbsent,
      );
    }
  }
  await request('DELETE', pathOf(EVENTS));
  return backend;
}
