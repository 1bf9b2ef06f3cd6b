import { isDeepStrictEqual } from 'node:util';
import {
  annotation,
  type CloudProvider,
  defaultLoadBalancerName,
  healthCheck,
  InvalidServiceError,
  type LoadBalancerRequest,
  nodeAddress,
  parseAnnotations,
  RetryAfterError,
  type ServiceRequest,
  sourceRanges,
} from 'kube-ccm';
import { z } from 'zod';
import type { Balancer, BalancerSpec, CloudClient } from './cloud-client.js';

const PREFIX = 'rest-cloud.example.com/';
const ID = `${PREFIX}id`;

const annotations = z.object({
  algorithm: annotation.enum(['round-robin', 'least-connections']).default('round-robin'),
  'idle-timeout': annotation.duration({ minMs: 1000, maxMs: 3_600_000 }).default(60_000),
  'proxy-protocol': annotation.boolean().default(false),
  id: z.string().optional(),
});

/** Pure: what the balancer should be. */
function desiredSpec(request: LoadBalancerRequest): BalancerSpec {
  const { service, nodes } = request;
  const settings = parseAnnotations(request, { prefix: PREFIX, schema: annotations });
  const { port, path } = healthCheck(service);
  return {
    label: defaultLoadBalancerName(service),
    ports: (service.spec.ports ?? []).map(({ port, nodePort, protocol = 'TCP' }) => {
      if (!nodePort) throw new InvalidServiceError(`port ${port} needs a node port`);
      return { port, targetPort: nodePort, protocol };
    }),
    targets: nodes.flatMap((node) => nodeAddress(node) ?? []),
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

export function createRestCloudProvider(cloud: CloudClient): CloudProvider {
  async function find({ service, signal }: ServiceRequest): Promise<Balancer | undefined> {
    const label = defaultLoadBalancerName(service);
    const id = service.metadata.annotations?.[ID];
    const stored = id ? await cloud.get(id, signal) : undefined;
    // Users copy annotations between Services, and a crash can come before the ID is stored.
    return stored?.spec.label === label ? stored : (await cloud.search(label, signal))[0];
  }

  return {
    name: 'rest-cloud',

    async ensureLoadBalancer(request) {
      const { service, signal } = request;
      const spec = desiredSpec(request);
      let balancer = (await find(request)) ?? (await cloud.create(spec, signal));
      if (service.metadata.annotations?.[ID] !== balancer.id) await request.annotate({ [ID]: balancer.id });
      if (differences(balancer.spec, spec).length > 0)
        balancer = await cloud.replace(balancer.id, spec, signal);
      if (!balancer.ip)
        throw new RetryAfterError(`balancer ${balancer.id} is being provisioned`, { afterMs: 10_000 });
      // A client inside the cluster that bypassed the balancer would arrive without the PROXY header.
      return { ingress: [{ ip: balancer.ip, ipMode: spec.proxyProtocol ? 'Proxy' : 'VIP' }] };
    },

    async ensureLoadBalancerDeleted({ service, signal }) {
      for (const { id } of await cloud.search(defaultLoadBalancerName(service), signal))
        await cloud.delete(id, signal);
    },

    async planLoadBalancer(request) {
      const spec = desiredSpec(request);
      const balancer = await find(request);
      return balancer
        ? differences(balancer.spec, spec).map((field) => `change ${field}`)
        : ['create the balancer'];
    },
  };
}
