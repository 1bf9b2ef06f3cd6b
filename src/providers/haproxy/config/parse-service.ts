import { z } from 'zod';
import {
  annotation,
  healthCheck,
  InvalidServiceError,
  nodeAddress,
  parseAnnotations,
  sourceRanges,
  type LoadBalancerRequest,
  type Service,
  canonicalIP,
} from '../../../index.js';
import { familiesOf, OWN_PREFIX, sharingOf, warnOfIgnoredRequests } from '../addresses/address-requests.js';
import { ALGORITHMS, PROXY_PROTOCOLS, type Balancer } from './balancer.js';
import { LONGEST_TIMEOUT_MS, type Config } from './settings.js';

const timeout = annotation.duration({ minMs: 100, maxMs: LONGEST_TIMEOUT_MS });
const annotations = z.object({
  // These two are read together with the annotations of other load balancers.
  addresses: z.string().optional(),
  'allow-shared-ip': z.string().optional(),
  algorithm: annotation.enum(ALGORITHMS).default('roundrobin'),
  'proxy-protocol': annotation.enum(PROXY_PROTOCOLS).default('none'),
  'connect-timeout': timeout.default(2000),
  'idle-timeout': timeout.default(3_600_000),
});

export function nameOf({ metadata }: Service): string {
  return `${metadata.namespace}/${metadata.name}`;
}

function portsOf({ service, events }: LoadBalancerRequest): Balancer['ports'] {
  const nodePorts = new Map<number, number>();
  const unserved: string[] = [];
  for (const { port, nodePort, protocol = 'TCP' } of service.spec.ports ?? []) {
    if (protocol !== 'TCP') unserved.push(`port ${port} uses ${protocol}`);
    else if (nodePort) nodePorts.set(port, nodePort);
    else {
      throw new InvalidServiceError(
        `port ${port} has no node port for HAProxy to send to; set spec.allocateLoadBalancerNodePorts to true`,
      );
    }
  }
  if (unserved.length > 0) {
    const problem = `${unserved.join(', ')}, but HAProxy balances TCP only`;
    if (nodePorts.size === 0) throw new InvalidServiceError(`${problem}; use another load balancer`);
    events.warning('PortsNotServed', `${problem}; the TCP ports are served`);
  }
  if (nodePorts.size === 0) throw new InvalidServiceError('spec.ports is empty; add a TCP port');
  return [...nodePorts].map(([port, nodePort]) => ({ port, nodePort })).sort((a, b) => a.port - b.port);
}

/** HAProxy opens connections of its own, so the Service's first family serves the clients of both. */
export function nodesOf({ service, nodes, events }: LoadBalancerRequest): Balancer['nodes'] {
  const [family] = familiesOf(service);
  const usable = nodes.flatMap((node) => {
    const address = canonicalIP(nodeAddress(node, family) ?? '');
    return address === undefined ? [] : [{ name: node.name, address }];
  });
  if (usable.length < nodes.length) {
    const count = `${nodes.length - usable.length} of ${nodes.length}`;
    events.warning('NodesWithoutAddress', `${count} nodes have no ${family} address and get no traffic`);
  }
  return usable;
}

/** Everything but the addresses, which depend on the other Services. Throws InvalidServiceError. */
export function parseService(request: LoadBalancerRequest, config: Config): Omit<Balancer, 'addresses'> {
  const { service } = request;
  const settings = parseAnnotations(request, { prefix: OWN_PREFIX, schema: annotations });
  const { policy, port } = healthCheck(service);
  const sharing = sharingOf(service);
  warnOfIgnoredRequests(service, request.events);
  return {
    uid: service.metadata.uid,
    name: nameOf(service),
    ports: portsOf(request),
    nodes: nodesOf(request),
    healthCheck: { policy, port: policy === 'Cluster' ? (config.nodeHealthPort ?? port) : port },
    sourceRanges: sourceRanges(service),
    algorithm: service.spec.sessionAffinity === 'ClientIP' ? 'source' : settings.algorithm,
    proxyProtocol: settings['proxy-protocol'],
    connectTimeoutMs: settings['connect-timeout'],
    idleTimeoutMs: settings['idle-timeout'],
    ...(sharing && { sharing }),
  };
}
