import { isIP, isIPv4 } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import type { V1LoadBalancerStatus } from '@kubernetes/client-node';
import type { Inventory } from '../contract/cloud.js';
import type {
  CloudProvider,
  LoadBalancerRequest,
  ProviderContext,
  Service,
  ServiceFeature,
  ServiceRequest,
} from '../contract/contract.js';
import { InvalidServiceError } from '../contract/errors.js';
import { healthCheck } from '../contract/helpers.js';
import { sourceRanges } from '../contract/source-ranges.js';
import { untilAborted } from '../util/clock.js';
import type { Inspection } from './conformance/options.js';

export interface FakeCall {
  readonly operation: 'ensure' | 'update' | 'delete';
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  /** Their names. Empty for a delete. */
  readonly nodes: readonly string[];
}

export interface FakeBalancer {
  readonly namespace: string;
  readonly name: string;
  readonly ip: string;
  readonly ports: readonly number[];
  readonly nodes: readonly string[];
}

/** Which calls a fault applies to. By default, all. */
export interface CallFilter {
  readonly operation?: FakeCall['operation'];
  /** The Service's name. */
  readonly name?: string;
  /** The fault ends by itself after this many calls. */
  readonly times?: number;
}

/** What the fake declares to the controller, and then honours. By default, nothing. */
type Declarations = Pick<
  CloudProvider,
  'serviceFeatures' | 'lockKeys' | 'updatesDuringFailure' | 'nodeAnnotations'
>;

type Settings = Omit<Inspection, 'ports' | 'nodes'>;

interface Fault {
  readonly filter: CallFilter;
  remaining: number;
  act(signal: AbortSignal): Promise<unknown>;
}

const KEPT_CALLS = 10_000;
// 198.18.0.0/15 is set aside for tests.
const ADDRESSES = 2 ** 17;
const TWIN_PREFIX = '2001:db8::';

/** Each IPv4 address has an IPv6 twin, so that one address stands for a load balancer. */
function inFamily(ip: string, family: string): string {
  if (family === 'IPv6') return isIPv4(ip) ? TWIN_PREFIX + ip.replaceAll('.', ':') : ip;
  return ip.startsWith(`${TWIN_PREFIX}198:`) ? ip.slice(TWIN_PREFIX.length).replaceAll(':', '.') : ip;
}

function publishedIp(service: Service): string | undefined {
  const ip = service.status?.loadBalancer?.ingress?.[0]?.ip;
  return ip && inFamily(ip, 'IPv4');
}

function settingsFor(
  service: Service,
  ipMode: 'VIP' | 'Proxy',
  features: readonly ServiceFeature[] = [],
): Settings {
  return {
    targetPorts:
      service.spec.ports?.map(({ port, nodePort }) => (ipMode === 'VIP' ? port : (nodePort ?? 0))) ?? [],
    protocols: service.spec.ports?.map(({ protocol = 'TCP' }) => protocol) ?? [],
    healthCheckPort: healthCheck(service).port,
    clientIPAffinity: service.spec.sessionAffinity === 'ClientIP',
    // Reading them can throw, which a fake that declares nothing must not.
    ...(features.includes('sourceRanges') && { sourceRanges: sourceRanges(service) }),
  };
}

/** A cloud in memory. It carries no traffic. */
export class FakeCloudProvider implements CloudProvider {
  readonly name: string = 'fake';
  /** In the order in which they began. The last 10,000 at least are kept. */
  readonly calls: FakeCall[] = [];
  /** By the UID of their Service. */
  readonly balancers = new Map<string, FakeBalancer>();
  /** For `{ loadBalancers: fake, inventory: fake.inventory }`. Add an entry to `balancers` to plant an orphan. */
  readonly inventory: Required<Inventory> = {
    list: async ({ clusterName }) =>
      [...this.balancers.keys()]
        .filter((uid) => (this.#details.get(uid)?.clusterName ?? clusterName) === clusterName)
        .map((uid) => ({ id: `lb-${uid}`, serviceUID: uid })),
    ensureDeleted: async ({ loadBalancer }) => this.#remove(loadBalancer.serviceUID),
  };
  declare readonly serviceFeatures?: readonly ServiceFeature[];
  declare readonly updatesDuringFailure?: boolean;
  declare readonly nodeAnnotations?: readonly string[];
  lockKeys?(service: Service): readonly string[];
  readonly #details = new Map<string, { clusterName: string; settings: Settings }>();
  readonly #ipMode: 'VIP' | 'Proxy';
  readonly #faults = new Set<Fault>();
  readonly #owners = new Map<string, string>();
  #issued = 0;

  constructor(options: Declarations & { readonly ipMode?: 'VIP' | 'Proxy' } = {}) {
    const { ipMode = 'VIP', serviceFeatures, lockKeys, updatesDuringFailure, nodeAnnotations } = options;
    this.#ipMode = ipMode;
    const declarations = Object.entries({ serviceFeatures, lockKeys, updatesDuringFailure, nodeAnnotations });
    Object.assign(this, Object.fromEntries(declarations.filter(([, value]) => value !== undefined)));
  }

  /** For the conformance option of that name. */
  inspect({ metadata: { uid } }: Service): Inspection | undefined {
    const balancer = this.balancers.get(uid);
    const settings = this.#details.get(uid)?.settings ?? { targetPorts: [] };
    return balancer && { ports: balancer.ports, nodes: balancer.nodes, ...settings };
  }

  /** Makes calls throw before they change anything, until the returned function is called. */
  fail(error: unknown, filter: CallFilter = {}): () => void {
    return this.#add(filter, async () => {
      throw error;
    });
  }

  /** Makes calls take that much real time, until the returned function is called. */
  delay(ms: number, filter: CallFilter = {}): () => void {
    return this.#add(filter, (signal) => delay(ms, undefined, { signal }));
  }

  /** Holds calls until the returned function is called. A call whose signal aborts throws. */
  block(filter: CallFilter = {}): () => void {
    let open = (): void => undefined;
    const gate = new Promise<void>((resolve) => (open = resolve));
    const remove = this.#add(filter, async (signal) => {
      await Promise.race([gate, untilAborted(signal)]);
      signal.throwIfAborted();
    });
    return () => {
      remove();
      open();
    };
  }

  /** Services keep the addresses that an earlier process gave them. */
  async initialize(context: ProviderContext): Promise<void> {
    for (const service of context.services()) {
      const ip = publishedIp(service);
      if (ip && !this.#owners.has(ip)) this.#owners.set(ip, service.metadata.uid);
    }
  }

  async ensureLoadBalancer(request: LoadBalancerRequest): Promise<V1LoadBalancerStatus> {
    const { namespace, name, uid, nodes } = await this.#begin('ensure', request);
    const { service, clusterName } = request;
    const settings = settingsFor(service, this.#ipMode, this.serviceFeatures);
    const ip = this.#claimRequested(service) ?? this.balancers.get(uid)?.ip ?? this.#allocate(service);
    const ports = service.spec.ports?.map(({ port }) => port) ?? [];
    this.balancers.set(uid, { namespace, name, ip, ports, nodes });
    this.#details.set(uid, { clusterName, settings });
    const families = (this.serviceFeatures?.includes('ipv6') && service.spec.ipFamilies) || ['IPv4'];
    const addresses = families.map((family) => inFamily(ip, family));
    return { ingress: [...new Set(addresses)].map((ip) => ({ ip, ipMode: this.#ipMode })) };
  }

  async updateLoadBalancer(request: LoadBalancerRequest): Promise<void> {
    const { namespace, name, uid, nodes } = await this.#begin('update', request);
    const balancer = this.balancers.get(uid);
    if (balancer) this.balancers.set(uid, { ...balancer, nodes });
    else if (!this.updatesDuringFailure)
      throw new Error(`${namespace}/${name} has no load balancer to update`);
  }

  async ensureLoadBalancerDeleted(request: ServiceRequest): Promise<void> {
    this.#remove((await this.#begin('delete', request)).uid);
  }

  #remove(uid: string): void {
    this.#details.delete(uid);
    this.#owners.delete(this.balancers.get(uid)?.ip ?? '');
    this.balancers.delete(uid);
  }

  #add(filter: CallFilter, act: Fault['act']): () => void {
    const fault = { filter, act, remaining: filter.times ?? Infinity };
    this.#faults.add(fault);
    return () => void this.#faults.delete(fault);
  }

  async #begin(
    operation: FakeCall['operation'],
    request: ServiceRequest & Partial<LoadBalancerRequest>,
  ): Promise<FakeCall> {
    const { namespace, name, uid } = request.service.metadata;
    const call = { operation, namespace, name, uid, nodes: request.nodes?.map((node) => node.name) ?? [] };
    if (this.calls.push(call) > 2 * KEPT_CALLS) this.calls.splice(0, KEPT_CALLS);
    for (const fault of [...this.#faults]) {
      const applies =
        (fault.filter.operation ?? operation) === operation && (fault.filter.name ?? name) === name;
      if (applies && fault.remaining-- > 0) await fault.act(request.signal);
    }
    return call;
  }

  #claimRequested({ metadata: { uid }, spec: { loadBalancerIP } }: Service): string | undefined {
    if (!loadBalancerIP || !this.serviceFeatures?.includes('loadBalancerIP')) return undefined;
    if (!isIP(loadBalancerIP)) throw new InvalidServiceError('spec.loadBalancerIP is not an IP address');
    if ((this.#owners.get(loadBalancerIP) ?? uid) !== uid)
      throw new Error(`another Service has ${loadBalancerIP}`);
    this.#owners.delete(this.balancers.get(uid)?.ip ?? '');
    this.#owners.set(loadBalancerIP, uid);
    return loadBalancerIP;
  }

  #allocate(service: Service): string {
    const { uid } = service.metadata;
    const published = publishedIp(service);
    if (published && this.#owners.get(published) === uid) return published;
    for (let tried = 0; tried < ADDRESSES; tried++) {
      const index = ++this.#issued % ADDRESSES;
      const ip = `198.${18 + (index >> 16)}.${(index >> 8) & 255}.${index & 255}`;
      if (this.#owners.has(ip)) continue;
      this.#owners.set(ip, uid);
      return ip;
    }
    throw new Error('the fake cloud has no address left');
  }
}
