import { describe, expect, it } from 'vitest';
import { useAudit } from '../../support/deploy/audit.js';
import { hasNoHelm, install, prepareContainer } from '../../support/deploy/helm.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { fromRoot, httpsGet, startManager } from '../../support/managers.js';
import { freePort, waitFor } from '../../support/processes.js';
import { useCluster } from '../../support/use-cluster.js';
import { node, NODES, SERVICES } from '../../upstream/objects.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const NONE = { service: false, cloudNode: false, cloudNodeLifecycle: false, route: false };
const ALL = { service: true, cloudNode: true, cloudNodeLifecycle: true, route: true };

describe.skipIf(hasNoHelm || (await lacksControlPlane()))("under the chart's role", () => {
  const { apiServerFlags, requestsOf } = useAudit();
  const { plane, cluster, serve, holder } = useCluster({ apiServerFlags });

  const addNode = (name: string, spec: object, status = 'True') =>
    cluster.create(NODES, {
      ...node(name, '10.0.0.1'),
      spec,
      status: { conditions: [{ type: 'Ready', status }] },
    });
  const untilNode = (name: string, isDone: (node: any) => unknown) =>
    waitFor(async () => isDone(await cluster.find(`${NODES}/${name}`)), { what: `${name}: ${isDone}` });
  const hasTaint = ({ spec }: any, ending: string) =>
    spec.taints?.some(({ key }: any) => key.endsWith(ending));

  /** Gives each controller all of its kinds of work. */
  const WORK = {
    async service() {
      await serve('web');
      await cluster.delete(`${SERVICES}/web`);
      await waitFor(async () => (await cluster.services()).length === 0);
    },
    async cloudNode() {
      const key = 'node.cloudprovider.kubernetes.io/uninitialized';
      await addNode('new', { taints: [{ key, value: 'true', effect: 'NoSchedule' }] });
      await untilNode('new', (found) => found.status.addresses && !hasTaint(found, '/uninitialized'));
    },
    async cloudNodeLifecycle() {
      for (const name of ['stopped', 'terminated'])
        await addNode(name, { providerID: `test://${name}` }, 'Unknown');
      await untilNode('stopped', (found) => hasTaint(found, '/shutdown'));
      await untilNode('terminated', (found) => !found);
    },
    async route() {
      const reasons = { routed: 'RouteCreated', unroutable: 'NoRouteCreated' };
      for (const [index, [name, reason]] of Object.entries(reasons).entries()) {
        await addNode(name, { providerID: `test://${name}`, podCIDRs: [`10.244.${index}.0/24`] });
        await untilNode(name, ({ status }) =>
          status.conditions.some((condition: any) => condition.reason === reason),
        );
      }
    },
  };

  async function rightsOf(release: string): Promise<string[]> {
    const roles = [`${RBAC}/clusterroles/${release}`, `${RBAC}/namespaces/kube-system/roles/${release}`];
    const rules = (await Promise.all(roles.map((path) => cluster.find(path)))).flatMap((role) => role.rules);
    const rights = rules.flatMap(({ verbs, resources }) =>
      verbs.map((verb: string) => `${verb} ${resources}`),
    );
    return [...new Set<string>(rights)].sort();
  }

  /** Runs the release's container until its controllers have worked and it has used every right, and no other. */
  async function runRelease(release: string, values: any) {
    const port = await freePort();
    const pod = await install(plane, release, { port, clusterCIDR: '10.244.0.0/16', ...values });
    const { args, env, root, token } = await prepareContainer(plane, pod);
    // A rival's Lease makes the manager stand by. Once that is gone, it creates its own.
    const leases = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases';
    const lease = values.leaseName ?? 'cloud-controller-manager';
    await cluster.create(leases, {
      metadata: { name: lease },
      spec: { holderIdentity: 'rival', leaseDurationSeconds: 1 },
    });
    const manager = startManager(
      fromRoot('test/support/deploy/manager.js'),
      [
        ...args.map((arg) => arg.replace('=/etc/', `=${root}/etc/`)),
        `--kubeconfig=${plane.writeKubeconfig({ token })}`,
        '--leader-elect-retry-period=200ms',
        '--node-monitor-period=200ms',
      ],
      { env },
    );
    await manager.waitForOutput(/Standing by/);
    await waitFor(() => requestsOf(release).includes('watch leases'));
    await cluster.delete(`${leases}/${lease}`);

    const running = Object.entries(WORK).filter(([name]) => values.controllers[name]);
    await Promise.all(running.map(([, work]) => work())).catch((error) =>
      expect.unreachable(`${error.message}\n${manager.output()}`),
    );
    expect((await httpsGet(port, '/metrics', { token })).status).toBe(403);
    // These two are not brought about here: an Event that repeats, and a Node that changes during a write.
    const rare = values.useServiceAccountCredentials
      ? []
      : ['patch events', ...(values.controllers.cloudNode ? ['get nodes'] : [])];
    const needed = () => [...new Set([...requestsOf(release), ...rare])].sort();
    await expect.poll(needed, { timeout: 15_000 }).toEqual(await rightsOf(release));
    return manager;
  }

  it.each(Object.keys(WORK))('runs %s alone, and it needs every right', async (name) => {
    await runRelease(name.toLowerCase(), { controllers: { ...NONE, [name]: true } });
  });

  it('follows pods, and reads the cloud config and the Secret', async () => {
    await cluster.create('/api/v1/namespaces/kube-system/secrets', {
      metadata: { name: 'cloud' },
      stringData: { CLOUD_TOKEN: 'made-up' },
    });
    const manager = await runRelease('pods', {
      controllers: { ...NONE, service: true },
      podTargets: true,
      env: [{ name: 'POD_TARGETS', value: '1' }],
      existingSecret: 'cloud',
      cloudConfig: '[Global]\nZone = {{ "a" }}',
      leaderMigration: { enabled: true },
    });
    expect(manager.stdout()).toBe('config: [Global]\nZone = {{ "a" }}, token: made-up\n');
    expect(await holder('cloud-provider-extraction-migration')).toBe(await holder());
  });

  it('runs all four as their own service accounts, under Leases with other names', async () => {
    const controllerLeaders = [{ name: 'route', component: '*' }];
    await runRelease('accounts', {
      controllers: ALL,
      useServiceAccountCredentials: true,
      leaseName: 'own',
      leaderMigration: { enabled: true, config: { leaderName: 'moving', controllerLeaders } },
    });
    expect(await holder('moving')).toBe(await holder('own'));
    for (const account of ['service-controller', 'node-controller', 'route-controller']) {
      await expect.poll(() => requestsOf(account), { timeout: 15_000 }).toContain('create events');
      expect(requestsOf(account).join()).not.toContain('REFUSED');
    }
  });
});
