import { randomBytes } from 'node:crypto';
import type { V1EndpointSlice, V1Node, V1ServicePort } from '@kubernetes/client-node';
import type { Inventory } from '../../contract/cloud.js';
import type {
  CloudProvider,
  Context,
  LoadBalancerNode,
  LoadBalancerRequest,
  Service,
} from '../../contract/contract.js';
import { nodeAddress } from '../../contract/helpers.js';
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

const FIELD_MEANINGS: Record<keyof Inspection, string> = {
  ports: 'the ports that it listens on',
  targetPorts: 'the ports at which its traffic reaches the backends',
  nodes: 'the names or addresses of the nodes behind it',
  sourceRanges: 'the client ranges that it admits',
  protocols: 'the protocols of its ports',
  healthCheckPort: 'the port that it probes on the nodes',
  clientIPAffinity: 'whether it keeps each client on one node',
  ipFamilies: 'the families of its addresses',
};

export type Edit = Pick<ServiceOptions, 'ports' | 'spec'>;

/** The default is high, so that binding it needs no privilege. The pods' port differs, so that a mix-up shows. */
function portsOf({ ports = [18_080] }: Edit): V1ServicePort[] {
  return ports
    .map((given) => (typeof given === 'number' ? { port: given } : given))
    .map((given) => ({ targetPort: given.port - 10_000, ...given }));
}

/** One pod on each node. It has the node's address, because a real cloud may refuse one that it does not know. */
function sliceOf(service: Service, nodes: readonly LoadBalancerNode[]): V1EndpointSlice {
  const endpoints = nodes.map((node) => ({
    addresses: [nodeAddress(node) ?? ''],
    nodeName: node.name,
    conditions: { ready: true },
  }));
  return { ...buildEndpointSlice({ service, addresses: [] }), endpoints };
}

/** Calls a provider as the controller would, for one conformance case. */
export class Trial {
  readonly nodes: readonly V1Node[];
  nodesWithPods: readonly V1Node[];
  /** The messages of the Warnings that the last ensure recorded. */
  warnings: string[] = [];
  private readonly services = new Map<string, Service>();
  private readonly name = `conformance-${randomBytes(3).toString('hex')}`;
  /** Those that a call may have made something for, since their last delete. */
  private readonly made = new Set<Service>();
  /** The end of the last call that holds each lock key. */
  private readonly locks = new Map<string, Promise<unknown>>();
  private madeInventory: Inventory | undefined;
  private lifetime = new AbortController();
  private started: CloudProvider | undefined;

  constructor(readonly options: ConformanceOptions) {
    this.nodes =
      options.nodes ??
      [1, 2].map((index) => buildNode({ name: `node-${index}`, address: `127.0.0.${index}` }));
    if (this.nodes.length < 2) throw new TypeError('the option nodes needs two Nodes');
    this.nodesWithPods = this.nodes;
  }

  get provider(): CloudProvider {
    if (!this.started) throw new Error('the provider is not running');
    return this.started;
  }

  /** Whether the controller calls updateLoadBalancer with a Service that ensure has not accepted. */
  get updatesDuringFailure(): boolean {
    return this.provider.updateLoadBalancer !== undefined && this.provider.updatesDuringFailure !== false;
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
      nodes: () => [],
      lookUp: async ({ namespace, name }) =>
        services().findLast(({ metadata }) => metadata.namespace === namespace && metadata.name === name),
      resync: () => undefined,
    });
    this.started = provider;
  }

  async restart(): Promise<void> {
    await this.close();
    this.madeInventory = undefined;
    await this.start();
  }

  private async close(): Promise<void> {
    this.lifetime.abort();
    await this.started?.close?.();
    this.started = undefined;
  }

  /** Even after a failed case, a real cloud should not be left with balancers. */
  async cleanUp(): Promise<void> {
    for (const service of this.made) await this.delete(service).catch(() => undefined);
    await this.close();
  }

  /** The Service goes without a call to delete, as when its finalizer is forced off. */
  abandon(service: Service): void {
    this.services.delete(service.metadata.uid);
  }

  /** Replaces the spec. Ports that stay keep their node ports. */
  edit(service: Service, options: Edit): void {
    service.spec = buildService({ name: service.metadata.name, ...options, ports: portsOf(options) }).spec;
  }

  service(options: ServiceOptions = {}): Service {
    const name = `${this.name}${options.name ?? ''}`;
    const service = buildService({
      annotations: this.options.annotations,
      ...options,
      ports: portsOf(options),
      name,
    });
    this.services.set(service.metadata.uid, service);
    this.made.add(service);
    return service;
  }

  /** The backends are chosen for `lastValid`, as the controller does while a Service makes the provider's hooks throw. */
  request(
    service: Service,
    nodes = this.nodes,
    signal?: AbortSignal,
    lastValid = service,
  ): ReturnType<typeof buildRequest> {
    const { provider } = this;
    const request = buildRequest({ service, nodes, signal, nodeAnnotations: provider.nodeAnnotations });
    const filter = provider.nodeFilter?.(lastValid) ?? (() => true);
    const backends = Object.freeze(request.nodes.filter((node) => filter(node)));
    const hasPod = ({ name }: LoadBalancerNode): boolean =>
      this.nodesWithPods.some(({ metadata }) => metadata?.name === name);
    const endpointSlices = provider.wantsEndpointSlices?.(lastValid)
      ? [sliceOf(service, backends.filter(hasPod))]
      : undefined;
    return { ...request, nodes: backends, endpointSlices };
  }

  /** Sees that the load balancer exists, publishes the status on the Service, and gives its addresses. */
  async ensure(service: Service, nodes = this.nodes, lastValid = service): Promise<string[]> {
    this.services.set(service.metadata.uid, service);
    this.warnings = [];
    const status = await this.callFor(service, 'ensure', async (signal) => {
      const request = this.request(service, nodes, signal, lastValid);
      const answer = await this.provider.ensureLoadBalancer(request);
      this.warnings = request.recordedEvents.flatMap(({ type, message }) =>
        type === 'Warning' ? message : [],
      );
      return answer;
    });
    const { ingress } = checkStatus(this.provider.name, status);
    service.status = { loadBalancer: { ingress } };
    await this.expectPresent(service, 'after ensure');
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
    this.made.delete(service);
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

  async expectNothingMade(when: string): Promise<void> {
    for (const service of this.made) await this.expectAbsent(service, when);
  }

  async inspect<Field extends keyof Inspection>(
    service: Service,
    field: Field,
    when: string,
  ): Promise<NonNullable<Inspection[Field]>> {
    const found = await this.options.inspect(service);
    if (!found) throw new Error(`inspect finds no load balancer ${when}`);
    const value = found[field];
    if (value === undefined || value === null)
      throw new Error(`add ${field} to what inspect gives: ${FIELD_MEANINGS[field]}`);
    return value;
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
    this.made.add(service);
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
