import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import {
  type CloudProvider,
  InvalidServiceError,
  type LoadBalancerRequest,
  nodeAddress,
  type Service,
  type ServiceRequest,
} from 'kube-ccm';

interface Balancer {
  /** By port. */
  readonly servers: Map<number, Server>;
  readonly clients: Set<Socket>;
  nodePorts: Map<number, number>;
  nodes: string[];
  turn: number;
}

/** A loopback address that follows from the UID, so it survives a restart with nothing stored. */
export function addressOf(service: Service): string {
  const bytes = createHash('sha256').update(service.metadata.uid).digest().subarray(0, 3);
  return [127, ...bytes.map((byte) => 1 + (byte % 254))].join('.');
}

function forward(client: Socket, balancer: Balancer, port: number): void {
  const host = balancer.nodes[balancer.turn++ % balancer.nodes.length];
  const nodePort = balancer.nodePorts.get(port);
  if (!host || !nodePort) return void client.destroy();
  const node = connect({ host, port: nodePort, allowHalfOpen: true });
  balancer.clients.add(client);
  client.on('error', () => node.destroy()).on('close', () => node.destroy());
  client.on('close', () => balancer.clients.delete(client));
  node.on('error', () => client.destroy());
  client.pipe(node).pipe(client);
}

/** The "cloud" is this process: each Service gets a loopback address that forwards TCP to its node ports. */
export class TcpProxyProvider implements CloudProvider {
  readonly name = 'tcp-proxy';
  /** A Service that asks for UDP, source ranges or any other feature is refused before it gets here. */
  readonly serviceFeatures = [];
  /** By UID, because a name can be reused by another Service. */
  readonly balancers = new Map<string, Balancer>();

  async ensureLoadBalancer(request: LoadBalancerRequest) {
    const { metadata, spec } = request.service;

    // 1. Refuse what cannot be done before changing anything, so that a bad edit leaves traffic flowing.
    const nodePorts = new Map<number, number>();
    for (const { port, nodePort } of spec.ports ?? []) {
      if (!nodePort) throw new InvalidServiceError(`port ${port} needs a node port`);
      nodePorts.set(port, nodePort);
    }

    // 2. Find the balancer or make it. Record it first, so that delete finds it even if the rest fails.
    const balancer = this.balancers.get(metadata.uid) ?? {
      servers: new Map(),
      clients: new Set(),
      nodePorts,
      nodes: [],
      turn: 0,
    };
    this.balancers.set(metadata.uid, balancer);

    // 3. Change only what differs.
    const ip = addressOf(request.service);
    balancer.nodePorts = nodePorts;
    await this.updateLoadBalancer(request);
    for (const port of nodePorts.keys()) {
      if (balancer.servers.has(port)) continue;
      const server = createServer({ allowHalfOpen: true }, (client) => forward(client, balancer, port));
      await once(server.listen(port, ip), 'listening');
      balancer.servers.set(port, server);
    }
    for (const [port, server] of balancer.servers) {
      if (!nodePorts.has(port) && balancer.servers.delete(port)) server.close();
    }

    // 4. Connections end at the proxy, so kube-proxy must not short-cut the address.
    return { ingress: [{ ip, ipMode: 'Proxy' }] };
  }

  async updateLoadBalancer({ service, nodes }: LoadBalancerRequest) {
    const balancer = this.balancers.get(service.metadata.uid);
    if (balancer) balancer.nodes = nodes.flatMap((node) => nodeAddress(node) ?? []);
  }

  async ensureLoadBalancerDeleted({ service }: ServiceRequest) {
    this.remove(service.metadata.uid);
  }

  /** A real cloud's balancers outlive the controller. These cannot. */
  async close() {
    for (const uid of this.balancers.keys()) this.remove(uid);
  }

  private remove(uid: string): void {
    this.balancers.get(uid)?.servers.forEach((server) => server.close());
    this.balancers.get(uid)?.clients.forEach((client) => client.destroy());
    this.balancers.delete(uid);
  }
}
