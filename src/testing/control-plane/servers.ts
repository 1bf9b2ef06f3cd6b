import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type ControlPlaneBinaries, controlPlaneBinaries } from './binaries.js';
import { type Authority, createAuthority, newPrivateKey } from './certificates.js';
import {
  freePort,
  run,
  type RunningProcess,
  startProcess,
  temporaryDirectory,
  waitFor,
} from './processes.js';
import { rawClient, type RawRequest } from './raw-client.js';

export interface ServerOptions {
  /** Come after the standard flags, so they win. */
  readonly apiServerFlags?: readonly string[];
  /** An IPv4 address. Default 127.0.0.1. */
  readonly bindAddress?: string;
  /** Goes before etcd, the API server and kubectl, as in `['ip', 'netns', 'exec', name]`. Needs `lo` up. */
  readonly commandPrefix?: readonly string[];
  /** For another version. */
  readonly binaries?: Partial<ControlPlaneBinaries>;
}

/** All that this project's own tests do to a control plane. Users get the smaller `ControlPlane`. */
export interface Servers {
  readonly url: string;
  readonly port: number;
  /** Path of the administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly adminToken: string;
  /** Signs the server's certificate, and client certificates that the server accepts. */
  readonly authority: Authority;
  /** For any files of the test. Removed by stop(). */
  readonly directory: string;
  readonly binaries: ControlPlaneBinaries;
  /** As the administrator, on kept connections. Works from outside the namespace of `commandPrefix` too. */
  readonly request: RawRequest;
  /** As the administrator. Gives stdout; rejects with the output on failure. */
  kubectl(args: readonly string[], options?: { input?: string }): Promise<string>;
  /** Gives the path of a new kubeconfig. Both arguments are in its own spelling: `{ tokenFile }`, `{ server }`. */
  writeKubeconfig(user: object, cluster?: object): string;
  /** The API server's process, for its pid and log. */
  apiServer(): RunningProcess;
  /** Kills the API server. etcd keeps the data. */
  stopApiServer(): Promise<void>;
  /** On the same port. Resolves when it is ready. */
  startApiServer(): Promise<void>;
  /** etcd's data directory. Copy or replace it only while etcd is stopped. */
  readonly etcdDirectory: string;
  /** Kills etcd. The API server runs on, with its caches. */
  stopEtcd(): Promise<void>;
  /** On the same ports. Resolves when it serves clients. */
  startEtcd(): Promise<void>;
  stop(): Promise<void>;
}

// A Unix socket crosses network namespaces.
const RELAY = `
  const [path, host, port] = process.argv.slice(1);
  net.createServer((near) => stream.pipeline(near, net.connect({ host, port, noDelay: true }), near, () => {}))
    .listen(path);`;

/** A throw-away etcd and kube-apiserver with RBAC on. No controller, scheduler or kubelet runs. */
export async function startServers(options: ServerOptions = {}): Promise<Servers> {
  const { bindAddress = '127.0.0.1', commandPrefix = [], apiServerFlags = [] } = options;
  const found = await controlPlaneBinaries().catch((cause: Error) => {
    const advice = 'put them on PATH, set KUBEBUILDER_ASSETS to their directory, or install micromamba';
    throw new Error(`cannot get etcd, kube-apiserver and kubectl (${cause.message}); ${advice}`, { cause });
  });
  const binaries = { ...found, ...options.binaries };
  const scratch = temporaryDirectory('cluster');
  const write = (name: string, text: string): string => {
    writeFileSync(join(scratch.path, name), text, { mode: 0o600 });
    return join(scratch.path, name);
  };
  const prefixed = (...words: string[]): [string, string[]] => {
    const [command = '', ...args] = [...commandPrefix, ...words];
    return [command, args];
  };

  const port = await freePort();
  const url = `https://${bindAddress}:${port}`;
  const adminToken = randomUUID();
  const authority = createAuthority();
  const serving = authority.issue('kube-apiserver', {
    hosts: ['localhost', '127.0.0.1', '10.96.0.1', bindAddress],
  });
  const signingKey = write('service-accounts.key', newPrivateKey());
  const etcdDirectory = join(scratch.path, 'etcd');
  const etcdUrl = `http://127.0.0.1:${await freePort()}`;
  const peerUrl = `http://127.0.0.1:${await freePort()}`;

  const etcdFlags = [
    `--data-dir=${etcdDirectory}`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    '--unsafe-no-fsync',
  ];
  const serverFlags = [
    `--etcd-servers=${etcdUrl}`,
    `--bind-address=${bindAddress}`,
    `--advertise-address=${bindAddress}`,
    `--secure-port=${port}`,
    `--tls-cert-file=${write('server.crt', serving.cert)}`,
    `--tls-private-key-file=${write('server.key', serving.key)}`,
    `--client-ca-file=${write('ca.crt', authority.cert)}`,
    `--token-auth-file=${write('tokens.csv', `${adminToken},admin,admin,system:masters\n`)}`,
    '--authorization-mode=RBAC',
    '--endpoint-reconciler-type=none',
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-cluster-ip-range=10.96.0.0/16',
    ...apiServerFlags,
  ];

  const spawnEtcd = (): RunningProcess => startProcess(...prefixed(binaries.etcd, ...etcdFlags));
  let etcd = spawnEtcd();
  const socketPath = join(scratch.path, 'relay.sock');
  const relay =
    commandPrefix.length > 0
      ? startProcess(...prefixed(process.execPath, '-e', RELAY, socketPath, bindAddress, String(port)))
      : undefined;
  const { request, dropConnections } = rawClient(url, adminToken, {
    ca: authority.cert,
    ...(relay && { socketPath }),
  });
  let apiServer: RunningProcess;

  async function startApiServer(): Promise<void> {
    apiServer = startProcess(...prefixed(binaries.apiServer, ...serverFlags));
    const dead = (): RunningProcess | undefined => [etcd, apiServer].find((child) => !child.isRunning());
    const isReady = async (): Promise<unknown> =>
      (await request('GET', '/readyz')) && request('GET', '/api/v1/namespaces/default');
    await waitFor(() => dead() ?? isReady(), { what: 'the API server', timeoutMs: 120_000, intervalMs: 100 });
    if (dead()) throw new Error(`the control plane did not start:\n${dead()?.output().slice(-4000)}`);
  }

  async function stop(): Promise<void> {
    dropConnections();
    await Promise.all([apiServer, etcd, relay].map(async (child) => child?.stop('SIGKILL')));
    scratch.remove();
  }

  let kubeconfigs = 0;
  function writeKubeconfig(user: object, overrides: object = {}): string {
    const cluster = { server: url, 'certificate-authority-data': btoa(authority.cert), ...overrides };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'throw-away', cluster }],
      users: [{ name: 'throw-away', user }],
      contexts: [{ name: 'throw-away', context: { cluster: 'throw-away', user: 'throw-away' } }],
      'current-context': 'throw-away',
    };
    return write(`kubeconfig${kubeconfigs++ || ''}`, JSON.stringify(config, null, 2));
  }

  await startApiServer().catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  const kubeconfig = writeKubeconfig({ token: adminToken });
  const kubectlFlags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(scratch.path, 'kubectl')}`];

  return {
    url,
    port,
    kubeconfig,
    adminToken,
    authority,
    directory: scratch.path,
    binaries,
    request,
    kubectl: (args, runOptions) => run(...prefixed(binaries.kubectl, ...kubectlFlags, ...args), runOptions),
    writeKubeconfig,
    apiServer: () => apiServer,
    async stopApiServer() {
      await apiServer.stop('SIGKILL');
      dropConnections();
    },
    startApiServer,
    etcdDirectory,
    stopEtcd: async () => void (await etcd.stop('SIGKILL')),
    async startEtcd() {
      etcd = spawnEtcd();
      await etcd.waitForOutput(/ready to serve client requests/, 120_000);
    },
    stop,
  };
}
