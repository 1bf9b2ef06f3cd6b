import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { VERSION } from '../../../src/util/version.js';
import { fromRoot, httpsGet } from '../../support/managers.js';
import { lacks } from '../../support/prerequisite.js';
import { freePort, startProcess, temporaryDirectory, tryRun } from '../../support/processes.js';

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

it('logs a controller that returns early, and is then not ready but still live', async () => {
  const port = await freePort();
  const manager = start(
    `await runCloudControllerManager({
      name: 'acme', createProvider: () => new FakeCloudProvider(), controllers: { async dns() {} } });`,
    ...['--controllers=dns', '--leader-elect=false', '--bind-address=127.0.0.1', `--secure-port=${port}`],
  );
  await manager.waitForOutput(/ERROR the controller dns returned before it was told to stop/);
  expect([await httpsGet(port, '/readyz'), await httpsGet(port, '/livez')]).toEqual([
    { status: 500, body: 'the controller dns returned before it was told to stop\n' },
    { status: 200, body: 'ok' },
  ]);
});

const NAMESPACES = ['--net', '--pid', '--fork', '--kill-child', '--mount-proc'];
const canUnshare = (await tryRun('unshare', [...NAMESPACES, 'ip', 'link'])).code === 0;

describe.skipIf(lacks(canUnshare, 'namespaces and ip', 'run as root on Linux'))('as in a pod', () => {
  const flags = ['--master=https://192.0.2.2:6443', '--secure-port=0'];

  function startInPod(...command: string[]) {
    const pod = startProcess('unshare', [...NAMESPACES, ...command, ...flags]);
    onTestFinished(async () => void (await pod.stop('SIGKILL')));
    return pod;
  }

  /** Goes on only once the file that the first flag names exists, so the signal surely comes while the modules load. */
  const slowImport = `data:text/javascript,
    import { existsSync } from 'node:fs';
    console.log('loading');
    while (!existsSync(process.argv[2].split('=')[1]));`;
  const authors = (name: string, createCloud: string) => {
    const path = join(scratch.path, name);
    writeFileSync(
      path,
      `import { runCloudControllerManager } from ${dist('cli/index.js')};
      await runCloudControllerManager({ name: 'acme', createCloud: ${createCloud} });`,
    );
    return path;
  };
  const terminate = ({ pid }: { pid: number }) =>
    process.kill(Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')), 'SIGTERM');

  it.each([
    ['kube-ccm', () => fromRoot('dist/bin/kube-ccm.js')],
    ['kube-ccm-aws', () => fromRoot('dist/bin/kube-ccm-aws.js')],
    ['an author', () => authors('idle.mjs', '() => { throw new Error("made") }')],
  ])('%s ends with 0 on a SIGTERM that came while its modules loaded', async (name, program) => {
    const gate = join(scratch.path, `${name}.gate`);
    const pod = startInPod(
      process.execPath,
      `--import=${slowImport}`,
      program(),
      `--cert-dir=${gate}`,
      '--cloud-provider=fake',
    );
    await pod.waitForOutput(/loading/);
    terminate(pod);
    writeFileSync(gate, '');
    expect([await pod.exited, pod.output()]).toMatchObject([
      { code: 0 },
      expect.stringMatching(/Stopping signal=SIGTERM\n$/),
    ]);
  });

  it('ends with 0 on a SIGTERM while createCloud hangs', async () => {
    const pod = startInPod(
      process.execPath,
      authors('hung.mjs', '() => new Promise(() => console.log("asking"))'),
    );
    await pod.waitForOutput(/asking/);
    terminate(pod);
    expect(await pod.exited).toMatchObject({ code: 0 });
  });

  it('names an address that drops packets', async () => {
    const dropping = `ip link add near type veth peer name far && ip link set near up && ip link set far up &&
      ip address add 192.0.2.1/24 dev near && ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev near && exec "$@"`;
    const pod = startInPod(
      'sh',
      '-c',
      dropping,
      'sh',
      process.execPath,
      fromRoot('dist/bin/kube-ccm.js'),
      '--cloud-provider=fake',
      '--leader-elect-renew-deadline=3s',
    );
    await pod.waitForOutput(/Could not read the Lease.* at https:..192.0.2.2:6443: no answer/);
    await pod.waitForOutput(/cannot list services at https:..192.0.2.2:6443: no connection in 10s/);
  });
});
