import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { VERSION } from '../../src/util/version.js';
import { findProgram } from '../support/binaries.js';
import { cached, INSTALL_TIMEOUT_MS, report } from '../../src/testing/control-plane/download-cache.js';
import { run, type RunningProcess, startProcess, temporaryDirectory } from '../support/processes.js';
import type { Cluster } from './cluster.js';
import type { RecordingCloud } from './recording-cloud.js';
import { until } from './until.js';

const HERE = fileURLToPath(new URL('.', import.meta.url));
const ROOT = join(HERE, '../..');

export interface Contender {
  readonly name: 'Go' | 'kube-ccm' | 'floor';
  readonly version: string;
  readonly command: readonly [program: string, ...args: string[]];
}

/** Gives a Go program, built once for each state of its sources, into the cache outside the checkout. */
export async function buildGo(name: string, sources: string, main: string): Promise<string> {
  const hash = createHash('sha256');
  for (const file of readdirSync(sources).filter((entry) => /\.go$|^go\.(mod|sum)$/.test(entry))) {
    hash.update(readFileSync(join(sources, file)));
  }
  const directory = await cached(`${name}-${hash.digest('hex').slice(0, 16)}`, {}, async (target) => {
    const go = findProgram('go');
    if (!go) throw new Error(`${name} cannot be built: install Go 1.26 or later, and put it on PATH`);
    report({}, `Building ${name} into ${target}; the first build takes some minutes`);
    mkdirSync(target);
    await run(go, ['build', '-o', join(target, 'peer'), main], {
      cwd: sources,
      timeoutMs: INSTALL_TIMEOUT_MS,
    });
  });
  return join(directory, 'peer');
}

export async function buildGoPeer(): Promise<Contender> {
  const version = /k8s\.io\/cloud-provider (\S+)/.exec(readFileSync(join(HERE, 'go.mod'), 'utf8'))![1]!;
  return { name: 'Go', version, command: [await buildGo('go-peer', HERE, '.')] };
}

/** Bundles a program from the source, as the images do. The file lasts as long as this process. */
export async function bundle(entry: string): Promise<string> {
  const { path } = temporaryDirectory('bundle');
  const outfile = join(path, 'main.mjs');
  symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'));
  await build({
    entryPoints: [join(ROOT, entry)],
    tsconfig: join(ROOT, 'tsconfig.json'),
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    external: ['@kubernetes/client-node'],
    banner: {
      js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
    },
  });
  return outfile;
}

export async function buildTwin(): Promise<Contender> {
  const command = [process.execPath, await bundle('test/upstream/twin.js')] as const;
  return { name: 'kube-ccm', version: VERSION, command };
}

export function withNodeFlags(twin: Contender, flags: readonly string[]): Contender {
  const [node, ...args] = twin.command;
  return { ...twin, command: [node, ...flags, ...args] };
}

export const withProbe = (twin: Contender) =>
  withNodeFlags(twin, ['--expose-gc', `--import=${new URL('probe.js', import.meta.url)}`]);

/** Asks a replica that was started `withProbe`. The heap is measured after a full collection. */
export async function readProbe(
  replica: RunningProcess,
): Promise<{ loopP99Ms: number; loopMaxMs: number; heapBytes: number }> {
  const from = replica.stdout().length;
  replica.signal('SIGUSR2');
  const [, json] = await until('the probe answers', () =>
    /^probe (.*)\n/m.exec(replica.stdout().slice(from)),
  );
  return JSON.parse(json!);
}

interface ReplicaOptions {
  readonly cluster: Cluster;
  readonly cloud: RecordingCloud;
  readonly flags: readonly string[];
  /** What its calls give as `by`. */
  readonly name?: string;
  /** Run the node and route controllers too. The flags must then give --cluster-cidr. */
  readonly allControllers?: boolean;
  /** For probes and metrics. Default none. */
  readonly port?: number;
  readonly onOutput?: (text: string) => void;
}

export function startReplica(contender: Contender, options: ReplicaOptions): RunningProcess {
  const { cluster, cloud, flags, name = contender.name, port = 0, onOutput } = options;
  const [program, ...args] = contender.command;
  const common = [
    `--kubeconfig=${cluster.plane.kubeconfig}`,
    '--bind-address=127.0.0.1',
    `--secure-port=${port}`,
  ];
  return startProcess(program, [...args, ...common, ...flags], {
    // A runtime tuned through the caller's environment would not be the one that users get.
    env: {
      CLOUD_URL: cloud.url,
      REPLICA: name,
      ALL_CONTROLLERS: options.allControllers ? '1' : undefined,
      NODE_OPTIONS: undefined,
      NODE_EXTRA_CA_CERTS: undefined,
      GOGC: undefined,
      GOMAXPROCS: undefined,
      GOMEMLIMIT: undefined,
    },
    onOutput,
  });
}
