import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Registry } from 'prom-client';
import { type ApiRequest, type KubeApi, NODES, SERVICES } from '../../src/kube/api.js';
import { parseLeaseSettings } from '../../src/kube/lease/settings.js';
import { assembleManager } from '../../src/controllers/assemble.js';
import { parseSettings } from '../../src/controllers/settings.js';
import { buildNode, buildService, FakeCloudProvider } from '../../src/testing/index.js';
import { MemoryCluster } from '../../src/testing/cluster/memory-cluster.js';
import { VirtualClock } from '../../src/testing/virtual-clock.js';
import { recordingLog } from './recording-log.js';

/** Replicas on one in-memory cluster, in virtual time, each with requests that a test can intercept. */
export function managerRig() {
  const clock = new VirtualClock();
  const cluster = new MemoryCluster(clock);

  /** `cloud` has the parts beside the provider. */
  function build({ elect = false, provider = new FakeCloudProvider(), cloud = {}, settings = {} } = {}) {
    const log = recordingLog();
    const registry = new Registry();
    const stop = new AbortController();
    const api: KubeApi = {
      request: (request) => (replica.requests.push(request), replica.intercept(request)),
      watch: (request, onEvent) =>
        replica.watch(request, (event) => replica.isWatchStalled || onEvent(event)),
    };
    const manager = assembleManager({
      ...{ api, log, clock, registry },
      lease: elect ? parseLeaseSettings({}) : undefined,
      cloud: { loadBalancers: provider, ...cloud },
      settings: parseSettings({ clusterName: 'test', ...settings }),
    });
    const replica = {
      cloud: provider,
      manager,
      log,
      signal: stop.signal,
      stop: () => stop.abort(),
      metric: async (name: string, labels: object = {}) =>
        (await registry.getMetricsAsJSON())
          .flatMap((metric) => metric.values.map((series) => ({ metricName: metric.name, ...series })))
          .find((series) => series.metricName === name && isDeepStrictEqual(series.labels, labels))?.value,
      requests: [] as ApiRequest[],
      intercept: (request: ApiRequest): Promise<any> => cluster.request(request),
      watch: cluster.watch.bind(cluster),
      isWatchStalled: false,
      writesTo: (plural: string) =>
        replica.requests.filter(({ resource, verb }) => resource.plural === plural && verb !== 'list'),
      outcome: undefined as unknown,
    };
    return replica;
  }

  function start(options?: Parameters<typeof build>[0]) {
    const replica = build(options);
    void Promise.resolve()
      .then(() => replica.manager.run(replica))
      .then(
        () => 'stopped',
        (error) => error.message,
      )
      .then((outcome) => (replica.outcome = outcome));
    return replica;
  }

  const service = (name = 'web') => cluster.get<any>(SERVICES, { namespace: 'default', name });
  let edits = 0;

  return {
    clock,
    cluster,
    start,
    async dryRun(options: Parameters<typeof build>[0]): Promise<{ data: any; text: string }> {
      const { manager, signal } = build(options);
      const sections = await manager.dryRun(signal);
      return {
        data: Object.assign({}, ...sections.map(({ data }) => data)),
        text: sections.map(({ text }) => text).join(''),
      };
    },
    add: (name = 'web', options = {}) => cluster.create(SERVICES, buildService({ name, ...options })),
    addNode: (name: string, options = {}) => cluster.create(NODES, buildNode({ name, ...options })),
    service,
    condition: (name: string, type = 'LoadBalancerReady') =>
      service(name).status.conditions?.find((condition: any) => condition.type === type),
    /** A user's edit, which changes at least one annotation. */
    edit(name: string, annotations = {}) {
      const edited = service(name);
      edited.metadata.annotations = { ...edited.metadata.annotations, ...annotations, edits: `${++edits}` };
      cluster.update(SERVICES, edited);
    },
    async pass(ms: number) {
      const until = clock.now() + ms;
      do await nextTurn();
      while (clock.step(until));
    },
  };
}
