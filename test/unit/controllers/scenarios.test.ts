import { NODES, type Resource } from '../../../src/kube/api.js';
import { systemClock } from '../../../src/util/clock.js';
import { MemoryCluster } from '../../../src/testing/cluster/memory-cluster.js';
import { scenarios } from '../../support/scenarios/index.js';
import { nodeControllerScenarios } from '../../support/scenarios/node-controllers.js';
import { type Backend, Rig } from '../../support/scenarios/rig.js';

const place = (resource: Resource, name: string) => ({
  name,
  namespace: resource === NODES ? undefined : 'default',
});

async function memoryBackend(): Promise<Backend> {
  const api = new MemoryCluster(systemClock);
  return {
    api,
    get: async (resource, name) => api.get(resource, place(resource, name)),
    list: async (resource) => api.list(resource),
    create: async (resource, object) => api.create(resource, object),
    replace: async (resource, object, subresource) => api.update(resource, object, subresource),
    delete: async (resource, name) => api.delete(resource, place(resource, name)),
  };
}

scenarios(async () => new Rig(await memoryBackend()));
nodeControllerScenarios(memoryBackend);
