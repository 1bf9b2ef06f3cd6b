import assert from 'node:assert/strict';
import { after, beforeEach, test } from 'node:test';
import { defaultLoadBalancerName } from 'kube-ccm';
import { buildNode, buildRequest, buildService, conformanceCases, startHarness } from 'kube-ccm/testing';
import { CloudClient } from '../src/cloud-client.js';
import { createRestCloudProvider } from '../src/provider.js';
import { startMockCloud } from './mock-cloud.js';

const cloud = await startMockCloud();
const createProvider = () => createRestCloudProvider(new CloudClient(cloud.url, 'test-token'));
const annotated = (name: string, value: string) =>
  buildService({ annotations: { [`rest-cloud.example.com/${name}`]: value } });

beforeEach(() => cloud.balancers.clear());
after(() => cloud.close());

async function serve(service = buildService()) {
  const harness = await startHarness({ provider: createProvider() });
  harness.apply(buildNode(), service);
  await harness.advance(20_000);
  return harness;
}

test('stores the ID at once, and publishes the address when the balancer is up', async () => {
  const harness = await startHarness({ provider: createProvider() });
  harness.apply(buildNode(), buildService());
  await harness.settle();
  const [id] = cloud.balancers.keys();
  assert.equal(harness.service('web')?.metadata.annotations?.['rest-cloud.example.com/id'], id);
  assert.equal(harness.condition('web')?.reason, 'Provisioning');

  await harness.advance(20_000);
  assert.deepEqual(harness.ingress('web'), [{ ip: cloud.balancers.get(id)?.ip, ipMode: 'VIP' }]);
});

test('uses ipMode Proxy with the PROXY protocol', async () => {
  const harness = await serve(annotated('proxy-protocol', 'True'));
  assert.equal(harness.ingress('web')[0].ipMode, 'Proxy');
});

test('leaves the balancer as it is after a bad annotation, and still deletes it', async () => {
  const harness = await serve();
  const before = structuredClone(cloud.balancers);
  harness.apply(annotated('idle-timeout', '5 min'));
  await harness.settle();
  assert.match(harness.condition('web')?.message ?? '', /idle-timeout: "5 min" is not a duration/);
  assert.deepEqual(cloud.balancers, before);

  harness.delete(buildService());
  await harness.settle();
  assert.equal(cloud.balancers.size, 0);
});

test("does not take another Service's balancer through a copied ID", async () => {
  const harness = await serve();
  harness.apply(buildService({ name: 'copy', annotations: harness.service('web')?.metadata.annotations }));
  await harness.advance(20_000);
  assert.equal(cloud.balancers.size, 2);
});

test('waits as long as the cloud asks', async () => {
  cloud.throttled = 1;
  const harness = await serve();
  assert.equal(cloud.balancers.size, 0);
  await harness.advance(10_000);
  assert.equal(cloud.balancers.size, 1);
});

test('plans without changing anything', async () => {
  const harness = await serve();
  const request = buildRequest({ service: harness.service('web'), nodes: [] });
  assert.deepEqual(await createProvider().planLoadBalancer?.(request), ['change targets']);
  assert.equal([...cloud.balancers.values()][0].spec.targets.length, 1);
});

for (const { name, run } of conformanceCases({
  createProvider,
  exists: (service) =>
    [...cloud.balancers.values()].some(({ spec }) => spec.label === defaultLoadBalancerName(service)),
  features: ['udp', 'mixedProtocols', 'restart'],
})) {
  test(name, run);
}
