import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, it, onTestFinished } from 'vitest';
import { VERSION } from '../../../src/util/version.js';
import { fromRoot } from '../../support/managers.js';
import { freePort, startProcess, temporaryDirectory } from '../../support/processes.js';

// Nothing listens there. All of this happens before the first answer.
const master = `https://127.0.0.1:${await freePort()}`;
const scratch = temporaryDirectory('start-up');
afterAll(() => scratch.remove());
const dist = (path: string) => JSON.stringify(fromRoot(`dist/${path}`));

function start(code: string, ...flags: string[]) {
  const program = join(scratch.path, 'program.mjs');
  const imports = `
    import { Counter } from ${JSON.stringify(fromRoot('node_modules/prom-client/index.js'))};
    import { loadKubeConfig, ServiceController } from ${dist('index.js')};
    import { runCloudControllerManager } from ${dist('cli/index.js')};
    import { FakeCloudProvider } from ${dist('testing/index.js')};`;
  writeFileSync(program, `${imports}\n${code}`);
  const child = startProcess(process.execPath, [program, `--master=${master}`, '--secure-port=0', ...flags]);
  onTestFinished(async () => void (await child.stop('SIGKILL')));
  return child;
}

it('gives its version first, the cluster name to the cloud, and warnings about what will not work', async () => {
  const manager = start(
    `await runCloudControllerManager({ name: 'acme', version: '7.0.0', createCloud({ log, clusterName }) {
      log.info('Made for ' + clusterName);
      new Counter({ name: 'acme_calls_total', help: 'Calls.' });
      return { loadBalancers: new FakeCloudProvider() };
    } });`,
    '--cluster-name=blue',
  );
  await manager.waitForOutput(/default registry: acme_calls_total/);
  const [first, ...rest] = manager.output().split('\n');
  expect(first).toContain(`Starting acme version=7.0.0 kube-ccm=${VERSION}`);
  expect(rest.join()).toMatch(
    /Made for blue.*cloud-node-controller does not run: the cloud has no instances/,
  );
});

it.each([
  ['createCloud: () => ({}), createProvider: () => ({})', 'either createCloud or createProvider'],
  ['createCloud: () => ({ name: "provider" })', 'a provider goes in { loadBalancers }'],
])('refuses the options { %s }', async (options, complaint) => {
  const manager = start(`await runCloudControllerManager({ name: 'acme', ${options} });`);
  expect([await manager.exited, manager.output()]).toMatchObject([
    { code: 1 },
    expect.stringContaining(complaint),
  ]);
});

it('logs warnings as JSON when it is embedded without a logger', async () => {
  const program = start(`
    const kubeConfig = await loadKubeConfig({ master: ${JSON.stringify(master)} });
    await new ServiceController({ kubeConfig, provider: new FakeCloudProvider(), clusterName: 'test' }).run();`);
  const [line] = await program.waitForOutput(/^\{.*\}$/m);
  expect(JSON.parse(line)).toMatchObject({
    level: 40,
    name: 'kube-ccm',
    msg: expect.stringContaining('Cannot follow'),
  });
});
