import { execFile } from 'node:child_process';
import { isIPv4 } from 'node:net';
import { promisify } from 'node:util';
import {
  type CloudProvider,
  type LoadBalancerRequest,
  nodeAddress,
  type ProviderContext,
  type Service,
  type ServiceRequest,
} from 'kube-ccm';

const run = promisify(execFile);

/** Marks our routes, so that no other route is ever deleted. */
const PROTOCOL = '201';

const publishedAddress = (service: Service): string | undefined =>
  service.status?.loadBalancer?.ingress?.[0]?.ip;

/**
 * Makes this Linux host a router that spreads each Service's address over the nodes (ECMP). Packets keep
 * that address as their destination, so this is a true VIP balancer, and kube-proxy enforces source ranges.
 * It has no health checks, and a change of nodes moves some open connections.
 * The host needs `net.ipv4.ip_forward=1` and `net.ipv4.fib_multipath_hash_policy=1`.
 */
export class EcmpProvider implements CloudProvider {
  readonly name = 'ecmp';
  /** Packets reach kube-proxy as they were sent, whatever their protocol. */
  readonly serviceFeatures = ['udp', 'sctp', 'mixedProtocols'] as const;
  /** By UID. */
  private readonly addresses = new Map<string, string>();

  constructor(private readonly pool: readonly string[]) {
    if (pool.length === 0 || !pool.every((address) => isIPv4(address)))
      throw new Error('give one or more IPv4 addresses');
  }

  /** The Services' status is the only record, so a route that no Service shows is left from a crash. */
  async initialize({ services }: ProviderContext) {
    for (const service of services()) {
      const address = publishedAddress(service);
      if (address && this.pool.includes(address)) this.addresses.set(service.metadata.uid, address);
    }
    for (const address of this.freeAddresses()) await this.removeRoute(address);
  }

  async ensureLoadBalancer({ service, nodes, signal }: LoadBalancerRequest) {
    const ip = this.addresses.get(service.metadata.uid) ?? this.freeAddresses()[0];
    if (!ip) throw new Error('all addresses are in use');
    this.addresses.set(service.metadata.uid, ip);

    const hops = nodes
      .flatMap((node) => nodeAddress(node) ?? [])
      .flatMap((address) => ['nexthop', 'via', address]);
    if (hops.length === 0) await this.removeRoute(ip);
    else await run('ip', ['route', 'replace', `${ip}/32`, 'proto', PROTOCOL, ...hops], { signal });
    return { ingress: [{ ip, ipMode: 'VIP' }] };
  }

  async ensureLoadBalancerDeleted({ service }: ServiceRequest) {
    const address = this.addresses.get(service.metadata.uid);
    if (address) await this.removeRoute(address);
    this.addresses.delete(service.metadata.uid);
  }

  private freeAddresses(): string[] {
    const taken = new Set(this.addresses.values());
    return this.pool.filter((address) => !taken.has(address));
  }

  /** Unlike `del`, `flush` succeeds when there is no such route. */
  private async removeRoute(address: string): Promise<void> {
    await run('ip', ['route', 'flush', `${address}/32`, 'proto', PROTOCOL]);
  }
}
