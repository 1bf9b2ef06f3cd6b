import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { assembleManager } from '../../../src/controllers/assemble.js';
import { parseSettings } from '../../../src/controllers/settings.js';
import { type ApiRequest, EVENTS, type KubeApi, NODES } from '../../../src/kube/api.js';
import { buildNode, FakeCloud } from '../../../src/testing/index.js';
import { waitFor } from '../processes.js';
import { recordingLog } from '../recording-log.js';
import { type Backend, Rig } from './rig.js';

/** The two Node controllers on a backend, in real time. */
export class NodeRig {
  readonly cloud = new FakeCloud();
  readonly log = recordingLog();
  /** The controllers' requests about single Nodes, as `patch a/status`. */
  readonly requests: string[] = [];
  /** It then shows the controllers nothing more. */
  isWatchStalled = false;
  private readonly ambushes = new Map<string, () => Promise<unknown>>();
  private readonly steps: Rig;
  private running: { stop: AbortController; done: Promise<void>; isIdle: () => boolean } | undefined;

  constructor(readonly cluster: Backend) {
    this.steps = new Rig(cluster);
    onTestFinished(() => this.stop());
  }

  /** Returns when the first pass of each controller is done. */
  async start() {
    const manager = assembleManager({
      api: this.observedApi(),
      cloud: { instances: this.cloud.instances },
      settings: parseSettings({
        clusterName: 'test',
        nodeSettleMs: 1,
        minBackoffMs: 20,
        drainTimeoutMs: 0,
        nodeMonitorPeriodMs: 20,
      }),
      log: this.log,
      registry: new Registry(),
    });
    const stop = new AbortController();
    this.running = {
      stop,
      done: manager.run({ signal: stop.signal }),
      isIdle: () => manager.busyWith().length === 0,
    };
    await this.idle();
  }

  async stop() {
    this.running?.stop.abort();
    await this.running?.done;
  }

  until = <T>(probe: () => T | Promise<T>) => waitFor(probe, { intervalMs: 2, timeoutMs: 15_000 });
  idle = () => this.until(() => this.running!.isIdle());
  add = (name: string, options: Parameters<typeof buildNode>[0] = {}) =>
    this.cluster.create(NODES, buildNode({ name, ...options }));
  node = (name: string) => this.cluster.get(NODES, name);
  edit = (name: string, change: (node: any) => unknown) => this.steps.edit(NODES, name, change);
  setReady = (name: string, status: string) => this.steps.setReady(name, status);
  taints = async (name: string): Promise<string[]> =>
    (await this.node(name)).spec.taints?.map(({ key }: any) => key) ?? [];

  async replace(name: string, options: Parameters<typeof buildNode>[0]) {
    await this.cluster.delete(NODES, name);
    return this.add(name, options);
  }

  event(reason: string) {
    return this.until(async () => (await this.cluster.list(EVENTS)).find((event) => event.reason === reason));
  }

  /** Acts once, after the controller has decided on that request and before the server gets it. */
  before(request: string, act: () => Promise<unknown>) {
    this.ambushes.set(request, act);
  }

  private observedApi(): KubeApi {
    const { api } = this.cluster;
    return {
      request: async (request: ApiRequest) => {
        const { verb, resource, name, subresource } = request;
        if (resource === NODES && name) {
          const text = `${verb} ${name}${subresource ? `/${subresource}` : ''}`;
          const ambush = this.ambushes.get(text);
          this.ambushes.delete(text);
          this.requests.push(text);
          await ambush?.();
        }
        return api.request(request);
      },
      watch: (request, onEvent) => api.watch(request, (event) => this.isWatchStalled || onEvent(event)),
    };
  }
}
