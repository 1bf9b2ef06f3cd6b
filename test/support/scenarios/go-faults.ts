import { expect, it } from 'vitest';
import { NODES } from '../../../src/kube/api.js';
import { TAINT } from './nodes.js';
import { FINALIZER, type NewRig } from './rig.js';

const OTHER_CLASS = 'example.com/other';

/** Each of these goes wrong with the Go controller. */
export function goFaultScenarios(newRig: NewRig) {
  it('adds a node that joined during an ensure, without overlapping it', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    const release = rig.cloud.block({ operation: 'ensure' });
    await rig.editWeb(({ spec }) => (spec.ports[0].port = 81));
    await rig.until(() => rig.cloud.calls.length);
    await rig.addNodes('c');
    await rig.addService('marker');
    await rig.until(() => rig.cloud.calls.some(({ name }) => name === 'marker'));
    await rig.caughtUp();
    expect(rig.operations()).not.toContain('update');
    release();
    await rig.settle();
    expect(rig.balancer()).toMatchObject({ ports: [81], nodes: ['a', 'b', 'c'] });
  });

  it('serves a Service while the ensure of another hangs', async () => {
    const rig = await newRig();
    await rig.start();
    rig.cloud.block({ name: 'hung' });
    await rig.addService('hung');
    await rig.addService();
    expect(await rig.until(() => rig.ingress())).toHaveLength(1);
    expect(await rig.ingress('hung')).toBeUndefined();
  });

  it('brings back a node whose taint is removed after a sync left it out', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.taint('b', TAINT);
    await rig.addNodes('c');
    await rig.settle();
    expect(rig.balancer()!.nodes).toEqual(['a', 'c']);
    await rig.taint('b', undefined);
    await rig.settle();
    expect(rig.balancer()!.nodes).toEqual(['a', 'b', 'c']);
  });

  it("updates once when a node's address changes", async () => {
    const rig = await newRig();
    const seen: unknown[] = [];
    rig.cloud.updateLoadBalancer = async ({ nodes }) => void seen.push(nodes[0]!.addresses);
    await rig.serveWeb();
    const addresses = [{ type: 'InternalIP', address: '10.9.9.9' }];
    await rig.edit(NODES, 'a', ({ status }) => (status.addresses = addresses), 'status');
    await rig.settle();
    expect(seen).toEqual([addresses]);
  });

  it('restores a status that someone cleared', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    const ingress = await rig.ingress();
    await rig.editWeb((service) => (service.status = { loadBalancer: {} }), 'status');
    await rig.settle();
    expect(await rig.ingress()).toEqual(ingress);
    expect(await rig.condition()).toMatchObject({ status: 'True' });
  });

  it('calls delete after an ensure that failed half way', async () => {
    const rig = await newRig();
    await rig.start({ minBackoffMs: 60_000 });
    rig.cloud.fail(new Error('half made'), { operation: 'ensure' });
    await rig.addService();
    await rig.settle();
    await rig.deleteWeb();
    await rig.settle();
    expect(rig.operations()).toEqual(['ensure', 'delete']);
    expect(await rig.service()).toBeUndefined();
  });

  it('puts back a finalizer that was stripped', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.stripFinalizers();
    await rig.settle();
    expect((await rig.service()).metadata.finalizers).toEqual([FINALIZER]);
    expect(rig.operations()).toEqual([]);
  });

  it('deletes the balancer of a Service that went without its finalizer', async () => {
    const rig = await newRig();
    const { api } = rig.cluster;
    let gate = Promise.resolve();
    rig.cluster.api = {
      request: async (request) => (await gate, api.request(request)),
      watch: (request, onEvent) => api.watch(request, onEvent),
    };
    await rig.serveWeb();
    // Its requests wait, or the controller might put the finalizer back first.
    let release!: () => void;
    gate = new Promise((resolve) => (release = resolve));
    await rig.stripFinalizers();
    await rig.deleteWeb();
    expect(await rig.service()).toBeUndefined();
    release();
    await rig.settle();
    expect(rig.cloud.balancers.size).toBe(0);
  });

  it("deletes the balancer of a Service that took another class while it was down, and leaves the other's status", async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.stop();
    await rig.setType('NodePort');
    await rig.setType('LoadBalancer', OTHER_CLASS);
    const theirs = { loadBalancer: { ingress: [{ ip: '192.0.2.1', ipMode: 'VIP' }] } };
    await rig.editWeb((service) => (service.status = theirs), 'status');
    await rig.start();
    await rig.settle();
    expect(rig.cloud.balancers.size).toBe(0);
    const { metadata, status } = await rig.service();
    expect([metadata.finalizers, status]).toEqual([undefined, theirs]);
  });

  it("puts a failure's text in a False condition", async () => {
    const rig = await newRig();
    await rig.start({ minBackoffMs: 60_000 });
    rig.cloud.fail(new Error('quota exceeded'));
    await rig.addService();
    await rig.settle();
    expect(await rig.condition()).toMatchObject({
      status: 'False',
      reason: 'Failed',
      message: 'quota exceeded',
    });
  });

  it('keeps a late address off a namesake, and deletes the old balancer first', async () => {
    const rig = await newRig();
    await rig.start();
    const release = rig.cloud.block({ times: 1 });
    const old = await rig.addService();
    await rig.until(() => rig.cloud.calls.length);
    await rig.deleteWeb();
    await rig.stripFinalizers();
    const fresh = await rig.addService();
    release();
    await rig.settle();
    expect(rig.cloud.calls).toMatchObject([
      { operation: 'ensure', uid: old.metadata.uid },
      { operation: 'delete', uid: old.metadata.uid },
      { operation: 'ensure', uid: fresh.metadata.uid },
    ]);
    expect([...rig.cloud.balancers.keys()]).toEqual([fresh.metadata.uid]);
    expect(await rig.ingress()).toMatchObject([{ ip: '198.18.0.2' }]);
  });

  it('publishes a hostname that came with an ipMode, capitals and a final dot', async () => {
    const rig = await newRig();
    rig.cloud.ensureLoadBalancer = async () => ({
      ingress: [{ hostname: 'LB.Example.com.', ipMode: 'Proxy' }],
    });
    await rig.serveWeb();
    expect(await rig.ingress()).toEqual([{ hostname: 'lb.example.com' }]);
    expect(rig.log.text()).toContain('ipMode was dropped');
  });

  it.each(['deleted', 'made a NodePort'])(
    'leaves the shared finalizer on a Service of another class that is %s',
    async (fate) => {
      const rig = await newRig();
      await rig.start();
      await rig.addService('web', { loadBalancerClass: OTHER_CLASS }, { finalizers: [FINALIZER] });
      await (fate === 'deleted' ? rig.deleteWeb() : rig.setType('NodePort'));
      await rig.settle();
      expect((await rig.service()).metadata.finalizers).toEqual([FINALIZER]);
      expect([rig.cloud.calls, rig.writes]).toEqual([[], []]);
    },
  );

  it('ensures after an edit of the selector', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.editWeb(({ spec }) => (spec.selector = { app: 'new' }));
    await rig.settle();
    expect(rig.operations()).toEqual(['ensure']);
  });
}
