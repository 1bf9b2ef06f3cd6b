import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { Route } from '../../src/index.js';
import { countHolds } from './holds.js';
import { MINUTE } from './routes/stage.js';
import { histories, OTHERS_RANGES, RANGES, STEPS, weathers } from './routes/steps.js';
import { CALM, isExcluded, PERIOD_MS, RouteWorld, statusOf, UNMANAGED } from './routes/world.js';

const numRuns = Number(process.env.SIMULATION_RUNS ?? 40);
const seed = Number(process.env.SIMULATION_SEED ?? 1);

const FOREIGN = [
  { cidr: '10.0.0.0/8', nodeName: 'vpn' },
  { cidr: '10.244.9.0/24' },
  { cidr: '10.9.0.0/24', blackhole: true },
];

/** Why a route that no Node needs should have gone, if it should. */
function whyLeaked(world: RouteWorld, route: Route) {
  const wasIts = (node: any) => node.spec.podCIDRs.includes(route.cidr) && world.leadsTo(route, node);
  const users = world.everyNode.filter(wasIts);
  const last = users.at(-1);
  const isWatched = world.watchedGo.some(({ metadata }) => metadata.uid === last?.metadata.uid);
  if (isWatched && !isExcluded(last) && world.restores === 0) return 'its Node was seen to go';
  const canAsk = world.by !== 'address' && world.nodes().some((node) => !isExcluded(node));
  const isOurs = users.every(({ metadata }) => metadata.name !== UNMANAGED);
  return canAsk && isOurs && !world.targetOf(route) ? 'its machine is gone' : undefined;
}

async function expectAgreement(world: RouteWorld) {
  for (const node of world.nodes()) if (isExcluded(node)) expect(statusOf(node)).toBeUndefined();
  let unneeded = 0;
  for (const cidr of [...RANGES.flat(), ...OTHERS_RANGES]) {
    const [route, claimants] = [world.table.get(cidr), world.claimants(cidr)];
    const isSpared = (node: any) => isExcluded(node) && world.leadsTo(route, node);
    if (claimants.some(isExcluded) || world.nodes().some(isSpared)) continue;
    const holders = claimants.filter((node) => world.leadsTo(route, node));
    if (claimants.length > 0) expect(holders, `the Nodes that ${cidr} is routed to`).toHaveLength(1);
    else if (route) {
      expect(whyLeaked(world, route), `a leak at ${cidr}`).toBeUndefined();
      unneeded++;
    }
    for (const node of claimants) {
      expect(statusOf(node), `the condition of ${node.metadata.name}`).toBe(
        world.isRouted(node) ? 'False' : 'True',
      );
    }
  }
  expect(await countHolds(world.registry), 'holds, one for each unneeded route').toBe(unneeded);
}

it(`loses no wanted route in ${numRuns} random histories`, { timeout: 0 }, async () => {
  let changes = 0;
  const targets = fc.constantFrom('nodeName', 'providerID', 'address');
  const property = fc.asyncProperty(
    fc.nat(),
    targets,
    weathers,
    histories,
    async (worldSeed, by, weather, history) => {
      const world = new RouteWorld(worldSeed, by);
      for (const route of FOREIGN) world.setRoute(route.cidr, route);
      world.weather = weather;
      for (const { step, name, ranges, thenMs } of history) {
        STEPS[step]!(world, name, ranges);
        await world.pass(thenMs);
      }
      Object.assign(world, { weather: CALM, blindTo: undefined });
      // As the node-lifecycle controller would.
      for (const node of world.nodes()) if (!world.machineOf(node).isRunning) world.deleteNode(node);
      // Without a lie, less than the period: a re-check would hide a missed change.
      await world.pass(5 * MINUTE + (world.wasMisled ? PERIOD_MS : 0));
      expect(world.violations).toEqual([]);
      await expectAgreement(world);

      // The Warning of a Node that cannot be routed is repeated.
      const isWarning = world.nodes().some((node) => !isExcluded(node) && !world.isRouted(node));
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
