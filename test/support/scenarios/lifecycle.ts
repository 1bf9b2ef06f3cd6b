import { expect, it } from 'vitest';
import { ImplementedElsewhereError, InvalidServiceError, RetryAfterError } from '../../../src/index.js';
import { FakeCloudProvider } from '../../../src/testing/index.js';
import { FINALIZER, type NewRig } from './rig.js';

export function lifecycleScenarios(newRig: NewRig) {
  it.each(['VIP', 'Proxy'] as const)('publishes an address with ipMode %s, and cleans up', async (ipMode) => {
    const rig = await newRig();
    rig.cloud = new FakeCloudProvider({ ipMode });
    await rig.serveWeb();
    expect(await rig.ingress()).toEqual([{ ip: rig.balancer()!.ip, ipMode }]);
    expect(await rig.condition()).toMatchObject({ status: 'True', reason: 'Ready' });
    expect((await rig.service()).metadata.finalizers).toEqual([FINALIZER]);
    expect(rig.balancer()).toMatchObject({ nodes: ['a', 'b'], ports: [80] });
    expect(rig.writes.filter((write) => write === 'patch services')).toHaveLength(2);

    await rig.deleteWeb();
    await rig.settle();
    expect(await rig.service()).toBeUndefined();
    expect(rig.operations()).toEqual(['delete']);
    expect(rig.cloud.balancers.size).toBe(0);
    expect(await rig.reasons()).toEqual([
      'EnsuringLoadBalancer',
      'EnsuredLoadBalancer',
      'DeletingLoadBalancer',
      'DeletedLoadBalancer',
    ]);
    expect(rig.log.lines).toContainEqual(
      expect.objectContaining({ service: 'default/web', msg: 'Ensured load balancer' }),
    );
  });

  it('has the finalizer on before the first call', async () => {
    const rig = await newRig();
    await rig.start();
    rig.cloud.block();
    await rig.addService();
    await rig.until(() => rig.cloud.calls.length);
    expect((await rig.service()).metadata.finalizers).toEqual([FINALIZER]);
    expect(await rig.condition()).toMatchObject({ status: 'False', reason: 'Provisioning' });
  });

  it('re-checks after a restart, and writes nothing', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.stop();
    rig.writes.length = 0;
    await rig.start();
    await rig.settle();
    expect(rig.operations()).toEqual(['ensure']);
    expect(rig.writes).toEqual([]);
  });

  it('leaves nothing of its own on a Service that becomes a NodePort', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.setType('NodePort');
    await rig.settle();
    const { metadata, status } = await rig.service();
    expect([metadata.finalizers, metadata.annotations, status]).toEqual([
      undefined,
      undefined,
      { loadBalancer: {} },
    ]);
    expect(rig.operations()).toEqual(['delete']);
  });

  it("keeps other writers' finalizers and conditions", async () => {
    const rig = await newRig();
    await rig.addService('web', {}, { finalizers: ['example.com/hold'] });
    const theirs = {
      type: 'Theirs',
      status: 'True',
      reason: 'Set',
      message: '',
      lastTransitionTime: '2026-01-01T00:00:00Z',
    };
    await rig.editWeb(({ status }) => (status.conditions = [theirs]), 'status');
    await rig.addNodes('a');
    await rig.start();
    await rig.settle();
    expect((await rig.service()).status.conditions).toHaveLength(2);
    await rig.deleteWeb();
    await rig.settle();
    const { metadata, status } = await rig.service();
    expect([metadata.finalizers, status]).toEqual([
      ['example.com/hold'],
      { loadBalancer: {}, conditions: [theirs] },
    ]);
    expect(rig.operations()).toEqual(['ensure', 'delete']);
  });

  it('warns when there are no nodes, and still ensures', async () => {
    const rig = await newRig();
    await rig.start();
    await rig.addService();
    await rig.settle();
    expect(await rig.reasons()).toContain('UnAvailableLoadBalancer');
    expect(rig.balancer()!.nodes).toEqual([]);
  });

  it('retries a failure, and aggregates its Warnings', async () => {
    const rig = await newRig();
    await rig.start();
    rig.cloud.fail(new Error('try later'), { times: 3 });
    await rig.addService();
    await rig.until(() => rig.ingress());
    await rig.settle();
    const warnings = (await rig.events()).filter(({ reason }) => reason === 'SyncLoadBalancerFailed');
    expect(warnings).toMatchObject([
      { type: 'Warning', count: 3, message: 'Error syncing load balancer: try later' },
    ]);
    expect((await rig.events()).find(({ reason }) => reason === 'EnsuringLoadBalancer').count).toBe(1);
  });

  it('shows a retry-after as provisioning, with no Warning', async () => {
    const rig = await newRig();
    await rig.addNodes('a');
    await rig.start();
    rig.cloud.fail(new RetryAfterError('still booting', { afterMs: 60_000 }));
    await rig.addService();
    await rig.settle();
    expect(await rig.condition()).toMatchObject({
      status: 'False',
      reason: 'Provisioning',
      message: 'still booting',
    });
    expect(await rig.reasons()).toEqual(['EnsuringLoadBalancer']);
  });

  it('keeps the address of a Service that is edited into an invalid one, and can delete it', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    const ingress = await rig.ingress();
    rig.cloud.fail(new InvalidServiceError('port 81 is not allowed'), { operation: 'ensure' });
    await rig.editWeb(({ spec }) => (spec.ports[0].port = 81));
    await rig.settle();
    expect(await rig.condition()).toMatchObject({
      status: 'False',
      reason: 'Invalid',
      message: 'port 81 is not allowed',
    });
    expect(await rig.ingress()).toEqual(ingress);
    await rig.deleteWeb();
    await rig.settle();
    expect(rig.operations()).toEqual(['ensure', 'delete']);
  });

  it('leaves the status of a Service that is implemented elsewhere', async () => {
    const rig = await newRig();
    await rig.start();
    rig.cloud.fail(new ImplementedElsewhereError('not ours'));
    await rig.addService();
    await rig.settle();
    const theirs = { loadBalancer: { ingress: [{ hostname: 'theirs.example.com' }] } };
    await rig.editWeb(({ status }) => Object.assign(status, theirs), 'status');
    await rig.addNodes('a');
    await rig.settle();
    expect((await rig.service()).status).toEqual(theirs);
    await rig.deleteWeb();
    await rig.settle();
    expect(await rig.service()).toBeUndefined();
    expect(rig.operations()).toEqual(['ensure', 'delete']);
  });

  it('keeps the finalizer, and says why, until a delete succeeds', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    const mend = rig.cloud.fail(new Error('still in use'));
    await rig.deleteWeb();
    await rig.until(
      async () =>
        (await rig.reasons()).includes('DeleteLoadBalancerFailed') &&
        (await rig.condition()).status === 'False',
    );
    expect(await rig.condition()).toMatchObject({ reason: 'Failed', message: 'still in use' });
    mend();
    await rig.until(async () => !(await rig.service()));
    expect(rig.cloud.balancers.size).toBe(0);
  });

  it('stores what the provider annotates at once, and syncs no more for it', async () => {
    const rig = await newRig();
    const stored: unknown[] = [];
    const ensure = rig.cloud.ensureLoadBalancer.bind(rig.cloud);
    rig.cloud.ensureLoadBalancer = async (request) => {
      await request.annotate({ 'example.com/id': 'lb-1', 'example.com/old': null });
      stored.push((await rig.service()).metadata.annotations);
      return ensure(request);
    };
    await rig.start();
    await rig.addService('web', {}, { annotations: { 'example.com/old': 'x' } });
    await rig.settle();
    expect(stored).toEqual([{ 'example.com/id': 'lb-1', 'kube-ccm/claimed': expect.any(String) }]);
  });

  it('gives a claimed class a finalizer of its own, and leaves the rest alone', async () => {
    const rig = await newRig();
    await rig.start({ loadBalancerClasses: ['example.com/ours'], claimUnclassed: false });
    await rig.addService('web', { loadBalancerClass: 'example.com/ours' });
    await rig.addService('unclassed', {}, { finalizers: [FINALIZER] });
    await rig.addService('theirs', { loadBalancerClass: 'example.com/theirs' });
    await rig.settle();
    // Stored in clusters, so it can never change.
    expect((await rig.service()).metadata.finalizers).toEqual(['kube-ccm/example.com_ours-9fe2c41a']);
    await rig.deleteWeb();
    await rig.settle();
    expect(await rig.service()).toBeUndefined();
    expect(rig.cloud.calls.map(({ name }) => name)).toEqual(['web', 'web']);
  });

  it('takes over from the Go controller, and finishes the clean-up that it left', async () => {
    const rig = await newRig();
    await rig.addService('web', {}, { finalizers: [FINALIZER] });
    await rig.editWeb(({ status }) => (status.loadBalancer.ingress = [{ ip: '198.18.7.7' }]), 'status');
    await rig.addService('old', { type: 'NodePort' }, { finalizers: [FINALIZER] });
    await rig.start();
    await rig.settle();
    expect(await rig.ingress()).toEqual([{ ip: '198.18.7.7', ipMode: 'VIP' }]);
    expect((await rig.service()).metadata.finalizers).toEqual([FINALIZER]);
    expect((await rig.service('old')).metadata.finalizers).toBeUndefined();
    expect(rig.cloud.calls.map(({ operation, name }) => `${operation} ${name}`).sort()).toEqual([
      'delete old',
      'ensure web',
    ]);
  });
}
