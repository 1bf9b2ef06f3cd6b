import { describe, expect, it } from 'vitest';
import { NODES } from '../../../src/kube/api.js';
import { buildNode } from '../../../src/testing/index.js';
import { NodeRig } from './node-rig.js';
import type { Backend } from './rig.js';

const NEW = { uninitialized: true };
const DOWN = { ready: false };
const SHUTDOWN = 'node.cloudprovider.kubernetes.io/shutdown';
const internal = (...ips: string[]) => ips.map((address) => ({ type: 'InternalIP', address }));

/** One suite for the in-memory cluster and the real API server, which keeps the first honest. */
export function nodeControllerScenarios(newBackend: () => Promise<Backend>) {
  const newRig = async () => new NodeRig(await newBackend());

  describe('cloud-node', () => {
    it('writes the addresses, and then the providerID, labels and taints in one more request', async () => {
      const rig = await newRig();
      const addresses = [...internal('10.0.0.2', 'fd00::2'), { type: 'ExternalIP', address: '192.0.2.1' }];
      rig.cloud.addMachine('a', {
        addresses,
        instanceType: 'large',
        zone: 'z1',
        region: 'r1',
        labels: { rack: '7' },
      });
      const own = { key: 'own', value: 'x', effect: 'NoExecute', timeAdded: '2026-01-02T03:04:05Z' as any };
      await rig.start();
      const { metadata } = await rig.add('a', {
        ...NEW,
        taints: [own],
        podCIDRs: ['10.244.1.0/24'],
        labels: { 'topology.kubernetes.io/zone': 'old', team: 'x' },
      });
      expect(await rig.event('Synced')).toMatchObject({
        type: 'Normal',
        source: { component: 'cloud-node-controller' },
        involvedObject: { kind: 'Node', name: 'a', uid: metadata.uid },
      });
      expect(rig.requests).toEqual(['patch a/status', 'patch a']);
      const node = await rig.node('a');
      expect(node.status.addresses).toEqual([...addresses, { type: 'Hostname', address: 'a' }]);
      expect(node.spec).toMatchObject({ providerID: 'fake://a', podCIDRs: ['10.244.1.0/24'] });
      expect(node.spec.taints).toContainEqual(own);
      expect(await rig.taints('a')).not.toContain('node.cloudprovider.kubernetes.io/uninitialized');
      expect(node.metadata.labels).toEqual({
        'beta.kubernetes.io/instance-type': 'large',
        'node.kubernetes.io/instance-type': 'large',
        'failure-domain.beta.kubernetes.io/zone': 'z1',
        'topology.kubernetes.io/zone': 'z1',
        'failure-domain.beta.kubernetes.io/region': 'r1',
        'topology.kubernetes.io/region': 'r1',
        rack: '7',
        team: 'x',
      });
    });

    it.each([true, false])(
      'groups the addresses by type in one write (the Node had some: %s)',
      async (hadSome) => {
        const rig = await newRig();
        const [v4, v6] = internal('10.0.0.1', 'fd00::1');
        const names = ['InternalDNS', 'Hostname'].map((type) => ({ type, address: 'a.internal' }));
        rig.cloud.addMachine('a', { addresses: [v4!, ...names, v6!] });
        await rig.cluster.create(NODES, {
          ...buildNode({ name: 'a', ...NEW }),
          ...(!hadSome && { status: {} }),
        });
        await rig.start();
        expect(rig.requests).toEqual(['patch a/status', 'patch a']);
        expect((await rig.node('a')).status.addresses).toEqual([v4, v6, ...names]);
      },
    );

    it('keeps the taint until the addresses have been written', async () => {
      const rig = await newRig();
      rig.cloud.addMachine('a');
      await rig.add('a', NEW);
      rig.before('patch a/status', () => Promise.reject(new Error('the connection was reset')));
      await rig.start();
      await rig.event('Synced');
      expect(rig.requests).toEqual(['patch a/status', 'patch a/status', 'patch a']);
      expect((await rig.event('FailedToInitializeNode')).message).toContain('the connection was reset');
    });

    it('replaces several addresses of one type, and writes nothing after a restart', async () => {
      const rig = await newRig();
      const machine = rig.cloud.addMachine('a');
      await rig.add('a');
      for (const ips of [
        ['10.0.0.1', '10.0.0.2', '10.0.0.3'],
        ['10.0.0.3', '10.0.0.1'],
        ['10.0.0.3', '10.0.0.1'],
      ]) {
        machine.addresses = internal(...ips, ...ips);
        await rig.start();
        expect((await rig.node('a')).status.addresses).toEqual(internal(...ips));
        await rig.stop();
      }
      expect(rig.requests).toEqual(['patch a/status', 'patch a/status']);
    });

    it('keeps a taint that is added at the last moment, even if the watch shows nothing', async () => {
      const rig = await newRig();
      rig.cloud.addMachine('a');
      await rig.add('a', NEW);
      rig.isWatchStalled = true;
      rig.before('patch a', () =>
        rig.edit('a', ({ spec }) => spec.taints.push({ key: 'late', effect: 'NoSchedule' })),
      );
      await rig.start();
      expect(rig.requests).toEqual(['patch a/status', 'patch a', 'get a', 'patch a']);
      expect(await rig.taints('a')).toContain('late');
    });

    it.each(['patch a/status', 'patch a'])(
      'gives a namesake nothing of its predecessor in "%s"',
      async (request) => {
        const rig = await newRig();
        rig.cloud.addMachine('a');
        await rig.add('a', NEW);
        let namesake;
        rig.isWatchStalled = true;
        rig.before(request, async () => (namesake = await rig.replace('a', NEW)));
        await rig.start();
        expect(await rig.node('a')).toEqual(namesake);
        expect(rig.log.text()).not.toContain('FailedToInitializeNode');
      },
    );

    it('copies a beta label to its successor', async () => {
      const rig = await newRig();
      await rig.add('a', { labels: { 'topology.kubernetes.io/zone': 'z1' } });
      await rig.start();
      const setBeta = (zone: string) =>
        rig.edit('a', ({ metadata }) => (metadata.labels['failure-domain.beta.kubernetes.io/zone'] = zone));
      rig.before('patch a', () => ((rig.isWatchStalled = true), setBeta('z3')));
      await setBeta('z2');
      await rig.until(() => rig.requests.length === 3);
      await rig.idle();
      expect(Object.values((await rig.node('a')).metadata.labels)).toEqual(['z3', 'z3']);
    });
  });

  describe('cloud-node-lifecycle', () => {
    it("taints a stopped machine's Node, and untaints it when it is Ready although the cloud is down", async () => {
      const rig = await newRig();
      rig.cloud.addMachine('a', { state: 'stopped' });
      const { spec } = await rig.add('a', { ...DOWN, taints: ['own'] });
      await rig.start();
      expect((await rig.node('a')).spec.taints).toEqual([
        ...spec.taints,
        { key: SHUTDOWN, effect: 'NoSchedule' },
      ]);
      rig.cloud.fail(new Error('the cloud is down'));
      await rig.setReady('a', 'True');
      await rig.until(async () => !(await rig.taints('a')).includes(SHUTDOWN));
      expect((await rig.node('a')).spec.taints).toEqual(spec.taints);
    });

    it("deletes a terminated machine's Node once, even if a finalizer keeps it", async () => {
      const rig = await newRig();
      rig.cloud.addMachine('a', { state: 'terminated' });
      await rig.add('a');
      await rig.edit('a', ({ metadata }) => (metadata.finalizers = ['example.com/drain']));
      await rig.start();
      await rig.setReady('a', 'Unknown');
      expect(await rig.event('DeletingNode')).toMatchObject({
        type: 'Normal',
        source: { component: 'cloud-node-lifecycle-controller' },
      });
      await rig.stop();
      await rig.start();
      expect(rig.requests).toEqual(['get a', 'delete a']);
      expect((await rig.node('a')).metadata.deletionTimestamp).toBeDefined();
    });

    const rescues: Record<string, (rig: NodeRig) => Promise<unknown>> = {
      'becomes Ready': (rig) => rig.setReady('a', 'True'),
      'is replaced by a namesake': (rig) => rig.replace('a', DOWN),
      'gets the opt-out label': (rig) =>
        rig.edit('a', ({ metadata }) => (metadata.labels = { 'kube-ccm/unmanaged': 'true' })),
    };
    const races = Object.keys(rescues).flatMap((rescue) =>
      ['get a', 'delete a'].map((request) => [rescue, request]),
    );
    it.each(races)('spares a Node that %s just before "%s", unseen by the watch', async (rescue, request) => {
      const rig = await newRig();
      rig.cloud.addMachine('a', { state: 'terminated' });
      await rig.add('a', DOWN);
      rig.isWatchStalled = true;
      rig.before(request, () => rescues[rescue]!(rig));
      await rig.start();
      expect(rig.requests).toContain(request);
      expect(await rig.node('a')).toBeDefined();
    });

    it('deletes a Node that an unrelated edit changed at the last moment', async () => {
      const rig = await newRig();
      rig.cloud.addMachine('a', { state: 'terminated' });
      await rig.add('a', DOWN);
      rig.before('delete a', () => rig.edit('a', ({ metadata }) => (metadata.labels = { team: 'x' })));
      await rig.start();
      expect(await rig.node('a')).toBeUndefined();
    });
  });

  describe('the API server', () => {
    async function patched(body: object, subresource?: string) {
      const backend = await newBackend();
      await new NodeRig(backend).add('a', { address: '10.0.0.1' });
      return backend.api.request({
        verb: 'patch',
        resource: NODES,
        name: 'a',
        subresource,
        body,
      }) as Promise<any>;
    }

    it("merges a Node's addresses by type", async () => {
      const { status } = await patched(
        { status: { addresses: [{ type: 'Hostname', address: 'a' }] } },
        'status',
      );
      expect(status.addresses.map(({ address }: any) => address).sort()).toEqual(['10.0.0.1', 'a']);
    });

    it('groups them by type, even when told to replace them', async () => {
      const [first, second] = internal('10.0.0.2', '10.0.0.3');
      const addresses = [first, { type: 'Hostname', address: 'a' }, second, { $patch: 'replace' }];
      const { status } = await patched({ status: { addresses } }, 'status');
      expect(status.addresses).toEqual([first, second, addresses[1]]);
    });

    it.each([undefined, 'status'])(
      'takes the labels, and only its own half, in a patch of the subresource %s',
      async (subresource) => {
        const body = {
          metadata: { labels: { a: 'b' } },
          spec: { unschedulable: true },
          status: { addresses: internal('10.0.0.2') },
        };
        const { metadata, spec, status } = await patched(body, subresource);
        expect([metadata.labels, spec.unschedulable, status.addresses[0].address]).toEqual(
          subresource ? [{ a: 'b' }, undefined, '10.0.0.2'] : [{ a: 'b' }, true, '10.0.0.1'],
        );
      },
    );

    it.each<[string, object, string?]>([
      ['another providerID', { spec: { providerID: 'fake://b' } }],
      ['an invalid label', { metadata: { labels: { a: 'b c' } } }],
      ['a repeated taint', { spec: { taints: [0, 1].map(() => ({ key: 'a', effect: 'NoSchedule' })) } }],
      [
        'a repeated address',
        { status: { addresses: [...internal('10.0.0.2', '10.0.0.2'), { $patch: 'replace' }] } },
        'status',
      ],
    ])('refuses %s', async (_, body, subresource) => {
      await expect(patched(body, subresource)).rejects.toMatchObject({ status: 422 });
    });
  });
}
