import fc from 'fast-check';
import { expect, it } from 'vitest';
import { NODES } from '../../src/kube/api.js';
import { expectAgreement, expectNothingDeadInSilence } from './services/at-rest.js';
import { steps, take, traits, weathers } from './services/steps.js';
import { CALM, World } from './services/world.js';

const numRuns = Number(process.env.SIMULATION_RUNS ?? 300);
const seed = Number(process.env.SIMULATION_SEED ?? 1);
const MINUTE = 60_000;

const PLAIN = {
  hasStandby: false,
  hasWebhook: false,
  hasInventory: false,
  hasLockKeys: false,
  hasUpdate: true,
  updatesDuringFailure: false,
};
const STRIPPED_AFTER_RESTORE = ['create', 'backUp', 'toNodePort', 'restore', 'strip', 'toNodePort'].map(
  (act) => ({ act, target: 0, choice: 0, thenMs: 0 as const }),
);

it(`keeps its rules through ${numRuns} random histories`, { timeout: 0 }, async () => {
  let calls = 0;
  const property = fc.asyncProperty(
    fc.nat(),
    traits,
    weathers,
    steps,
    async (worldSeed, worldTraits, weather, history) => {
      const world = new World(worldSeed, worldTraits);
      world.weather = weather;
      for (const step of history) {
        take(world, step);
        await world.pass(step.thenMs);
      }
      world.weather = CALM;
      if (history.some(({ act }) => act === 'hideNodes')) world.hideNodes(false);
      // Less than the first periodic re-check, which would hide a missed change.
      await world.pass(5 * MINUTE);
      expect(world.violations.join()).toBe('');
      expectAgreement(world);

      // The first re-check drops tainted nodes, which a condition may then tell.
      if (world.cluster.list<any>(NODES).some(({ spec }) => spec.taints.length > 0))
        await world.pass(32 * MINUTE);
      const writes = world.writes - world.holdWarnings;
      await world.pass(65 * MINUTE);
      expect(world.writes - world.holdWarnings - writes, 'writes at rest').toBe(0);
      expect(world.violations).toEqual([]);
      expectNothingDeadInSilence(world);
      calls += world.calls;
      await world.end();
    },
  );
  await fc.assert(property, {
    numRuns,
    seed,
    includeErrorInReport: true,
    examples: [[0, PLAIN, CALM, STRIPPED_AFTER_RESTORE]],
  });
  expect(calls).toBeGreaterThan(5 * numRuns);
});
