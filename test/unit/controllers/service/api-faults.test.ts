import { expect, it } from 'vitest';
import { ImplementedElsewhereError } from '../../../../src/index.js';
import { ApiError, ENDPOINT_SLICES, EVENTS, SERVICES } from '../../../../src/kube/api.js';
import { untilAborted } from '../../../../src/util/clock.js';
import { FakeCloudProvider } from '../../../../src/testing/index.js';
import { managerRig } from '../../../support/manager-rig.js';

it('slows down against a writer that keeps clearing the status', async () => {
  const rig = managerRig();
  const replica = rig.start();
  replica.intercept = async (request) => {
    const answer = await rig.cluster.request(request);
    if (request.verb === 'patch' && request.resource === SERVICES)
      rig.cluster.update(SERVICES, { ...rig.service(), status: {} }, 'status');
    return answer;
  };
  rig.add();
  await rig.pass(600_000);
  expect(replica.writesTo('services').length).toBeLessThan(25);
  expect(replica.cloud.calls).toHaveLength(1);
  expect(replica.log.text()).toContain('Another writer keeps changing');
});

it('writes once to a server that drops ipMode', async () => {
  const rig = managerRig();
  const replica = rig.start();
  const withoutIpMode = (value: unknown) =>
    JSON.parse(JSON.stringify(value, (key, field) => (key === 'ipMode' ? undefined : field)));
  replica.intercept = async (request) => withoutIpMode(await rig.cluster.request(request));
  replica.watch = (request, onEvent) => rig.cluster.watch(request, (event) => onEvent(withoutIpMode(event)));
  rig.add();
  await rig.pass(3_600_000);
  expect(replica.writesTo('services')).toHaveLength(2);
});

it('retries a failed status write without calling the cloud again', async () => {
  const rig = managerRig();
  const replica = rig.start();
  let refusals = 2;
  replica.intercept = (request) =>
    (request.body as any)?.status?.loadBalancer && refusals-- > 0
      ? Promise.reject(new ApiError('etcd is down', 500))
      : rig.cluster.request(request);
  rig.add();
  await rig.pass(3000);
  expect(rig.service().status.loadBalancer.ingress).toHaveLength(1);
  expect(replica.cloud.calls).toHaveLength(1);
  expect(replica.log.text()).toContain('cannot write the status: etcd is down');
});

it.each([
  ['hang', () => new Promise(() => {})],
  ['are refused', () => Promise.reject(new ApiError('forbidden', 403))],
])('syncs although Events %s', async (_, answer) => {
  const rig = managerRig();
  const replica = rig.start();
  replica.intercept = (request) => (request.resource === EVENTS ? answer() : rig.cluster.request(request));
  rig.add();
  await rig.pass(0);
  expect(rig.service().status.conditions).toMatchObject([{ reason: 'Ready' }, { reason: 'NoNodes' }]);
});

it('records an Event anew when the server has dropped it', async () => {
  const rig = managerRig();
  rig.start().cloud.fail(new Error('down'));
  rig.add();
  await rig.pass(0);
  for (const { metadata } of rig.cluster.list(EVENTS)) rig.cluster.delete(EVENTS, metadata);
  await rig.pass(1000);
  expect(rig.cluster.list(EVENTS)).toContainEqual(
    expect.objectContaining({ reason: 'SyncLoadBalancerFailed', count: 2 }),
  );
});

it('deletes nothing when a list is answered with something else', async () => {
  const rig = managerRig();
  const replica = rig.start();
  let expire!: () => void;
  replica.watch = (request, onEvent) =>
    request.resource === SERVICES
      ? new Promise((_, reject) => (expire = () => reject(new ApiError('too old', 410))))
      : rig.cluster.watch(request, onEvent);
  rig.add();
  await rig.pass(2000);
  replica.intercept = async () => ({ metadata: {}, status: 'ok' });
  expire();
  await rig.pass(60_000);
  expect(replica.cloud.balancers.size).toBe(1);
  expect(replica.log.text()).toContain('is not a list');
});

it('does not spin on a watch that ends at once', async () => {
  const rig = managerRig();
  let watches = 0;
  rig.start().watch = async () => void watches++;
  await rig.pass(60_000);
  expect(watches).toBeGreaterThan(10);
  expect(watches).toBeLessThan(50);
});

it('shows in the condition that a delete hangs', async () => {
  const rig = managerRig();
  rig.start().cloud.ensureLoadBalancerDeleted = () => new Promise(() => {});
  const { metadata } = rig.add();
  await rig.pass(0);
  rig.cluster.delete(SERVICES, metadata);
  await rig.pass(300_000);
  expect(rig.service().status.conditions).toMatchObject([
    { status: 'False', message: expect.stringContaining('delete call passed') },
    { reason: 'NoNodes' },
  ]);
});

it('stops although a write never ends', async () => {
  const rig = managerRig();
  const replica = rig.start();
  await rig.pass(0);
  replica.intercept = ({ signal }) => untilAborted(signal!).then(() => signal!.throwIfAborted());
  rig.add();
  await rig.pass(0);
  replica.stop();
  await rig.pass(14_000);
  expect(replica.outcome).toBe('stopped');
});

it('survives a failed annotate that the provider did not await, and stores no annotation twice', async () => {
  const rig = managerRig();
  const replica = rig.start();
  replica.cloud.ensureLoadBalancer = async ({ annotate }) => {
    void annotate({ $bad: 'name' });
    await annotate({ id: '1' });
    return {};
  };
  rig.add();
  await rig.pass(0);
  const writes = replica.requests.length;
  await rig.pass(3_600_000);
  expect([replica.requests.length, replica.log.text()]).toEqual([
    writes,
    expect.stringContaining('Could not annotate'),
  ]);
});

it('serves a Service again whose UID comes back after a restore', async () => {
  const rig = managerRig();
  const replica = rig.start();
  let deliver!: (event: any) => void;
  replica.watch = (request, onEvent) =>
    rig.cluster.watch(request, request.resource === SERVICES ? (deliver = onEvent) : onEvent);
  rig.add();
  await rig.pass(0);
  replica.cloud.fail(new Error('busy'), { operation: 'delete' });
  deliver({ type: 'DELETED', object: rig.service() });
  await rig.pass(0);
  rig.cluster.update(SERVICES, { ...rig.service(), status: {} }, 'status');
  await rig.pass(0);
  expect(rig.service().status.loadBalancer.ingress).toHaveLength(1);
});

it('fails only the Services with pod targets while it may not list EndpointSlices', async () => {
  const rig = managerRig();
  const provider = Object.assign(new FakeCloudProvider(), {
    wantsEndpointSlices: ({ metadata }: any) => metadata.name === 'web',
  });
  const replica = rig.start({ provider });
  replica.intercept = (request) =>
    request.resource === ENDPOINT_SLICES
      ? Promise.reject(new ApiError('no', 403))
      : rig.cluster.request(request);
  for (const name of ['web', 'plain']) rig.add(name);
  await rig.pass(0);
  expect(provider.calls).toMatchObject([{ name: 'plain' }]);
  expect(rig.service().status.conditions[0].message).toContain('right to list and watch endpointslices');
  replica.intercept = (request) => rig.cluster.request(request);
  await rig.pass(10_000);
  expect(provider.balancers.size).toBe(2);
});

it('serves a Service without EndpointSlices that it may not list, if they are optional', async () => {
  const rig = managerRig();
  const provider = Object.assign(new FakeCloudProvider(), { wantsEndpointSlices: () => 'optional' as const });
  rig.start({ provider }).intercept = (request) =>
    request.resource === ENDPOINT_SLICES
      ? Promise.reject(new ApiError('no', 403))
      : rig.cluster.request(request);
  rig.add();
  await rig.pass(0);
  expect(provider.balancers.size).toBe(1);
});

it('leaves no condition behind when the answer to its last write is lost', async () => {
  const rig = managerRig();
  const replica = rig.start();
  rig.add();
  await rig.pass(0);
  replica.intercept = async (request) => {
    const removesFinalizer = JSON.stringify(request.body ?? {}).includes('$deleteFromPrimitiveList');
    replica.isWatchStalled ||= removesFinalizer;
    const answer = await rig.cluster.request(request);
    if (removesFinalizer) throw new Error('socket hang up');
    return answer;
  };
  rig.cluster.update(SERVICES, { ...rig.service(), spec: { ...rig.service().spec, type: 'NodePort' } });
  await rig.pass(0);
  // Without a finalizer, nothing would lead the next leader to this Service.
  expect(rig.service().metadata.finalizers ?? []).toEqual([]);
  expect(rig.service().status.conditions ?? []).toEqual([]);
});

it('writes no status on a Service that changed hands unseen', async () => {
  const rig = managerRig();
  const replica = rig.start();
  const changeSpec = (change: object) =>
    rig.cluster.update(SERVICES, { ...rig.service(), spec: { ...rig.service().spec, ...change } });
  const theirs = { ingress: [{ ip: '192.0.2.9', ipMode: 'VIP' }] };
  replica.cloud.ensureLoadBalancer = async () => {
    replica.isWatchStalled = true;
    changeSpec({ type: 'NodePort' });
    changeSpec({ type: 'LoadBalancer', loadBalancerClass: 'example.com/other' });
    rig.cluster.update(SERVICES, { ...rig.service(), status: { loadBalancer: theirs } }, 'status');
    return { ingress: [{ ip: '192.0.2.1' }] };
  };
  rig.add();
  await rig.pass(0);
  expect(rig.service().status.loadBalancer).toEqual(theirs);
});

it('leaves the address of a Service implemented elsewhere when it is deleted', async () => {
  const rig = managerRig();
  const replica = rig.start();
  replica.cloud.fail(new ImplementedElsewhereError(), { operation: 'ensure' });
  const { metadata } = rig.add();
  await rig.pass(0);
  const theirs = { ingress: [{ ip: '192.0.2.9', ipMode: 'VIP' }] };
  const held = {
    ...rig.service().metadata,
    finalizers: [...rig.service().metadata.finalizers, 'example.com/x'],
  };
  rig.cluster.update(SERVICES, { ...rig.service(), metadata: held });
  rig.cluster.update(SERVICES, { ...rig.service(), status: { loadBalancer: theirs } }, 'status');
  rig.cluster.delete(SERVICES, metadata);
  await rig.pass(0);
  expect(rig.service().metadata.finalizers).toEqual(['example.com/x']);
  expect(rig.service().status.loadBalancer).toEqual(theirs);
});

it('lists again when the server has gone back in time', async () => {
  const rig = managerRig();
  const replica = rig.start();
  const ends: (() => void)[] = [];
  replica.watch = (request, onEvent) =>
    Promise.race([rig.cluster.watch(request, onEvent), new Promise<void>((end) => ends.push(end))]);
  const restore = rig.cluster.backUp();
  for (const name of ['a', 'b', 'c']) rig.add(name);
  await rig.pass(2000);
  restore();
  rig.add('after');
  // The first watch ends after it has brought events, and the second after it has brought none.
  for (let round = 0; round < 2; round++) await (ends.splice(0).forEach((end) => end()), rig.pass(2000));
  expect([...replica.cloud.balancers.values()]).toMatchObject(
    ['a', 'b', 'c', 'after'].map((name) => ({ name })),
  );
  expect(
    await replica.metric('kube_ccm_watch_restarts_total', { resource: 'services', reason: 'restored' }),
  ).toBe(1);
});

it('keeps its workers and its connections when writes hang in a namespace of 500 Services', async () => {
  const rig = managerRig();
  const replica = rig.start();
  let hanging = 0;
  replica.intercept = (request) =>
    request.namespace === 'slow' && request.verb === 'patch'
      ? new Promise(() => hanging++)
      : rig.cluster.request(request);
  for (let index = 0; index < 500; index++) rig.add(`s${index}`, { namespace: 'slow' });
  rig.add();
  await rig.pass(1000);
  expect(rig.condition('web').reason).toBe('Ready');
  await rig.pass(10_000);
  expect(hanging).toBeLessThan(25);
});

it('says so, and counts as not ready, when a policy refuses the address', async () => {
  const rig = managerRig();
  const replica = rig.start();
  replica.intercept = (request) =>
    (request.body as any)?.status?.loadBalancer
      ? Promise.reject(new ApiError('not that range', 403))
      : rig.cluster.request(request);
  rig.add();
  await rig.pass(60_000);
  expect(rig.condition('web')).toMatchObject({
    reason: 'Failed',
    message: expect.stringContaining('not that range'),
  });
  expect(await replica.metric('kube_ccm_services_not_ready')).toBe(1);
  replica.intercept = (request) => rig.cluster.request(request);
  await rig.pass(120_000);
  expect([rig.condition('web').reason, replica.cloud.calls.length]).toEqual(['Ready', 1]);
});

it('serves a Service from which a webhook strips the claim annotation', async () => {
  const rig = managerRig();
  const replica = rig.start();
  replica.intercept = (request) => (
    delete (request.body as any)?.metadata?.annotations,
    rig.cluster.request(request)
  );
  rig.add();
  await rig.pass(600_000);
  expect([rig.condition('web').reason, replica.writesTo('services').length]).toEqual(['Ready', 2]);
});
