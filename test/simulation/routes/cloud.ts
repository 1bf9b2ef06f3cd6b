import { type Cloud, type CloudNode, RetryAfterError, type Route } from '../../../src/index.js';
import { sleep, untilAborted } from '../../../src/util/clock.js';
import { never, type UnreliableApi } from '../unreliable-api.js';
import { type RouteWorld, UNMANAGED } from './world.js';

/** The machines and the route table as one process meets them: slow, failing, lagging, lying or blind. */
export function unreliableCloud(world: RouteWorld, api: UnreliableApi): Cloud {
  const { random, clock, by } = world;
  const busy = new Set<string>();
  let lookUps = 0;

  async function call<Result>(key: string, signal: AbortSignal, effect: () => Result) {
    const { weather } = world;
    world.check(!busy.has(key), `two calls at once for ${key}`);
    busy.add(key);
    const fate = random.chance(weather.cloudFailures)
      ? random.pick(['refused', 'lost', 'throttled'])
      : 'fine';
    try {
      if (random.chance(weather.hangs)) await untilAborted(signal);
      else if (weather.cloudMs > 0) await sleep(clock, random.next() * weather.cloudMs);
      if (api.isCrashed) await never();
      signal.throwIfAborted();
      if (fate === 'refused') throw new Error('refused');
      if (fate === 'throttled')
        throw new RetryAfterError('throttled', { afterMs: 20_000, scope: 'provider' });
      const result = effect();
      if (weather.cloudMs > 0) await sleep(clock, random.next() * weather.cloudMs);
      if (fate === 'lost') throw new Error('the answer was lost');
      return result;
    } finally {
      busy.delete(key);
    }
  }

  function lookUp({ name, providerID }: CloudNode): any {
    const machine = world.machines.findLast((machine) =>
      providerID ? machine.id === providerID : machine.name === name,
    );
    if (machine?.name === UNMANAGED) return { state: 'unmanaged' };
    if (!machine || world.blindTo || clock.now() < machine.vanishedUntil) return { state: 'not-found' };
    if (!machine.isRunning) return { state: machine.leavesRecord ? 'terminated' : 'not-found' };
    world.shown.add(machine);
    return { state: 'running', providerID: machine.id, addresses: [] };
  }

  function list(): Route[] {
    const { weather } = world;
    if (world.blindTo === 'everything') return [];
    const routes = world.routesAt(clock.now() - random.next() * weather.listLagMs);
    if (!random.chance(weather.lies)) return routes;
    world.wasMisled = true;
    return routes
      .filter(() => random.chance(0.5))
      .map((route) => (route[by] && random.chance(0.3) ? { ...route, blackhole: true } : route));
  }

  function requireSight() {
    if (world.blindTo === 'everything') throw new Error('no such route table');
  }

  return {
    instances: {
      describe: ({ nodes, signal }) =>
        call(`look-up ${lookUps++}`, signal, () => new Map(nodes.map((node) => [node.name, lookUp(node)]))),
    },
    routes: {
      concurrency: 2,
      list: ({ signal }) => call('the list', signal, list),
      ensure: ({ cidr, node, existing, signal }) =>
        call(cidr, signal, () => {
          requireSight();
          const target = {
            nodeName: node.name,
            providerID: node.providerID,
            address: node.addresses[0]?.address,
          };
          world.change(cidr, existing, { cidr, [by]: target[by] });
        }),
      ensureDeleted: ({ route, signal }) =>
        call(route.cidr, signal, () => {
          requireSight();
          world.change(route.cidr, route, undefined);
        }),
    },
  };
}
