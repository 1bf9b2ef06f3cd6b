import { expect, it } from 'vitest';
import { NODES } from '../../../src/kube/api.js';
import { A, B, MINUTE, nodeWith } from '../../simulation/routes/stage.js';
import { RouteWorld } from '../../simulation/routes/world.js';

/** Watch events wait until `deliver` is called. */
async function worldWithHeldWatch() {
  const world = new RouteWorld(1, 'nodeName');
  const held: (() => void)[] = [];
  const { cluster } = world;
  const watch = cluster.watch.bind(cluster);
  cluster.watch = (request, onEvent) => watch(request, (event) => held.push(() => onEvent(event)));
  await world.pass(0);
  const deliver = async (count = Infinity) => {
    await world.pass(0);
    for (const send of held.splice(0, count)) send();
    await world.pass(0);
  };
  return { world, cluster, deliver };
}

it('writes the condition once, although the watch then shows an older Node', async () => {
  const { world, cluster, deliver } = await worldWithHeldWatch();
  cluster.update(NODES, { ...cluster.create(NODES, nodeWith('a', A)), extra: 1 });
  await deliver(1);
  await deliver(1);
  expect(world.writes).toBe(1);
});

it('lists the Nodes again for a deletion that had to wait', async () => {
  const { world, cluster, deliver } = await worldWithHeldWatch();
  for (const node of [nodeWith('a', A), nodeWith('b', B)]) cluster.create(NODES, node);
  await deliver();
  const setRoute = world.setRoute.bind(world);
  world.setRoute = () => {
    throw new Error('busy');
  };
  cluster.delete(NODES, { name: 'a' });
  await deliver();
  await world.pass(MINUTE);

  cluster.create(NODES, nodeWith('a', A));
  await world.pass(15_000);
  const deleted: string[] = [];
  world.setRoute = (cidr, route) => (route || deleted.push(cidr), setRoute(cidr, route));
  await world.pass(MINUTE);
  expect([deleted, world.table.get(A)]).toEqual([[], { cidr: A, nodeName: 'a' }]);
});
