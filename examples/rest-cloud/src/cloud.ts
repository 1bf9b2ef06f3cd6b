import type { Cloud } from 'kube-ccm';
import type { CloudClient } from './cloud-client.js';
import { createFirewall } from './firewall.js';
import { createInstances } from './instances.js';
import { createInventory, createProvider } from './provider.js';
import { createRoutes } from './routes.js';

/** Leave out the parts that your cloud does not need. */
export function createCloud(client: CloudClient): Cloud {
  return {
    loadBalancers: createProvider(client),
    inventory: createInventory(client),
    instances: createInstances(client),
    routes: createRoutes(client),
    controllers: { firewall: createFirewall(client) },
  };
}
