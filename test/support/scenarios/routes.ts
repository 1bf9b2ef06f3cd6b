import { expect, it } from 'vitest';
import { EVENTS, NODES } from '../../../src/kube/api.js';
import { FakeCloud } from '../../../src/testing/index.js';
import { A, B, nodeWith, TestRoutes } from '../../simulation/routes/stage.js';
import type { NewRig, Rig } from './rig.js';

const V6 = 'fd00:10:0:1::/64';

/** The machine of a runs, and that of the Node `gone` is terminated. */
function withMachines(routes: TestRoutes) {
  const cloud = new FakeCloud();
  cloud.addMachine('a');
  cloud.addMachine('gone', { state: 'terminated' });
  return { routes, instances: cloud.instances };
}

const isHeld = (rig: Rig) =>
  rig.registry.getSingleMetricAsString('kube_ccm_holds').then((text) => text.endsWith('"alive"} 1'));

async function start(rig: Rig, routes: TestRoutes) {
  await rig.start({ cloud: { routes }, clusterCIDRs: ['10.244.0.0/16', 'fd00:10::/56'] });
  await rig.settle();
}

const networkOf = async (rig: Rig, name: string) =>
  (await rig.cluster.get(NODES, name)).status.conditions.find(
    ({ type }: any) => type === 'NetworkUnavailable',
  );

/** The controller's watches deliver nothing, and do not break. Its lists still tell the truth. */
function freezeWatches({ cluster }: Rig) {
  const { api } = cluster;
  cluster.api = {
    request: (request) => api.request(request),
    watch: (request) => api.watch(request, () => {}),
  };
}

export function routeScenarios(newRig: NewRig) {
  it('routes a dual-stack Node with one write, none after a restart, and cleans up after it', async () => {
    const [rig, routes] = [await newRig(), new TestRoutes()];
    await start(rig, routes);
    const created = await rig.cluster.create(NODES, nodeWith('a', [A, V6]));
    await rig.settle();
    const { status } = await rig.cluster.get(NODES, 'a');
    expect(status).toEqual({
      ...created.status,
      conditions: expect.arrayContaining(created.status.conditions),
    });
    expect(await networkOf(rig, 'a')).toMatchObject({ status: 'False', reason: 'RouteCreated' });

    await rig.stop();
    await start(rig, routes);
    expect([rig.writes, routes.changes]).toEqual([['patch nodes'], [`ensure ${A} a`, `ensure ${V6} a`]]);
    for (const route of routes.table) route.blackhole = true;
    await rig.cluster.delete(NODES, 'a');
    await rig.until(() => routes.table.length === 0);
  });

  it('says why a Node has no route, in its condition and in an Event', async () => {
    const [rig, routes] = [await newRig(), new TestRoutes()];
    routes.before = (call) => call !== 'list' && Promise.reject(new Error('the table is full'));
    await rig.cluster.create(NODES, nodeWith('a', A));
    await rig.start({ cloud: { routes } });
    const message = `Cannot route ${A} to this Node: the table is full`;
    expect(await rig.until(() => networkOf(rig, 'a'))).toMatchObject({ status: 'True', message });
    expect(await rig.until(async () => (await rig.cluster.list(EVENTS))[0])).toMatchObject({
      reason: 'FailedToCreateRoute',
      involvedObject: { kind: 'Node', name: 'a' },
      message,
    });
    routes.before = () => {};
    await rig.until(async () => (await networkOf(rig, 'a')).status === 'False');
  });

  it('keeps the route of a Node that its watch has not shown yet', async () => {
    const [rig, routes] = [
      await newRig(),
      new TestRoutes([
        { cidr: A, nodeName: 'a' },
        { cidr: B, providerID: 'fake://gone' },
      ]),
    ];
    freezeWatches(rig);
    routes.before = () => {
      routes.before = () => {};
      return rig.cluster.create(NODES, nodeWith('a', A));
    };
    await rig.start({ cloud: withMachines(routes), clusterCIDRs: ['10.244.0.0/16'] });
    await rig.until(() => isHeld(rig));
    await rig.until(() => routes.table.length < 2);
    expect(routes.changes).toEqual([`delete ${B}`]);
  });

  it('does not move a route back to a Node whose deletion its watch has not shown', async () => {
    const [rig, routes] = [await newRig(), new TestRoutes([{ cidr: A, nodeName: 'b' }])];
    freezeWatches(rig);
    await rig.cluster.create(NODES, nodeWith('a', A));
    routes.before = async () => {
      routes.before = () => {};
      await rig.cluster.delete(NODES, 'a');
      await rig.cluster.create(NODES, nodeWith('b', A));
    };
    await rig.start({ cloud: { routes }, clusterCIDRs: ['10.244.0.0/16'] });
    await rig.until(async () => routes.changes.length > 0 || networkOf(rig, 'b'));
    expect(routes.changes).toEqual([]);
  });

  it('does not judge a route by a list of Nodes that is older than that route', async () => {
    const [rig, routes] = [await newRig(), new TestRoutes([{ cidr: B, providerID: 'fake://gone' }])];
    freezeWatches(rig);
    await rig.start({
      cloud: withMachines(routes),
      clusterCIDRs: ['10.244.0.0/16'],
      routeReconciliationPeriodMs: 20,
    });
    await rig.until(() => routes.table.length === 0);
    await rig.cluster.create(NODES, nodeWith('a', A));
    routes.table.push({ cidr: A, nodeName: 'a' });
    await rig.until(async () => routes.changes.length > 1 || isHeld(rig));
    expect(routes.changes).toEqual([`delete ${B}`]);
  });

  it("does not give a namesake its predecessor's condition", async () => {
    const [rig, routes] = [await newRig(), new TestRoutes()];
    freezeWatches(rig);
    await rig.cluster.create(NODES, nodeWith('a', A));
    routes.before = async (call) => {
      if (call === 'list') return;
      await rig.cluster.delete(NODES, 'a');
      await rig.cluster.create(NODES, nodeWith('a', B));
    };
    await rig.start({ cloud: { routes } });
    await rig.until(() => rig.writes.length >= 2);
    expect(await networkOf(rig, 'a')).toBeUndefined();
  });
}
