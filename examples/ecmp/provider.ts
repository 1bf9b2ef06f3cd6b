import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { isIPv4 } from 'node:net';
import { promisify } from 'node:util';
import {
  type Cloud,
  type CloudProvider,
  defineController,
  InvalidServiceError,
  type LoadBalancerRequest,
  type LoadBalancerStatus,
  nodeAddress,
  type ProviderContext,
  type Service,
  type ServiceRequest,
  sourceRanges,
} from 'kube-ccm';

const run = promisify(execFile);

/** Marks our routes, so that no other route is ever deleted. */
const PROTOCOL = '201';

const hasAffinity = (service: Service): boolean => service.spec.sessionAffinity === 'ClientIP';

/** kube-proxy enforces the ranges. It reads only the field, and admits everyone if none is of its family. */
function checkSourceRanges(service: Service): void {
  const isOpen = sourceRanges(service).includes('0.0.0.0/0');
  const isEnforced = service.spec.loadBalancerSourceRanges?.some((range) => !range.includes(':'));
  if (!isOpen && !isEnforced)
    throw new InvalidServiceError('source ranges need an IPv4 range in spec.loadBalancerSourceRanges');
}

/** The addresses of the nodes that get the Service's packets. */
function nextHops({ service, nodes, endpointSlices = [] }: LoadBalancerRequest): string[] {
  const endpoints = endpointSlices.flatMap((slice) => slice.endpoints ?? []);
  const addressesOf = (chosen: typeof nodes): string[] => chosen.flatMap((node) => nodeAddress(node) ?? []);
  const withPodThatIs = (condition: 'ready' | 'serving'): string[] => {
    const pods = endpoints.filter(({ conditions }) => conditions?.[condition] !== false);
    const names = new Set(pods.map(({ nodeName }) => nodeName));
    return addressesOf(nodes.filter(({ name }) => names.has(name)));
  };
  // A terminating pod is better than none. With no pod at all, kube-proxy on any node refuses the client.
  const choices = [withPodThatIs('ready'), withPodThatIs('serving'), addressesOf(nodes)];
  const hops = choices.find((choice) => choice.length > 0) ?? [];
  if (!hasAffinity(service)) return hops;

  // Each kube-proxy remembers only its own clients, so one node gets them all. It stays as others come and go.
  const rank = (hop: string): string =>
    createHash('sha256').update(service.metadata.uid).update(hop).digest('hex');
  return hops.sort((a, b) => rank(a).localeCompare(rank(b))).slice(0, 1);
}

/** Unlike `del`, `flush` succeeds when there is no such route. */
async function removeRoute(address: string): Promise<void> {
  await run('ip', ['route', 'flush', `${address}/32`, 'proto', PROTOCOL]);
}

/**
 * Makes this Linux host a router that spreads each Service's address over the nodes (ECMP). Packets keep
 * their source and destination, so any protocol passes, and no node port is needed.
 */
export class EcmpProvider implements CloudProvider {
  readonly name = 'ecmp';
  readonly serviceFeatures = [
    'sourceRanges',
    'localTrafficPolicy',
    'clientIPAffinity',
    'udp',
    'sctp',
    'mixedProtocols',
  ] as const;
  /** By UID. */
  private readonly addresses = new Map<string, string>();
  private context?: ProviderContext;

  constructor(private readonly pool: readonly string[]) {
    if (pool.length === 0 || !pool.every((address) => isIPv4(address)))
      throw new Error('give one or more IPv4 addresses');
  }

  /** The Services' status is the only record, so a route that no Service shows is left from a crash. */
  async initialize(context: ProviderContext): Promise<void> {
    this.context = context;
    for (const { metadata, status } of context.services()) {
      const address = status?.loadBalancer?.ingress?.[0]?.ip;
      if (address && this.pool.includes(address)) this.addresses.set(metadata.uid, address);
    }
    for (const address of this.freeAddresses()) await removeRoute(address);
  }

  /** A route has no health check, so it follows the pods where one node's failure would be total. */
  wantsEndpointSlices(service: Service): boolean {
    return service.spec.externalTrafficPolicy === 'Local' || hasAffinity(service);
  }

  async ensureLoadBalancer(request: LoadBalancerRequest): Promise<LoadBalancerStatus> {
    const { service, signal } = request;
    checkSourceRanges(service);
    const ip = this.addresses.get(service.metadata.uid) ?? this.freeAddresses()[0];
    if (!ip) throw new Error('all addresses are in use');
    this.addresses.set(service.metadata.uid, ip);

    const hops = nextHops(request).flatMap((address) => ['nexthop', 'via', address]);
    const type = hops.length > 0 ? 'unicast' : 'unreachable';
    await run('ip', ['route', 'replace', type, `${ip}/32`, 'proto', PROTOCOL, ...hops], { signal });
    return { ingress: [{ ip, ipMode: 'VIP' }] };
  }

  async ensureLoadBalancerDeleted({ service }: ServiceRequest): Promise<void> {
    const address = this.addresses.get(service.metadata.uid);
    if (address) await removeRoute(address);
    this.addresses.delete(service.metadata.uid);
  }

  /** Linux drops a route when its link is set down, and never brings it back. */
  async resyncLostRoutes(signal: AbortSignal): Promise<void> {
    const { stdout } = await run('ip', ['-json', 'route', 'show', 'proto', PROTOCOL], { signal });
    const routed = new Set((JSON.parse(stdout) as { dst: string }[]).map(({ dst }) => dst));
    for (const service of this.context?.services() ?? []) {
      const address = this.addresses.get(service.metadata.uid);
      if (address && !routed.has(address)) this.context?.resync(service);
    }
  }

  private freeAddresses(): string[] {
    const taken = new Set(this.addresses.values());
    return this.pool.filter((address) => !taken.has(address));
  }
}

export function createCloud(pool: readonly string[]): Cloud {
  const provider = new EcmpProvider(pool);
  const repair = defineController({
    watches: {},
    periodMs: 10_000,
    reconcile: ({ signal }) => provider.resyncLostRoutes(signal),
  });
  return { loadBalancers: provider, controllers: { 'route-repair': repair } };
}
