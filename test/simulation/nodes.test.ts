import fc from 'fast-check';
import { expect, it } from 'vitest';
import { hasTaint, isNodeReady } from '../../src/kube/node.js';
import { boot, histories, NAMES, STEPS, weathers } from './nodes/steps.js';
import { CALM, isForeign, NodeWorld } from './nodes/world.js';
import { MINUTE, SHUTDOWN, UNINITIALIZED } from '../support/node-rig.js';

const numRuns = Number(process.env.SIMULATION_RUNS ?? 20);
const seed = Number(process.env.SIMULATION_SEED ?? 1);

function expectAgreement(world: NodeWorld) {
  for (const node of world.nodes()) {
    const machine = world.machineOf.get(node.metadata.uid)!;
    if (isForeign(machine) || (!node.spec.providerID && machine.state !== 'running')) continue;
    if (machine.state === 'terminated') {
      // One that was never found may be held for good.
      expect(
        machine.leavesRecord || world.process.cloud.hasShown.has(node.metadata.uid),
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
    fc.constantFrom(2, 100),
    weathers,
    histories,
    async (worldSeed, batchSize, weather, history) => {
      const world = new NodeWorld(worldSeed, batchSize);
      world.weather = weather;
      // With no Ready Node, a wrong account looks the same as machines that have all gone.
      world.boot('healthy');
      for (const name of NAMES) boot(world, name);
      for (const { step, name, thenMs } of history) {
        STEPS[step]!(world, name);
        await world.pass(thenMs);
      }
      Object.assign(world, { weather: CALM, isAccountWrong: false });
      await world.pass(13 * MINUTE);
      expect(world.violations).toEqual([]);
      expectAgreement(world);

      const nodes = world.nodes();
      await world.pass(5 * MINUTE);
      expect(world.nodes(), 'the Nodes at rest').toEqual(nodes);
      deletions += world.deletions;
      await world.end();
    },
  );
  await fc.assert(property, { numRuns, seed, includeErrorInReport: true });
  expect(deletions).toBeGreaterThan(numRuns / 4);
});
