import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { expect, it } from 'vitest';
import { type CloudProvider, ServiceController } from '../../../../src/index.js';
import {
  buildEndpointSlice,
  buildNode,
  buildService,
  FakeCloudProvider,
  startHarness,
} from '../../../../src/testing/index.js';
import { recordingLog } from '../../../support/recording-log.js';

/** `misbehave` gets the Service web. The Service good must come to no harm. */
async function run(misbehave: (request: any) => unknown, hooks: Partial<CloudProvider> = {}) {
  const cloud = new FakeCloudProvider();
  const log = recordingLog();
  const provider: any = {
    name: 'odd',
    ensureLoadBalancer: (request: any) =>
      request.service.metadata.name === 'web' ? misbehave(request) : cloud.ensureLoadBalancer(request),
    ensureLoadBalancerDeleted: async () => {},
    ...hooks,
  };
  const harness = await startHarness({ provider, log, concurrency: 1 });
  harness.apply(
    buildNode(),
    buildService(),
    buildEndpointSlice({ service: buildService(), addresses: [] }),
    buildService({ name: 'good' }),
  );
  await harness.settle();
  expect([...cloud.balancers.values()]).toMatchObject([{ name: 'good', nodes: ['node-1'] }]);
  return { harness, log, condition: harness.condition('web')! };
}

const cyclic: any = new Error('round');
cyclic.cause = cyclic;
const hostile = new Proxy({}, { get: () => expect.unreachable('a trap') });

it.each([
  ['undefined', undefined, 'undefined'],
  ['null', null, 'null'],
  ['a symbol', Symbol('odd'), 'Symbol(odd)'],
  ['a bare object', Object.create(null), 'an object without a message'],
  ['a cycle of causes', cyclic, 'round'],
  ['an object whose getters throw', hostile, 'a value that cannot be printed'],
  [
    'an error with a cause',
    new TypeError('fetch failed', { cause: new Error('ECONNREFUSED') }),
    'fetch failed: ECONNREFUSED',
  ],
  ['several lines', new Error('one\r\n\u001btwo'), 'one two'],
  ['a megabyte', new Error('x'.repeat(1e6)), `${'x'.repeat(1023)}…`],
])('survives a provider that throws %s', async (_, thrown, message) => {
  const { condition } = await run(() => {
    throw thrown;
  });
  expect(condition).toEqual({ status: 'False', reason: 'Failed', message });
});

it.each([
  [undefined, 'expected an object'],
  ['192.0.2.1', 'expected an object'],
  [{ loadBalancer: { ingress: [] } }, 'loadBalancer'],
  [{ ingress: [{}] }, 'ingress[0]: needs an ip or a hostname'],
  [{ ingress: [{ ip: 'lb.example.com' }] }, 'ingress[0].ip: is not an IP address'],
  [{ ingress: [{ hostname: '192.0.2.1' }] }, 'ingress[0].hostname: is an IP address'],
  [{ ingress: [{ hostname: 'a b' }] }, 'ingress[0].hostname: is not a DNS name'],
  [{ ingress: [{ ip: '192.0.2.1', ipMode: 'proxy' }] }, 'ingress[0].ipMode'],
  [{ ingress: [{ ip: '192.0.2.1', ipmode: 'Proxy' }] }, 'ipmode'],
])('names the provider and the field when ensure returns %j', async (status, complaint) => {
  const { condition, harness } = await run(() => status);
  expect(condition.message).toMatch(/^provider odd returned a bad status: /);
  expect(condition.message).toContain(complaint);
  expect(harness.ingress('web')).toEqual([]);
});

it('does not call a Service ready that got no address', async () => {
  expect((await run(() => ({}))).condition).toMatchObject({ status: 'False', reason: 'Provisioning' });
});

it('keeps what a provider alters to that call', async () => {
  const { harness, condition } = await run(({ service, nodes }) => {
    service.metadata.name = 'good';
    service.spec.type = 'ClusterIP';
    for (const frozen of [nodes, nodes[0], nodes[0].labels, nodes[0].addresses, nodes[0].addresses[0]])
      expect(Object.isFrozen(frozen)).toBe(true);
    return { ingress: [{ ip: '192.0.2.1' }] };
  });
  expect(condition.status).toBe('True');
  expect(harness.ingress('web')).toEqual([{ ip: '192.0.2.1', ipMode: 'VIP' }]);
});

it('hands over what the types declare', async () => {
  let given: any;
  await run((request) => (given = request), { wantsEndpointSlices: () => true });
  expect(given.service.metadata.creationTimestamp).toBeInstanceOf(Date);
  expect(given.service.status.conditions[0].lastTransitionTime).toBeInstanceOf(Date);
  expect(given.endpointSlices[0].metadata.creationTimestamp).toBeInstanceOf(Date);
});

it('fails only the Service whose node filter throws', async () => {
  const nodeFilter =
    ({ metadata }: any) =>
    () =>
      metadata.name === 'good' || expect.unreachable('no pool');
  expect((await run(() => ({}), { nodeFilter })).condition.message).toContain('no pool');
});

it.each([[{ id: 7 }], [{ $patch: 'delete' }], [{ 'kube-ccm/claimed': null }]])(
  'refuses to annotate %j',
  async (patch) => {
    expect((await run(({ annotate }) => annotate(patch))).condition.message).toMatch(/^annotate: /);
  },
);

it('lets no credential in an error reach the log, an Event or the status', async () => {
  const error = new Error(
    'GET https://me:s3cret1@cloud.example/lb?api_key=s3cret2 with Bearer s3cret3.abc failed',
  );
  const { harness, log, condition } = await run(() =>
    Promise.reject(Object.assign(error, { headers: { key: 's3cret4' } })),
  );
  expect(condition.message).toContain('cloud.example/lb');
  expect(JSON.stringify([harness.events(), harness.service('web'), log.lines])).not.toContain('s3cret');
});

it('keeps a node as it was when a predicate throws', async () => {
  const cloud = new FakeCloudProvider();
  const log = recordingLog();
  const harness = await startHarness({
    provider: cloud,
    log,
    nodePredicates: [({ labels }) => labels.zone!.startsWith('a')],
  });
  harness.apply(
    buildNode({ name: 'in', labels: { zone: 'a' } }),
    buildNode({ name: 'out', labels: { zone: 'b' } }),
  );
  harness.apply(buildNode({ name: 'in' }), buildNode({ name: 'out' }), buildService());
  await harness.settle();
  expect([...cloud.balancers.values()][0]!.nodes).toEqual(['in']);
  expect(log.text()).toContain('A node predicate threw');
});

it('ends the run when initialize throws, and closes the provider', async () => {
  let closed = 0;
  const provider = Object.assign(new FakeCloudProvider(), {
    initialize: () => Promise.reject(new Error('no region')),
    close: async () => void closed++,
  });
  await expect(startHarness({ provider })).rejects.toThrow('provider fake failed to initialize: no region');
  expect(closed).toBe(1);
});

it.each([
  [{ concurrency: 0 }, 'concurrency'],
  [{ concurency: 4 }, 'concurency'],
  [{ clusterName: ' ' }, 'clusterName'],
  [{ minBackoffMs: 10, maxBackoffMs: 5 }, 'minBackoffMs: must not exceed maxBackoffMs'],
  [{ claimUnclassed: false }, 'no Service would be served'],
  [{ leaderElection: { renewDeadlineMs: 20_000 } }, 'leaderElection: renewDeadlineMs'],
  [{ provider: { name: 'half', ensureLoadBalancer() {} } }, 'ensureLoadBalancerDeleted: expected a function'],
  [{ kubeConfig: '/etc/kubeconfig' }, 'kubeConfig: expected a KubeConfig'],
  [{ kubeConfig: new KubeConfig() }, 'no current cluster'],
])('refuses bad options, case %#', (options: any, complaint) => {
  const kubeConfig = {
    getCurrentCluster: () => ({ server: 'https://127.0.0.1:1' }),
    applyToHTTPSOptions: async () => {},
  };
  expect(
    () =>
      new ServiceController({
        kubeConfig,
        provider: new FakeCloudProvider(),
        clusterName: 'test',
        ...options,
      }),
  ).toThrow(complaint);
});
