import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { lacksHaproxy } from '../../support/haproxy/prerequisite.js';
import { stateDirectory } from '../../support/haproxy/state-directory.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { COMMAND, fromRoot, startManager } from '../../support/managers.js';
import { lacks } from '../../support/prerequisite.js';
import { freePort, startProcess, tryRun, waitFor } from '../../support/processes.js';
import { startHttpProxy } from '../../support/proxies.js';
import { useCluster } from '../../support/use-cluster.js';
import {
  AUTOSCALER_TAINT,
  EXCLUDE_LABEL,
  node,
  NODES,
  service,
  SERVICES,
  SHARED_FINALIZER,
} from '../../upstream/objects.js';

const env = { KUBECONFIG: undefined, KUBERNETES_SERVICE_HOST: undefined };
const command = (...flags: string[]) => tryRun(process.execPath, [COMMAND, ...flags], { env });
const canMount =
  (await tryRun('unshare', ['--mount', 'mount', '-t', 'tmpfs', 'none', '/var/run'])).code === 0;

it('prints its help and its version', async () => {
  expect(await command('--help')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('--concurrent-service-syncs int (default 16)'),
  });
  expect(await command('--version')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^kube-ccm \d+\.\d+\.\d+\n$/),
  });
});

it.each([
  ['--cloud-provider=gce', '--cloud-provider: "gce" is unknown'],
  ['--leader-elcet', 'the nearest known flag is --leader-elect'],
  [
    '--leader-elect-renew-deadline=1m',
    '--leader-elect-renew-deadline: must be less than --leader-elect-lease-duration',
  ],
  ['--cloud-config=/no/such/file', '--cloud-config /no/such/file: there is no such file'],
  ['--cloud-config=/dev/zero', 'larger than 1 MiB'],
  ['--kubeconfig=/dev/null', '--kubeconfig /dev/null: it sets no current-context'],
  ['--leader-migration-config=x', 'needs --enable-leader-migration'],
  ['--v=2', 'a kubeconfig is needed'],
])('exits with one line for %s', async (flag, complaint) => {
  const { code, output } = await command('--cloud-provider=fake', flag);
  expect(output).toMatch(/^kube-ccm: .*\n$/);
  expect([code, output]).toEqual([1, expect.stringContaining(complaint)]);
});

describe.skipIf(await lacksControlPlane())('the kube-ccm command on a real API server', () => {
  const { plane, cluster, serve } = useCluster();
  const start = (...flags: string[]) =>
    startManager(COMMAND, ['--cloud-provider=fake', `--kubeconfig=${plane.kubeconfig}`, ...flags]);

  it("does the main job with a Go manager's flags, and stops cleanly", async () => {
    writeFileSync(join(plane.directory, 'fake.yaml'), '\ufeffipMode: proxy\r\n');
    const goFlags = [
      '--configure-cloud-routes=false',
      '--cluster-cidr',
      '10.0.0.0/8',
      '-v=2',
      '--logging-format=json',
    ];
    const manager = start(`--cloud-config=${join(plane.directory, 'fake.yaml')}`, ...goFlags);
    await plane.kubectl(['create', 'service', 'loadbalancer', 'web', '--tcp=80:80']);
    await plane.kubectl(['wait', '--for=condition=LoadBalancerReady', 'service/web']);
    expect(await cluster.ingress('web')).toEqual([{ ip: '198.18.0.1', ipMode: 'Proxy' }]);
    await waitFor(async () =>
      /EnsuredLoadBalancer .* service-controller/.test(await plane.kubectl(['describe', 'service/web'])),
    );
    await plane.kubectl(['delete', 'service/web']);
    expect(await manager.stop()).toMatchObject({ code: 0 });
    const lines = manager
      .stderr()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines.filter(({ level }) => level > 30)).toMatchObject([
      { msg: expect.stringMatching(/: --configure-cloud-routes --cluster-cidr$/) },
    ]);
  });

  it.skipIf(lacksHaproxy)('runs HAProxy from the smallest configuration, with no privilege', async () => {
    const directory = stateDirectory();
    onTestFinished(directory.remove);
    writeFileSync(
      directory.file('haproxy.yaml'),
      `addressPools: [127.0.77.0/28]\nstateDirectory: ${directory.path}\n`,
    );
    const flags = [
      '--cloud-provider=haproxy',
      `--cloud-config=${directory.file('haproxy.yaml')}`,
      `--kubeconfig=${plane.kubeconfig}`,
      '--secure-port=0',
    ];
    const withoutPrivilege = process.getuid!() === 0 ? ['setpriv', '--bounding-set=-all'] : [];
    const manager = startProcess('env', [...withoutPrivilege, process.execPath, COMMAND, ...flags]);
    onTestFinished(async () => void (await manager.stop()));
    expect(await serve('web', { ports: [{ port: await freePort('0.0.0.0') }] })).toEqual([
      { ip: '127.0.77.1', ipMode: 'Proxy' },
    ]);
    expect(readFileSync(`/proc/${directory.pid()}/status`, 'utf8')).toMatch(/^CapEff:\s+0+$/m);
  });

  it('claims classes by flag', async () => {
    start('--load-balancer-class=example.com/a,example.com/b', '--claim-unclassed=false');
    await cluster.create(SERVICES, service('unclassed'));
    await serve('classed', { loadBalancerClass: 'example.com/b' });
    expect((await cluster.find(`${SERVICES}/unclassed`)).metadata.finalizers).toBeUndefined();
  });

  it("applies an author's nodePredicates beside the one of a flag", async () => {
    const program = join(plane.directory, 'picky.mjs');
    writeFileSync(
      program,
      `import { runCloudControllerManager } from ${JSON.stringify(fromRoot('dist/cli/index.js'))};
      import { FakeCloudProvider } from ${JSON.stringify(fromRoot('dist/testing/index.js'))};
      await runCloudControllerManager({
        name: 'picky', createProvider: () => new FakeCloudProvider(), nodePredicates: [({ labels }) => labels.edge === 'yes'] });`,
    );
    const edge = { edge: 'yes' };
    await cluster.create(NODES, node('edge', '10.0.0.1', edge));
    await cluster.create(NODES, node('inner', '10.0.0.2'));
    await cluster.create(NODES, { ...node('unready', '10.0.0.3', edge), status: {} });
    const flags = [
      `--kubeconfig=${plane.kubeconfig}`,
      '--exclude-not-ready-nodes',
      '--dry-run',
      '--output=json',
    ];
    const { stdout } = await tryRun(process.execPath, [program, ...flags]);
    expect(JSON.parse(stdout).nodes.included).toEqual(['edge']);
  });

  it('writes as the service-controller account when asked to', async () => {
    await plane.grant('manager', [
      { apiGroups: [''], resources: ['services', 'nodes'], verbs: ['list', 'watch'] },
      { apiGroups: [''], resources: ['serviceaccounts', 'serviceaccounts/token'], verbs: ['create'] },
    ]);
    start(
      `--kubeconfig=${plane.userKubeconfig('manager')}`,
      '--use-service-account-credentials',
      '--leader-elect=false',
    );
    expect(await serve('web')).toHaveLength(1);
  });

  it.skipIf(lacks(canMount, 'mount namespaces', 'run as root on Linux'))(
    "uses a pod's service account",
    async () => {
      const account = join(plane.directory, 'run/secrets/kubernetes.io/serviceaccount');
      mkdirSync(account, { recursive: true });
      writeFileSync(join(account, 'token'), plane.adminToken);
      writeFileSync(join(account, 'ca.crt'), plane.authority.cert);
      const inPod = [
        '--mount',
        'sh',
        '-c',
        'mount --bind "$0" /var/run && exec "$@"',
        join(plane.directory, 'run'),
      ];
      const manager = startProcess(
        'unshare',
        [...inPod, process.execPath, COMMAND, '--cloud-provider=fake', '--secure-port=0'],
        {
          env: { ...env, KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: String(plane.port) },
        },
      );
      onTestFinished(async () => void (await manager.stop()));
      expect(await serve('web')).toHaveLength(1);
    },
  );

  it('only lists in a dry run, and prints what it would do', async () => {
    await cluster.create(NODES, node('a', '10.0.0.1'));
    await cluster.create(NODES, node('b', '10.0.0.2', { [EXCLUDE_LABEL]: '' }));
    await cluster.create(NODES, { ...node('c', '10.0.0.3'), spec: { taints: [AUTOSCALER_TAINT] } });
    await cluster.create(SERVICES, service('new'));
    await cluster.create(SERVICES, service('old', { type: 'NodePort' }, { finalizers: [SHARED_FINALIZER] }));
    const proxy = await startHttpProxy(plane);
    const dryRun = (...flags: string[]) =>
      command('--cloud-provider=fake', `--master=${proxy.url}`, '--dry-run', ...flags);
    expect((await dryRun()).output).toBe(
      [
        'SERVICE      ACTION  DETAILS',
        'default/new  create  it has no address yet; the provider cannot say what it would change',
        `                     - add the finalizer ${SHARED_FINALIZER}`,
        'default/old  delete  its type is now NodePort',
        '',
        'Nodes: 1 in use, 2 left out.',
        '',
        'LEFT OUT  WHY',
        `b         it has the label ${EXCLUDE_LABEL}`,
        `c         it has the taint ${AUTOSCALER_TAINT.key}\n`,
      ].join('\n'),
    );
    expect(JSON.parse((await dryRun('--output=json')).stdout)).toMatchObject({
      services: [
        { name: 'new', action: 'create' },
        { name: 'old', action: 'delete' },
      ],
      nodes: { included: ['a'] },
    });
    expect(proxy.requests.map(({ method, url }) => `${method} ${url}`)).toEqual(
      Array(4).fill(expect.stringMatching(/^GET \/api\/v1\/(nodes|services)\?limit/)),
    );
  });
});
