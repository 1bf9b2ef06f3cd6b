import { execFile } from 'node:child_process';
import { randomInt } from 'node:crypto';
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

/** A route has no health check, so it follows the pods where one node's failure would be total. */
const followsPods = (service: Service): boolean =>
  service.spec.externalTrafficPolicy === 'Local' || hasAffinity(service);

/** kube-proxy enforces the ranges. It reads only the field, and admits everyone if none is of its family. */
function areRangesEnforced(service: Service): boolean {
  const hasIPv4Range = service.spec.loadBalancerSourceRanges?.some((range) => !range.includes(':'));
  return hasIPv4Range || sourceRanges(service).includes('0.0.0.0/0');
}

/** The addresses of the nodes that get the Service's packets. `current` is the one that gets them all now. */
function nextHops({ service, nodes, endpointSlices }: LoadBalancerRequest, current?: string): string[] {
  if (!areRangesEnforced(service)) return [];
  if (followsPods(service) && !endpointSlices) throw new Error('the role must allow listing EndpointSlices');
  const endpoints = endpointSlices?.flatMap((slice) => slice.endpoints ?? []) ?? [];
  const addressesOf = (chosen: typeof nodes): string[] => chosen.flatMap((node) => nodeAddress(node) ?? []);
  const withPodThatIs = (condition: 'ready' | 'serving'): string[] => {
    const pods = endpoints.filter(({ conditions }) => conditions?.[condition] !== false);
    const names = new Set(pods.map(({ nodeName }) => nodeName));
    return addressesOf(nodes.filter(({ name }) => names.has(name)));
  };
  // A terminating pod is better than none. With no pod at all, kube-proxy on any node refuses the client.
  const choices = [withPodThatIs('ready'), withPodThatIs('serving'), addressesOf(nodes)];
  const hops = choices.find((choice) => choice.length > 0) ?? [];
  if (!hasAffinity(service) || hops.length === 0) return hops;
  // Each kube-proxy remembers only its own clients, so one node gets them all, for as long as it can.
  return current && hops.includes(current) ? [current] : hops.splice(randomInt(hops.length), 1);
}

/** Our routes by address. One with a single next hop has that as its value. */
async function listRoutes(signal: AbortSignal): Promise<Map<string, string | undefined>> {
  const { stdout } = await run('ip', ['-json', 'route', 'show', 'proto', PROTOCOL], { signal });
  const routes = JSON.parse(stdout) as { dst: string; gateway?: string }[];
  return new Map(routes.map(({ dst, gateway }) => [dst, gateway]));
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
  /** kube-proxy follows the Service as it is, also when that is refused. */
  readonly updatesDuringFailure = true;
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
    const strays = await listRoutes(context.signal);
    for (const { metadata, status } of context.services()) {
      const address = status?.loadBalancer?.ingress?.[0]?.ip ?? '';
      if (strays.delete(address) || this.pool.includes(address)) this.addresses.set(metadata.uid, address);
    }
    for (const address of strays.keys()) await removeRoute(address);
  }

  /** `true` would say that the nodes do not matter. */
  wantsEndpointSlices(service: Service): 'optional' | false {
    return followsPods(service) && 'optional';
  }

  async ensureLoadBalancer(request: LoadBalancerRequest): Promise<LoadBalancerStatus> {
    const { service, events } = request;
    if (!areRangesEnforced(service)) {
      // A route that stayed would admit everyone.
      await this.updateLoadBalancer(request);
      throw new InvalidServiceError('source ranges need an IPv4 range in spec.loadBalancerSourceRanges');
    }
    const ip = this.addresses.get(service.metadata.uid) ?? this.freeAddresses()[0];
    if (!ip) throw new Error('all addresses are in use');
    if (!this.pool.includes(ip))
      events.warning('AddressOutsidePool', `${ip} is not in --addresses; create the Service anew to move it`);
    this.addresses.set(service.metadata.uid, ip);
    await this.updateLoadBalancer(request);
    return { ingress: [{ ip, ipMode: 'VIP' }] };
  }

  async updateLoadBalancer(request: LoadBalancerRequest): Promise<void> {
    const { service, signal } = request;
    const ip = this.addresses.get(service.metadata.uid);
    if (!ip) return;
    const current = hasAffinity(service) ? (await listRoutes(signal)).get(ip) : undefined;
    const hops = nextHops(request, current).flatMap((hop) => ['nexthop', 'via', hop]);
    const type = hops.length > 0 ? 'unicast' : 'unreachable';
    await run('ip', ['route', 'replace', type, `${ip}/32`, 'proto', PROTOCOL, ...hops], { signal });
  }

  async ensureLoadBalancerDeleted({ service }: ServiceRequest): Promise<void> {
    const address = this.addresses.get(service.metadata.uid);
    if (address) await removeRoute(address);
    this.addresses.delete(service.metadata.uid);
  }

  /** Linux drops a route when its link is set down, and never brings it back. */
  async resyncLostRoutes(signal: AbortSignal): Promise<void> {
    const routed = await listRoutes(signal);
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
