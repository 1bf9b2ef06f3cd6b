import { expect, it } from 'vitest';
import { nodeIsReady } from '../../../src/index.js';
import { ENDPOINT_SLICES, NODES } from '../../../src/kube/api.js';
import { buildEndpointSlice, buildNode } from '../../../src/testing/index.js';
import type { NewRig } from './rig.js';

export const TAINT = 'ToBeDeletedByClusterAutoscaler';
const EXCLUDE = 'node.kubernetes.io/exclude-from-external-load-balancers';

export function nodeScenarios(newRig: NewRig) {
  it('follows nodes that join and leave', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.addNodes('c');
    await rig.settle();
    await rig.cluster.delete(NODES, 'a');
    await rig.settle();
    expect(rig.cloud.calls).toMatchObject([
      { operation: 'update', nodes: ['a', 'b', 'c'] },
      { operation: 'update', nodes: ['b', 'c'] },
    ]);
    expect(await rig.reasons()).toContain('UpdatedLoadBalancer');
    expect(await rig.metric('load_balancer_sync_count')).toBe(3);
    expect(await rig.metric('service_controller_loadbalancer_sync_total')).toBe(2);
  });

  it('keeps a NotReady or cordoned node in the load balancer', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.setReady('a', 'False');
    await rig.edit(NODES, 'b', ({ spec }) => (spec.unschedulable = true));
    await rig.settle();
    expect(rig.operations()).toEqual([]);
    await rig.addNodes('c');
    await rig.settle();
    expect(rig.balancer()!.nodes).toEqual(['a', 'b', 'c']);
  });

  it('starts no sync for a taint that comes and goes', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.taint('b', TAINT);
    await rig.settle();
    await rig.taint('b', undefined);
    await rig.settle();
    expect(rig.operations()).toEqual([]);
    expect(await rig.metric('load_balancer_sync_count')).toBe(1);
  });

  it('leaves a node that is being deleted out of the next sync, and starts none for it', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.edit(NODES, 'b', ({ metadata }) => (metadata.finalizers = ['example.com/hold']));
    await rig.cluster.delete(NODES, 'b');
    await rig.settle();
    expect(rig.operations()).toEqual([]);
    await rig.editWeb(({ spec }) => (spec.ports[0].port = 81));
    await rig.settle();
    expect(rig.balancer()!.nodes).toEqual(['a']);
  });

  it('calls the cloud for a change to an excluded node only if a tainted one is due to leave', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.cluster.create(NODES, buildNode({ name: 'c', labels: { [EXCLUDE]: '' } }));
    await rig.settle();
    await rig.taint('b', TAINT);
    await rig.settle();
    expect(rig.operations()).toEqual([]);
    await rig.cluster.delete(NODES, 'c');
    await rig.settle();
    expect(rig.balancer()!.nodes).toEqual(['a']);
  });

  it('excludes a node by label, unless the value is false', async () => {
    const rig = await newRig();
    await rig.serveWeb();
    await rig.label('a', { [EXCLUDE]: 'False' });
    await rig.label('b', { [EXCLUDE]: '' });
    await rig.settle();
    expect(rig.cloud.calls).toMatchObject([{ operation: 'update', nodes: ['a'] }]);
  });

  it('drops a NotReady node when the readiness predicate is on', async () => {
    const rig = await newRig();
    await rig.serveWeb({ nodePredicates: [nodeIsReady] });
    await rig.setReady('a', 'Unknown');
    await rig.settle();
    expect(rig.balancer()!.nodes).toEqual(['b']);
  });

  it('syncs only the Services whose filtered set a label edit changes', async () => {
    const rig = await newRig();
    Object.assign(rig.cloud, {
      nodeFilter: ({ metadata }: any) =>
        metadata.name === 'edge' ? (node: any) => node.labels.edge === 'yes' : undefined,
    });
    await rig.addService('edge');
    await rig.serveWeb();
    await rig.label('a', { edge: 'yes' });
    await rig.settle();
    await rig.label('b', { other: 'yes' });
    await rig.settle();
    expect(rig.cloud.calls).toMatchObject([{ operation: 'update', name: 'edge', nodes: ['a'] }]);
  });

  it('gives EndpointSlices to the Services that want them, and follows their changes', async () => {
    const rig = await newRig();
    const seen: unknown[] = [];
    Object.assign(rig.cloud, {
      wantsEndpointSlices: ({ metadata }: any) => metadata.name === 'web',
      updateLoadBalancer: async ({ service, endpointSlices }: any) =>
        seen.push([service.metadata.name, endpointSlices.map((slice: any) => slice.endpoints.length)]),
    });
    await rig.addService('other');
    await rig.serveWeb();
    for (const name of ['web', 'other']) {
      await rig.cluster.create(
        ENDPOINT_SLICES,
        buildEndpointSlice({ service: await rig.service(name), addresses: ['10.1.0.1'] }),
      );
    }
    await rig.settle();
    await rig.edit(ENDPOINT_SLICES, 'web-1', ({ metadata }) => (metadata.annotations = { touched: 'yes' }));
    await rig.settle();
    await rig.edit(ENDPOINT_SLICES, 'web-1', (slice) => (slice.endpoints = null));
    await rig.settle();
    await rig.cluster.delete(ENDPOINT_SLICES, 'web-1');
    await rig.settle();
    expect(seen).toEqual([
      ['web', [1]],
      ['web', [0]],
      ['web', []],
    ]);
  });
}
