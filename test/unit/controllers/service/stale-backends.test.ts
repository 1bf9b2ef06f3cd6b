import { describe, expect, it } from 'vitest';
import { InvalidServiceError, RetryAfterError } from '../../../../src/index.js';
import { EVENTS, NODES, SERVICES } from '../../../../src/kube/api.js';
import { sleep } from '../../../../src/util/clock.js';
import { FakeCloudProvider } from '../../../../src/testing/index.js';
import { managerRig } from '../../../support/manager-rig.js';

const MINUTE = 60_000;
const EXCLUDE = 'node.kubernetes.io/exclude-from-external-load-balancers';
const FAULTS: [string, Error][] = [
  ['fails', new Error('the quota is used up')],
  ['waits', new RetryAfterError('the quota is used up', { afterMs: 60 * MINUTE })],
  ['finds it invalid', new InvalidServiceError('the quota is used up')],
];

/** The Service web, served on the node a. */
async function serve(declarations = {}, settings = {}) {
  const rig = managerRig();
  const cloud = Object.assign(new FakeCloudProvider(), declarations);
  rig.addNode('a');
  rig.add();
  let leader = rig.start({ provider: cloud, settings });
  await rig.pass(0);
  return {
    ...rig,
    cloud,
    leader: () => leader,
    nodes: () => [...cloud.balancers.values()][0]!.nodes,
    degraded: () => rig.condition('web', 'LoadBalancerDegraded'),
    messages: (reason: string) =>
      rig.cluster
        .list<any>(EVENTS)
        .filter((event) => event.reason === reason)
        .map(({ message }) => message),
    async restart(whileDown = () => {}) {
      leader.stop();
      await rig.pass(1000);
      whileDown();
      leader = rig.start({ provider: cloud, settings });
      await rig.pass(0);
    },
  };
}

describe.each(FAULTS)('while ensure %s', (_, fault) => {
  it.each([undefined, true])(
    'keeps the backends right, after a restart too (updatesDuringFailure: %s)',
    async (updatesDuringFailure) => {
      const { cloud, edit, addNode, pass, nodes, restart, degraded, condition } = await serve({
        updatesDuringFailure,
      });
      cloud.fail(fault, { operation: 'ensure' });
      edit('web');
      await pass(0);
      addNode('b');
      await pass(100);
      expect(nodes()).toEqual(['a', 'b']);
      expect(condition('web').message).toBe('the quota is used up');
      await restart(() => void addNode('c'));
      expect(nodes()).toEqual(['a', 'b', 'c']);
      cloud.calls.length = 0;
      await pass(20 * MINUTE);
      expect([degraded(), cloud.calls.filter(({ operation }) => operation === 'update')]).toEqual([
        undefined,
        [],
      ]);
    },
  );

  it('gives no update to a Service without an address', async () => {
    const { cloud, add, addNode, pass } = await serve();
    cloud.fail(fault, { operation: 'ensure' });
    add('new');
    await pass(0);
    addNode('b');
    await pass(MINUTE);
    expect(cloud.calls.filter(({ operation }) => operation === 'update')).toMatchObject([{ name: 'web' }]);
  });

  it('says after a minute that they are stale if the provider opts out, and a new leader keeps saying so', async () => {
    const { cloud, edit, addNode, pass, restart, degraded, leader, messages } = await serve({
      updatesDuringFailure: false,
    });
    const mend = cloud.fail(fault, { operation: 'ensure' });
    edit('web');
    await pass(5 * MINUTE);
    expect(degraded()).toBeUndefined();
    addNode('b');
    await pass(MINUTE - 1);
    expect(degraded()).toBeUndefined();
    await pass(100);
    expect(degraded()).toMatchObject({
      status: 'True',
      reason: 'StaleBackends',
      message: expect.stringContaining('quota'),
    });
    expect(await leader().metric('kube_ccm_services_degraded', { reason: 'StaleBackends' })).toBe(1);
    await restart();
    expect([degraded().reason, messages('StaleBackends').length]).toEqual(['StaleBackends', 1]);
    mend();
    edit('web');
    await pass(0);
    expect(degraded()).toBeUndefined();
  });
});

describe('after an edit that is refused', () => {
  /** The provider stores an ID, refuses the port 81, and fails half way on the port 82. */
  async function servePicky(hasUpdate: boolean) {
    const rig = await serve();
    const { cloud, cluster, service } = rig;
    const shown: object[] = [];
    const ensure = cloud.ensureLoadBalancer.bind(cloud);
    cloud.ensureLoadBalancer = async (request) => {
      const { spec, metadata } = request.service;
      if (spec.ports![0]!.port === 81) throw new InvalidServiceError('not 81');
      shown.push({ id: metadata.annotations?.id, affinity: spec.sessionAffinity });
      await request.annotate({ id: '7' });
      const status = await ensure(request);
      if (spec.ports![0]!.port === 82) throw new Error('half done');
      return status;
    };
    Object.assign(cloud, { updateLoadBalancer: hasUpdate ? cloud.ensureLoadBalancer : undefined });
    await rig.restart();
    shown.length = 0;
    return {
      ...rig,
      shown,
      async change(spec: object) {
        cluster.update(SERVICES, { ...service(), spec: { ...service().spec, ...spec } });
        await rig.pass(0);
      },
      async replaceNodes() {
        rig.addNode('b');
        cluster.delete(NODES, { name: 'a' });
        await rig.pass(2 * MINUTE);
      },
    };
  }
  const port = (port: number) => ({ ports: [{ port, protocol: 'TCP', nodePort: 30_000 }] });

  it.each([
    ['the provider', 'no update', port(81)],
    ['the controller', 'no update', { sessionAffinity: 'ClientIP' }],
    ['the provider', 'an update that is its ensure', port(81)],
    ['the controller', 'an update that is its ensure', { sessionAffinity: 'ClientIP' }],
  ])('by %s, the accepted Service gets the new nodes from a provider with %s', async (_, kind, spec) => {
    const { cloud, change, replaceNodes, condition, degraded, shown } = await servePicky(
      kind !== 'no update',
    );
    await change(spec);
    await replaceNodes();
    expect([...cloud.balancers.values()]).toMatchObject([{ ports: [80], nodes: ['b'] }]);
    expect(shown.at(-1)).toEqual({ id: '7', affinity: 'None' });
    expect([condition('web').reason, degraded()]).toEqual(['Invalid', undefined]);
  });

  it('does not undo an earlier edit that failed half way', async () => {
    const { cloud, change, replaceNodes, degraded } = await servePicky(false);
    await change(port(82));
    await change(port(81));
    await replaceNodes();
    expect([...cloud.balancers.values()]).toMatchObject([{ ports: [82], nodes: ['a'] }]);
    expect(degraded().reason).toBe('StaleBackends');
  });
});

it('retries a failed update on its own backoff while the Service is invalid', async () => {
  const { cloud, edit, addNode, pass, nodes, condition } = await serve({ updatesDuringFailure: true });
  cloud.fail(new InvalidServiceError('typo'), { operation: 'ensure' });
  cloud.fail(new InvalidServiceError('busy'), { operation: 'update', times: 4 });
  edit('web');
  await pass(0);
  addNode('b');
  await pass(10_000);
  expect(nodes()).toEqual(['a']);
  await pass(6000);
  expect([nodes(), condition('web').message]).toEqual([['a', 'b'], 'typo']);
});

it('keeps the last good node filter when a typo makes the hook throw', async () => {
  const nodeFilter = ({ metadata }: any) => {
    if (metadata.annotations?.edits) throw new InvalidServiceError('bad selector');
    return ({ name }: any) => name !== 'c';
  };
  const { edit, addNode, pass, nodes } = await serve({ updatesDuringFailure: true, nodeFilter });
  edit('web');
  await pass(0);
  ['b', 'c'].forEach((name) => addNode(name));
  await pass(100);
  expect(nodes()).toEqual(['a', 'b']);
});

it.each([
  [
    'is rate limited',
    (cloud: FakeCloudProvider) => cloud.fail(new RetryAfterError('slow down', { afterMs: 10_000 })),
    'slow down',
  ],
  ['hangs', (cloud: FakeCloudProvider) => cloud.block(), 'has not returned'],
])('is Ready but Degraded while an update %s', async (_, spoil, cause) => {
  const { cloud, addNode, pass, degraded, service } = await serve();
  const mend = spoil(cloud);
  addNode('b');
  await pass(61_000);
  expect(service().status.conditions).toMatchObject([
    { reason: 'Ready' },
    { message: expect.stringContaining(cause) },
  ]);
  mend();
  await pass(10_000);
  expect(degraded()).toBeUndefined();
});

it('says how many nodes each rule left out when there are none', async () => {
  const { cluster, addNode, pass, degraded, leader } = await serve({
    nodeFilter: () => (node: any) => node.name !== 'e',
  });
  ['b', 'c'].forEach((name) => addNode(name, { labels: { [EXCLUDE]: '' } }));
  addNode('e');
  cluster.delete(NODES, { name: 'a' });
  await pass(100);
  expect(degraded().reason).toBe('NoNodes');
  expect(degraded().message).toMatch(/2 nodes left out \(.*label node.kub.*1 node left out \(.*filter/);
  expect(await leader().metric('kube_ccm_load_balancer_nodes_left_out', { rule: 'label' })).toBe(2);
  expect(await leader().metric('kube_ccm_load_balancer_nodes')).toBe(1);
  addNode('f');
  await pass(2000);
  expect(degraded()).toBeUndefined();
});

it("shows the provider's Warnings until its next call, and writes nothing for a healthy Service", async () => {
  const { cloud, edit, addNode, pass, degraded, leader } = await serve();
  expect(leader().writesTo('services')).toHaveLength(2);
  const warnings: Record<string, string> = { ensure: 'not a reason!', update: 'ZoneMissing' };
  for (const operation of ['ensure', 'update'] as const) {
    const call: any = cloud[`${operation}LoadBalancer`].bind(cloud);
    cloud[`${operation}LoadBalancer`] = (request) => {
      if (warnings[operation]) request.events.warning(warnings[operation], `from ${operation}`);
      return call(request);
    };
  }
  edit('web');
  await pass(0);
  addNode('b');
  await pass(100);
  expect(degraded()).toMatchObject({ reason: 'ProviderWarning', message: 'from ensure; from update' });
  delete warnings.ensure;
  cloud.fail(new InvalidServiceError('typo'), { times: 1 });
  edit('web');
  await pass(0);
  expect(degraded().message).toBe('from update');
  edit('web');
  await pass(0);
  expect(degraded()).toBeUndefined();
  addNode('c');
  await pass(2000);
  expect(await leader().metric('kube_ccm_services_degraded', { reason: 'ZoneMissing' })).toBe(1);
});

it('names the nodes that came and went, in Events and in the default log', async () => {
  const { cluster, addNode, pass, messages, leader } = await serve();
  ['b', 'c', 'd', 'e'].forEach((name) => addNode(name));
  cluster.delete(NODES, { name: 'a' });
  await pass(100);
  const change = '4 added: b, c, d, …; 1 removed: a (the Node was deleted)';
  expect(messages('UpdatedLoadBalancer')).toEqual([
    `Updated load balancer with new hosts (4 nodes; ${change})`,
  ]);
  expect(leader().log.lines).toContainEqual(expect.objectContaining({ level: 30, inUse: 4, change }));
});

it('times a round from the node change, not from the end of its settle window', async () => {
  const { addNode, pass, leader } = await serve({}, { nodeSettleMs: 5000 });
  addNode('b', { ready: false });
  await pass(6000);
  expect(await leader().metric('service_controller_nodesync_latency_seconds_sum')).toBe(5);
});

it('tells a Service that waits for a worker, and an edit that takes long', async () => {
  const { cloud, add, edit, pass, condition, leader, clock } = await serve({}, { concurrency: 1 });
  const ensure = cloud.ensureLoadBalancer.bind(cloud);
  cloud.ensureLoadBalancer = (request) => sleep(clock, 40_000).then(() => ensure(request));
  edit('web');
  add('new');
  await pass(1999);
  expect([condition('web').reason, condition('new')]).toEqual(['Ready', undefined]);
  await pass(1);
  expect(condition('web')).toMatchObject({ status: 'True', reason: 'Updating' });
  expect(condition('new')).toMatchObject({ status: 'False', message: 'Waiting for a free worker' });
  expect(await leader().metric('kube_ccm_services_not_ready')).toBe(1);
  expect(await leader().metric('kube_ccm_services_readiness', { reason: 'Updating' })).toBe(1);
  await pass(40_000);
  expect([condition('web').reason, condition('new').message]).toEqual([
    'Ready',
    'The load balancer is being created',
  ]);
  expect(leader().log.lines).toContainEqual(
    expect.objectContaining({ msg: 'A call to the cloud is slow', service: 'default/web' }),
  );
});

it('stays Updating until the last of two edits is applied', async () => {
  const { cloud, edit, pass, condition, clock } = await serve();
  const ensure = cloud.ensureLoadBalancer.bind(cloud);
  cloud.ensureLoadBalancer = (request) => sleep(clock, 10_000).then(() => ensure(request));
  for (let count = 0; count < 2; count++) await (edit('web'), pass(1000));
  const reasons: string[] = [];
  for (let second = 3; second <= 20; second++)
    await pass(1000).then(() => reasons.push(condition('web').reason));
  expect(reasons).toEqual([...Array(17).fill('Updating'), 'Ready']);
});

it('does not blame a rule for a node that an invalid Service could not be given', async () => {
  const { cloud, cluster, edit, addNode, pass, degraded } = await serve();
  cluster.delete(NODES, { name: 'a' });
  await pass(100);
  cloud.fail(new InvalidServiceError('typo'));
  addNode('b');
  edit('web');
  await pass(40 * MINUTE);
  expect(degraded().message).toMatch(/^The backends have been behind.*: typo$/);
});
