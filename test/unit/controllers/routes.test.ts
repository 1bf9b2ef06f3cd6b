import { describe, expect, it } from 'vitest';
import { RetryAfterError } from '../../../src/index.js';
import { buildNode, FakeCloud } from '../../../src/testing/index.js';
import {
  A,
  B,
  C,
  MINUTE,
  nodeWith,
  OPTED_OUT,
  startRoutes,
  TestRoutes,
} from '../../simulation/routes/stage.js';

const [ROUTED, UNROUTED] = ['False RouteCreated', 'True NoRouteCreated'];
const V6 = 'fd00:10:0:1::/64';

function failing(routes: TestRoutes, prefix: string, error = new Error('the table is full')) {
  routes.before = (call) => (call.startsWith(prefix) ? Promise.reject(error) : undefined);
  return () => (routes.before = () => {});
}

/** Calls that begin so wait until the result is called. */
function holding(routes: TestRoutes, prefix: string) {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  routes.before = (call) => call.startsWith(prefix) && released;
  return release;
}

const withCondition = (node: any, status: string, reason: string) => ({
  ...node,
  status: { ...node.status, conditions: [{ type: 'NetworkUnavailable', status, reason }] },
});

describe('the life of a route', () => {
  it('follows a dual-stack Node, and needs no list for a new range', async () => {
    const routes = new TestRoutes();
    const stage = await startRoutes(routes);
    await stage.add(nodeWith('a', [A, V6]));
    expect(routes.calls).toEqual(['list', `ensure ${A} a`, `ensure ${V6} a`]);
    expect(stage.verdict('a')).toBe(ROUTED);
    await stage.remove('a');
    expect(routes.table).toEqual([]);
  });

  it('waits for the pod range', async () => {
    const routes = new TestRoutes();
    const stage = await startRoutes(routes, [buildNode({ name: 'a' })]);
    expect([routes.changes, stage.verdict('a')]).toEqual([[], undefined]);
    await stage.add(nodeWith('a', A));
    expect(routes.changes).toEqual([`ensure ${A} a`]);
  });

  it.for(['nodeName', 'providerID', 'address'] as const)(
    'touches nothing after a restart, by %s',
    async (by) => {
      const routes = new TestRoutes([], by);
      const stage = await startRoutes(routes, [nodeWith('a', A), nodeWith('b', B)]);
      const before = stage.node('a');
      routes.calls = [];
      await stage.restart();
      expect([routes.calls, stage.node('a')]).toEqual([['list'], before]);
    },
  );

  it('makes one list in an idle minute, and mends drift then', async () => {
    const routes = new TestRoutes();
    const stage = await startRoutes(routes, [nodeWith('a', A)]);
    [routes.calls, routes.table] = [
      [],
      [
        { cidr: A, nodeName: 'other' },
        { cidr: B, blackhole: true },
      ],
    ];
    await stage.add(nodeWith('a', A, { labels: { edited: 'yes' }, ready: false }));
    await stage.advance(MINUTE - 1);
    expect(routes.calls).toEqual([]);
    await stage.advance(1);
    expect(routes.table).toEqual([{ cidr: A, nodeName: 'a' }]);
  });

  it('re-checks as often as it is told to', async () => {
    const routes = new TestRoutes();
    const stage = await startRoutes(routes, [nodeWith('a', A)], { routeReconciliationPeriodMs: 10_000 });
    const lists = await stage.metric('route_controller_route_sync_total');
    routes.table = [];
    await stage.advance(30_000);
    expect(routes.table).toHaveLength(1);
    expect(await stage.metric('route_controller_route_sync_total')).toBe(lists + 3);
  });

  it('does not run with configureCloudRoutes off', async () => {
    const routes = new TestRoutes();
    await startRoutes(routes, [nodeWith('a', A)], { configureCloudRoutes: false });
    expect(routes.calls).toEqual([]);
  });

  it('replaces a blackhole, even one that names the right Node', async () => {
    const routes = new TestRoutes([{ cidr: A, nodeName: 'a', blackhole: true }]);
    await startRoutes(routes, [nodeWith('a', A)]);
    expect(routes.changes).toEqual([`move ${A} a`]);
  });

  it('moves a route when its next hop changes, and for no other address', async () => {
    const routes = new TestRoutes([], 'address');
    const node = nodeWith('a', A, { address: '192.0.2.1' });
    const stage = await startRoutes(routes, [node]);
    node.status!.addresses!.push({ type: 'ExternalIP', address: '203.0.113.1' });
    await stage.add(node);
    expect(routes.changes).toEqual([`ensure ${A} a`]);
    await stage.add(nodeWith('a', A, { address: '192.0.2.2' }));
    expect(routes.table).toEqual([{ cidr: A, address: '192.0.2.2' }]);
  });

  it.for([
    [{ cidr: '10.244.1.7/24', nodeName: 'a' }, nodeWith('a', A)],
    [{ cidr: ` ${A}`, nodeName: 'a' }, nodeWith('a', '010.244.1.9/24')],
    [
      { cidr: 'FD00:0010:0:1:0::/64', address: '2001:DB8:0::1' },
      nodeWith('a', V6, { address: '2001:db8::1' }),
    ],
    [{ cidr: A, providerID: 'aws:///zone-a/i-1' }, nodeWith('a', A, { providerID: 'aws:////i-1' })],
    [{ cidr: A, providerID: 'fake://a', nodeName: 'other' }, nodeWith('a', A)],
  ] as const)('knows the route %j as right', async ([route, node]) => {
    const routes = new TestRoutes([route]);
    const stage = await startRoutes(routes, [node]);
    expect([routes.changes, stage.verdict('a')]).toEqual([[], ROUTED]);
  });
});

describe('deleting', () => {
  it('takes only routes that are wholly inside the cluster CIDR, whatever else is listed', async () => {
    const spared: any[] = [
      ...['10.0.0.0/8', '10.244.0.0/15', '0.0.0.0/0', '::/0', '10.245.0.0/24', 'pl-123'].map((cidr) => ({
        cidr,
        nodeName: 'gone',
      })),
      { cidr: '192.168.0.0/24', blackhole: true },
      { cidr: '10.244.9.0/24' },
      { cidr: '10.244.8.0/24', providerID: 8 },
      null,
    ];
    const stale = [
      { cidr: B, nodeName: 'gone' },
      { cidr: C, blackhole: true },
      { cidr: V6, providerID: 'fake://gone' },
    ];
    const routes = new TestRoutes([...spared, ...stale]);
    const machines = new FakeCloud();
    machines.addMachine('a');
    const stage = await startRoutes(routes, [nodeWith('a', A)], { machines });
    await stage.advance(MINUTE);
    expect(routes.table).toEqual([...spared, { cidr: A, nodeName: 'a' }]);
  });

  it('takes nothing without a cluster CIDR', async () => {
    const routes = new TestRoutes([{ cidr: B, blackhole: true }]);
    await startRoutes(routes, [nodeWith('a', A)], { clusterCIDRs: [] });
    expect(routes.changes).toEqual([`ensure ${A} a`]);
  });

  it('spares a route to a Node that has no range yet, until that Node goes', async () => {
    const routes = new TestRoutes([{ cidr: A, providerID: 'fake://a' }]);
    const stage = await startRoutes(routes, [buildNode({ name: 'a' })]);
    expect(routes.changes).toEqual([]);
    await stage.remove('a');
    expect(routes.table).toEqual([]);
  });

  it('is tried again after a failure', async () => {
    const routes = new TestRoutes([{ cidr: A, blackhole: true }]);
    const mend = failing(routes, 'delete');
    const stage = await startRoutes(routes);
    mend();
    await stage.advance(1000);
    expect([routes.changes, routes.table]).toEqual([[`delete ${A}`, `delete ${A}`], []]);
  });

  it('ends before a reused range gets its new route', async () => {
    const routes = new TestRoutes();
    const stage = await startRoutes(routes, [nodeWith('a', A)]);
    const release = holding(routes, 'delete');
    routes.table[0]!.blackhole = true;
    stage.delete(nodeWith('a', A));
    await expect.poll(() => routes.calls, { interval: 1 }).toContain(`delete ${A}`);
    stage.apply(nodeWith('b', A), nodeWith('c', C));
    await expect.poll(() => stage.verdict('c'), { interval: 1 }).toBe(ROUTED);
    expect(routes.changes).not.toContain(`ensure ${A} b`);
    release();
    await stage.settle();
    expect(routes.table).toContainEqual({ cidr: A, nodeName: 'b' });
  });

  it('shares its lists while Nodes keep leaving', async () => {
    const routes = new TestRoutes();
    const nodes = Array.from({ length: 40 }, (_, index) => nodeWith(`n${index}`, `10.244.${index}.0/24`));
    const stage = await startRoutes(routes, nodes);
    for (const { metadata } of nodes) await stage.remove(metadata!.name!, 1);
    await stage.advance(35_000);
    expect(routes.table).toEqual([]);
    expect(routes.calls.filter((call) => call === 'list').length).toBeLessThan(16);
  });
});

describe('a range that is contested', () => {
  it('goes to the Node that reuses it, with no deletion and no second next hop', async () => {
    const routes = new TestRoutes([
      { cidr: A, nodeName: 'gone' },
      { cidr: B, nodeName: 'b' },
      { cidr: B, nodeName: 'gone' },
    ]);
    await startRoutes(routes, [nodeWith('a', A), nodeWith('b', B)]);
    expect(routes.changes).toEqual([`move ${A} a`, `move ${B} b`]);
  });

  it('stays with the Node that has the route, until that goes', async () => {
    const routes = new TestRoutes([{ cidr: A, nodeName: 'b' }]);
    const stage = await startRoutes(routes, [nodeWith('a', A), nodeWith('b', A)]);
    await stage.advance(20 * MINUTE);
    expect([routes.changes, stage.verdict('a'), stage.verdict('b')]).toEqual([[], UNROUTED, ROUTED]);
    expect(stage.warnings('a')).toEqual([
      `FailedToCreateRoute: Cannot route ${A} to this Node: the Node b has the same pod range`,
    ]);
    // The server drops an Event after an hour.
    await stage.advance(20 * MINUTE);
    expect(stage.nodeEvents('a')).toMatchObject([{ count: 2 }]);
    await stage.remove('b');
    expect([routes.changes, stage.verdict('a')]).toEqual([[`move ${A} a`], ROUTED]);
  });

  it('goes to a Ready Node if neither has the route', async () => {
    const routes = new TestRoutes([{ cidr: A, nodeName: 'a', blackhole: true }]);
    await startRoutes(routes, [nodeWith('a', A, { ready: false }), nodeWith('b', A)]);
    expect(routes.changes).toEqual([`move ${A} b`]);
  });

  it('is not taken from a gateway, and only a Node that never had its route is marked', async () => {
    const routes = new TestRoutes([{ cidr: A }, { cidr: B }]);
    const stage = await startRoutes(routes, [
      nodeWith('a', A),
      withCondition(nodeWith('b', B), 'False', 'RouteCreated'),
    ]);
    expect([routes.changes, stage.verdict('a'), stage.verdict('b')]).toEqual([[], UNROUTED, ROUTED]);
    expect(stage.warnings('b').join()).toContain('it is routed to a target that is no Node');
    expect(await stage.unrouted()).toBe(2);
  });

  it('is routed outside the cluster CIDR with a Warning, but never taken from another there', async () => {
    const routes = new TestRoutes([{ cidr: '10.9.2.0/24', address: '192.0.2.200' }]);
    const stage = await startRoutes(routes, [nodeWith('a', '10.9.1.0/24'), nodeWith('b', '10.9.2.0/24')]);
    expect(stage.warnings('a').join()).toMatch(/^PodRangeOutsideCluster: /);
    expect(stage.warnings('b').join()).toContain('routed to 192.0.2.200, and it is not wholly inside');
    await stage.remove('a');
    expect(routes.changes).toEqual(['ensure 10.9.1.0/24 a']);
  });
});

describe('Nodes that are not ours, or not yet', () => {
  it('leaves an opted-out Node, its range and the routes to it alone', async () => {
    const routes = new TestRoutes([
      { cidr: A, nodeName: 'elsewhere' },
      { cidr: B, nodeName: 'edge' },
      { cidr: C, nodeName: 'edge' },
    ]);
    const stage = await startRoutes(routes, [nodeWith('edge', A, { labels: OPTED_OUT }), nodeWith('c', C)]);
    expect([routes.changes, stage.verdict('edge'), await stage.unrouted()]).toEqual([[], undefined, 1]);
    await stage.add(nodeWith('edge', A));
    expect(routes.changes.sort()).toEqual([`move ${A} edge`, `move ${C} c`]);
  });

  it('leaves an unmanaged Node and the routes to it alone', async () => {
    const machines = new FakeCloud();
    machines.addMachine('edge', { state: 'unmanaged' });
    machines.addMachine('c');
    const routes = new TestRoutes([{ cidr: B, nodeName: 'edge' }]);
    const stage = await startRoutes(routes, [nodeWith('edge', A), nodeWith('c', C)], { machines });
    expect([routes.changes, stage.verdict('edge')]).toEqual([[`ensure ${C} c`], undefined]);
  });

  it('changes nothing while the cloud cannot say whose the Nodes are', async () => {
    const machines = new FakeCloud();
    const nodes = [nodeWith('a', A), nodeWith('b', B)];
    for (const name of ['a', 'b']) machines.addMachine(name);
    const mend = machines.fail(new Error('no answer'));
    const routes = new TestRoutes([
      { cidr: B, nodeName: 'gone' },
      { cidr: C, nodeName: 'a', blackhole: true },
    ]);
    const stage = await startRoutes(routes, nodes, { machines });
    expect([routes.changes, stage.verdict('b'), await stage.unrouted()]).toEqual([[], undefined, 2]);
    mend();
    await stage.advance(5000);
    expect(routes.changes.sort()).toEqual([`delete ${C}`, `ensure ${A} a`, `move ${B} b`]);
  });

  it('keeps the route of a Node that is not initialised yet', async () => {
    const routes = new TestRoutes([{ cidr: A, providerID: 'fake://a' }], 'providerID');
    const nodes = [nodeWith('a', A, { uninitialized: true }), nodeWith('b', B, { uninitialized: true })];
    const stage = await startRoutes(routes, nodes, { machines: new FakeCloud() });
    expect([routes.changes, stage.verdict('a'), await stage.unrouted()]).toEqual([[], undefined, 0]);
    await stage.add(nodeWith('a', A), nodeWith('b', B));
    expect([routes.changes, stage.verdict('a')]).toEqual([[`ensure ${B} b`], ROUTED]);
  });

  it('keeps the route of a Node that has lost its addresses', async () => {
    const routes = new TestRoutes([], 'address');
    const node = nodeWith('a', A);
    const stage = await startRoutes(routes, [node]);
    await stage.add({ ...node, status: { addresses: [] } });
    expect([routes.changes, stage.verdict('a')]).toEqual([[`ensure ${A} a`], ROUTED]);
  });
});

describe('NetworkUnavailable', () => {
  it('is written for each Node as its own routes finish', async () => {
    const routes = new TestRoutes();
    const stage = await startRoutes(routes);
    const release = holding(routes, `ensure ${V6}`);
    stage.apply(nodeWith('a', [A, V6]), nodeWith('b', B));
    await expect.poll(() => stage.verdict('b'), { interval: 1 }).toBe(ROUTED);
    expect(stage.verdict('a')).toBeUndefined();
    release();
    await stage.settle();
    expect(stage.verdict('a')).toBe(ROUTED);
  });

  it('gives the cause of a failure, which is retried with backoff and stops no other Node', async () => {
    const routes = new TestRoutes();
    const mend = failing(routes, `ensure ${A}`);
    const stage = await startRoutes(routes, [nodeWith('a', A), nodeWith('b', B)]);
    const message = `Cannot route ${A} to this Node: the table is full`;
    expect(stage.network('a')).toMatchObject({ status: 'True', reason: 'NoRouteCreated', message });
    expect([stage.warnings('a'), stage.verdict('b')]).toEqual([[`FailedToCreateRoute: ${message}`], ROUTED]);
    await stage.advance(8 * MINUTE);
    expect(routes.changes.length).toBeLessThan(12);
    expect(await stage.unrouted()).toBe(1);
    mend();
    await stage.advance(5 * MINUTE);
    expect([stage.verdict('a'), await stage.unrouted()]).toEqual([ROUTED, 0]);
  });

  it("keeps a network plug-in's reason, and does not fight over the status", async () => {
    const node = nodeWith('a', A);
    const stage = await startRoutes(new TestRoutes(), [withCondition(node, 'False', 'CalicoIsUp')]);
    expect(stage.verdict('a')).toBe('False CalicoIsUp');
    await stage.add(withCondition(node, 'True', 'CalicoIsDown'));
    expect(stage.verdict('a')).toBe(ROUTED);
    await stage.add(withCondition(node, 'True', 'CalicoIsStillDown'));
    expect(stage.verdict('a')).toBe('True CalicoIsStillDown');
    await stage.advance(5 * MINUTE);
    expect(stage.verdict('a')).toBe(ROUTED);
  });
});

describe('a cloud that lags, fails or throttles', () => {
  it('does not make a route again because a list lacks it a moment later', async () => {
    const routes = new TestRoutes();
    routes.staleList = [];
    const stage = await startRoutes(routes, [nodeWith('a', A), nodeWith('b', B)]);
    await stage.remove('b');
    routes.staleList = undefined;
    await stage.advance(MINUTE);
    expect(routes.changes).toEqual([`ensure ${A} a`, `ensure ${B} b`, `delete ${B}`]);
  });

  it('does not believe a list that still shows the route that it has just deleted', async () => {
    const routes = new TestRoutes();
    const stage = await startRoutes(routes, [nodeWith('a', A)]);
    routes.staleList = [...routes.table];
    await stage.remove('a');
    expect(routes.table).toEqual([]);
    await stage.add(nodeWith('a', A));
    expect(routes.table).toEqual([{ cidr: A, nodeName: 'a' }]);
  });

  it.for([() => Promise.reject(new Error('denied')), async () => ({ routes: [] })])(
    'changes nothing before a list has worked (%#)',
    async (list) => {
      const routes: any = Object.assign(new TestRoutes([{ cidr: B, blackhole: true }]), { list });
      const stage = await startRoutes(routes, [nodeWith('a', A)]);
      expect([routes.changes, stage.verdict('a'), await stage.unrouted()]).toEqual([[], undefined, 1]);
      delete routes.list;
      await stage.advance(1000);
      expect(routes.table).toEqual([{ cidr: A, nodeName: 'a' }]);
    },
  );

  it('makes no call while the account is throttled, and records no Warning', async () => {
    const routes = Object.assign(new TestRoutes(), { concurrency: 1 });
    const mend = failing(
      routes,
      'ensure',
      new RetryAfterError('slow down', { afterMs: MINUTE, scope: 'provider' }),
    );
    const stage = await startRoutes(routes, [nodeWith('a', A), nodeWith('b', B)]);
    mend();
    await stage.advance(MINUTE - 1);
    expect([routes.calls, stage.warnings('a')]).toEqual([['list', `ensure ${A} a`], []]);
    await stage.advance(1);
    expect([stage.verdict('a'), stage.verdict('b')]).toEqual([ROUTED, ROUTED]);
  });

  it("keeps to the cloud's concurrency", async () => {
    const routes = Object.assign(new TestRoutes(), { concurrency: 1 });
    const stage = await startRoutes(routes, []);
    const release = holding(routes, `ensure ${A}`);
    stage.apply(nodeWith('a', A), nodeWith('b', B));
    await expect.poll(() => routes.changes, { interval: 1 }).toEqual([`ensure ${A} a`]);
    release();
    await stage.settle();
    expect(routes.table).toHaveLength(2);
  });
});

it('refuses a cluster CIDR that is no range', async () => {
  await expect(startRoutes(new TestRoutes(), [], { clusterCIDRs: ['10.244.0.0'] })).rejects.toThrow(
    /clusterCIDRs: expected .* a CIDR range .* but got \[ '10.244.0.0' \]/,
  );
});
