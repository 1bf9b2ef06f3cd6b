import { describe, expect, it } from 'vitest';
import { RetryAfterError } from '../../../../src/index.js';
import { EVENTS, NODES, SERVICES } from '../../../../src/kube/api.js';
import { sleep } from '../../../../src/util/clock.js';
import { buildService, FakeCloudProvider, startHarness } from '../../../../src/testing/index.js';
import { managerRig } from '../../../support/manager-rig.js';

const HOUR = 3_600_000;

/** Each call takes a second. */
function setUp(declarations: object = {}, settings = {}) {
  const rig = managerRig();
  const cloud = new FakeCloudProvider();
  const running = new Set<string>();
  const starts: { name: string; at: number; beside: string[] }[] = [];
  for (const method of ['ensureLoadBalancer', 'updateLoadBalancer', 'ensureLoadBalancerDeleted'] as const) {
    const call: any = cloud[method].bind(cloud);
    cloud[method] = async (request: any): Promise<any> => {
      const { name } = request.service.metadata;
      starts.push({ name, at: rig.clock.now(), beside: [...running] });
      running.add(name);
      await sleep(rig.clock, 1000);
      running.delete(name);
      return call(request);
    };
  }
  rig.addNode('a');
  return {
    ...rig,
    cloud,
    starts,
    leader: rig.start({ provider: Object.assign(cloud, declarations), settings }),
  };
}

describe('lockKeys', () => {
  const lockKeys = ({ metadata }: any) => {
    const keys = metadata.annotations?.keys;
    if (keys === 'typo') throw new Error('cannot read the keys');
    return keys?.split(',') ?? [];
  };
  const on = (keys: string) => ({ annotations: { keys } });

  it('calls Services that share a key in turn, without holding a worker, and says why they wait', async () => {
    const { add, pass, starts, condition } = setUp({ lockKeys }, { concurrency: 2 });
    for (const name of ['a', 'b', 'c', 'd']) add(name, on('shared'));
    add('free');
    await pass(2500);
    expect(condition('d').message).toBe('Waiting for other Services that share a lock key with it: "shared"');
    await pass(2000);
    expect(starts.map(({ name, at }) => `${name} ${at}`)).toEqual([
      'a 0',
      'free 0',
      'b 1000',
      'c 2000',
      'd 3000',
    ]);
  });

  it('neither deadlocks on keys in another order, nor starves a Service that needs two', async () => {
    const { add, edit, pass, starts, cloud } = setUp({ lockKeys });
    add('x', on('x'));
    await pass(500);
    add('y', on('y'));
    add('xy', on('x,y'));
    add('yx', on('y,x'));
    for (let round = 0; round < 10; round++) {
      ['x', 'y'].forEach((name) => edit(name));
      await pass(500);
    }
    expect(cloud.balancers.size).toBe(4);
    expect(starts.filter(({ name }) => name.length === 2).map(({ beside }) => beside)).toEqual([[], []]);
  });

  it('holds the keys of the last successful call while a Service moves', async () => {
    const { add, edit, pass, starts } = setUp({ lockKeys });
    for (const name of ['a', 'b']) add(name, on('old'));
    await pass(2000);
    for (const together of [[], ['a']]) {
      edit('a', { keys: 'new' });
      edit('b');
      await pass(2000);
      expect(starts.at(-1)).toMatchObject({ name: 'b', beside: together });
    }
  });

  it('lets a new Service pass an old backlog of re-checks on its key', async () => {
    const { add, pass, starts } = setUp({ lockKeys }, { resyncPeriodMs: 10_000 });
    for (let index = 0; index < 100; index++) add(`s${index}`, on('shared'));
    await pass(200_500);
    add('new', on('shared'));
    await pass(1600);
    expect(starts.at(-1)!.name).toBe('new');
  });

  it('gives the key up while a webhook hangs on the claim', async () => {
    const { add, pass, starts, leader, cluster } = setUp({ lockKeys });
    leader.intercept = (request) =>
      request.namespace === 'hung' ? new Promise(() => {}) : cluster.request(request);
    for (let index = 0; index < 48; index++) add(`s${index}`, { ...on('shared'), namespace: 'hung' });
    add('web', on('shared'));
    await pass(1999);
    expect(starts).toMatchObject([{ name: 'web' }]);
  });

  it('fails an ensure when the hook throws, but deletes, with no other keyed call beside it', async () => {
    const { add, edit, pass, starts, condition, cluster, service } = setUp({ lockKeys });
    add('bad', on('typo'));
    add('good', on('x'));
    await pass(1000);
    expect(condition('bad')).toMatchObject({ reason: 'Failed', message: 'cannot read the keys' });
    edit('good');
    cluster.delete(SERVICES, service('bad').metadata);
    await pass(2000);
    expect([starts.at(-1), service('bad')]).toMatchObject([{ name: 'bad', beside: [] }, undefined]);
  });
});

describe('a throttled account', () => {
  it('gets no call until the wait ends, then one at a time, users first', async () => {
    const { add, addNode, pass, starts, cloud, condition } = setUp();
    for (let index = 0; index < 60; index++) add(`s${index}`);
    await pass(5000);
    cloud.fail(new RetryAfterError('429', { afterMs: 30_000, scope: 'provider' }), { times: 16 });
    starts.length = 0;
    addNode('b');
    await pass(5000);
    add('new');
    await pass(25_000);
    expect(starts).toHaveLength(16);
    expect(condition('new').message).toBe('Waiting for the cloud to stop throttling calls');
    await pass(1500);
    expect(starts.slice(16)).toMatchObject([{ name: 'new' }]);
    await pass(8000);
    expect([...cloud.balancers.values()].map(({ nodes }) => nodes.length)).toEqual(Array(61).fill(2));
  });

  it('waits for at most an hour, and lets the harness settle meanwhile', async () => {
    const provider = new FakeCloudProvider();
    const harness = await startHarness({ provider, concurrency: 1 });
    provider.fail(new RetryAfterError('429', { afterMs: 9 * HOUR, scope: 'provider' }), { times: 1 });
    harness.apply(buildService(), buildService({ name: 'other' }));
    await harness.settle();
    await harness.advance(HOUR - 1);
    expect(provider.calls).toHaveLength(1);
    await harness.advance(1);
    expect(provider.balancers.size).toBe(2);
  });
});

describe('serviceFeatures', () => {
  const ranges = 'service.beta.kubernetes.io/load-balancer-source-ranges';
  const port = (protocol: string) => ({ port: 53, protocol });
  const ASKS: [features: string[], service: object, field: string][] = [
    [
      ['sourceRanges'],
      { spec: { loadBalancerSourceRanges: ['10.0.0.0/8'] } },
      'spec.loadBalancerSourceRanges',
    ],
    [['sourceRanges'], { annotations: { [ranges]: ' 10.0.0.0/8 ' } }, ranges],
    [['sourceRanges'], { spec: { loadBalancerSourceRanges: ['::/0'] } }, 'spec.loadBalancerSourceRanges'],
    [['loadBalancerIP'], { spec: { loadBalancerIP: '192.0.2.1' } }, 'spec.loadBalancerIP'],
    [['localTrafficPolicy'], { spec: { externalTrafficPolicy: 'Local' } }, 'spec.externalTrafficPolicy'],
    [['clientIPAffinity'], { spec: { sessionAffinity: 'ClientIP' } }, 'spec.sessionAffinity'],
    [['udp'], { ports: [port('UDP')] }, 'UDP in spec.ports'],
    [['sctp'], { ports: [port('SCTP')] }, 'SCTP in spec.ports'],
    [['udp', 'mixedProtocols'], { ports: [port('UDP'), port('TCP')] }, 'several protocols'],
    [['ipv6'], { spec: { ipFamilies: ['IPv4', 'IPv6'] } }, 'spec.ipFamilies'],
  ];
  it.each(ASKS)(
    'refuses a Service that needs %s unless that is declared',
    async (features, options, field) => {
      const [lacking, having] = [features.slice(0, -1), features].map((serviceFeatures) =>
        setUp({ serviceFeatures }),
      );
      for (const { add, pass } of [lacking!, having!]) await (add('web', options), pass(1000));
      expect(lacking!.condition('web')).toMatchObject({
        reason: 'Invalid',
        message: expect.stringContaining(field),
      });
      expect([lacking!.starts, having!.condition('web').reason]).toEqual([[], 'Ready']);
    },
  );

  it.each(ASKS)('refuses a Service that needs %s if nothing is declared', async (_, options, field) => {
    const { add, pass, condition, starts } = setUp();
    add('web', options);
    await pass(HOUR);
    expect(condition('web')).toMatchObject({ reason: 'Invalid', message: expect.stringContaining(field) });
    expect(starts).toEqual([]);
  });

  it('names the line to add at the start, unless the provider has it', async () => {
    const [silent, declaring] = [setUp(), setUp({ serviceFeatures: [] })];
    for (const { pass } of [silent, declaring]) await pass(0);
    expect(silent.leader.log.text()).toContain("serviceFeatures: ['sourceRanges', ");
    expect(declaring.leader.log.text()).not.toContain('serviceFeatures');
  });

  it.each([
    ['PreferDualStack', ['IPv4', 'IPv6'], 'Ready'],
    ['PreferDualStack', ['IPv6', 'IPv4'], 'Ready'],
    ['PreferDualStack', ['IPv6'], 'Invalid'],
    ['RequireDualStack', ['IPv4', 'IPv6'], 'Invalid'],
  ])('without IPv6, finds %s of %s %s', async (ipFamilyPolicy, ipFamilies, reason) => {
    const { add, pass, condition } = setUp();
    add('web', { spec: { ipFamilyPolicy, ipFamilies, loadBalancerSourceRanges: ['0.0.0.0/0'] } });
    await pass(1000);
    expect(condition('web').reason).toBe(reason);
  });

  it('takes ranges that admit everyone for no restriction', async () => {
    const { add, pass, condition } = setUp({ serviceFeatures: [] });
    add('web', { spec: { loadBalancerSourceRanges: ['0.0.0.0/0'] } });
    await pass(1000);
    expect(condition('web').reason).toBe('Ready');
  });
});

it('lets a delete drop a stored ID, also when the Service is gone', async () => {
  const ensureLoadBalancerDeleted = ({ annotate }: any) => annotate({ id: null });
  const { add, pass, cluster, service, leader } = setUp({ ensureLoadBalancerDeleted });
  for (const name of ['kept', 'gone']) add(name, { annotations: { id: '7' } });
  await pass(1000);
  cluster.update(SERVICES, { ...service('kept'), spec: { ...service('kept').spec, type: 'NodePort' } });
  cluster.delete(SERVICES, service('gone').metadata);
  cluster.update(SERVICES, { ...service('gone'), metadata: { ...service('gone').metadata, finalizers: [] } });
  await pass(0);
  expect([service('kept').metadata.annotations, service('kept').metadata.finalizers]).toEqual([
    undefined,
    undefined,
  ]);
  expect(leader.log.lines.filter(({ msg }) => msg === 'Deleted load balancer')).toHaveLength(2);
});

it('gives the declared Node annotations, and syncs when one of those changes', async () => {
  const seen: unknown[] = [];
  const updateLoadBalancer = async ({ nodes }: any) => void seen.push(nodes[0].annotations);
  const { add, pass, cluster } = setUp({ nodeAnnotations: ['weight'], updateLoadBalancer });
  add();
  await pass(1000);
  for (const annotations of [{ other: '1' }, { other: '2', weight: '5' }]) {
    const node = cluster.get(NODES, { name: 'a' })!;
    cluster.update(NODES, { ...node, metadata: { ...node.metadata, annotations } });
    await pass(2000);
  }
  expect(seen).toEqual([{ weight: '5' }]);
});

it('warns both Services that publish the same address and port, once', async () => {
  const { add, pass, cluster } = setUp({
    ensureLoadBalancer: async () => ({ ingress: [{ ip: '192.0.2.1' }] }),
  });
  add('a', { ports: [80] });
  add('b', { ports: [81, { port: 80, protocol: 'UDP' }] });
  add('c', { ports: [82, 80] });
  await pass(2 * HOUR);
  expect(cluster.list<any>(EVENTS).filter(({ reason }) => reason === 'DuplicateAddress')).toMatchObject([
    {
      involvedObject: { name: 'c' },
      count: 1,
      message: expect.stringContaining('default/a also publishes 192.0.2.1 port 80/TCP'),
    },
    { involvedObject: { name: 'a' }, count: 1 },
  ]);
});

it('waits out a retry-after from initialize, and stays live meanwhile', async () => {
  let tries = 0;
  const initialize = async () => {
    if (tries++ === 0) throw new RetryAfterError('throttled', { afterMs: HOUR });
  };
  const { add, pass, starts, leader } = setUp({ initialize });
  add();
  await pass(HOUR - 1);
  expect([starts, leader.manager.isLive()]).toEqual([[], true]);
  await pass(1);
  expect(starts).toHaveLength(1);
});

it('lets a provider read a Service of another class afresh', async () => {
  let context: any;
  const { add, pass } = setUp({ initialize: async (given: any) => (context = given) });
  add('theirs', { spec: { loadBalancerClass: 'example.com/other' } });
  await pass(0);
  const found = await Promise.all(
    ['theirs', 'none'].map((name) => context.lookUp({ namespace: 'default', name })),
  );
  expect([context.services(), found]).toMatchObject([[], [{ metadata: { name: 'theirs' } }, undefined]]);
});

it("logs an unexpected throw's stack, members, code and status, and no secret", async () => {
  const { add, pass, cloud, leader, condition } = setUp({ serviceFeatures: [] });
  const members = [new Error('GET https://me:hunter2@cloud failed'), new Error('second')];
  const error = new AggregateError(members, 'all\u2028failed\u202e?token=hunter2');
  cloud.fail(Object.assign(error, { code: 'E_QUOTA', status: 503, request: { password: 'hunter2' } }));
  add();
  await pass(1000);
  expect(leader.log.lines.find(({ level }) => level === 40)).toMatchObject({
    code: 'E_QUOTA',
    status: '503',
    members: 'GET https://[redacted]@cloud failed; second',
    stack: expect.stringContaining('provider-contract.test.ts'),
  });
  expect(leader.log.text()).not.toContain('hunter2');
  expect(condition('web').message).toBe('all failed ?token=[redacted]');
});
