import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, it } from 'vitest';
import { FakeCloud } from '../../../src/testing/index.js';
import { managerRig } from '../../support/manager-rig.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

async function runAndStop(elect: boolean) {
  const { start, add, addNode, pass } = managerRig();
  const cloud = new FakeCloud();
  const { instances, routes } = cloud;
  const replica = start({
    elect,
    cloud: { instances, routes },
    settings: { clusterCIDRs: ['10.244.0.0/16'] },
  });
  cloud.addMachine('a');
  addNode('a', { podCIDRs: ['10.244.1.0/24'] });
  add();
  await pass(60_000);
  replica.stop();
  await pass(60_000);
  expect([replica.outcome, replica.cloud.balancers.size]).toEqual(['stopped', 1]);
  return new WeakRef(cloud);
}

it.each([false, true])('holds no memory once it has stopped (leader election: %s)', async (elect) => {
  const cloud = await runAndStop(elect);
  // A weak reference keeps its target until the turn ends, and signals are linked by them.
  for (let round = 0; round < 5; round++) {
    await nextTurn();
    collectGarbage();
  }
  expect(cloud.deref() === undefined).toBe(true);
});
