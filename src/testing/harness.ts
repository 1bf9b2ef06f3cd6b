import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import type { V1LoadBalancerIngress, V1Node, V1ObjectMeta } from '@kubernetes/client-node';
import { Registry } from 'prom-client';
import { EVENTS, NODES, SERVICES } from '../kube/api.js';
import { keyOf } from '../kube/informer.js';
import type { CloudProvider, Logger, Service } from '../contract/contract.js';
import { assembleManager } from '../controllers/assemble.js';
import { checkProvider } from '../controllers/check-cloud.js';
import type { Cloud } from '../contract/cloud.js';
import type { Manager } from '../kernel/manager.js';
import {
  conditionOf,
  DEGRADED_CONDITION,
  READY_CONDITION,
} from '../controllers/service/status/conditions.js';
import { type CloudTuning, type ControllerTuning, parseSettings } from '../controllers/settings.js';
import { type StoredService, toService } from '../controllers/service/cache/stored.js';
import { Applier, locate, type Manifest } from './cluster/apply.js';
import type { RecordedEvent } from './builders.js';
import { MemoryCluster } from './cluster/memory-cluster.js';
import { silentLog } from './silent-log.js';
import { VirtualClock } from './virtual-clock.js';

export interface HarnessOptions extends Omit<
  ControllerTuning,
  'nodeSettleMs' | 'maxNodeSettleMs' | 'drainTimeoutMs'
> {
  readonly provider: CloudProvider;
  /** Default `kubernetes`. */
  readonly clusterName?: string;
  /** Default: silent. */
  readonly log?: Logger;
  /** Real time after which `settle` gives up. Default 3 seconds. */
  readonly settleTimeoutMs?: number;
}

export interface CloudHarnessOptions extends Omit<HarnessOptions, 'provider'>, CloudTuning {
  readonly cloud: Cloud;
}

/** The Service itself, its name in the namespace `default`, or `namespace/name`. */
type ServiceName = string | Manifest;

/** The real controller on a cluster in memory. Its time stands still until `advance`. */
export interface Harness {
  /** Creates or edits objects of any kind, like kubectl apply. What controllers wrote stays. */
  apply(...objects: Manifest[]): void;
  /** A Service stays until its finalizers are off. */
  delete(...objects: Manifest[]): void;
  /** Waits until nothing more will happen unless time passes. If that takes too long, it says what is busy. */
  settle(): Promise<void>;
  /** Lets time pass for retries, deadlines and re-checks. A call that takes over a real second counts as hung. */
  advance(ms: number): Promise<void>;
  /** Stops the controller, aborting its calls, and starts one that remembers nothing. */
  restart(options?: {
    readonly provider?: CloudProvider;
    readonly cloud?: Cloud;
    whileDown?(): void;
  }): Promise<void>;
  stop(): Promise<void>;
  /** Undefined once it is gone. */
  service(name: ServiceName): Service | undefined;
  ingress(name: ServiceName): V1LoadBalancerIngress[];
  /** Its LoadBalancerReady condition. */
  condition(name: ServiceName): { status: string; reason: string; message: string } | undefined;
  /** Its LoadBalancerDegraded condition, which a healthy Service does not have. */
  degraded(name: ServiceName): { status: string; reason: string; message: string } | undefined;
  /** An object of any kind as it is now, with its times as text. Undefined once it is gone. */
  get<Given extends Manifest>(
    object: Given,
  ): (Given & { metadata: V1ObjectMeta; status?: unknown }) | undefined;
  /** Oldest first. It takes an object of any kind too. Without a name, those of all Services. */
  events(name?: ServiceName): (RecordedEvent & { readonly count: number })[];
  /** Undefined once it is gone. Its times are text, as in JSON. */
  node(name: string | Manifest): V1Node | undefined;
  /** Oldest first. Without a name, those of all Nodes. They outlast their Node. */
  nodeEvents(name?: string | Manifest): (RecordedEvent & { readonly count: number })[];
  /** The sum of the series of that name that have these labels. Throws if there is no such metric. */
  metric(name: string, labels?: Readonly<Record<string, string>>): Promise<number>;
}

type StoredEvent = RecordedEvent & {
  count: number;
  involvedObject: { kind: string; namespace: string; name: string };
};

const PATIENCE_MS = 1000;
const EAGER_TURNS = 20;

function placeOf(service: ServiceName): { namespace?: string; name: string } {
  if (typeof service !== 'string') return locate({ kind: 'Service', ...service }).place;
  const [name = '', namespace = 'default'] = service.split('/').reverse();
  return { namespace, name };
}

const placeOfNode = (node: string | Manifest): { name: string } =>
  typeof node === 'string' ? { name: node } : locate({ ...node, kind: 'Node' }).place;

async function readMetric(
  registry: Registry,
  name: string,
  labels: Readonly<Record<string, string>>,
): Promise<number> {
  const metric =
    registry.getSingleMetric(name) ?? registry.getSingleMetric(name.replace(/_(count|sum|bucket)$/, ''));
  if (!metric) throw new Error(`there is no metric named ${name}`);
  const values: { value: number; labels: Record<string, unknown>; metricName?: string }[] = (
    await metric.get()
  ).values;
  return values
    .filter((series) => (series.metricName ?? name) === name)
    .filter((series) =>
      Object.entries(labels).every(([label, value]) => String(series.labels[label]) === value),
    )
    .reduce((sum, { value }) => sum + value, 0);
}

/** Resolves once the provider is initialized. It holds no timer or socket, so only the provider may need `stop`. */
export async function startHarness(options: HarnessOptions | CloudHarnessOptions): Promise<Harness> {
  const {
    provider: firstProvider,
    cloud: firstCloud,
    clusterName = 'kubernetes',
    log = silentLog,
    settleTimeoutMs = 3000,
    ...tuning
  }: Partial<HarnessOptions & CloudHarnessOptions> = options;
  if (firstProvider && firstCloud)
    throw new TypeError('give startHarness either cloud or provider, and not both');
  const settings = parseSettings({ ...tuning, clusterName, nodeSettleMs: 0, drainTimeoutMs: 0 });
  const clock = new VirtualClock();
  const api = new MemoryCluster(clock);
  const applier = new Applier(api);
  const registry = new Registry();
  let cloud = firstCloud ?? { loadBalancers: checkProvider(firstProvider as CloudProvider) };
  let run: { manager: Manager; stop: AbortController; end?: { error?: unknown } };

  /** Returns what is still busy when the time is up. Returns at once if only `hung` is busy. */
  async function waitUntilIdle(timeoutMs: number, hung = ''): Promise<string> {
    const deadline = performance.now() + timeoutMs;
    for (let turn = 0; ; turn++) {
      await (turn < EAGER_TURNS ? nextTurn() : delay(1));
      const fired = clock.step();
      if (fired) turn = 0;
      if (run.end && 'error' in run.end) throw run.end.error;
      const busy = run.end
        ? ''
        : run.manager.busyWith().join(', ') || (run.stop.signal.aborted ? "the provider's close" : '');
      if ((!fired && (busy === '' || busy === hung)) || performance.now() > deadline) return busy;
    }
  }

  async function settle(): Promise<void> {
    const busy = await waitUntilIdle(settleTimeoutMs);
    if (busy !== '')
      throw new Error(`the controller did not settle in ${settleTimeoutMs} ms; it is busy with ${busy}`);
  }

  function start(): Promise<void> {
    const manager = assembleManager({ api, cloud, settings, log, registry, clock });
    const started: typeof run = (run = { manager, stop: new AbortController() });
    manager.run({ signal: started.stop.signal }).then(
      () => (started.end = {}),
      (error: unknown) => (started.end = { error }),
    );
    return settle();
  }

  function stop(): Promise<void> {
    run.stop.abort();
    return settle();
  }

  const stored = (name: ServiceName): StoredService | undefined => api.get(SERVICES, placeOf(name));

  function shownCondition(name: ServiceName, type: string): ReturnType<Harness['condition']> {
    const service = stored(name);
    const condition = service && conditionOf(service, type);
    return condition && { status: condition.status, reason: condition.reason, message: condition.message };
  }

  function eventsOf(
    kind: string,
    place?: { namespace?: string; name: string },
  ): ReturnType<Harness['events']> {
    return api
      .list<StoredEvent>(EVENTS)
      .filter(({ involvedObject: about }) => about.kind === kind && (!place || keyOf(about) === keyOf(place)))
      .map(({ type, reason, message, count }) => ({ type, reason, message, count }));
  }

  await start();
  return {
    apply: (...objects) => objects.forEach((object) => applier.apply(object)),
    delete: (...objects) => objects.map(locate).forEach(({ resource, place }) => api.delete(resource, place)),
    settle,
    async advance(ms) {
      const until = clock.now() + ms;
      let hung = await waitUntilIdle(PATIENCE_MS);
      while (clock.step(until)) hung = await waitUntilIdle(PATIENCE_MS, hung);
    },
    async restart(next = {}) {
      await stop();
      next.whileDown?.();
      cloud = next.cloud ?? cloud;
      if (next.provider) {
        const { inventory, instances, routes, controllers } = cloud;
        cloud = { inventory, instances, routes, controllers, loadBalancers: checkProvider(next.provider) };
      }
      await start();
    },
    stop,
    service(name) {
      const service = stored(name);
      return service && toService(service);
    },
    ingress: (name) => stored(name)?.status?.loadBalancer?.ingress ?? [],
    condition: (name) => shownCondition(name, READY_CONDITION),
    degraded: (name) => shownCondition(name, DEGRADED_CONDITION),
    get(object) {
      const { resource, place } = locate(object);
      return api.get(resource, place);
    },
    events(name) {
      const kind = (typeof name === 'object' && name.kind) || 'Service';
      return eventsOf(kind, name === undefined ? undefined : placeOf(name));
    },
    node: (name) => api.get(NODES, placeOfNode(name)),
    nodeEvents: (name) => eventsOf('Node', name === undefined ? undefined : placeOfNode(name)),
    metric: (name, labels = {}) => readMetric(registry, name, labels),
  };
}
