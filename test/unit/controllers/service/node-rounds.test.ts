import { expect, it } from 'vitest';
import { NODES } from '../../../../src/kube/api.js';
import { sleep } from '../../../../src/util/clock.js';
import { buildNode } from '../../../../src/testing/index.js';
import { managerRig } from '../../../support/manager-rig.js';

const SERVICES = 200;

/** Each update takes 100 ms, so a round takes 1.3 s. */
async function joinEvery100Ms(count: number) {
  const rig = managerRig();
  const { cloud } = rig.start();
  for (let index = 0; index < SERVICES; index++) rig.add(`s${index}`);
  await rig.pass(1000);
  cloud.calls.length = 0;
  const update = cloud.updateLoadBalancer.bind(cloud);
  cloud.updateLoadBalancer = (request) => sleep(rig.clock, 100).then(() => update(request));
  for (let index = 0; index < count; index++) {
    rig.cluster.create(NODES, buildNode({ name: `n${index}` }));
    await rig.pass(100);
  }
  return {
    ...rig,
    cloud,
    fewestNodes: () => Math.min(...[...cloud.balancers.values()].map(({ nodes }) => nodes.length)),
  };
}

it('takes a burst of nodes to every balancer in little more than one round', async () => {
  const { cloud, pass, fewestNodes } = await joinEvery100Ms(20);
  await pass(2000);
  expect(fewestNodes()).toBe(20);
  expect(cloud.calls.length).toBeLessThan(1.5 * SERVICES);
});

it('sends a lone new Node at once, unless more changes to it must follow', async () => {
  const { start, add, addNode, pass } = managerRig();
  const { cloud } = start();
  add();
  await pass(1000);
  addNode('ready');
  await pass(0);
  expect(cloud.calls.at(-1)!.nodes).toEqual(['ready']);
  await pass(1000);
  addNode('uninitialized', { uninitialized: true });
  await pass(49);
  expect(cloud.calls.at(-1)!.nodes).toEqual(['ready']);
  await pass(1);
  expect(cloud.calls.at(-1)!.nodes).toEqual(['ready', 'uninitialized']);
});

it('keeps every balancer close while nodes never stop joining', async () => {
  expect((await joinEvery100Ms(120)).fewestNodes()).toBeGreaterThan(70);
});
