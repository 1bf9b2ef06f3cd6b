import { expect, it } from 'vitest';
import { ApiError, EVENTS, SERVICES } from '../../src/kube/api.js';
import { engineRig } from './engine-rig.js';

it('slows down against a writer that keeps clearing the status', async () => {
  const rig = engineRig();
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
  const rig = engineRig();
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
  const rig = engineRig();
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
  const rig = engineRig();
  const replica = rig.start();
  replica.intercept = (request) => (request.resource === EVENTS ? answer() : rig.cluster.request(request));
  rig.add();
  await rig.pass(0);
  expect(rig.service().status.conditions).toMatchObject([{ status: 'True' }]);
});

it('records an Event anew when the server has dropped it', async () => {
  const rig = engineRig();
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
  const rig = engineRig();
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
  const rig = engineRig();
  let watches = 0;
  rig.start().watch = async () => void watches++;
  await rig.pass(60_000);
  expect(watches).toBeGreaterThan(10);
  expect(watches).toBeLessThan(50);
});
