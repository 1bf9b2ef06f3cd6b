import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { beforeAll, describe, expect, it } from 'vitest';
import { findProgram, lacksControlPlane } from '../../support/binaries.js';
import { fromRoot, httpsGet, startManager } from '../../support/managers.js';
import { lacks } from '../../support/prerequisite.js';
import { freePort, run, waitFor } from '../../support/processes.js';
import { startHttpProxy } from '../../support/proxies.js';
import { useCluster } from '../../support/use-cluster.js';
import { node, NODES } from '../../upstream/objects.js';

const read = (path: string) => readFileSync(fromRoot(path), 'utf8');
const panels = JSON.parse(read('examples/monitoring/dashboard.json')).panels;
const dashboardQueries: string[] = panels.flatMap(({ targets }: any) => targets.map(({ expr }: any) => expr));
const alertQueries: string[] = (load(read('examples/monitoring/alerts.yaml')) as any).groups[0].rules.map(
  ({ expr }: any) => expr,
);
const hasNoPromtool = lacks(findProgram('promtool'), 'promtool', 'install the package prometheus');

it.skipIf(hasNoPromtool)(
  'has alert rules that pass their tests, and dashboard queries that parse',
  async () => {
    expect(
      await run('promtool', ['test', 'rules', fromRoot('examples/monitoring/alerts.test.yaml')]),
    ).toContain('SUCCESS');
    const rules = dashboardQueries.map((expr, index) => ({ record: `query_${index}`, expr }));
    const check = 'cat > "$0"; promtool check rules "$0"; status=$?; rm "$0"; exit $status';
    const output = await run('sh', ['-c', `sh -c '${check}' "$(mktemp)"`], {
      input: JSON.stringify({ groups: [{ name: 'all', rules }] }),
    });
    expect(output).toContain(`${rules.length} rules found`);
  },
);

describe.skipIf(await lacksControlPlane())('the shipped deployment', () => {
  const { plane, cluster, serve, holder } = useCluster();
  const tokens = { manager: '', scraper: '', nobody: '' };

  beforeAll(async () => {
    await plane.kubectl(['apply', '--validate=strict', '-k', fromRoot('examples/deploy')]);
    await plane.kubectl([
      'create',
      'clusterrolebinding',
      'scraper',
      '--clusterrole=kube-ccm-metrics-reader',
      '--serviceaccount=default:scraper',
    ]);
    tokens.manager = await plane.serviceAccountToken('kube-system', 'kube-ccm');
    tokens.scraper = await plane.serviceAccountToken('default', 'scraper');
    tokens.nobody = await plane.serviceAccountToken('default', 'nobody');
  });

  async function start(...flags: string[]) {
    const port = await freePort();
    const kubeconfig = plane.writeKubeconfig({ token: tokens.manager });
    const manager = startManager(fromRoot('test/support/deploy/manager.js'), [
      '--cluster-cidr=10.244.0.0/16',
      `--kubeconfig=${kubeconfig}`,
      `--secure-port=${port}`,
      ...flags,
    ]);
    await manager.waitForOutput(/Serving probes/);
    const status = async (path: string, options?: object) => (await httpsGet(port, path, options)).status;
    return { manager, port, status };
  }

  it('runs the whole lifecycle and a hand-over under its role, with no complaint', async () => {
    const addNode = (name: string) =>
      cluster.create(NODES, { ...node(name, '10.0.0.9'), spec: { providerID: `test://${name}` } });
    await addNode('a');
    const first = await start('--v=4');
    await serve('web');
    const second = await start('--v=4');
    await second.manager.waitForOutput(/Standing by/);
    await addNode('b');
    await first.manager.waitForOutput(/Updated load balancer/);
    await first.manager.stop();
    await plane.kubectl(['delete', 'service/web']);
    await second.manager.stop();
    expect(await holder()).toBe('');
    expect(first.manager.output() + second.manager.output()).not.toMatch(/WARN|ERROR|missing the right/);
  });

  it('opens the probes to all, and the metrics to those who have the right', async () => {
    const { status } = await start();
    await serve('web');
    expect(
      await Promise.all(['/healthz', '/livez', '/readyz', '/other'].map((path) => status(path))),
    ).toEqual([200, 200, 200, 404]);
    const callers = [undefined, 'made-up', tokens.nobody, tokens.scraper];
    expect(await Promise.all(callers.map((token) => status('/metrics', { token })))).toEqual([
      403, 401, 403, 200,
    ]);
  });

  it('is live but not ready while the API server is down, and keeps the metrics closed', async () => {
    const proxy = await startHttpProxy(plane);
    proxy.intercept = (_, response) => response.writeHead(503).end();
    const { status, manager } = await start(`--master=${proxy.url}`);
    expect([
      await status('/livez'),
      await status('/readyz'),
      await status('/metrics', { token: tokens.scraper }),
    ]).toEqual([200, 500, 401]);
    proxy.intercept = () => false;
    await waitFor(async () => (await status('/readyz')) === 200);
    expect(await status('/metrics', { token: tokens.scraper })).toBe(200);
    expect(manager.output()).not.toContain(tokens.scraper);
  });

  it('serves a given certificate, follows its renewal, and accepts client certificates', async () => {
    const file = (name: string) => join(plane.directory, name);
    const issue = (host: string) => {
      const { cert, key } = plane.authority.issue(host, { hosts: [host] });
      writeFileSync(file('tls.key'), key);
      writeFileSync(file('tls.crt'), cert);
    };
    issue('old.test');
    const { status } = await start(
      `--tls-cert-file=${file('tls.crt')}`,
      `--tls-private-key-file=${file('tls.key')}`,
      `--client-ca-file=${file('ca.crt')}`,
    );
    const ca = plane.authority.cert;
    expect(await status('/healthz', { ca, servername: 'old.test' })).toBe(200);
    expect(await status('/metrics', plane.authority.issue('admin', { groups: ['system:masters'] }))).toBe(
      200,
    );
    expect(await status('/metrics', plane.authority.issue('nobody'))).toBe(403);
    issue('new.test');
    expect(await waitFor(() => status('/healthz', { ca, servername: 'new.test' }))).toBe(200);
  });

  it('exports what the dashboard, the alerts and the docs name, and no Service name', async () => {
    const { port } = await start('--authorization-always-allow-paths=/metrics');
    await serve('my-service');
    const { body } = await httpsGet(port, '/metrics');
    const types = [...body.matchAll(/^# TYPE (\S+) (\S+)/gm)];
    const series = types.flatMap(([, name, type]) =>
      type === 'histogram' ? ['bucket', 'count', 'sum'].map((part) => `${name}_${part}`) : name,
    );
    const queried = [...dashboardQueries, ...alertQueries].flatMap(
      (query) => query.match(/\w+(?=\{)/g) ?? expect.unreachable(query),
    );
    expect(series).toEqual(expect.arrayContaining([...new Set(queried)]));
    const documented = read('docs/metrics.md').match(/(?<=^\| `)\w+/gm);
    expect(documented!.sort()).toEqual(types.map(([, name]) => name).sort());
    expect(body).toContain('leader_election_master_status{name="cloud-controller-manager"} 1');
    expect(body).toContain('\nload_balancer_sync_count 1\n');
    expect(body).not.toContain('my-service');
  });
});
