import {
  type CloudProvider,
  InvalidServiceError,
  type LoadBalancerRequest,
  type ProviderContext,
  RetryAfterError,
  type ServiceRequest,
} from '../../../src/index.js';
import { sleep, untilAborted } from '../../../src/util/clock.js';
import { MAX_LATENCY_MS, never } from '../unreliable-api.js';
import { type BlindableApi, CALL_TIMEOUT_MS, type World } from './world.js';

const RETRY_AFTER_MS = 7000;

export const wantsPods = (service: any) => service.metadata.annotations?.pods === 'yes';
export const poolOf = (service: any) => service.metadata.annotations?.pool;
export const isInvalid = (service: any) =>
  service.metadata.annotations?.invalid === 'yes' || service.spec.sessionAffinity === 'ClientIP';

/** The provider of one controller process. It fails at random, and checks each call that it gets. */
export class CheckingProvider implements CloudProvider {
  readonly name = 'simulated';
  isCrashed = false;
  context: ProviderContext | undefined;
  private readonly busy = new Set<string>();
  private readonly ensured = new Set<string>();
  private readonly waits = new Map<string, { until: number; shown: string; edits: number }>();

  private throttledUntil = 0;
  private lastListed: { id: string; serviceUID: string }[] = [];
  readonly updatesDuringFailure: boolean | undefined;
  readonly updateLoadBalancer: CloudProvider['updateLoadBalancer'];
  readonly serviceFeatures = ['udp'] as const;

  constructor(
    private readonly world: World,
    private readonly api: BlindableApi,
    private readonly stopped: AbortSignal,
  ) {
    const { hasUpdate, updatesDuringFailure } = world.traits;
    this.updatesDuringFailure = updatesDuringFailure;
    if (hasUpdate || updatesDuringFailure) this.updateLoadBalancer = (request) => this.update(request);
  }

  readonly inventory = {
    list: async () => {
      const { random, weather, balancers } = this.world;
      const fate = random.chance(weather.cloudFailures) ? random.pick(['blind', 'lagging', 'hung']) : 'fine';
      if (fate === 'hung') await never();
      if (fate === 'fine')
        this.lastListed = [...balancers].map(([serviceUID, { ip }]) => ({ id: ip, serviceUID }));
      return fate === 'blind' ? [] : this.lastListed;
    },
    ensureDeleted: async ({ loadBalancer: { serviceUID: uid } }: any) => {
      const { world } = this;
      if (this.isCrashed) await never();
      // It ignores its signal, and ends only with the process.
      if (world.random.chance(world.weather.cloudFailures)) return untilAborted(this.stopped);
      world.check(
        !world.serviceByUid(uid) || world.revived.has(uid),
        'a balancer with a Service was taken for an orphan',
      );
      world.balancers.delete(uid);
    },
  };

  lockKeys = (service: any) =>
    this.world.traits.hasLockKeys && poolOf(service) ? [`pool ${poolOf(service)}`] : [];

  async initialize(context: ProviderContext) {
    this.context = context;
  }

  nodeFilter = (service: any) => poolOf(service) && ((node: any) => node.labels.pool === poolOf(service));
  wantsEndpointSlices = wantsPods;

  ensureLoadBalancer(request: LoadBalancerRequest) {
    const { service } = request;
    const { uid } = service.metadata;
    const { world } = this;
    this.ensured.delete(uid);
    this.checkNotEmptied(request);
    return this.call('ensure', request, async () => {
      world.check(
        service.spec.sessionAffinity !== 'ClientIP',
        'a feature that is not declared reached the provider',
      );
      if (isInvalid(service)) throw new InvalidServiceError('it is marked invalid');
      const hasFinalizer = world
        .serviceByUid(uid)
        ?.metadata.finalizers?.some((name: string) => !name.startsWith('example.com'));
      world.check(
        hasFinalizer || world.tampered.has(uid),
        `${service.metadata.name} got a balancer without a finalizer`,
      );
      const ip = world.balancers.get(uid)?.ip ?? `192.0.2.${++world.addressesIssued}`;
      const { loadBalancerClass: className, ports } = service.spec;
      world.balancers.set(uid, { ip, className, port: ports![0]!.port, ...backendsOf(request) });
      if (service.metadata.annotations?.id !== ip) await request.annotate({ id: ip });
      return { ingress: [{ ip, ipMode: 'Proxy' }] };
    }).then((status) => (this.ensured.add(uid), status));
  }

  private update(request: LoadBalancerRequest) {
    const { uid, name } = request.service.metadata;
    this.checkNotEmptied(request);
    this.world.check(
      this.isCrashed || this.updatesDuringFailure !== false || this.ensured.has(uid),
      `${name} was updated without a successful ensure`,
    );
    return this.call(
      'update',
      request,
      async () => void Object.assign(this.world.balancers.get(uid) ?? {}, backendsOf(request)),
    );
  }

  ensureLoadBalancerDeleted(request: ServiceRequest) {
    const { uid, name } = request.service.metadata;
    const { world } = this;
    const balancer = world.balancers.get(uid);
    // An edit that lands while the controller's last look is on its way back cannot be known to it.
    const isWanted = balancer && world.wantedFor(uid, balancer.className) > MAX_LATENCY_MS;
    world.check(
      this.isCrashed || !isWanted || world.revived.has(uid),
      `the balancer of ${name} was deleted while wanted`,
    );
    world.check(
      this.isCrashed || !balancer || world.givenUp.has(uid),
      `the balancer of ${name} was deleted, and nobody had asked for that`,
    );
    this.ensured.delete(uid);
    return this.call('delete', request, async () => {
      world.balancers.delete(uid);
      await request.annotate({ id: null });
    });
  }

  private checkNotEmptied({ service: { metadata, status }, endpointSlices }: LoadBalancerRequest) {
    const reasons = status?.conditions?.map(({ reason }) => reason) ?? [];
    const isLive = status?.loadBalancer?.ingress && reasons.join() === 'Ready' && !endpointSlices;
    const nodes = this.world.balancers.get(metadata.uid)?.nodes ?? [];
    this.world.check(
      this.isCrashed || !this.api.hasListedNoNodes || !isLive || nodes.length === 0,
      `the balancer of ${metadata.name} was emptied for an empty list of Nodes`,
    );
  }

  private async call<Result>(
    operation: string,
    { service, signal }: ServiceRequest,
    act: () => Promise<Result>,
  ) {
    if (this.isCrashed) await never();
    const { world } = this;
    const { clock, random, weather } = world;
    const { name, uid, annotations } = service.metadata;
    world.calls++;
    const keys = [name, ...this.lockKeys(service)];
    for (const key of keys) world.check(!this.busy.has(key), `two calls for ${key} overlap`);
    world.check(clock.now() >= this.throttledUntil, 'a throttled account was called');
    // If the answer to a write is lost, nothing tells its stamp from a user's edit.
    const stamp = world.hadApiFailures ? annotations?.stamp : undefined;
    const shown = JSON.stringify([operation === 'delete', service.spec, { ...annotations, stamp }]);
    // During a failure, updates and ensures each have their own wait.
    const waiter = this.updatesDuringFailure !== false ? `${uid} ${operation}` : uid;
    const edits = world.edits.get(name) ?? 0;
    const wait = this.waits.get(waiter);
    const isEarly = wait && clock.now() < wait.until && wait.shown === shown && wait.edits === edits;
    world.check(!isEarly || operation === 'delete', `the retry-after of ${name} was cut short`);
    this.waits.delete(waiter);
    if (operation === 'ensure') this.waits.delete(`${uid} update`);

    const fate = random.chance(weather.cloudFailures)
      ? random.pick(['before', 'after', 'wait', 'throttle', 'slow', 'hung'])
      : 'fine';
    for (const key of keys) this.busy.add(key);
    try {
      await sleep(clock, fate === 'slow' ? CALL_TIMEOUT_MS * 1.5 : random.next() * weather.cloudMs);
      if (fate === 'hung') await untilAborted(signal);
      if (this.isCrashed) await never();
      if (fate === 'before' || fate === 'hung') throw new Error('the cloud refused');
      if (fate === 'wait') {
        this.waits.set(waiter, { until: clock.now() + RETRY_AFTER_MS, shown, edits });
        throw new RetryAfterError('rate limited', { afterMs: RETRY_AFTER_MS });
      }
      if (fate === 'throttle') {
        this.throttledUntil = clock.now() + RETRY_AFTER_MS;
        throw new RetryAfterError('throttled', { afterMs: RETRY_AFTER_MS, scope: 'provider' });
      }
      const result = await act();
      if (fate === 'after') throw new Error("the cloud's answer was lost");
      return result;
    } finally {
      for (const key of keys) this.busy.delete(key);
    }
  }
}

function backendsOf({ service, nodes, endpointSlices }: LoadBalancerRequest) {
  return {
    shown: service,
    nodes: nodes.map(({ name, addresses }) => `${name}@${addresses[0]!.address}`),
    pods: endpointSlices?.flatMap(({ endpoints }) => endpoints.flatMap(({ addresses }) => addresses)),
  };
}
