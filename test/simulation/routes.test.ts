import fc from 'fast-check';
import { expect, it } from 'vitest';
import { NODES } from '../../src/kube/api.js';
import { buildNode } from '../../src/testing/index.js';
import { MINUTE, OPTED_OUT } from './routes/stage.js';
import { CALM, isExcluded, PERIOD_MS, RouteWorld, UNMANAGED } from './routes/world.js';

const numRuns = Number(process.env.SIMULATION_RUNS ?? 40);
const seed = Number(process.env.SIMULATION_SEED ?? 1);

const RANGES = [['10.244.1.0/24'], ['10.244.2.0/24', 'fd00:0:0:2::/64'], ['10.244.3.0/24']];
const FOREIGN = [
  { cidr: '10.0.0.0/8', nodeName: 'vpn' },
  { cidr: '10.244.9.0/24' },
  { cidr: '10.9.0.0/24', blackhole: true },
];

const weathers = fc.record({
  apiFailures: fc.constantFrom(0, 0.2),
  latencyMs: fc.constantFrom(0, 200),
  watchLagMs: fc.constantFrom(0, 500, 2 * MINUTE, 2 * MINUTE),
  cloudFailures: fc.constantFrom(0, 0.3),
  cloudMs: fc.constantFrom(0, 2000),
  listLagMs: fc.constantFrom(0, 0, 50_000),
  lies: fc.constantFrom(0, 0, 0.3),
});

const step = fc.record({
  kind: fc.constantFrom(
    'join',
    'join',
    'join',
    'rejoin',
    'rejoin',
    'rejoin',
    'leave',
    'leave',
    'readdress',
    'flap',
    'crash',
    'break',
    'outage',
  ),
  name: fc.constantFrom('a', 'b', 'c', 'opted-out', UNMANAGED),
  range: fc.nat(RANGES.length - 1),
  thenMs: fc.constantFrom(0, 100, 3000, 20_000, 90_000),
});

let serial = 0;

function take(world: RouteWorld, { kind, name, range }: { kind: string; name: string; range: number }) {
  const { cluster } = world;
  const node = cluster.get<any>(NODES, { name });
  const address = `2001:db8::${(++serial % 0xffff).toString(16)}`;
  if (kind === 'crash') return world.crash();
  if (kind === 'outage') world.outageEndsAt = world.clock.now() + MINUTE;
  if (kind === 'break' || kind === 'outage') return world.api.breakWatches();
  if (node && kind === 'flap') {
    const ready = node.status.conditions.find(({ type }: any) => type === 'Ready');
    ready.status = ready.status === 'True' ? 'False' : 'True';
    return void cluster.update(NODES, node, 'status');
  }
  if (node && kind === 'readdress') {
    node.status.addresses[0].address = address;
    cluster.update(NODES, node, 'status');
  } else if (node && kind === 'leave') cluster.delete(NODES, { name });
  else if (node && kind === 'rejoin') {
    cluster.delete(NODES, { name });
    cluster.create(NODES, {
      ...node,
      status: { ...node.status, conditions: buildNode().status!.conditions },
    });
  } else if (!node && kind.endsWith('join')) {
    const labels = name === 'opted-out' ? OPTED_OUT : {};
    const providerID = `fake://${address}`;
    cluster.create(NODES, buildNode({ name, podCIDRs: RANGES[range], providerID, address, labels }));
  } else return;
  world.noteChange(name);
}

const statusOf = (node: any) =>
  node.status.conditions.find(({ type }: any) => type === 'NetworkUnavailable')?.status;

const isRouted = (world: RouteWorld, node: any) =>
  node.spec.podCIDRs.every((cidr: string) => world.leadsTo(world.table.get(cidr), node));

function expectAgreement(world: RouteWorld) {
  for (const node of world.nodes()) if (isExcluded(node)) expect(statusOf(node)).toBeUndefined();
  for (const cidr of RANGES.flat()) {
    const [route, claimants] = [world.table.get(cidr), world.claimants(cidr)];
    const isSpared = (node: any) => isExcluded(node) && world.leadsTo(route, node);
    if (claimants.some(isExcluded) || world.nodes().some(isSpared)) continue;
    const holders = claimants.filter((node) => world.leadsTo(route, node));
    if (claimants.length === 0) expect(route, `a leak at ${cidr}`).toBeUndefined();
    else expect(holders, `the Nodes that ${cidr} is routed to`).toHaveLength(1);
    for (const node of claimants) {
      expect(statusOf(node), `the condition of ${node.metadata.name}`).toBe(
        isRouted(world, node) ? 'False' : 'True',
      );
    }
  }
}

it(`loses no wanted route in ${numRuns} random histories`, { timeout: 0 }, async () => {
  let changes = 0;
  const targets = fc.constantFrom('nodeName', 'providerID', 'address');
  const steps = fc.array(step, { minLength: 1, maxLength: 40, size: 'max' });
  const property = fc.asyncProperty(
    fc.nat(),
    targets,
    weathers,
    steps,
    async (worldSeed, by, weather, history) => {
      const world = new RouteWorld(worldSeed, by);
      for (const route of FOREIGN) world.setRoute(route.cidr, route);
      world.weather = weather;
      for (const next of history) {
        take(world, next);
        await world.pass(next.thenMs);
      }
      world.weather = CALM;
      // Without a lie, less than the period: a re-check would hide a missed change.
      await world.pass(5 * MINUTE + (world.wasMisled ? PERIOD_MS : 0));
      expect(world.violations).toEqual([]);
      expectAgreement(world);

      // The Warning of a Node that cannot be routed is repeated.
      const isWarning = world.nodes().some((node) => !isExcluded(node) && !isRouted(world, node));
      const traces = () => [isWarning ? world.nodes() : world.writes, world.changes];
      const before = traces();
      await world.pass(2 * PERIOD_MS);
      expect(traces(), 'writes and changes at rest').toEqual(before);
      changes += world.changes;
      await world.end();
    },
  );
  await fc.assert(property, { numRuns, seed, unbiased: true, includeErrorInReport: true });
  expect(changes).toBeGreaterThan(2 * numRuns);
});
