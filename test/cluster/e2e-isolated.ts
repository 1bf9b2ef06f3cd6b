// The part of `npm run test:e2e` that runs in namespaces of its own.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromRoot } from '../support/managers.js';
import { startProcess } from '../support/processes.js';
import { startCluster } from './cluster.js';
import { serveDns } from './dns.js';
import { listCases, type Outcome, runCase } from './e2e-cases.js';
import { type E2eOptions, readOptions } from './e2e-options.js';
import { LOGS, logTo } from './logs.js';
import { addClient, ip, NODES, PROXY_RANGE } from './network.js';

function commandOf(manager: E2eOptions['manager'], directory: string): readonly string[] {
  if (manager === 'ecmp') {
    const addresses = Array.from({ length: 32 }, (_, index) => `203.0.113.${index + 1}`);
    const main = fromRoot('examples/ecmp/main.ts');
    return [process.execPath, '--import=tsx', main, `--addresses=${addresses.join()}`];
  }
  if (manager === 'haproxy') {
    const [config, stateDirectory] = [join(directory, 'haproxy.yaml'), join(directory, 'haproxy')];
    mkdirSync(stateDirectory, { mode: 0o700 });
    writeFileSync(config, JSON.stringify({ addressPools: [PROXY_RANGE], stateDirectory }));
    const main = fromRoot('src/bin/kube-ccm.ts');
    return [process.execPath, '--import=tsx', main, '--cloud-provider=haproxy', `--cloud-config=${config}`];
  }
  return manager;
}

const options = readOptions();
const waiting = await listCases(options.focus);
console.log(`Starting a cluster for ${waiting.length} tests. The logs go to ${LOGS}`);
const plane = await startCluster({ images: process.env.CLUSTER_IMAGES!.split(':') });
for (const { name, address } of NODES) {
  const { spec } = await plane.request('GET', `/api/v1/nodes/${name}`);
  await ip(`route add ${spec.podCIDR} via ${address}`);
}
serveDns(plane);
const client = await addClient();

const [program, ...args] = commandOf(options.manager, plane.directory);
const manager = startProcess(program!, [...args, `--kubeconfig=${plane.kubeconfig}`], {
  onOutput: logTo('manager'),
});
void manager.exited.then(({ code, signal }) => {
  console.error(`The manager ended with ${signal ?? code}:\n${manager.output().slice(-4000)}`);
  process.exit(1);
});

const outcomes: Outcome[] = [];
async function work(): Promise<void> {
  for (let name = waiting.shift(); name; name = waiting.shift()) {
    const start = Date.now();
    const outcome = await runCase(name, { plane, client, minutes: options.minutes });
    outcomes.push(outcome);
    const seconds = String(Math.round((Date.now() - start) / 1000));
    console.log(`${outcome.state.padEnd(8)} ${seconds.padStart(4)} s  ${name}`);
    if (outcome.reason) console.log(`${' '.repeat(19)}${outcome.reason}`);
  }
}
await Promise.all(Array.from({ length: options.parallel }, work));

const count = (state: string): number => outcomes.filter((outcome) => outcome.state === state).length;
const failed = outcomes.length - count('passed') - count('skipped');
console.log(`${count('passed')} passed, ${count('skipped')} skipped, ${failed} failed`);
process.exit(failed > 0 ? 1 : 0);
