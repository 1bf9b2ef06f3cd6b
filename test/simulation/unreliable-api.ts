import {
  ApiError,
  type ApiRequest,
  type KubeApi,
  SERVICES,
  type WatchEvent,
  type WatchRequest,
} from '../../src/kube/api.js';
import { LEASES } from '../../src/kube/lease/record.js';
import { sleep } from '../../src/util/clock.js';
import type { World } from './services/world.js';

export const MAX_LATENCY_MS = 200;
/** A new promise each time. A shared one would keep every crashed process in memory. */
export const never = () => new Promise<never>(() => {});

/** The API server as one controller process meets it: slow, lossy, and with a lagging watch. */
export class UnreliableApi implements KubeApi {
  isCrashed = false;
  private readonly watches = new Set<AbortController>();

  constructor(private readonly world: World) {}

  crash() {
    this.isCrashed = true;
    this.breakWatches();
  }

  breakWatches() {
    for (const watch of this.watches) watch.abort();
  }

  async request(request: ApiRequest) {
    const { world } = this;
    const isElection = request.resource === LEASES && request.namespace !== 'kube-node-lease';
    if (isElection) return this.isCrashed ? never() : world.leases.request(request);
    const { restores } = world;
    const requireServer = () => {
      if (world.restores !== restores || world.clock.now() < world.outageEndsAt)
        throw new Error('the server is away');
    };
    await this.travel();
    const fate = world.random.chance(world.weather.apiFailures)
      ? world.random.pick(['refused', 'lost', 'late'])
      : 'fine';
    world.hadApiFailures ||= fate !== 'fine';
    const send = async () => {
      requireServer();
      if (request.verb !== 'list') world.writes++;
      return world.cluster.request(this.admit(request));
    };
    if (fate === 'refused') throw new ApiError('the server is busy', 503);
    if (fate === 'late') {
      world.clock.after(world.random.next() * 5000, () => void send().catch(() => {}));
      throw new Error('no answer in time');
    }
    const answer = send();
    await answer.catch(() => {});
    await this.travel();
    requireServer();
    if (fate === 'lost') throw new Error('the connection was reset');
    return answer;
  }

  async watch(request: WatchRequest, onEvent: (event: WatchEvent) => void) {
    const { clock, cluster, random } = this.world;
    if (this.isCrashed) return never();
    if (request.resource === LEASES) return this.world.leases.watch(request, onEvent);
    if (clock.now() < this.world.outageEndsAt) throw new Error('the server is away');
    const watch = new AbortController();
    const signal = AbortSignal.any([request.signal, watch.signal]);
    this.watches.add(watch);
    let dueAt = 0;
    const deliverInOrder = (event: WatchEvent) => {
      dueAt = Math.max(dueAt, clock.now() + Math.floor(random.next() * this.world.weather.watchLagMs));
      clock.after(dueAt - clock.now(), () => signal.aborted || this.isCrashed || onEvent(event));
    };
    await cluster.watch({ ...request, signal }, deliverInOrder).finally(() => {
      watch.abort();
      this.watches.delete(watch);
    });
    if (!request.signal.aborted) throw new Error('the watch broke');
  }

  /** The webhook stamps each write to a Service. */
  private admit(request: ApiRequest): ApiRequest {
    if (!this.world.traits.hasWebhook || request.resource !== SERVICES || request.verb !== 'patch')
      return request;
    const body: any = request.body;
    const annotations = { ...body.metadata.annotations, stamp: `${this.world.writes}` };
    return { ...request, body: { ...body, metadata: { ...body.metadata, annotations } } };
  }

  private async travel() {
    const { clock, random, weather } = this.world;
    if (weather.latencyMs > 0) await sleep(clock, random.next() * weather.latencyMs);
    if (this.isCrashed) await never();
  }
}
