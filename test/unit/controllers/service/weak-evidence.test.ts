import { describe, expect, it } from 'vitest';
import { ApiError, EVENTS, NODES, SERVICES } from '../../../../src/kube/api.js';
import { buildNode, FakeCloudProvider } from '../../../../src/testing/index.js';
import { managerRig } from '../../../support/manager-rig.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DISRUPTED = 'karpenter.sh/disrupted';

/** The Service web, served on the node a. */
async function serve({ hasInventory = false, declarations = {}, settings = {} } = {}) {
  const rig = managerRig();
  const { cluster } = rig;
  const provider = Object.assign(new FakeCloudProvider(), declarations);
  const options = { provider, settings, cloud: hasInventory ? { inventory: provider.inventory } : {} };
  const expiries: (() => void)[] = [];
  function start() {
    const replica = rig.start(options);
    replica.watch = (request, onEvent) =>
      new Promise((resolve, reject) => {
        const ended = new AbortController();
        expiries.push(() => (reject(new ApiError('too old', 410)), ended.abort()));
        const signal = AbortSignal.any([request.signal, ended.signal]);
        cluster.watch({ ...request, signal }, onEvent).then(resolve, reject);
      });
    return replica;
  }
  rig.addNode('a');
  const { uid } = rig.add().metadata;
  let leader = start();
  await rig.pass(2000);
  return {
    ...rig,
    provider,
    uid,
    leader: () => leader,
    dryRun: () => rig.dryRun(options),
    names: () => [...provider.balancers.values()].map(({ name }) => name),
    nodes: () => provider.balancers.get(uid)!.nodes,
    degraded: () => rig.condition('web', 'LoadBalancerDegraded'),
    warnings: () => cluster.list<any>(EVENTS).filter(({ type }) => type === 'Warning'),
    held: (cause: string) => leader.metric('kube_ccm_holds', { controller: 'service-lb-controller', cause }),
    /** The leader learns of the change only from its next list. */
    async unwatched(change: () => unknown) {
      for (const expire of expiries.splice(0)) expire();
      change();
      await rig.pass(2000);
    },
    async whileDown(change: () => unknown) {
      leader.stop();
      await rig.pass(1000);
      change();
      leader = start();
      await rig.pass(2000);
    },
    /** As kubectl replace does it: the finalizer and the annotations go, and the conditions stay. */
    replace(type = 'ClusterIP') {
      const { metadata, spec, ...rest } = rig.service();
      const stripped = { ...metadata, finalizers: [], annotations: {} };
      cluster.update(SERVICES, { ...rest, metadata: stripped, spec: { ...spec, type } });
    },
    setNode(options: Parameters<typeof buildNode>[0]) {
      const { metadata, spec, status } = buildNode(options) as any;
      cluster.update(NODES, { ...cluster.get<any>(NODES, metadata), spec });
      cluster.update(NODES, { ...cluster.get<any>(NODES, metadata), status }, 'status');
    },
  };
}

describe('a restore of etcd', () => {
  const LOST = ['a', 'b', 'c', 'd', 'e'];

  it.each([
    ['that the versions show', 0, false],
    ['that later writes hide', 100, false],
    ['with an inventory', 0, true],
  ])('%s makes orphans, and each is reported by its UID', async (_, writes, hasInventory) => {
    const { cluster, add, addNode, pass, unwatched, names, leader } = await serve({ hasInventory });
    const restore = cluster.backUp();
    const uids = LOST.map((name) => add(name).metadata.uid);
    await pass(2000);
    await unwatched(() => {
      restore();
      for (let index = 0; index < writes; index++) addNode(`n${index}`);
    });
    await pass(MINUTE);
    for (const uid of uids) expect(leader().log.text()).toContain(uid);
    await pass(3 * HOUR);
    expect(names()).toEqual(['web', ...LOST]);
  });

  it('is a hold without an inventory, which ends if the Service comes back', async () => {
    const { cluster, add, pass, unwatched, held } = await serve();
    const restore = cluster.backUp();
    await (add('lost'), pass(2000));
    const redo = cluster.backUp();
    await unwatched(restore);
    expect(await held('orphaned')).toBe(1);
    await unwatched(redo);
    expect(await held('orphaned')).toBe(0);
  });

  it('leaves them to the orphan policy', async () => {
    const { cluster, add, pass, unwatched, names } = await serve({
      hasInventory: true,
      settings: { orphanPolicy: 'delete' },
    });
    const restore = cluster.backUp();
    add('lost');
    await pass(2000);
    await unwatched(restore);
    await pass(59 * MINUTE);
    expect(names()).toEqual(['web', 'lost']);
    await pass(2 * MINUTE);
    expect(names()).toEqual(['web']);
  });

  it('keeps the load balancer of a Service that it gives to an earlier namesake', async () => {
    const { cluster, add, pass, unwatched, provider, service } = await serve();
    const restore = cluster.backUp();
    cluster.delete(SERVICES, service().metadata);
    await pass(0);
    const { uid } = add().metadata;
    await pass(2000);
    await unwatched(restore);
    expect([...provider.balancers.keys()]).toEqual([uid, service().metadata.uid]);
  });

  it('keeps the address of a Service that it takes back to another type', async () => {
    const { cluster, add, pass, unwatched, service, names } = await serve();
    const expose = () =>
      cluster.update(SERVICES, { ...service('db'), spec: { ...service('db').spec, type: 'LoadBalancer' } });
    add('db', { spec: { type: 'NodePort' } });
    const restore = cluster.backUp();
    await (expose(), pass(2000));
    const { loadBalancer } = service('db').status;
    await unwatched(restore);
    expect(names()).toEqual(['web', 'db']);
    await (expose(), pass(0));
    expect(service('db').status.loadBalancer).toEqual(loadBalancer);
  });

  it('does not stop a deletion that the leader saw begin', async () => {
    const { cluster, pass, unwatched, provider, service, names, replace } = await serve();
    const mend = provider.fail(new Error('busy'));
    cluster.delete(SERVICES, service().metadata);
    await pass(0);
    await unwatched(() => replace('LoadBalancer'));
    mend();
    await pass(MINUTE);
    expect([service(), names()]).toEqual([undefined, []]);
  });
});

describe('a Service that is replaced by a ClusterIP one', () => {
  it('while the manager is down loses its load balancer and its conditions', async () => {
    const { whileDown, replace, names, service } = await serve();
    await whileDown(replace);
    expect([names(), service().status.conditions]).toEqual([[], undefined]);
  });

  it('says so while that deletion fails', async () => {
    const { whileDown, replace, provider, condition } = await serve();
    provider.fail(new Error('still in use'));
    await whileDown(replace);
    expect(condition('web')).toMatchObject({ status: 'False', message: 'still in use' });
  });

  it('after a restore loses the conditions that came back', async () => {
    const { cluster, pass, unwatched, replace, service } = await serve();
    const restore = cluster.backUp();
    await (replace(), pass(2000));
    await unwatched(() => (restore(), replace()));
    expect(service().status.conditions).toBeUndefined();
  });

  it('is reported by its UID if only the inventory has a trace of it', async () => {
    const { cluster, whileDown, replace, service, leader, uid } = await serve({ hasInventory: true });
    await whileDown(() => (replace(), cluster.update(SERVICES, { ...service(), status: {} }, 'status')));
    expect(leader().log.lines).toContainEqual(expect.objectContaining({ level: 40, serviceUID: uid }));
  });

  it("is left to another manager while that one's finalizer is on it", async () => {
    const { cluster, whileDown, replace, service, names } = await serve();
    await whileDown(() => {
      replace();
      const finalizers = ['kube-ccm/example.com_theirs-01234567'];
      cluster.update(SERVICES, { ...service(), metadata: { ...service().metadata, finalizers } });
    });
    expect([names(), service().status.conditions.length]).toEqual([['web'], 1]);
  });
});

describe('the only worker that is leaving', () => {
  it('serves until its replacement is initialized, Ready and has an address', async () => {
    const { setNode, addNode, edit, pass, nodes } = await serve();
    setNode({ name: 'a', taints: [DISRUPTED] });
    addNode('b', { uninitialized: true, ready: false });
    await pass(2000);
    expect(nodes()).toEqual(['a', 'b']);
    for (const state of [{ uninitialized: true, address: '10.0.0.2' }, { ready: false }]) {
      setNode({ name: 'b', ...state });
      await (edit('web'), pass(2000));
      expect(nodes()).toEqual(['a', 'b']);
    }
    setNode({ name: 'b' });
    await pass(2000);
    expect(nodes()).toEqual(['b']);
  });

  it('is a hold, in a Warning, the gauge and a dry run, until another can serve', async () => {
    const { setNode, addNode, pass, warnings, held, dryRun } = await serve();
    await (setNode({ name: 'a', taints: [DISRUPTED] }), pass(2000));
    expect([warnings(), await held('no_other_node')]).toMatchObject([[{ reason: 'BackendsHeld' }], 1]);
    expect((await dryRun()).text).toContain('hold: Nodes that are leaving');
    await (addNode('b'), pass(2000));
    expect(await held('no_other_node')).toBe(0);
  });

  it('serves after a restart', async () => {
    const { setNode, whileDown, nodes } = await serve();
    await whileDown(() => setNode({ name: 'a', taints: [DISRUPTED] }));
    expect(nodes()).toEqual(['a']);
  });

  it("serves if the Service's filter allows no other", async () => {
    const nodeFilter = () => (node: any) => node.name === 'a';
    const { setNode, addNode, pass, nodes } = await serve({ declarations: { nodeFilter } });
    setNode({ name: 'a', taints: [DISRUPTED] });
    addNode('b');
    await pass(HOUR);
    expect(nodes()).toEqual(['a']);
  });

  it('comes back if its replacement stops being Ready', async () => {
    const { setNode, addNode, pass, nodes } = await serve();
    setNode({ name: 'a', taints: [DISRUPTED] });
    await (addNode('b'), pass(2000));
    expect(nodes()).toEqual(['b']);
    await (setNode({ name: 'b', ready: false }), pass(2000));
    expect(nodes()).toEqual(['a', 'b']);
  });
});

it.each(['unwatched', 'whileDown'] as const)(
  'does not empty a load balancer for an empty list of Nodes (%s)',
  async (how) => {
    const rig = await serve();
    await rig[how](() => rig.cluster.delete(NODES, { name: 'a' }));
    await rig.pass(HOUR);
    expect(rig.nodes()).toEqual(['a']);
    expect(rig.degraded().message).toContain('to list any Node');
    expect([await rig.held('no_node_listed'), (await rig.dryRun()).data.services[0].action]).toEqual([
      1,
      'hold',
    ]);
    await (rig.addNode('b'), rig.pass(2000));
    expect(await rig.held('no_node_listed')).toBe(0);
    expect([rig.nodes(), rig.degraded()]).toEqual([['b'], undefined]);
  },
);

it.each([
  ['only a Hostname', { uninitialized: true }],
  ['only an IPv6 address', { address: '2001:db8::1' }],
  ['an address that is no IP', { address: 'a.example.com' }],
])('says so in the condition when every Node has %s', async (_, state) => {
  const { setNode, pass, degraded } = await serve();
  await (setNode({ name: 'a', ...state }), pass(2000));
  expect(degraded()).toMatchObject({ reason: 'NoNodes', message: expect.stringContaining('IPv4 address') });
  await (setNode({ name: 'a' }), pass(2000));
  expect(degraded()).toBeUndefined();
});
