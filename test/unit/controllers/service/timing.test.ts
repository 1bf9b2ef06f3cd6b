import { expect, it } from 'vitest';
import { InvalidServiceError, type ProviderContext, RetryAfterError } from '../../../../src/index.js';
import { buildNode, buildService, FakeCloudProvider, startHarness } from '../../../../src/testing/index.js';

const MINUTE = 60_000;

async function setUp(tuning = {}) {
  const cloud = new FakeCloudProvider();
  let context!: ProviderContext;
  cloud.initialize = async (given) => void (context = given);
  const harness = await startHarness({ provider: cloud, ...tuning });
  harness.apply(buildNode());
  return {
    cloud,
    harness,
    context: () => context,
    operations: () => cloud.calls.map(({ operation }) => operation),
  };
}

it('backs off from 1 second to 5 minutes', async () => {
  const { cloud, harness } = await setUp();
  cloud.fail(new Error('down'));
  harness.apply(buildService());
  await harness.advance(799);
  expect(cloud.calls).toHaveLength(1);
  await harness.advance(201);
  expect(cloud.calls).toHaveLength(2);
  await harness.advance(20 * MINUTE);
  cloud.calls.length = 0;
  await harness.advance(60 * MINUTE);
  expect(cloud.calls.length).toBeGreaterThanOrEqual(12);
  expect(cloud.calls.length).toBeLessThanOrEqual(15);
});

it('records only the result of each sync while Services wait for a worker', async () => {
  const { harness } = await setUp({ concurrency: 1 });
  const services = Array.from({ length: 10 }, (_, index) => buildService({ name: `web-${index}` }));
  harness.apply(...services);
  await harness.advance(MINUTE);
  const reasons = services.map((service) => harness.events(service).map(({ reason }) => reason));
  expect([reasons[4], reasons[9]]).toEqual([
    ['EnsuredLoadBalancer'],
    ['EnsuringLoadBalancer', 'EnsuredLoadBalancer'],
  ]);
});

it('waits a retry-after out exactly, through node churn and a resync', async () => {
  const { cloud, harness, context, operations } = await setUp();
  cloud.fail(new Error('wrapped', { cause: new RetryAfterError('booting', { afterMs: 30_000 }) }), {
    times: 1,
  });
  harness.apply(buildService());
  await harness.settle();
  harness.apply(buildNode({ name: 'late' }));
  context().resync();
  await harness.advance(29_999);
  expect(operations()).toEqual(['ensure']);
  await harness.advance(1);
  expect(operations()).toEqual(['ensure', 'ensure']);
  expect(cloud.calls[1]!.nodes).toContain('late');
});

it('cuts a wait short for an edit', async () => {
  const { cloud, harness } = await setUp();
  cloud.fail(new RetryAfterError('booting', { afterMs: 30_000 }), { times: 1 });
  harness.apply(buildService());
  await harness.settle();
  harness.apply(buildService({ ports: [81] }));
  await harness.settle();
  expect(harness.condition('web')!.status).toBe('True');
});

it.each([0, -1, NaN, '5'])('backs off from a retry-after of %s instead of spinning', async (afterMs: any) => {
  const { cloud, harness } = await setUp();
  cloud.fail(new RetryAfterError('again', { afterMs }));
  harness.apply(buildService());
  await harness.advance(2000);
  expect(cloud.calls).toHaveLength(2);
});

it('tries an invalid Service again only at a resync', async () => {
  const { cloud, harness, context, operations } = await setUp();
  cloud.fail({ code: 'KUBE_CCM_INVALID_SERVICE', message: 'from a second copy of the package' });
  harness.apply(buildService());
  await harness.settle();
  harness.apply(buildNode({ name: 'late' }));
  await harness.advance(20 * MINUTE);
  expect(operations()).toEqual(['ensure']);
  context().resync(context().services()[0]);
  await harness.settle();
  expect(operations()).toEqual(['ensure', 'ensure']);
  expect(harness.events('web').filter(({ type }) => type === 'Warning')).toMatchObject([{ count: 1 }]);
});

it('retries a delete that the provider calls invalid', async () => {
  const { cloud, harness } = await setUp();
  harness.apply(buildService());
  await harness.settle();
  cloud.fail(new InvalidServiceError('protected'), { times: 1 });
  harness.delete(buildService());
  await harness.advance(1000);
  expect(harness.service('web')).toBeUndefined();
});

it('mends drift every 30 minutes, however often nodes change', async () => {
  const { cloud, harness } = await setUp();
  harness.apply(buildService());
  await harness.advance(23 * MINUTE);
  harness.apply(buildNode({ name: 'late' }));
  await harness.settle();
  cloud.balancers.clear();
  await harness.advance(7 * MINUTE);
  expect(cloud.balancers.size).toBe(1);
});

it('falls back to ensure when updates keep failing', async () => {
  const { cloud, harness, operations } = await setUp();
  harness.apply(buildService());
  await harness.settle();
  cloud.balancers.clear();
  harness.apply(buildNode({ name: 'late' }));
  await harness.advance(10_000);
  expect(operations()).toEqual(['ensure', 'update', 'update', 'update', 'ensure']);
  expect(harness.events('web')).toContainEqual(
    expect.objectContaining({ reason: 'UpdateLoadBalancerFailed', count: 3 }),
  );
  expect(await harness.metric('service_controller_nodesync_error_total')).toBe(3);
  expect(await harness.metric('service_controller_nodesync_latency_seconds_count')).toBe(1);
  expect(await harness.metric('nodesync_error_rate')).toBe(0.75);
  await harness.advance(5 * MINUTE);
  expect(await harness.metric('nodesync_error_rate')).toBe(0);
});

it('calls ensure for a node change when the provider has no update', async () => {
  const { cloud, harness, operations } = await setUp();
  Object.assign(cloud, { updateLoadBalancer: undefined });
  harness.apply(buildService());
  await harness.settle();
  harness.apply(buildNode({ name: 'late' }));
  await harness.settle();
  expect(operations()).toEqual(['ensure', 'ensure']);
});

it('frees the worker at the deadline, keeps the key locked, and counts a late success', async () => {
  const signals: AbortSignal[] = [];
  let finish!: (status: object) => void;
  const harness = await startHarness({
    concurrency: 1,
    provider: {
      name: 'deaf',
      ensureLoadBalancerDeleted: async () => {},
      async ensureLoadBalancer({ service, signal }) {
        if (service.metadata.name !== 'web') return { ingress: [{ ip: '192.0.2.2' }] };
        return signals.push(signal) === 1
          ? new Promise((resolve) => (finish = resolve))
          : new Promise(() => {});
      },
    },
  });
  harness.apply(buildService(), buildService({ name: 'other' }));
  await harness.advance(5 * MINUTE);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
  expect(harness.ingress('other')).toHaveLength(1);
  expect(harness.condition('web')).toMatchObject({
    reason: 'Failed',
    message: expect.stringContaining('deadline of 300s'),
  });
  expect(harness.events('web').at(-1)).toMatchObject({ type: 'Warning', reason: 'SyncLoadBalancerFailed' });
  expect(await harness.metric('kube_ccm_provider_calls_overdue')).toBe(1);
  finish({ ingress: [{ ip: '192.0.2.1' }] });
  await harness.settle();
  expect(harness.condition('web')!.status).toBe('True');
  expect(signals).toHaveLength(1);
});

it('serves a new Service before the re-checks that follow a restart', async () => {
  const { cloud, harness } = await setUp({ concurrency: 1 });
  harness.apply(...['a', 'b', 'c'].map((name) => buildService({ name })));
  await harness.settle();
  cloud.calls.length = 0;
  await harness.restart({ whileDown: () => harness.apply(buildService({ name: 'new' })) });
  expect(cloud.calls.map(({ name }) => name)).toEqual(['new', 'a', 'b', 'c']);
});

it('runs 16 Services at a time', async () => {
  const { cloud, harness } = await setUp({ settleTimeoutMs: 200 });
  cloud.block();
  harness.apply(...Array.from({ length: 20 }, (_, index) => buildService({ name: `s${index}` })));
  await expect(harness.settle()).rejects.toThrow(/busy with a sync of default\/s0,.* 4 queued Services/);
  expect(cloud.calls).toHaveLength(16);
  expect(await harness.metric('workqueue_depth', { name: 'service' })).toBe(4);
});
