import { expect, it } from 'vitest';
import { ApiError, NODES, SERVICES } from '../../../src/kube/api.js';
import { LEASES } from '../../../src/kube/lease/record.js';
import { sleep } from '../../../src/util/clock.js';
import { FakeCloudProvider } from '../../../src/testing/index.js';
import { managerRig } from '../../support/manager-rig.js';

const LEASE = { namespace: 'kube-system', name: 'cloud-controller-manager' };

async function pair() {
  const rig = managerRig();
  const leader = rig.start({ elect: true });
  await rig.pass(100);
  const standby = rig.start({ elect: true });
  await rig.pass(100);
  return { ...rig, leader, standby, lease: () => rig.cluster.get<any>(LEASES, LEASE) };
}

it('keeps a standby warm and silent', async () => {
  const { standby, leader, add, pass } = await pair();
  add();
  await pass(60_000);
  expect(leader.cloud.calls).toHaveLength(1);
  expect([standby.manager.cachesFilled, standby.cloud.calls, standby.writesTo('services')]).toEqual([
    true,
    [],
    [],
  ]);
});

it('hands over at once on a stop', async () => {
  const { standby, leader, add, pass, lease } = await pair();
  leader.stop();
  add();
  await pass(0);
  expect(standby.cloud.balancers.size).toBe(1);
  expect([leader.outcome, lease().spec.leaseTransitions]).toEqual(['stopped', 1]);
});

it('hands over within half a second without the right to watch the Lease', async () => {
  const rig = managerRig();
  const leader = rig.start({ elect: true });
  await rig.pass(100);
  const standby = rig.start({ elect: true });
  standby.watch = (request, onEvent) =>
    request.resource === LEASES
      ? Promise.reject(new ApiError('no', 403))
      : rig.cluster.watch(request, onEvent);
  await rig.pass(5100);
  leader.stop();
  rig.add();
  await rig.pass(500);
  expect(standby.cloud.balancers.size).toBe(1);
});

it('renews while it drains, and releases only when the last call has returned', async () => {
  const { standby, leader, add, pass } = await pair();
  let call!: { signal: AbortSignal; finish(status: object): void };
  leader.cloud.ensureLoadBalancer = ({ signal }) => new Promise((finish) => (call = { signal, finish }));
  add();
  await pass(0);
  leader.stop();
  await pass(9999);
  expect(call.signal.aborted).toBe(false);
  await pass(60_000);
  expect([call.signal.aborted, standby.cloud.calls, leader.outcome]).toEqual([true, [], undefined]);
  call.finish({ ingress: [{ ip: '192.0.2.1' }] });
  await pass(0);
  expect(standby.cloud.calls).toHaveLength(1);
});

it('aborts its calls and ends before a standby can take over, when it cannot renew', async () => {
  const { standby, leader, add, pass } = await pair();
  let signal!: AbortSignal;
  leader.cloud.ensureLoadBalancer = (request) => new Promise(() => (signal = request.signal));
  add();
  await pass(0);
  leader.intercept = () => Promise.reject(new Error('no route'));
  await pass(10_000);
  expect(leader.outcome).toBe(
    'lost the Lease kube-system/cloud-controller-manager: it was not renewed within 10s (no route)',
  );
  expect([signal.aborted, standby.cloud.calls]).toEqual([true, []]);
  await pass(5100);
  expect(standby.cloud.calls).toHaveLength(1);
});

it.each(['a call', 'a write'])(
  'does not make %s after a pause, even before its timers have run',
  async (step) => {
    const rig = managerRig();
    const leader = rig.start({ elect: true });
    await rig.pass(100);
    leader.intercept = async (request) => {
      if (step === 'a write') rig.clock.skip(11_000);
      const answer = await rig.cluster.request(request);
      rig.clock.skip(11_000);
      return answer;
    };
    rig.add();
    await rig.pass(0);
    expect(leader.cloud.calls).toEqual([]);
    expect(rig.service().metadata.finalizers?.length).toBe(step === 'a call' ? 1 : undefined);
  },
);

it('ends when someone else holds its Lease', async () => {
  const { leader, pass, cluster, lease } = await pair();
  cluster.update(LEASES, { ...lease(), spec: { ...lease().spec, holderIdentity: 'intruder' } });
  await pass(2000);
  expect(leader.outcome).toContain('intruder holds it now');
});

it("judges expiry by its own clock, not by the Lease's times", async () => {
  const rig = managerRig();
  rig.cluster.create(LEASES, {
    metadata: LEASE,
    spec: { holderIdentity: 'skewed', leaseDurationSeconds: 30, renewTime: '2001-01-01T00:00:00.000000Z' },
  });
  const { cloud } = rig.start({ elect: true });
  rig.add();
  await rig.pass(29_000);
  expect(cloud.calls).toEqual([]);
  await rig.pass(1000);
  expect(cloud.calls).toHaveLength(1);
});

it('is not live while initialize hangs past the call deadline', async () => {
  const rig = managerRig();
  const { manager } = rig.start({
    provider: Object.assign(new FakeCloudProvider(), { initialize: () => new Promise<void>(() => {}) }),
  });
  await rig.pass(299_000);
  expect(manager.isLive()).toBe(true);
  await rig.pass(1000);
  expect(manager.isLive()).toBe(false);
});

it('makes no load balancer for a Service that was deleted while its watch lagged', async () => {
  const { standby, leader, add, pass, cluster, service } = await pair();
  add();
  await pass(0);
  standby.isWatchStalled = true;
  cluster.delete(SERVICES, service().metadata);
  add('unseen');
  await pass(0);
  leader.stop();
  await pass(2000);
  expect(standby.cloud.calls).toMatchObject([{ name: 'unseen' }]);
});

it('serves new Services, but leaves live load balancers alone, while its list of Nodes is slow', async () => {
  const { standby, leader, add, pass, cluster, clock } = await pair();
  add();
  await pass(0);
  standby.intercept = (request) =>
    sleep(clock, request.resource === NODES ? 5000 : 0).then(() => cluster.request(request));
  leader.stop();
  add('new');
  await pass(500);
  expect(standby.cloud.calls).toMatchObject([{ name: 'new' }]);
  await pass(4500);
  expect(standby.cloud.calls).toMatchObject([{ name: 'new' }, { name: 'web' }]);
});

it('says that the backends are stale while it cannot list Nodes', async () => {
  const { standby, leader, add, pass, cluster, condition } = await pair();
  add();
  await pass(0);
  standby.intercept = (request) =>
    request.resource === NODES ? Promise.reject(new Error('down')) : cluster.request(request);
  leader.stop();
  await pass(61_000);
  expect(condition('web', 'LoadBalancerDegraded').message).toContain('waiting for a fresh list of Nodes');
});

it('lists only once when nobody led before it', async () => {
  const { leader } = await pair();
  expect(leader.requests.filter(({ verb }) => verb === 'list')).toHaveLength(2);
});

it('is not ready while its role forbids the Lease', async () => {
  const { start, pass, cluster } = managerRig();
  const replica = start({ elect: true });
  replica.intercept = (request) =>
    request.verb === 'create'
      ? Promise.reject(new ApiError('missing the right', 403))
      : cluster.request(request);
  await pass(0);
  expect(replica.manager.whyNotReady()).toContain('missing the right');
  replica.intercept = (request) => cluster.request(request);
  await pass(2000);
  expect(replica.manager.whyNotReady()).toBeUndefined();
});

it('warns when a manager for classes only takes the default Lease', () => {
  const settings = { claimUnclassed: false, loadBalancerClasses: ['example.com/a'] };
  const warns = (options: object) =>
    managerRig()
      .start({ elect: true, ...options })
      .log.text()
      .includes('default Lease');
  expect([warns({ settings }), warns({})]).toEqual([true, false]);
});

it('closes the cloud after the last call and the provider, on a standby too', async () => {
  const { start, pass, add } = managerRig();
  const closed: string[] = [];
  const closer = (name: string) => ({ close: async () => void closed.push(name) });
  const provider = Object.assign(new FakeCloudProvider(), closer('provider'));
  const release = provider.block();
  const leader = start({ elect: true, provider, cloud: closer('cloud') });
  add();
  await pass(0);
  const standby = start({ elect: true, cloud: closer('standby') });
  await pass(0);
  [standby, leader].forEach(({ stop }) => stop());
  await pass(1000);
  release();
  await pass(1000);
  expect(closed).toEqual(['standby', 'provider', 'cloud']);
});
