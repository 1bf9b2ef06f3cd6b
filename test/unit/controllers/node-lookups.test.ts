import { describe, expect, it } from 'vitest';
import { InstanceMemory } from '../../../src/controllers/instances/instance-memory.js';
import { factsOf, toCloudNode } from '../../../src/controllers/instances/node-facts.js';
import { View } from '../../../src/kernel/view.js';
import { RetryAfterError } from '../../../src/index.js';
import { EVENTS, NODES } from '../../../src/kube/api.js';
import { FakeCloud } from '../../../src/testing/index.js';
import { sleep } from '../../../src/util/clock.js';
import { managerRig } from '../../support/manager-rig.js';
import { VirtualClock } from '../../../src/testing/virtual-clock.js';
import { MINUTE, names, nodeRig, SECOND } from '../../support/node-rig.js';

/** As a cloud that asks for each Node under `Promise.all`. */
async function chokingOn(bad: string[]) {
  const rig = await nodeRig();
  const count = { calls: 0 };
  rig.hooks.describe = (request) => {
    count.calls++;
    if (request.nodes.some(({ name }: any) => bad.includes(name))) throw new Error('cannot parse an ID');
    return rig.cloud.instances.describe(request);
  };
  return Object.assign(rig, { count });
}

describe('a cloud that throws for a whole batch', () => {
  it.each([[['n0']], [['n0', 'n1', 'n20', 'n39']]])(
    'because of %j leaves only those uninitialized',
    async (bad) => {
      const rig = await chokingOn(bad);
      await rig.join(names(40), { uninitialized: true });
      await rig.advance(2 * MINUTE);
      expect(names(40).filter((name) => rig.taints(name).length > 0)).toEqual(bad);
      expect(rig.lastMessage('n0')).toContain('cannot parse an ID');
    },
  );

  it('because of a Ready Node still has the Node of a terminated machine deleted', async () => {
    const rig = await chokingOn(['bad']);
    await rig.join(['a', 'b']);
    await rig.join(['bad']);
    rig.cloud.machines.get('a')!.state = 'terminated';
    rig.set('a', { ready: false });
    await rig.advance(10 * SECOND);
    expect(rig.node('a')).toBeUndefined();
  });

  it('because it is down gets at most one more call for each retry', async () => {
    const callsFor = async (nodes: string[]) => {
      const rig = await chokingOn(nodes);
      await rig.join(nodes, { uninitialized: true });
      await rig.advance(2 * MINUTE);
      return rig.count.calls;
    };
    expect(await callsFor(names(40))).toBeLessThanOrEqual(2 * (await callsFor(names(1))));
  });
});

describe('a cloud that is slow to fail for one Node', () => {
  it.each(
    ['n0', 'n1', 'n7'].flatMap((bad) => [
      [bad, 'fails after 20 s'],
      [bad, 'hangs'],
    ]),
  )('initializes the others of its batch when the look-up of %s %s', async (bad, how) => {
    const { clock, cluster, start, addNode, pass } = managerRig();
    const cloud = new FakeCloud();
    const describe = async (request: any) => {
      if (!request.nodes.some(({ name }: any) => name === bad)) return cloud.instances.describe(request);
      await sleep(clock, how === 'hangs' ? 60 * MINUTE : 20 * SECOND);
      throw new Error('timed out');
    };
    for (const name of names(10)) {
      cloud.addMachine(name);
      addNode(name, { uninitialized: true });
    }
    const replica = start({ cloud: { instances: { describe } } });
    await pass(MINUTE);
    const warned = cluster.list<any>(EVENTS).filter(({ type }) => type === 'Warning');
    expect(warned.map(({ involvedObject }) => involvedObject.name)).toContain(bad);
    await pass(1.5 * MINUTE);
    const tainted = cluster.list<any>(NODES).filter(({ spec }) => spec.taints?.length);
    expect(tainted.map(({ metadata }) => metadata.name)).toEqual([bad]);
    replica.stop();
    await pass(SECOND);
    expect(replica.outcome).toBe('stopped');
  });
});

it('initializes a lone new Node without waiting for others to fill its batch', async () => {
  const { cluster, start, addNode, pass } = managerRig();
  const cloud = new FakeCloud();
  cloud.addMachine('a');
  start({ cloud: { instances: cloud.instances } });
  await pass(MINUTE);
  addNode('a', { uninitialized: true });
  await pass(0);
  expect(cluster.get<any>(NODES, { name: 'a' }).spec).toEqual({ providerID: 'fake://a' });
});

it('warns of a new Node that the cloud keeps putting off', async () => {
  const rig = await nodeRig();
  rig.cloud.fail(new RetryAfterError('not now', { afterMs: 10 * SECOND }));
  await rig.join(['a'], { uninitialized: true });
  await rig.advance(45 * SECOND);
  expect(rig.reasons('a')).toEqual([]);
  await rig.advance(MINUTE);
  expect(rig.reasons('a')).toEqual(['FailedToInitializeNode']);
  expect(rig.lastMessage('a')).toContain('not now');
});

it('goes on remembering a Node after a late answer about another machine of its name', () => {
  const nodes = new View(factsOf);
  const memory = new InstanceMemory(nodes, new VirtualClock());
  const stored = (providerID: string): any => ({ metadata: { name: 'a', uid: '1' }, spec: { providerID } });
  const running = (providerID: string) => ({ state: 'running', providerID, addresses: [] }) as const;
  nodes.put('a', stored(''));
  nodes.put('a', stored('fake://new'));
  const node = toCloudNode(stored('fake://new'));
  memory.record(toCloudNode(stored('')), running('fake://old'));
  expect(memory.historyOf(node)).toBeUndefined();
  // The route controller asks until there is a history.
  memory.record(node, running('fake://new'));
  expect(memory.historyOf(node)?.isUnmanaged).toBe(false);
});
