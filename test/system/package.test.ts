import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { startMockCloud } from '../../examples/rest-cloud/test/mock-cloud.js';
import { condaProgram, lacksControlPlane } from '../support/binaries.js';
import { fromRoot, startManager } from '../support/managers.js';
import { codeBlocks, readPage } from '../support/markdown.js';
import { lacks } from '../support/prerequisite.js';
import { run, startProcess, temporaryDirectory, tryRun, waitFor } from '../support/processes.js';
import { LABELLED, NOT_SELECTORS, SELECTORS } from '../support/selectors.js';
import { useCluster } from '../support/use-cluster.js';
import { NODES } from '../upstream/objects.js';

const TIMEOUT_MS = 600_000;
const TOOLS = ['typescript@5', '@types/node@20'];
const hasNoControlPlane = await lacksControlPlane();
const node24 = hasNoControlPlane ? undefined : await condaProgram('node', ['nodejs=24']);

const EMBEDDED = `
  import { KubeConfig } from '@kubernetes/client-node';
  import { ServiceController } from 'kube-ccm';
  import { FakeCloudProvider } from 'kube-ccm/testing';
  import { pino } from 'pino';
  import { Registry } from 'prom-client';
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromFile(process.argv.at(-1)!.replace('--kubeconfig=', ''));
  const stop = new AbortController();
  process.once('SIGTERM', () => stop.abort());
  const provider = new FakeCloudProvider();
  await new ServiceController({ kubeConfig, provider, clusterName: 'own', log: pino(), registry: new Registry() }).run(stop);`;

const HANDED_OVER = `
  import { CoreV1Api, makeInformer } from '@kubernetes/client-node';
  import { loadKubeConfig } from 'kube-ccm';
  import { runCloudControllerManager } from 'kube-ccm/cli';
  import { FakeCloudProvider } from 'kube-ccm/testing';
  const loaded = await loadKubeConfig({ path: process.argv.at(-1).replace('--kubeconfig=', '') });
  await runCloudControllerManager({
    name: 'own',
    async createProvider({ kubeConfig }) {
      for (const each of [kubeConfig, loaded])
        await makeInformer(each, '/api/v1/nodes', () => each.makeApiClient(CoreV1Api).listNode()).start();
      return new FakeCloudProvider();
    },
  });`;

const STATUS_TYPES = `
  import type { LoadBalancerStatus as Status } from 'kube-ccm';
  export const good: Status = { ingress: [{ ip: '', ipMode: 'Proxy' }, { hostname: '' }, { ip: '', hostname: '' }] };
  // @ts-expect-error
  export const misspelt: Status = { ingress: [{ ip: '', ipMode: 'proxy' }] };
  // @ts-expect-error
  export const modeWithoutIp: Status = { ingress: [{ hostname: '', ipMode: 'VIP' }] };
  // @ts-expect-error
  export const noAddress: Status = { ingress: [{}] };`;

describe.skipIf(hasNoControlPlane)('installed outside the checkout', { timeout: TIMEOUT_MS }, () => {
  const { plane, cluster } = useCluster();
  let scratch: ReturnType<typeof temporaryDirectory>;
  let archive: string;
  const npm = (cwd: string, ...args: string[]) =>
    run('npm', [...args, '--no-audit', '--no-fund', '--prefer-offline'], { cwd, timeoutMs: TIMEOUT_MS });

  beforeAll(async () => {
    scratch = temporaryDirectory('package');
    // Packing builds dist anew, and other tests are running from the checkout's.
    const copy = join(scratch.path, 'checkout');
    const leftOut = ['.git', 'dist', 'node_modules'].map(fromRoot);
    cpSync(fromRoot(''), copy, { recursive: true, filter: (path) => !leftOut.includes(path) });
    symlinkSync(fromRoot('node_modules'), join(copy, 'node_modules'));
    const output = await npm(copy, 'pack', '--pack-destination', scratch.path);
    archive = join(scratch.path, output.trim().split('\n').at(-1)!);
  });
  afterAll(() => scratch.remove());

  /** Installs the packages, and compiles the files strictly into `out`. */
  async function project(name: string, packages: string[], files: [string, string][]) {
    const cwd = join(scratch.path, name);
    const compilerOptions = {
      strict: true,
      module: 'NodeNext',
      target: 'ES2023',
      skipLibCheck: true,
      outDir: 'out',
    };
    for (const [file, text] of [
      ...files,
      ['package.json', '{"type":"module"}'],
      ['tsconfig.json', JSON.stringify({ compilerOptions })],
    ] as const) {
      mkdirSync(dirname(join(cwd, file)), { recursive: true });
      writeFileSync(join(cwd, file), text);
    }
    await npm(cwd, 'install', ...packages, ...TOOLS);
    await run(process.execPath, ['node_modules/typescript/bin/tsc'], { cwd });
    return cwd;
  }

  async function expectMainJob(program: string, flags: string[] = [], node?: string) {
    const manager = startManager(program, [...flags, `--kubeconfig=${plane.kubeconfig}`], { node });
    await plane.kubectl(['create', 'service', 'loadbalancer', 'web', '--tcp=18080:80']);
    await plane
      .kubectl(['wait', '--for=condition=LoadBalancerReady', 'service/web'])
      .catch(() => expect.unreachable(manager.output()));
    expect(await cluster.ingress('web')).toEqual([
      { ip: expect.any(String), ipMode: expect.stringMatching(/VIP|Proxy/) },
    ]);
    await plane.kubectl(['delete', 'service/web']);
    expect(await manager.stop()).toEqual({ code: 0, signal: null });
  }

  /** The docs' code and the small examples, compiled against the archive. */
  let packed: Promise<string> | undefined;
  function packedProject() {
    const examples = ['tcp-proxy', 'ecmp'].flatMap((name) =>
      ['provider.ts', 'main.ts'].map((file): [string, string] => [
        `${name}/${file}`,
        readFileSync(fromRoot(`examples/${name}/${file}`), 'utf8'),
      ]),
    );
    return (packed ??= project(
      'packed',
      [archive, 'zod'],
      [...codeBlocks(), ...examples, ['status.ts', STATUS_TYPES]],
    ));
  }

  it("from npm pack: has the pages that the README and the authors' docs link to", async () => {
    const root = join(await packedProject(), 'node_modules/kube-ccm');
    const targets = ['README.md', 'docs/providers.md', 'docs/testing.md', 'docs/migrating.md'].flatMap(
      (page) =>
        readFileSync(join(root, page), 'utf8')
          .match(/(?<=\]\()[^)#]+/g)!
          .map((path) => join(dirname(page), path)),
    );
    expect(targets.filter((path) => !existsSync(join(root, path)))).toEqual([]);
  });

  it('from npm pack: compiles the docs and the examples, and runs the tutorial', async () => {
    const cwd = await packedProject();
    const tests = ['provider', 'harness', 'control-plane'].map((name) => `out/${name}.test.js`);
    expect(await run(process.execPath, ['--test', '--test-reporter=tap', ...tests], { cwd })).toMatch(
      /# pass 32\n# fail 0/,
    );
    await expectMainJob(join(cwd, 'out/main.js'));
    await expectMainJob(join(cwd, 'out/tcp-proxy/main.js'));

    expect(existsSync(join(cwd, 'node_modules/@aws-sdk'))).toBe(false);
    const aws = await tryRun(join(cwd, 'node_modules/.bin/kube-ccm'), [
      '--cloud-provider=aws',
      `--kubeconfig=${plane.kubeconfig}`,
    ]);
    expect(aws).toMatchObject({
      code: 1,
      output: expect.stringMatching(/^kube-ccm: .*npm install @aws-sdk\/client-ec2 .*\n$/),
    });
  });

  it('runs the tutorial under Jest, by the command in the docs', async () => {
    const [command] = /^NODE_OPTIONS=.* jest.*/m.exec(readPage('docs/testing.md'))!;
    const files = codeBlocks()
      .filter(([name]) => ['provider.ts', 'provider.test.ts', 'harness.test.ts'].includes(name))
      .map(([name, code]): [string, string] => [name, code.replace("'node:test'", "'@jest/globals'")]);
    const cwd = await project('jest', [archive, 'zod', 'jest@30'], files);
    const result = await tryRun('sh', ['-c', command.replace('dist', 'out')], { cwd, timeoutMs: TIMEOUT_MS });
    expect(result).toMatchObject({ code: 0, output: expect.stringContaining('31 passed, 31 total') });
  });

  // Here for the API server, which is the judge of what kubectl's syntax means.
  it('reads label selectors as the API server does', async () => {
    for (const [name, labels] of Object.entries(LABELLED))
      await plane.request('POST', NODES, { metadata: { name, labels } });
    const select = (text: string) =>
      plane.request('GET', `${NODES}?labelSelector=${encodeURIComponent(text)}`);
    for (const [text, selected] of SELECTORS)
      expect(
        (await select(text)).items.map(({ metadata }: any) => metadata.name),
        text,
      ).toEqual(selected);
    for (const text of NOT_SELECTORS) await expect(select(text), text).rejects.toMatchObject({ status: 400 });
  });

  it('from a git URL', async () => {
    const repository = join(scratch.path, 'repository');
    for (const path of ['package.json', 'package-lock.json', 'tsconfig.json', '.gitignore', 'src'])
      cpSync(fromRoot(path), join(repository, path), { recursive: true });
    const git = (...args: string[]) =>
      run('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd: repository });
    for (const args of [['init'], ['add', '.'], ['commit', '--message=test']]) await git(...args);
    const cwd = await project('cloned', [`git+file://${repository}`, 'zod'], codeBlocks());
    await expectMainJob(join(cwd, 'node_modules/.bin/kube-ccm'), ['--cloud-provider=fake']);
  });

  it.skipIf(!hasNoControlPlane && lacks(node24, 'Node.js 24', 'install micromamba, mamba or conda'))(
    "on Node.js 24, with the user's own client-node 2",
    async () => {
      const cwd = await project(
        'newest',
        [archive, '@kubernetes/client-node@2', 'pino@9', 'prom-client@14'],
        [
          ['main.ts', EMBEDDED],
          ['handed-over.js', HANDED_OVER],
        ],
      );
      await expectMainJob(join(cwd, 'out/main.js'), [], node24);
      await expectMainJob(join(cwd, 'handed-over.js'), [], node24);
      await expectMainJob(join(cwd, 'node_modules/.bin/kube-ccm'), ['--cloud-provider=fake'], node24);
    },
  );

  describe('the package that kube-ccm init writes', () => {
    let cwd: string;
    const shell = (script: string) => run('sh', ['-c', script], { cwd, timeoutMs: TIMEOUT_MS });

    beforeAll(async () => {
      const installed = await packedProject();
      await run(join(installed, 'node_modules/.bin/kube-ccm'), ['init', 'acme'], { cwd: scratch.path });
      cwd = join(scratch.path, 'acme');
      await npm(cwd, 'install');
    });

    it('passes its tests untouched', async () => {
      const output = await npm(cwd, 'test');
      expect(output).toMatch(/the backends follow updates.*pass \d\d\n. fail 0/s);
    });

    it('serves a Service and its Nodes under npm run dev, and leaves nothing after Ctrl-C', async () => {
      const dev = startProcess('npm', ['run', 'dev'], { cwd });
      onTestFinished(async () => void (await dev.stop('SIGKILL')));
      const [, kubeconfig, program] = await dev.waitForOutput(
        /^export KUBECONFIG=(.+)\nalias kubectl=(.+)\n/m,
        TIMEOUT_MS,
      );
      const kubectl = (...args: string[]) =>
        run(program!, [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(cwd, '.kube')}`, ...args]);
      await kubectl('create', 'service', 'loadbalancer', 'web', '--tcp=80:8080');
      await kubectl('wait', '--for=condition=LoadBalancerReady', 'service/web');
      expect(await kubectl('get', 'service/web')).toContain('192.0.2.');
      await kubectl('wait', '--for=condition=NetworkUnavailable=false', 'node/node-1');
      expect(await kubectl('get', 'node/node-1', '--output=jsonpath={.spec.providerID}')).toBe('acme://1');
      // As a terminal does: to the whole group.
      process.kill(-dev.pid, 'SIGINT');
      await dev.exited;
      await waitFor(() => !existsSync(kubeconfig!));
    });

    it('runs as one file, bundled by the recipe in the docs, and checks its token at the start', async () => {
      const [recipe] = /(?<=^npx )esbuild .*?(?=```)/ms.exec(readPage('docs/providers.md'))!;
      await shell(fromRoot('node_modules/.bin/') + recipe);
      const bundle = join(scratch.path, 'main.mjs');
      renameSync(join(cwd, 'bundle/main.mjs'), bundle);
      // A bundle holds all that a binary could ever load, and the control plane is not among it.
      expect(readFileSync(bundle, 'utf8').includes('--service-account-signing-key-file')).toBe(false);
      const mock = await startMockCloud();
      onTestFinished(() => void mock.close());
      const tokenFile = join(scratch.path, 'token');
      const flags = [
        `--cloud-url=${mock.url}`,
        `--cloud-token-file=${tokenFile}`,
        '--cluster-cidr=10.244.0.0/16',
        '--logging-format=json',
      ];

      writeFileSync(tokenFile, 'wrong');
      const refused = startManager(bundle, [...flags, `--kubeconfig=${plane.kubeconfig}`]);
      expect([(await refused.exited).code, refused.output()]).toEqual([
        1,
        expect.stringContaining('answered 401'),
      ]);
      writeFileSync(tokenFile, `${mock.token}\n`);
      await expectMainJob(bundle, flags);
    });

    it('builds by the step of its Dockerfile', async () => {
      const dockerfile = readFileSync(join(cwd, 'Dockerfile'), 'utf8');
      await shell(/(?<=^RUN )npm run build.*/m.exec(dockerfile)![0]);
      const [, entry] = JSON.parse(/^ENTRYPOINT (.*)/m.exec(dockerfile)![1]!);
      expect(await run(process.execPath, [entry, '--help'], { cwd })).toMatch(/^Usage: acme .*--cloud-url/s);
      expect(dockerfile).toMatch(/^USER [1-9]/m);
    });
  });
});
