// Prints the memory table of docs/haproxy.md: node --import tsx test/support/haproxy/measure.ts
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { createHaproxyProvider } from '../../../src/providers/haproxy/index.js';
import { buildNode, buildService, startHarness } from '../../../src/testing/index.js';
import { freePort, waitFor } from '../processes.js';
import { stateDirectory } from './state-directory.js';

const PATIENTLY = { timeoutMs: 300_000, intervalMs: 100 };

async function measure(serviceCount: number, nodeCount: number) {
  const [port, nodePort] = [await freePort(), await freePort()];
  const addresses = Array.from({ length: nodeCount }, (_, index) => `127.0.1.${index + 1}`);
  const servers = addresses.map((address) =>
    createServer({ requestTimeout: 0 }, (_, response) => response.end()).listen(nodePort, address),
  );
  const directory = stateDirectory();
  const provider = createHaproxyProvider({
    addressPools: ['127.80.0.0/22'],
    stateDirectory: directory.path,
    nodeHealthPort: nodePort,
    maxOldWorkers: 4,
  });
  const harness = await startHarness({ provider, settleTimeoutMs: PATIENTLY.timeoutMs });
  const service = (name: string, annotations = {}) =>
    buildService({ name, annotations, ports: [{ port, nodePort }] });
  const names = Array.from({ length: serviceCount }, (_, index) => `s${index}`);
  const untilReady = () =>
    waitFor(async () => {
      await harness.settle();
      await harness.advance(1000);
      return names.every((name) => harness.condition(name)?.status === 'True');
    }, PATIENTLY);

  harness.apply(...addresses.map((address, index) => buildNode({ name: `n${index}`, address })));
  harness.apply(...names.map((name) => service(name)));
  await untilReady();
  await waitFor(() => directory.workers().length === 1, PATIENTLY);
  const alone = directory.megabytes();

  const idle = [];
  for (let edit = 2; edit < 10; edit++) {
    const [worker] = directory.workers().slice(-1);
    idle.push(connect(port, harness.ingress('s0')[0]!.ip!).on('error', () => {}));
    await once(idle.at(-1)!, 'connect');
    harness.apply(service('s0', { 'haproxy.kube-ccm/idle-timeout': `${edit}h` }));
    await untilReady();
    await waitFor(() => directory.workers().at(-1) !== worker, PATIENTLY);
  }
  await waitFor(() => directory.workers().length === 5, PATIENTLY);
  console.log(
    `| ${serviceCount} | ${nodeCount} | ${alone.toFixed(0)} MB | ${directory.megabytes().toFixed(0)} MB |`,
  );

  await harness.stop().finally(directory.remove);
  for (const socket of idle) socket.destroy();
  for (const server of servers) server.close();
}

console.log('| Services | Nodes | One worker | With four old workers |');
await measure(10, 5);
await measure(100, 10);
await measure(500, 50);
