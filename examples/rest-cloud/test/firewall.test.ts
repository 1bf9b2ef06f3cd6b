import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { buildService, startHarness } from 'kube-ccm/testing';
import { CloudClient } from '../src/cloud-client.js';
import { createFirewall } from '../src/firewall.js';
import { startMockCloud } from './mock-cloud.js';

const mock = await startMockCloud();
const client = new CloudClient(mock.url, () => mock.token);
const openPorts = () => [...mock.firewalls.values()].map(({ ports }) => ports);

after(() => mock.close());

test('the firewall follows the node ports, and is made again if it goes', async () => {
  const harness = await startHarness({
    cloud: { controllers: { firewall: createFirewall(client) } },
    settleTimeoutMs: 30_000,
  });
  const web = buildService({ ports: [{ port: 80, nodePort: 30_080 }] });
  harness.apply(web, buildService({ name: 'private', spec: { type: 'NodePort' } }));
  await harness.settle();
  assert.deepEqual(openPorts(), [['TCP/10256', 'TCP/30080']]);

  mock.firewalls.clear();
  await harness.advance(700_000);
  await harness.settle();
  assert.deepEqual(openPorts(), [['TCP/10256', 'TCP/30080']]);

  harness.delete(web);
  await harness.settle();
  assert.deepEqual(openPorts(), [[]]);
});
