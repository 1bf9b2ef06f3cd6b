import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { describe, expect, it } from 'vitest';
import { CHART, hasNoHelm, helm, install, readSecret } from '../../support/deploy/helm.js';
import { hasNoScheduler, useWorkloads } from '../../support/deploy/workloads.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { fromRoot } from '../../support/managers.js';
import { waitFor } from '../../support/processes.js';
import { useCluster } from '../../support/use-cluster.js';

const read = (path: string) => readFileSync(fromRoot(path), 'utf8');
const image = (tag: string) => ({ image: { repository: 'example.com/manager', tag } });

describe.skipIf(hasNoHelm)('the chart', () => {
  it.each(['deployment.yaml', 'rbac.yaml'])('is the source of examples/deploy/%s', async (file) => {
    const rendered = await helm(
      ['template', 'kube-ccm', CHART, '--namespace=kube-system', `--show-only=templates/${file}`],
      load(read('examples/deploy/values.yaml')) as object,
    );
    const heading = '# Rendered from ../chart with values.yaml. To renew it: npx vitest run chart.test -u\n';
    const tidy = rendered.replace(/^(# Source: .*)?\n/gm, '');
    await expect(heading + tidy).toMatchFileSnapshot(fromRoot(`examples/deploy/${file}`));
  });

  it('allows a slow start, and changes only the fields of a probe that the values give', async () => {
    const deployment: any = load(
      await helm(['template', CHART, '--show-only=templates/deployment.yaml'], {
        ...image('1'),
        livenessProbe: { failureThreshold: 9 },
        disruptionBudget: { enabled: false },
      }),
    );
    const [{ startupProbe, livenessProbe }] = deployment.spec.template.spec.containers;
    expect(startupProbe.periodSeconds * startupProbe.failureThreshold).toBe(600);
    expect(livenessProbe).toEqual({ httpGet: startupProbe.httpGet, timeoutSeconds: 5, failureThreshold: 9 });
  });

  it.each([
    [{ image: { repository: '' } }, 'image.repository is required'],
    [{ controllers: { route: true } }, 'controllers.route needs clusterCIDR'],
    [{ controllers: { routes: true } }, /controllers.*routes/],
    [{ args: ['--enable-leader-migration=true'] }, 'use the value leaderMigration.enabled'],
    [{ leaderMigration: { config: { leaderName: 'a' } } }, 'needs leaderMigration.enabled'],
    [{ monitoring: { alerts: 'alerts.yaml' } }, /monitoring.alerts .* --set-file/],
    [{ monitoring: { dashboard: 'dashboard.json' } }, /monitoring.dashboard .* --set-file/],
  ])('refuses %j', async (values, message) => {
    await expect(helm(['template', CHART], { ...image('1'), ...values })).rejects.toThrow(message);
  });
});

describe.skipIf(hasNoHelm || hasNoScheduler || (await lacksControlPlane()))('with the real scheduler', () => {
  const { plane, cluster } = useCluster();
  const { addNode, untilPodsAre } = useWorkloads(plane);

  it('starts the manifests on the one tainted Node of a new cluster, and rolls one replica there', async () => {
    await addNode('a');
    await plane.kubectl(['apply', '-k', fromRoot('examples/deploy')]);
    await untilPodsAre('1.0.0 Pending', '1.0.0 Running');
    const deployment = ['--namespace=kube-system', 'deployment/kube-ccm'];
    await plane.kubectl(['scale', ...deployment, '--replicas=1']);
    await untilPodsAre('1.0.0 Running');
    await plane.kubectl(['set', 'image', ...deployment, 'manager=rest-cloud-ccm:2']);
    await untilPodsAre('2 Running');
    await plane.kubectl(['scale', ...deployment, '--replicas=0']);
    await untilPodsAre();
  });

  it('rolls on one Node with the default values', async () => {
    await addNode('a');
    await install(plane, 'alone', image('1'));
    await untilPodsAre('1 Pending', '1 Running');
    await install(plane, 'alone', image('2'));
    await untilPodsAre('2 Pending', '2 Running');
  });

  it('rolls on the one Node that nodeSelector leaves', async () => {
    await Promise.all(['a', 'b'].map(addNode));
    const nodeSelector = { 'node-role.kubernetes.io/control-plane': '' };
    await cluster.patch('/api/v1/nodes/a', { metadata: { labels: nodeSelector } });
    await install(plane, 'selected', { ...image('1'), nodeSelector });
    await untilPodsAre('1 Pending', '1 Running');
    await install(plane, 'selected', { ...image('2'), nodeSelector });
    await untilPodsAre('2 Pending', '2 Running');
  });

  it('keeps a replica through a broken roll on two Nodes, and allows one eviction at a time', async () => {
    await Promise.all(['a', 'b'].map(addNode));
    await install(plane, 'pair', image('1'));
    await untilPodsAre('1 Running', '1 Running');
    const budget = '/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets/pair';
    const untilAllowed = (count: number) =>
      expect
        .poll(async () => (await cluster.find(budget)).status, { timeout: 30_000 })
        .toMatchObject({ disruptionsAllowed: count, expectedPods: 2 });
    await untilAllowed(1);
    await install(plane, 'pair', image('broken'));
    await untilPodsAre('1 Running', 'broken Running');
    await untilAllowed(0);
    await install(plane, 'pair', image('2'));
    await untilPodsAre('2 Running', '2 Running');
  });

  it('gives Prometheus a token that reads only /metrics, and the alerts and dashboard for its job', async () => {
    // Stand-ins: these have the names of the Prometheus Operator's types, and accept any fields.
    for (const kind of ['PodMonitor', 'PrometheusRule']) {
      const [group, plural] = ['monitoring.coreos.com', `${kind.toLowerCase()}s`];
      const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
      const versions = [{ name: 'v1', served: true, storage: true, schema }];
      await cluster.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
        metadata: { name: `${plural}.${group}` },
        spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
      });
    }
    const monitoring = '/apis/monitoring.coreos.com/v1/namespaces/kube-system';
    await waitFor(() => cluster.find(`${monitoring}/prometheusrules`));
    const { containers } = await install(
      plane,
      'watched',
      { monitoring: { podMonitor: true, labels: { release: 'prometheus' } } },
      `--set-file=monitoring.alerts=${fromRoot('examples/monitoring/alerts.yaml')}`,
      `--set-file=monitoring.dashboard=${fromRoot('examples/monitoring/dashboard.json')}`,
    );

    const { metadata, spec } = await cluster.find(`${monitoring}/podmonitors/watched`);
    const [{ port, authorization }] = spec.podMetricsEndpoints;
    expect([metadata.labels.release, port]).toEqual(['prometheus', containers[0].ports[0].name]);
    const { name, key } = authorization.credentials;
    const token = await waitFor(async () => (await readSecret(plane, name))[key]);
    const get = (path: string) => plane.kubectl([`--token=${token}`, 'get', `--raw=${path}`]);
    expect(await get('/metrics')).toContain('# TYPE');
    await expect(get('/api/v1/nodes')).rejects.toThrow('Forbidden');

    const job = spec.selector.matchLabels[spec.jobLabel];
    expect((await cluster.find(`${monitoring}/prometheusrules/watched`)).spec).toEqual(
      load(read('examples/monitoring/alerts.yaml').replaceAll('job="kube-ccm"', `job="${job}"`)),
    );
    const { data } = await cluster.find('/api/v1/namespaces/kube-system/configmaps/watched-dashboard');
    const { panels, templating } = JSON.parse(data['watched.json']);
    expect(panels).toEqual(JSON.parse(read('examples/monitoring/dashboard.json')).panels);
    expect(templating.list).toContainEqual(expect.objectContaining({ name: 'job', query: job }));
  });
});
