import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { EVENTS, type KubeApi, NODES, type Resource, SERVICES } from '../../../src/kube/api.js';
import { assembleManager } from '../../../src/controllers/assemble.js';
import type { Cloud } from '../../../src/index.js';
import type { Manager } from '../../../src/kernel/manager.js';
import { type CloudTuning, type ControllerTuning, parseSettings } from '../../../src/controllers/settings.js';
import { buildNode, buildService, FakeCloudProvider } from '../../../src/testing/index.js';
import { recordingLog } from '../recording-log.js';
import { waitFor } from '../processes.js';

export const FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

/** A cluster as its users see it. Everything namespaced is in `default`. */
export interface Backend {
  /** For the controller. */
  api: KubeApi;
  get(resource: Resource, name: string): Promise<any>;
  list(resource: Resource): Promise<any[]>;
  create(resource: Resource, object: any): Promise<any>;
  replace(resource: Resource, object: any, subresource?: string): Promise<any>;
  delete(resource: Resource, name: string): Promise<void>;
}

/** The real controller on a backend, with steps that read like a scenario. */
export class Rig {
  cloud = new FakeCloudProvider();
  readonly log = recordingLog();
  readonly registry = new Registry();
  /** The controller's writes, as `patch services`. */
  readonly writes: string[] = [];
  private manager: Manager | undefined;
  private running: { stop: AbortController; done: Promise<void> } | undefined;
  /** What the controller has been told exists: versions by name, for each resource. */
  private readonly told = new Map<Resource, Map<string, string>>();

  constructor(readonly cluster: Backend) {
    onTestFinished(() => this.stop());
  }

  async start(tuning: ControllerTuning & CloudTuning & { provider?: any; cloud?: Cloud } = {}) {
    const { provider = this.cloud, cloud = { loadBalancers: provider }, ...rest } = tuning;
    const quick = { nodeSettleMs: 1, minBackoffMs: 20, drainTimeoutMs: 0 };
    const settings = parseSettings({ clusterName: 'test', ...quick, ...rest });
    const { log, registry } = this;
    this.told.clear();
    this.manager = assembleManager({
      api: this.observedApi(),
      cloud,
      settings,
      log,
      registry,
    });
    const stop = new AbortController();
    this.running = { stop, done: this.manager.run({ signal: stop.signal }) };
    await this.until(() => this.manager!.cachesFilled);
  }

  async stop() {
    this.running?.stop.abort();
    await this.running?.done;
  }

  until<T>(probe: () => T | Promise<T>) {
    return waitFor(probe, { intervalMs: 2, timeoutMs: 15_000 });
  }

  /** Returns when the controller has seen the cluster as it is now. */
  async caughtUp() {
    await this.until(() => this.isCaughtUp());
  }

  /** Returns when it has also done all that follows from that, short of waiting for a timer. */
  async settle() {
    const isIdle = () => this.manager!.busyWith().length === 0;
    await this.until(async () => {
      const writes = this.writes.length;
      return isIdle() && (await this.isCaughtUp()) && isIdle() && writes === this.writes.length;
    });
  }

  async addNodes(...names: string[]) {
    for (const name of names) await this.cluster.create(NODES, buildNode({ name }));
  }

  /** The server allocates what it would for a user. */
  addService(name = 'web', spec: object = {}, metadata: object = {}) {
    const { apiVersion, kind } = buildService();
    const ports = [{ name: 'http', port: 80 }];
    return this.cluster.create(SERVICES, {
      apiVersion,
      kind,
      metadata: { name, namespace: 'default', ...metadata },
      spec: { type: 'LoadBalancer', ports, ...spec },
    });
  }

  /** Starts the controller on nodes a and b, with the Service web served and its calls forgotten. */
  async serveWeb(tuning?: Parameters<Rig['start']>[0]) {
    await this.addNodes('a', 'b');
    await this.start(tuning);
    await this.addService();
    await this.settle();
    this.cloud.calls.length = 0;
  }

  async edit(resource: Resource, name: string, change: (object: any) => unknown, subresource?: string) {
    for (;;) {
      const object = await this.cluster.get(resource, name);
      change(object);
      try {
        return await this.cluster.replace(resource, object, subresource);
      } catch (error: any) {
        if (error.status !== 409) throw error;
      }
    }
  }

  editWeb = (change: (service: any) => unknown, subresource?: string) =>
    this.edit(SERVICES, 'web', change, subresource);
  setType = (type: string, loadBalancerClass?: string) =>
    this.editWeb(({ spec }) => Object.assign(spec, { type, loadBalancerClass }));
  taint = (name: string, key: string | undefined) =>
    this.edit(NODES, name, ({ spec }) => (spec.taints = key ? [{ key, effect: 'NoSchedule' }] : []));
  label = (name: string, labels: object) =>
    this.edit(NODES, name, ({ metadata }) => (metadata.labels = labels));
  setReady = (name: string, status: string) =>
    this.edit(NODES, name, (node) => (node.status.conditions = [{ type: 'Ready', status }]), 'status');
  stripFinalizers = () => this.editWeb(({ metadata }) => (metadata.finalizers = []));
  deleteWeb = () => this.cluster.delete(SERVICES, 'web');

  service = (name = 'web') => this.cluster.get(SERVICES, name);
  ingress = async (name = 'web') => (await this.service(name))?.status.loadBalancer.ingress;
  condition = async (name = 'web') =>
    (await this.service(name))?.status.conditions?.find(({ type }: any) => type === 'LoadBalancerReady');
  operations = () => this.cloud.calls.map(({ operation }) => operation);
  balancer = (name = 'web') => [...this.cloud.balancers.values()].find((balancer) => balancer.name === name);

  async events() {
    return (await this.cluster.list(EVENTS)).filter(
      ({ source }) => source.component === 'service-controller',
    );
  }

  async reasons() {
    return (await this.events()).map(({ reason }) => reason);
  }

  async metric(name: string) {
    return (await this.registry.getSingleMetric(name)!.get()).values[0]?.value;
  }

  private async isCaughtUp() {
    for (const [resource, told] of this.told) {
      const objects = await this.cluster.list(resource);
      const isKnown = ({ metadata }: any) => told.get(metadata.name) === metadata.resourceVersion;
      if (objects.length !== told.size || !objects.every(isKnown)) return false;
    }
    return true;
  }

  private observedApi(): KubeApi {
    const { api } = this.cluster;
    return {
      request: async (request) => {
        if (request.verb !== 'list') this.writes.push(`${request.verb} ${request.resource.plural}`);
        const answer: any = await api.request(request);
        if (request.verb === 'list' && request.query?.limit && request.query.limit !== '1') {
          this.told.set(
            request.resource,
            new Map(answer.items.map(({ metadata }: any) => [metadata.name, metadata.resourceVersion])),
          );
        }
        return answer;
      },
      watch: (request, onEvent) =>
        api.watch(request, (event) => {
          onEvent(event);
          const { name, resourceVersion } = event.object.metadata;
          if (event.type === 'DELETED') this.told.get(request.resource)!.delete(name);
          else if (event.type !== 'BOOKMARK') this.told.get(request.resource)!.set(name, resourceVersion);
        }),
    };
  }
}

/** Gives each test a rig on an empty cluster. */
export type NewRig = () => Promise<Rig>;
