import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { condaProgram, lacksControlPlane } from '../support/binaries.js';
import { fromRoot, startManager } from '../support/managers.js';
import { codeBlocks } from '../support/markdown.js';
import { lacks } from '../support/prerequisite.js';
import { run, temporaryDirectory, tryRun } from '../support/processes.js';
import { useCluster } from '../support/use-cluster.js';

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

describe.skipIf(hasNoControlPlane)('installed outside the checkout', { timeout: TIMEOUT_MS }, () => {
  const { plane, cluster } = useCluster();
  let scratch: ReturnType<typeof temporaryDirectory>;
  let archive: string;
  const npm = (cwd: string, ...args: string[]) =>
    run('npm', [...args, '--no-audit', '--no-fund', '--prefer-offline'], { cwd, timeoutMs: TIMEOUT_MS });

  beforeAll(async () => {
    scratch = temporaryDirectory('package');
    archive = join(
      scratch.path,
      (await npm(fromRoot(''), 'pack', '--pack-destination', scratch.path)).trim().split('\n').at(-1)!,
    );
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

  it('from npm pack: compiles the docs and the examples, and runs the tutorial', async () => {
    const examples = ['tcp-proxy', 'ecmp'].flatMap((name) =>
      ['provider.ts', 'main.ts'].map((file): [string, string] => [
        `${name}/${file}`,
        readFileSync(fromRoot(`examples/${name}/${file}`), 'utf8'),
      ]),
    );
    const cwd = await project('packed', [archive, 'zod'], [...codeBlocks(), ...examples]);
    expect(
      await run(
        process.execPath,
        ['--test', '--test-reporter=tap', 'out/provider.test.js', 'out/harness.test.js'],
        { cwd },
      ),
    ).toMatch(/# pass 15\n# fail 0/);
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
        [['main.ts', EMBEDDED]],
      );
      await expectMainJob(join(cwd, 'out/main.js'), [], node24);
      await expectMainJob(join(cwd, 'node_modules/.bin/kube-ccm'), ['--cloud-provider=fake'], node24);
    },
  );

  it('builds and tests the REST cloud example by the steps of its Dockerfile', async () => {
    const cwd = join(scratch.path, 'rest-cloud');
    cpSync(fromRoot('examples/rest-cloud'), cwd, {
      recursive: true,
      filter: (path) => !/rest-cloud\/(node_modules|dist|package-lock)/.test(path),
    });
    cpSync(archive, join(cwd, archive.split('/').at(-1)!));
    const dockerfile = readFileSync(join(cwd, 'Dockerfile'), 'utf8');
    const [install, build] = dockerfile.match(/(?<=^RUN ).*/gm)!;
    await run('sh', ['-c', install!], { cwd, timeoutMs: TIMEOUT_MS });
    expect(await npm(cwd, 'test')).toMatch(/pass 22\n. fail 0/);
    await run('sh', ['-c', build!], { cwd, timeoutMs: TIMEOUT_MS });
    const [, entry] = JSON.parse(/^ENTRYPOINT (.*)/m.exec(dockerfile)![1]!);
    expect(await run(process.execPath, [entry, '--help'], { cwd })).toContain('--cloud-url');
    expect(dockerfile).toMatch(/^USER [1-9]/m);
  });
});
