import { isDeepStrictEqual } from 'node:util';
import { defineController, healthCheck, type Service } from 'kube-ccm';
import type { CloudClient } from './cloud-client.js';

/** Such as `TCP/30080`: all that the Services' load balancers send to on the nodes, and probe there. */
function portsToOpen(services: readonly Service[]): string[] {
  const ports = services
    .filter(({ spec }) => spec.type === 'LoadBalancer')
    .flatMap((service) => [
      ...(service.spec.ports ?? []),
      { protocol: 'TCP', nodePort: healthCheck(service).port },
    ])
    .flatMap(({ protocol = 'TCP', nodePort }) => (nodePort ? `${protocol}/${nodePort}` : []));
  return [...new Set(ports)].sort();
}

/** A controller of your own. It keeps one firewall for the cluster, so every Service wakes the same key. */
export function createFirewall(client: CloudClient) {
  return defineController({
    watches: { services: { apiVersion: 'v1', resource: 'services', keys: () => ['firewall'] } },
    // Mends what somebody changes in the cloud.
    periodMs: 600_000,
    async reconcile({ caches, clusterName: cluster, signal }) {
      const ports = portsToOpen(caches.services.list());
      const [firewall] = await client.list('firewalls', { cluster }, signal);
      if (!firewall) await client.create('firewalls', { cluster, ports }, signal);
      else if (!isDeepStrictEqual(firewall.ports, ports))
        await client.change('firewalls', firewall.id, { ports }, signal);
    },
  });
}
