import { setTimeout as delay } from 'node:timers/promises';
import type { V1LoadBalancerStatus } from '@kubernetes/client-node';
import type {
  CloudProvider,
  LoadBalancerRequest,
  ProviderContext,
  Service,
  ServiceRequest,
} from '../provider/contract.js';
import { untilAborted } from '../runtime/clock.js';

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

interface Fault {
  readonly filter: CallFilter;
  remaining: number;
  act(signal: AbortSignal): Promise<unknown>;
}

const KEPT_CALLS = 10_000;
// 198.18.0.0/15 is set aside for tests.
const ADDRESSES = 2 ** 17;

const publishedIp = (service: Service): string | undefined => service.status?.loadBalancer?.ingress?.[0]?.ip;

/** A cloud in memory. It carries no traffic. */
export class FakeCloudProvider implements CloudProvider {
  readonly name: string = 'fake';
  /** In the order in which they began. The last 10,000 at least are kept. */
  readonly calls: FakeCall[] = [];
  /** By the UID of their Service. */
  readonly balancers = new Map<string, FakeBalancer>();
  readonly #ipMode: 'VIP' | 'Proxy';
  readonly #faults = new Set<Fault>();
  readonly #owners = new Map<string, string>();
  #issued = 0;

  constructor({ ipMode = 'VIP' }: { readonly ipMode?: 'VIP' | 'Proxy' } = {}) {
    this.#ipMode = ipMode;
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
    const ip = this.balancers.get(uid)?.ip ?? this.#allocate(request.service);
    const ports = request.service.spec.ports?.map(({ port }) => port) ?? [];
    this.balancers.set(uid, { namespace, name, ip, ports, nodes });
    return { ingress: [{ ip, ipMode: this.#ipMode }] };
  }

  async updateLoadBalancer(request: LoadBalancerRequest): Promise<void> {
    const { namespace, name, uid, nodes } = await this.#begin('update', request);
    const balancer = this.balancers.get(uid);
    if (!balancer) throw new Error(`${namespace}/${name} has no load balancer to update`);
    this.balancers.set(uid, { ...balancer, nodes });
  }

  async ensureLoadBalancerDeleted(request: ServiceRequest): Promise<void> {
    const { uid } = await this.#begin('delete', request);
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
