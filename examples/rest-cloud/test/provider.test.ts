import assert from 'node:assert/strict';
import { after, beforeEach, test } from 'node:test';
import type { Service } from 'kube-ccm';
import { buildNode, buildRequest, buildService, conformanceCases, startHarness } from 'kube-ccm/testing';
import { CloudClient } from '../src/cloud-client.js';
import { createInventory, createProvider } from '../src/provider.js';
import { startMockCloud } from './mock-cloud.js';

const ID = 'rest-cloud.example.com/id';
const mock = await startMockCloud();
const client = new CloudClient(mock.url, () => mock.token);
const annotated = (name: string, value: string) =>
  buildService({ annotations: { [`rest-cloud.example.com/${name}`]: value } });
const targets = () => [...mock.balancers.values()].flatMap(({ targets }) => targets.map(({ name }) => name));

beforeEach(() => mock.balancers.clear());
after(() => mock.close());

async function serve(service = buildService(), afterMs = 5000) {
  const harness = await startHarness({
    cloud: { loadBalancers: createProvider(client) },
    settleTimeoutMs: 30_000,
  });
  harness.apply(buildNode(), service);
  await harness.settle();
  await harness.advance(afterMs);
  await harness.settle();
  return harness;
}

test('stores the ID at once, and publishes the address when the load balancer is up', async () => {
  const harness = await serve(buildService(), 0);
  const [balancer] = mock.balancers.values();
  assert.equal(harness.service('web')?.metadata.annotations?.[ID], balancer.id);
  assert.equal(harness.condition('web')?.reason, 'Provisioning');

  await harness.advance(5000);
  assert.deepEqual(harness.ingress('web'), [{ ip: balancer.ip, ipMode: 'Proxy' }]);
});

test('turns the PROXY protocol on', async () => {
  await serve(annotated('proxy-protocol', 'True'));
  const [balancer] = mock.balancers.values();
  assert.equal(balancer.proxyProtocol, true);
});

test('uses only the nodes that the selector picks', async () => {
  const harness = await serve(annotated('node-selector', 'pool in (edge)'));
  harness.apply(buildNode({ name: 'edge-1', labels: { pool: 'edge' } }));
  await harness.settle();
  assert.deepEqual(targets(), ['edge-1']);
});

test('reports a bad annotation, and still follows the nodes', async () => {
  const harness = await serve();
  harness.apply(annotated('idle-timeout', '5 min'), buildNode({ name: 'node-2' }));
  await harness.settle();
  assert.match(harness.condition('web')?.message ?? '', /idle-timeout: "5 min" is not a duration/);
  assert.deepEqual(targets(), ['node-1', 'node-2']);
});

test('drops the ID when the Service changes its type', async () => {
  const harness = await serve();
  harness.apply(buildService({ spec: { type: 'NodePort' } }));
  await harness.settle();
  assert.equal(mock.balancers.size, 0);
  assert.equal(harness.service('web')?.metadata.annotations?.[ID], undefined);
});

test('waits as long as the cloud asks', async () => {
  mock.throttled = 1;
  const harness = await serve(buildService(), 29_000);
  assert.equal(mock.balancers.size, 0);
  await harness.advance(2000);
  assert.equal(mock.balancers.size, 1);
});

test('plans without changing anything', async () => {
  const harness = await serve();
  const request = buildRequest({ service: harness.service('web'), nodes: [] });
  assert.deepEqual(await createProvider(client).planLoadBalancer?.(request), ['change targets']);
  assert.deepEqual(targets(), ['node-1']);
});

test('notices a wrong token', async () => {
  await assert.rejects(
    new CloudClient(mock.url, () => 'wrong').checkAccess(AbortSignal.timeout(10_000)),
    /401/,
  );
});

const balancerOf = (service: Service) =>
  [...mock.balancers.values()].find(({ serviceUID }) => serviceUID === service.metadata.uid);

const cases = conformanceCases({
  createProvider: () => createProvider(client),
  createInventory: () => createInventory(client),
  exists: (service) => balancerOf(service) !== undefined,
  inspect(service) {
    const balancer = balancerOf(service);
    return (
      balancer && {
        ports: balancer.ports.map(({ port }) => port),
        targetPorts: balancer.ports.map(({ targetPort }) => targetPort),
        protocols: balancer.ports.map(({ protocol }) => protocol),
        nodes: balancer.targets.map(({ name }) => name),
        sourceRanges: balancer.sourceRanges,
        healthCheckPort: balancer.healthCheck.port,
      }
    );
  },
});
for (const { name, run } of cases) test(name, run);
