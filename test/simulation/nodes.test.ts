import fc from 'fast-check';
import { expect, it } from 'vitest';
import { hasTaint, isNodeReady } from '../../src/kube/node.js';
import { countHolds } from './holds.js';
import { boot, histories, NAMES, STEPS, weathers } from './nodes/steps.js';
import { CALM, isForeign, NodeWorld } from './nodes/world.js';
import { MINUTE, SHUTDOWN, UNINITIALIZED } from '../support/node-rig.js';

const numRuns = Number(process.env.SIMULATION_RUNS ?? 20);
const seed = Number(process.env.SIMULATION_SEED ?? 1);

async function expectAgreement(world: NodeWorld) {
  const machineOf = (node: any) => world.machineOf.get(node.metadata.uid)!;
  const nodes = world.nodes().filter((node) => !isForeign(machineOf(node)));
  const dead = nodes.filter((node) => machineOf(node).state === 'terminated');
  expect(await countHolds(world.process.registry), 'holds, one for each dead Node').toBe(dead.length);
  const canSee = nodes.some((node) => node.spec.providerID && !dead.includes(node));
  for (const node of nodes) {
    const machine = machineOf(node);
    if (!node.spec.providerID && machine.state !== 'running') continue;
    if (machine.state === 'terminated') {
      // One that was never found may be held for good.
      expect(
        machine.leavesRecord || (canSee && world.process.cloud.hasShown.has(node.metadata.uid)),
        `${machine.name} outlives its machine`,
      ).toBe(false);
    } else if (machine.state === 'stopped')
      expect(hasTaint(node, SHUTDOWN), `${machine.name} is tainted`).toBe(true);
    else {
      expect(
        hasTaint(node, UNINITIALIZED) || (isNodeReady(node) && hasTaint(node, SHUTDOWN)),
        `${machine.name} is tainted`,
      ).toBe(false);
      expect(node.status.addresses[0].address).toBe(machine.ip);
    }
  }
}

it(`never deletes a live Node in ${numRuns} random histories`, { timeout: 0 }, async () => {
  let deletions = 0;
  const property = fc.asyncProperty(
    fc.nat(),
    fc.record({
      batchSize: fc.constantFrom(2, 100),
      mayReadLeases: fc.boolean(),
      hasHealthyNode: fc.boolean(),
    }),
    weathers,
    histories,
    async (worldSeed, { batchSize, mayReadLeases, hasHealthyNode }, weather, history) => {
      const world = new NodeWorld(worldSeed, batchSize, mayReadLeases);
      world.weather = weather;
      if (hasHealthyNode) world.boot('healthy');
      for (const name of NAMES) boot(world, name);
      for (const { step, name, thenMs } of history) {
        STEPS[step]!(world, name);
        await world.pass(thenMs);
      }
      Object.assign(world, { weather: CALM, isAccountWrong: false, isCutOff: false });
      for (const machine of world.machines) machine.isLost = false;
      await world.pass(13 * MINUTE);
      expect(world.violations).toEqual([]);
      await expectAgreement(world);

      const { changes } = world;
      await world.pass(5 * MINUTE);
      expect(world.changes, 'changes of Nodes at rest').toBe(changes);
      deletions += world.deletions;
      await world.end();
    },
  );
  await fc.assert(property, { numRuns, seed, unbiased: true, includeErrorInReport: true });
  expect(deletions).toBeGreaterThan(numRuns / 4);
});
