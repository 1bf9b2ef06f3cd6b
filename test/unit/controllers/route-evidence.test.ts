import { describe, expect, it } from 'vitest';
import { EVENTS, NODES } from '../../../src/kube/api.js';
import { buildNode, FakeCloud } from '../../../src/testing/index.js';
import { A, B, C, MINUTE, nodeWith, startRoutes, TestRoutes } from '../../simulation/routes/stage.js';
import { managerRig } from '../../support/manager-rig.js';
import { names, SECOND } from '../../support/node-rig.js';

const WAYS = ['nodeName', 'providerID', 'address'] as const;
const rangeOf = (index: number) => `10.244.${100 + index}.0/24`;

/** Node a is routed, and its machine runs. */
async function withOneNode(by: (typeof WAYS)[number] = 'providerID', options = {}) {
  const [machines, routes] = [new FakeCloud(), new TestRoutes([], by)];
  machines.addMachine('a');
  const stage = await startRoutes(routes, [nodeWith('a', A)], { machines, ...options });
  const held = (cause: string) =>
    stage.metric('kube_ccm_holds', { controller: 'node-route-controller', cause });
  const join = (count: number) => {
    for (const name of names(count)) machines.addMachine(name);
    return stage.add(...names(count).map((name, index) => nodeWith(name, rangeOf(index))));
  };
  return { ...stage, machines, routes, held, join };
}

describe('a route whose Node has gone', () => {
  it.for(WAYS)('stays after a restore of etcd while its machine runs, and then goes, by %s', async (by) => {
    const { cluster, start, addNode, pass } = managerRig();
    const [cloud, routes] = [new FakeCloud(), new TestRoutes([], by)];
    const join = (name: string, cidr: string) => [
      cloud.addMachine(name),
      addNode(name, { podCIDRs: [cidr] }),
    ];
    const replica = start({
      cloud: { routes, instances: cloud.instances },
      settings: { clusterCIDRs: ['10.244.0.0/16'] },
    });
    let breakWatches = () => {};
    const broken = new Promise<void>(
      (_, reject) => (breakWatches = () => reject(new Error('the server is away'))),
    );
    const { watch } = replica;
    replica.watch = (request, onEvent) => Promise.race([watch(request, onEvent), broken]);
    join('a', A);
    const restore = cluster.backUp();
    await pass(SECOND);
    names(20).forEach((name, index) => join(name, rangeOf(index)));
    await pass(SECOND);
    restore();
    replica.watch = watch;
    breakWatches();
    await pass(30 * MINUTE);
    expect(routes.table).toHaveLength(21);
    expect(
      await replica.metric('kube_ccm_holds', { controller: 'node-route-controller', cause: 'alive' }),
    ).toBe(20);
    for (const name of names(20)) cloud.machines.delete(name);
    await pass(2 * MINUTE);
    expect(routes.table).toHaveLength(1);
  });

  it.for(WAYS)('stays if the Node registers again after 3 s, by %s', async (by) => {
    const stage = await withOneNode(by);
    await stage.advance(2 * MINUTE);
    await stage.remove('a', 3 * SECOND);
    await stage.add(nodeWith('a', A));
    await stage.advance(10 * MINUTE);
    expect(stage.routes.changes).toEqual([`ensure ${A} a`]);
  });

  it('stays while the Node that registered again waits for its providerID and its range', async () => {
    const stage = await withOneNode();
    await stage.remove('a', 3 * SECOND);
    stage.machines.fail(new Error('busy'));
    await stage.add(buildNode({ name: 'a', uninitialized: true }));
    await stage.advance(10 * MINUTE);
    expect(stage.routes.table).toHaveLength(1);
  });

  it('goes after 30 s if its machine still runs, and at once if that has gone too', async () => {
    const stage = await withOneNode();
    await stage.join(3);
    stage.machines.machines.get('n0')!.state = 'terminated';
    stage.machines.machines.delete('n1');
    for (const name of names(3)) await stage.remove(name, 0);
    expect(stage.routes.table.map(({ cidr }) => cidr)).toEqual([A, rangeOf(2)]);
    await stage.advance(30 * SECOND);
    expect(stage.routes.table).toHaveLength(1);
  });

  it("stays, and is reported, if its machine is not this cloud's", async () => {
    const stage = await withOneNode();
    await stage.join(1);
    stage.machines.machines.get('n0')!.state = 'unmanaged';
    await stage.remove('n0', 0);
    await stage.advance(10 * MINUTE);
    expect([stage.routes.table.map(({ cidr }) => cidr), await stage.held('alive')]).toEqual([
      [A, rangeOf(0)],
      1,
    ]);
  });

  it.for(['nodeName', 'providerID'] as const)(
    'goes within a minute if 30 machines went while the manager was down, by %s',
    async (by) => {
      const stage = await withOneNode(by);
      await stage.join(30);
      await stage.restart({
        whileDown: () =>
          names(30).forEach((name) => [
            stage.delete(buildNode({ name })),
            stage.machines.machines.delete(name),
          ]),
      });
      await stage.advance(MINUTE);
      expect([stage.routes.table.length, await stage.metric('kube_ccm_holds')]).toEqual([1, 0]);
    },
  );

  it.for(WAYS)('goes if the Node registers with another range and is deleted again, by %s', async (by) => {
    const stage = await withOneNode(by);
    await stage.remove('a', 3 * SECOND);
    await stage.add(nodeWith('a', B));
    await stage.remove('a');
    expect(stage.routes.table).toEqual([]);
  });

  it('is reported for as long as the cloud refuses to delete it', async () => {
    const stage = await withOneNode();
    stage.routes.before = (call) => call.startsWith('delete') && Promise.reject(new Error('denied'));
    await stage.remove('a', 2 * MINUTE);
    expect(await stage.held('write_failed')).toBe(1);
    stage.routes.before = () => {};
    await stage.advance(5 * MINUTE);
    expect([stage.routes.table, await stage.held('write_failed')]).toEqual([[], 0]);
  });

  it('costs no list of all Nodes', async () => {
    const { cluster, start, addNode, pass } = managerRig();
    const routes = new TestRoutes();
    names(5).forEach((name, index) => addNode(name, { podCIDRs: [rangeOf(index)] }));
    const replica = start({ cloud: { routes }, settings: { clusterCIDRs: ['10.244.0.0/16'] } });
    await pass(SECOND);
    replica.requests.length = 0;
    cluster.delete(NODES, { name: 'n0' });
    await pass(MINUTE);
    expect(routes.table).toHaveLength(4);
    expect(replica.requests.map(({ query }) => query)).toEqual([{ fieldSelector: 'metadata.name=n0' }]);
  });
});

describe('a route that no Node has ever explained', () => {
  it("stays, and is reported, while another cluster's machine runs", async () => {
    const stage = await withOneNode();
    for (const [index, name] of names(30).entries())
      stage.routes.table.push({
        cidr: rangeOf(index),
        providerID: stage.machines.addMachine(name).providerID,
      });
    stage.machines.calls.length = 0;
    await stage.advance(10 * MINUTE);
    expect([stage.routes.table.length, await stage.held('alive')]).toEqual([31, 30]);
    expect(stage.log.text()).toContain('stays, because that machine exists');
    expect(stage.machines.calls.length).toBeLessThan(15);
  });

  it.for<[string, (stage: any) => unknown, object, string]>([
    [
      'the cloud finds no machine at all',
      ({ machines }) => machines.machines.clear(),
      { providerID: 'fake://x' },
      'unconfirmed',
    ],
    [
      'the cloud fails',
      ({ machines }) => machines.fail(new Error('denied')),
      { providerID: 'fake://x' },
      'cloud_error',
    ],
    ['it names only an address', () => {}, { address: '192.0.2.200' }, 'unconfirmed'],
    ['it leads to a Node that has another range', () => {}, { providerID: 'fake://a' }, 'alive'],
    [
      'the cloud finds no machine by its name',
      ({ machines }) => {
        const { describe } = machines.instances;
        machines.instances.describe = (request: any) =>
          describe({
            ...request,
            nodes: request.nodes.map((node: any) => ({
              ...node,
              providerID: node.providerID || 'fake://none',
            })),
          });
      },
      { nodeName: 'x' },
      'unconfirmed',
    ],
  ])('stays, and is reported, if %s', async ([, arrange, target, cause]) => {
    const stage = await withOneNode();
    arrange(stage);
    stage.routes.table.push({ cidr: B, ...target });
    await stage.advance(10 * MINUTE);
    expect([stage.routes.table.length, await stage.held(cause)]).toEqual([2, 1]);
    stage.routes.table.pop();
    await stage.advance(MINUTE);
    expect(await stage.held(cause)).toBe(0);
  });

  it('stays, and is reported, if the cloud has no instances', async () => {
    const stage = await startRoutes(new TestRoutes([{ cidr: B, nodeName: 'other' }]), [nodeWith('a', A)]);
    await stage.advance(10 * MINUTE);
    expect(await stage.metric('kube_ccm_holds', { cause: 'unconfirmed' })).toBe(1);
  });

  it.for(['0.0.0.0/0', '::/0'])(
    'stays if it is the default route, although the cluster CIDR is %s',
    async (cidr) => {
      const routes = new TestRoutes([{ cidr, blackhole: true }]);
      await startRoutes(routes, [], { clusterCIDRs: [cidr] });
      expect(routes.changes).toEqual([]);
    },
  );

  it.for(['nodeName', 'address'] as const)(
    'stays if a restore brought back the Node of an earlier machine with the same %s',
    async (by) => {
      const stage = await withOneNode(by);
      const address = '192.0.2.7';
      const earlier = nodeWith('b', B, { providerID: 'fake://earlier', address });
      stage.machines.addMachine('b');
      const route = { cidr: C, [by]: { nodeName: 'b', address }[by] };
      stage.routes.table.push(route);
      await stage.restart({ whileDown: () => stage.apply(earlier) });
      await stage.advance(5 * MINUTE);
      expect(stage.routes.table).toContainEqual(route);
      await stage.remove('b', 5 * MINUTE);
      expect(stage.routes.table).toContainEqual(route);
    },
  );

  it('is given to a Node within a minute after its new machine has become visible', async () => {
    const stage = await withOneNode();
    stage.routes.table.push({ cidr: B, providerID: stage.machines.addMachine('old').providerID });
    await stage.advance(MINUTE);
    await stage.add(nodeWith('b', B));
    stage.machines.addMachine('b');
    await stage.advance(MINUTE);
    expect(stage.verdict('b')).toBe('False RouteCreated');
  });

  it('is not given to a Node whose own machine is gone', async () => {
    const stage = await withOneNode();
    stage.routes.table.push({ cidr: B, providerID: stage.machines.addMachine('lost').providerID });
    await stage.advance(MINUTE);
    await stage.add(nodeWith('restored', B));
    expect(stage.routes.changes).toEqual([`ensure ${A} a`]);
  });
});

it.for([
  [undefined, [`move ${A} a`]],
  [true, []],
] as const)(
  'with ignoresCase %s, makes %j of a route whose providerID differs in case',
  async ([ignoresCase, changes]) => {
    const machines = new FakeCloud();
    Object.assign(machines.instances, { ignoresCase });
    machines.addMachine('a', { providerID: 'my://aBc1' });
    const routes = new TestRoutes([{ cidr: A, providerID: 'my://abc1' }], 'providerID');
    await startRoutes(routes, [nodeWith('a', A, { providerID: 'my://aBc1' })], { machines });
    expect(routes.changes).toEqual(changes);
  },
);

describe('a route that is missing', () => {
  it.for([true, false])(
    'leaves Ready Nodes schedulable when the cloud shows no route, and finds machines: %s',
    async (findsMachines) => {
      const stage = await withOneNode();
      await stage.join(4);
      stage.routes.table = [];
      stage.routes.before = (call) => call !== 'list' && Promise.reject(new Error('no such machine'));
      if (!findsMachines) stage.machines.machines.clear();
      await stage.restart();
      await stage.advance(10 * MINUTE);
      expect(['a', ...names(4)].map(stage.verdict)).toEqual(Array(5).fill('False RouteCreated'));
      expect(stage.warnings('a').join()).toContain('The Node stays schedulable');
      expect(await stage.held('cloud_blind')).toBe(5);
    },
  );

  it('marks its Node if the cloud shows the machine, and the routes of others', async () => {
    const stage = await withOneNode();
    await stage.join(1);
    stage.routes.table.shift();
    stage.routes.before = (call) => call !== 'list' && Promise.reject(new Error('the table is full'));
    await stage.advance(2 * MINUTE);
    expect(stage.verdict('a')).toBe('True NoRouteCreated');
  });

  it('is made again as soon as the Node of a stopped machine is Ready again', async () => {
    const stage = await withOneNode();
    await stage.add(nodeWith('a', A, { ready: false }));
    await stage.advance(2 * MINUTE + SECOND);
    stage.routes.table = [];
    await stage.add(nodeWith('a', A));
    expect(stage.routes.table).toHaveLength(1);
  });

  it.for(['we delete', 'somebody deletes'])(
    'is tried again at once when %s another under a quota',
    async (who) => {
      const stage = await withOneNode('providerID', { minBackoffMs: 5 * MINUTE });
      const { routes, machines } = stage;
      routes.table.push({ cidr: C });
      routes.before = (call) =>
        call.startsWith('ensure') && routes.table.length >= 2 && Promise.reject(new Error('quota'));
      await stage.advance(MINUTE);
      machines.addMachine('b');
      await stage.add(nodeWith('b', B));
      expect(stage.verdict('b')).toBe('True NoRouteCreated');
      if (who === 'we delete') {
        machines.machines.get('a')!.state = 'terminated';
        await stage.remove('a', 0);
      } else {
        routes.table.pop();
        await stage.advance(MINUTE);
      }
      expect(stage.verdict('b')).toBe('False RouteCreated');
    },
  );

  it('has a Warning on a Node that had it, when the call that makes it again hangs', async () => {
    const { cluster, start, addNode, pass } = managerRig();
    const routes = new TestRoutes();
    addNode('a', { podCIDRs: [A] });
    start({ cloud: { routes } });
    await pass(90 * SECOND);
    routes.table = [];
    routes.before = (call) => call !== 'list' && new Promise(() => {});
    await pass(90 * SECOND);
    expect(cluster.list(EVENTS)).toMatchObject([{ reason: 'FailedToCreateRoute' }]);
  });

  it.for([
    ['the call hangs', 'ensure', () => new Promise(() => {}), 'the cloud is slow'],
    ['the list hangs', 'list', () => new Promise(() => {}), 'cannot be listed: no answer yet'],
    ['the list is denied', 'list', () => Promise.reject(new Error('denied')), 'cannot be listed: denied'],
  ] as const)('has a Warning on its Node within a minute when %s', async ([, prefix, fault, text]) => {
    const { cluster, start, addNode, pass } = managerRig();
    const routes = new TestRoutes();
    routes.before = (call) => call.startsWith(prefix) && fault();
    start({ cloud: { routes } });
    await pass(SECOND);
    addNode('a', { podCIDRs: [A] });
    await pass(MINUTE);
    expect(cluster.list(EVENTS)).toMatchObject([
      { reason: 'FailedToCreateRoute', message: expect.stringContaining(text) },
    ]);
  });
});
