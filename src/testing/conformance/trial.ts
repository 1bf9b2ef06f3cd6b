import { randomBytes } from 'node:crypto';
import type { V1Node } from '@kubernetes/client-node';
import type { Inventory } from '../../contract/cloud.js';
import type { CloudProvider, Context, LoadBalancerRequest, Service } from '../../contract/contract.js';
import { checkProvider } from '../../controllers/check-cloud.js';
import { checkStatus } from '../../controllers/service/sync/ingress.js';
import {
  buildEndpointSlice,
  buildNode,
  buildRequest,
  buildService,
  type ServiceOptions,
} from '../builders.js';
import { silentLog } from '../silent-log.js';
import type { ConformanceOptions, Inspection } from './options.js';
import { patiently } from './patiently.js';

const CLUSTER_NAME = 'kubernetes';

/** Calls a provider as the controller would, for one conformance case. */
export class Trial {
  readonly nodes: readonly V1Node[];
  private readonly services = new Map<string, Service>();
  private readonly name = `conformance-${randomBytes(3).toString('hex')}`;
  private readonly abandoned: Service[] = [];
  /** The end of the last call that holds each lock key. */
  private readonly locks = new Map<string, Promise<unknown>>();
  private madeInventory: Inventory | undefined;
  private lifetime = new AbortController();
  private started: CloudProvider | undefined;

  constructor(readonly options: ConformanceOptions) {
    this.nodes =
      options.nodes ??
      [1, 2].map((index) => buildNode({ name: `node-${index}`, address: `127.0.0.${index}` }));
  }

  get provider(): CloudProvider {
    if (!this.started) throw new Error('the provider is not running');
    return this.started;
  }

  async start(): Promise<void> {
    const provider = checkProvider(await this.options.createProvider());
    this.lifetime = new AbortController();
    const services = (): Service[] => structuredClone([...this.services.values()]);
    await provider.initialize?.({
      clusterName: CLUSTER_NAME,
      signal: this.lifetime.signal,
      log: silentLog,
      services,
      lookUp: async ({ namespace, name }) =>
        services().findLast(({ metadata }) => metadata.namespace === namespace && metadata.name === name),
      resync: () => undefined,
    });
    this.started = provider;
  }

  async restart(): Promise<void> {
    await this.close();
    await this.start();
  }

  private async close(): Promise<void> {
    this.lifetime.abort();
    await this.started?.close?.();
    this.started = undefined;
  }

  /** Even after a failed case, a real cloud should not be left with balancers. */
  async cleanUp(): Promise<void> {
    await this.deleteAll();
    await this.close();
  }

  async deleteAll(): Promise<void> {
    for (const service of [...this.services.values(), ...this.abandoned.splice(0)])
      await this.delete(service).catch(() => undefined);
  }

  /** The Service goes without a call to delete, as when its finalizer is forced off. */
  abandon(service: Service): void {
    this.services.delete(service.metadata.uid);
    this.abandoned.push(service);
  }

  /** Replaces the spec. Ports that stay keep their node ports. */
  edit(service: Service, options: Pick<ServiceOptions, 'ports' | 'spec'>): void {
    service.spec = buildService({ name: service.metadata.name, ports: [18_080], ...options }).spec;
  }

  /** The port is a high one, so that a provider that binds it needs no privilege. */
  service(options: ServiceOptions = {}): Service {
    const name = `${this.name}${options.name ?? ''}`;
    const service = buildService({
      ports: [18_080],
      annotations: this.options.annotations,
      ...options,
      name,
    });
    this.services.set(service.metadata.uid, service);
    return service;
  }

  /** The backends are chosen for `lastValid`, as the controller does while a Service makes the provider's hooks throw. */
  request(
    service: Service,
    nodes = this.nodes,
    signal?: AbortSignal,
    lastValid = service,
  ): LoadBalancerRequest {
    const { provider } = this;
    const endpointSlices = provider.wantsEndpointSlices?.(lastValid)
      ? [buildEndpointSlice({ service, addresses: [] })]
      : undefined;
    const request = buildRequest({
      service,
      nodes,
      signal,
      endpointSlices,
      nodeAnnotations: provider.nodeAnnotations,
    });
    const filter = provider.nodeFilter?.(lastValid);
    return filter
      ? { ...request, nodes: Object.freeze(request.nodes.filter((node) => filter(node))) }
      : request;
  }

  /** Publishes the status on the Service, and gives its addresses. */
  async ensure(service: Service, nodes = this.nodes): Promise<string[]> {
    this.services.set(service.metadata.uid, service);
    const status = await this.callFor(service, 'ensure', (signal) =>
      this.provider.ensureLoadBalancer(this.request(service, nodes, signal)),
    );
    const { ingress } = checkStatus(this.provider.name, status);
    service.status = { loadBalancer: { ingress } };
    return ingress.map(({ ip, hostname }) => ip ?? hostname ?? '').sort();
  }

  async update(service: Service, nodes: readonly V1Node[], lastValid = service): Promise<void> {
    if (!this.provider.updateLoadBalancer) return void (await this.ensure(service, nodes));
    await this.callFor(service, 'update', async (signal) =>
      this.provider.updateLoadBalancer?.(this.request(service, nodes, signal, lastValid)),
    );
  }

  async delete(service: Service): Promise<void> {
    await this.callFor(service, 'delete', (signal) => {
      const request = buildRequest({ service });
      const { clusterName, log, events, service: copy } = request;
      const annotate: LoadBalancerRequest['annotate'] = (patch) => request.annotate(patch);
      return this.provider.ensureLoadBalancerDeleted({
        clusterName,
        log,
        events,
        service: copy,
        signal,
        annotate,
      });
    });
    this.services.delete(service.metadata.uid);
  }

  /** Waits for a call whose outcome does not matter, but not for ever. */
  async outlast(call: Promise<unknown>): Promise<void> {
    const ended = call.catch(() => undefined);
    await this.patiently('ensure', () => ended);
  }

  async expectPresent(service: Service, when: string): Promise<void> {
    if (!(await this.options.exists(service))) throw new Error(`the load balancer does not exist ${when}`);
  }

  async expectAbsent(service: Service, when: string): Promise<void> {
    if (await this.options.exists(service))
      throw new Error(`something of the load balancer still exists ${when}`);
  }

  /** Undefined without the option `inspect`. */
  async inspect(service: Service, when: string): Promise<Inspection | undefined> {
    if (!this.options.inspect) return undefined;
    const found = await this.options.inspect(service);
    if (!found) throw new Error(`inspect finds no load balancer ${when}`);
    if (![found.ports, found.nodes].every(Array.isArray))
      throw new Error('inspect must give the arrays ports and nodes');
    return found;
  }

  async inventory(): Promise<Inventory> {
    this.madeInventory ??= await this.options.createInventory?.();
    if (!this.madeInventory) throw new Error('createInventory gave no inventory');
    return this.madeInventory;
  }

  /** A call that is about no Service. */
  call<Result>(operation: string, call: (context: Context) => Promise<Result>): Promise<Result> {
    return this.patiently(operation, (signal) => call({ clusterName: CLUSTER_NAME, signal, log: silentLog }));
  }

  /** Waits for the earlier calls that share a lock key with the Service. */
  private callFor<Result>(
    service: Service,
    operation: string,
    call: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const keys = this.lockKeysOf(service);
    const earlier = Promise.allSettled(keys.flatMap((key) => this.locks.get(key) ?? []));
    const result = earlier.then(() => this.patiently(operation, call));
    for (const key of keys) this.locks.set(key, result);
    return result;
  }

  private lockKeysOf(service: Service): readonly string[] {
    try {
      return this.provider.lockKeys?.(service) ?? [];
    } catch {
      // Keys may come from an annotation that a case has spoilt. Such a case makes one call at a time.
      return [];
    }
  }

  private patiently<Result>(
    operation: string,
    call: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    return patiently(operation, call, this.options.timeoutMs);
  }
}
