import type { V1EndpointConditions, V1ServiceSpec } from '@kubernetes/client-node';
import { beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { createCloud } from '../../../examples/ecmp/provider.js';
import { buildEndpointSlice, buildNode, buildService, startHarness } from '../../../src/testing/index.js';
import { run } from '../../support/processes.js';

const POOL = ['203.0.113.1', '203.0.113.2'];
const NODES = { a: '10.200.0.11', b: '10.200.0.12', c: '10.200.0.13' };
const READY = { ready: true, serving: true };
const TERMINATING = { ready: false, serving: true, terminating: true };
const STARTING = { ready: false, serving: false };

const ip = (words: string) => run('ip', words.split(' '));
beforeAll(async () => {
  await ip('link add near up type veth peer name far');
  await ip('link set far up');
  await ip('address add 10.200.0.1/24 dev near');
});
beforeEach(async () => void (await ip('route flush root 203.0.113.0/24')));

/** The names of the nodes in the kernel's route. */
async function hops(address = POOL[0]): Promise<string[]> {
  const route = await ip(`route show ${address}`);
  return Object.entries(NODES).flatMap(([name, hop]) => (route.includes(`via ${hop} `) ? name : []));
}

async function serve(spec: V1ServiceSpec = {}, annotations = {}) {
  const harness = await startHarness({ cloud: createCloud(POOL) });
  const service = buildService({ spec, annotations });
  harness.apply(...Object.entries(NODES).map(([name, address]) => buildNode({ name, address })), service);
  await harness.settle();

  async function hopsWithPods(pods: Record<string, V1EndpointConditions>): Promise<string[]> {
    const endpoints = Object.entries(pods).map(([nodeName, conditions], index) => ({
      addresses: [`10.244.0.${index + 1}`],
      nodeName,
      conditions,
    }));
    harness.apply({ ...buildEndpointSlice({ service, addresses: [] }), endpoints });
    await harness.advance(10_000);
    return hops();
  }
  return { harness, service, hopsWithPods };
}

it('routes UDP without node ports to every node, and removes the route with the Service', async () => {
  const ports = [{ port: 53, protocol: 'UDP' }];
  const { harness, service } = await serve({ ports, allocateLoadBalancerNodePorts: false });
  expect([harness.ingress('web'), await hops()]).toEqual([[{ ip: POOL[0], ipMode: 'VIP' }], ['a', 'b', 'c']]);
  harness.delete(service);
  await harness.settle();
  expect(await hops()).toEqual([]);
});

it('sends Local traffic to ready pods, else to terminating ones, else to any node', async () => {
  const { hopsWithPods } = await serve({ externalTrafficPolicy: 'Local' });
  expect(await hopsWithPods({ a: READY, b: TERMINATING, c: READY })).toEqual(['a', 'c']);
  expect(await hopsWithPods({ a: STARTING, b: TERMINATING })).toEqual(['b']);
  expect(await hopsWithPods({ a: STARTING })).toEqual(['a', 'b', 'c']);
});

it('keeps a Service with affinity on one node, for as long as that node has a ready pod', async () => {
  const { hopsWithPods } = await serve({ sessionAffinity: 'ClientIP' });
  for (const name of Object.keys(NODES)) {
    expect(await hopsWithPods({ [name]: READY })).toEqual([name]);
    expect(await hopsWithPods({ a: READY, b: READY, c: READY })).toEqual([name]);
  }
});

describe.each([
  ['only in the annotation', {}, { 'service.beta.kubernetes.io/load-balancer-source-ranges': '10.0.0.0/8' }],
  ['all IPv6', { loadBalancerSourceRanges: ['2001:db8::/32'] }, {}],
])('source ranges that kube-proxy would ignore, because they are %s,', (_, spec, annotations) => {
  it('are refused', async () => {
    const { harness } = await serve(spec, annotations);
    expect([harness.condition('web')?.reason, await hops()]).toEqual(['Invalid', []]);
  });

  it('close a Service that was served, also after the nodes change', async () => {
    const { harness, service } = await serve({ loadBalancerSourceRanges: ['10.0.0.0/8'] });
    const edited = buildService({ spec, annotations });
    edited.metadata.uid = service.metadata.uid;
    for (const object of [edited, buildNode({ name: 'd', address: '10.200.0.14' })]) {
      harness.apply(object);
      await harness.advance(15_000);
      expect([harness.condition('web')?.reason, await hops()]).toEqual(['Invalid', []]);
    }
  });
});

it('keeps the route of a Local Service while no Node is listed', async () => {
  const { harness, hopsWithPods } = await serve({ externalTrafficPolicy: 'Local' });
  await hopsWithPods({ a: READY });
  const whileDown = () => harness.delete(...Object.keys(NODES).map((name) => buildNode({ name })));
  await harness.restart({ cloud: createCloud(POOL), whileDown });
  await harness.advance(15_000);
  expect(await hops()).toEqual(['a']);
});

it('serves an address that has left the pool, with a Warning, and removes its route with the Service', async () => {
  const { harness, service } = await serve();
  await harness.restart({ cloud: createCloud(POOL.slice(1)) });
  await harness.settle();
  expect([harness.ingress('web')[0]?.ip, harness.degraded('web')?.reason]).toEqual([
    POOL[0],
    'AddressOutsidePool',
  ]);
  harness.delete(service);
  await harness.settle();
  expect(await ip('route show proto 201')).toBe('');
});

it('keeps its addresses over a restart, and removes only its own stray routes', async () => {
  const { harness } = await serve({ loadBalancerSourceRanges: ['10.0.0.0/8'] });
  await ip(`route add ${POOL[1]} via ${NODES.a} proto 201`);
  await ip(`route add ${POOL[1]} via ${NODES.b} metric 5`);
  await harness.restart({ cloud: createCloud(POOL) });
  await harness.settle();
  expect([await hops(), await hops(POOL[1])]).toEqual([['a', 'b', 'c'], ['b']]);
});

it('brings a route back after its link was down', async () => {
  const { harness } = await serve();
  await ip('link set near down');
  await ip('link set near up');
  expect(await hops()).toEqual([]);
  await harness.advance(15_000);
  expect(await hops()).toEqual(['a', 'b', 'c']);
});

it('refuses packets for a Service that has no node', async () => {
  const harness = await startHarness({ cloud: createCloud(POOL) });
  harness.apply(buildService());
  await harness.settle();
  expect(await ip(`route show ${POOL[0]}`)).toMatch(/^unreachable /);
});
