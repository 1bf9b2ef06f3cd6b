import { isDeepStrictEqual } from 'node:util';
import {
  annotation,
  type CloudProvider,
  healthCheck,
  InvalidServiceError,
  type Inventory,
  type LoadBalancerRequest,
  type LoadBalancerStatus,
  nodeAddress,
  parseAnnotations,
  RetryAfterError,
  type ServiceRequest,
  sourceRanges,
} from 'kube-ccm';
import { z } from 'zod';
import type { BalancerSpec, CloudClient } from './cloud-client.js';

const prefix = 'rest-cloud.example.com/';
const ID = `${prefix}id`;

const schema = z.object({
  algorithm: annotation.enum(['round-robin', 'least-connections']).default('round-robin'),
  'idle-timeout': annotation.duration({ minMs: 1000, maxMs: 3_600_000 }).default(60_000),
  'proxy-protocol': annotation.boolean().default(false),
  'node-selector': annotation.labelSelector().optional(),
  id: z.string().optional(),
});

function targetsOf({ nodes }: LoadBalancerRequest): BalancerSpec['targets'] {
  return nodes.flatMap((node) => {
    const address = nodeAddress(node);
    return address ? [{ name: node.name, address }] : [];
  });
}

/** Pure: what the load balancer should be. It reads all that can be wrong before anything is changed. */
function desiredSpec(request: LoadBalancerRequest): BalancerSpec {
  const { service, clusterName } = request;
  const settings = parseAnnotations(request, { prefix, schema });
  const { port, path } = healthCheck(service);
  return {
    cluster: clusterName,
    serviceUID: service.metadata.uid,
    ports: (service.spec.ports ?? []).map(({ port, nodePort, protocol = 'TCP' }) => {
      if (!nodePort) throw new InvalidServiceError(`port ${port} needs a node port`);
      return { port, targetPort: nodePort, protocol };
    }),
    targets: targetsOf(request),
    sourceRanges: sourceRanges(service),
    healthCheck: { port, path },
    algorithm: settings.algorithm,
    idleTimeoutSeconds: Math.round(settings['idle-timeout'] / 1000),
    proxyProtocol: settings['proxy-protocol'],
  };
}

function differences(actual: BalancerSpec, desired: BalancerSpec): string[] {
  const fields = Object.keys(desired) as (keyof BalancerSpec)[];
  return fields.filter((field) => !isDeepStrictEqual(actual[field], desired[field]));
}

export function createProvider(client: CloudClient): CloudProvider {
  // By the UID, not the stored ID: users copy annotations, and a crash can come before the ID is stored.
  const find = ({ service, signal }: ServiceRequest) =>
    client.list('balancers', { serviceUID: service.metadata.uid }, signal);

  return {
    name: 'rest-cloud',
    // A Service that asks for anything else is refused before it gets here.
    serviceFeatures: ['sourceRanges', 'localTrafficPolicy', 'udp', 'mixedProtocols'],

    nodeFilter(service) {
      // Only this annotation, so that the nodes can be chosen while another has a typo.
      const settings = parseAnnotations(
        { service },
        { prefix, schema: schema.pick({ 'node-selector': true }) },
      );
      const matches = settings['node-selector'];
      return matches && ((node) => matches(node.labels));
    },

    async ensureLoadBalancer(request): Promise<LoadBalancerStatus> {
      const { service, signal } = request;
      const spec = desiredSpec(request);
      let balancer = (await find(request))[0] ?? (await client.create('balancers', spec, signal));
      if (service.metadata.annotations?.[ID] !== balancer.id) await request.annotate({ [ID]: balancer.id });
      if (differences(balancer, spec).length > 0)
        balancer = await client.change('balancers', balancer.id, spec, signal);
      if (!balancer.ip)
        throw new RetryAfterError(`load balancer ${balancer.id} is being provisioned`, { afterMs: 2000 });
      // It forwards to node ports. VIP is for packets that reach the nodes with this address on them.
      return { ingress: [{ ip: balancer.ip, ipMode: 'Proxy' }] };
    },

    async updateLoadBalancer(request) {
      for (const { id } of await find(request))
        await client.change('balancers', id, { targets: targetsOf(request) }, request.signal);
    },

    async ensureLoadBalancerDeleted(request) {
      for (const { id } of await find(request)) await client.delete('balancers', id, request.signal);
      // The Service may live on with another type.
      if (request.service.metadata.annotations?.[ID]) await request.annotate({ [ID]: null });
    },

    async planLoadBalancer(request) {
      const spec = desiredSpec(request);
      const [balancer] = await find(request);
      return balancer
        ? differences(balancer, spec).map((field) => `change ${field}`)
        : ['create the load balancer'];
    },
  };
}

/** Lets the manager find load balancers whose Service no longer exists. */
export function createInventory(client: CloudClient): Inventory {
  return {
    list: ({ clusterName, signal }) => client.list('balancers', { cluster: clusterName }, signal),
    ensureDeleted: ({ loadBalancer, signal }) => client.delete('balancers', loadBalancer.id, signal),
  };
}
