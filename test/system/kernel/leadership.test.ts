import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { loadKubeConfig, ServiceController } from '../../../src/index.js';
import { FakeCloudProvider } from '../../../src/testing/index.js';
import { kubernetesProgram, lacksControlPlane } from '../../support/binaries.js';
import { fromRoot, sharedCloud, startManager } from '../../support/managers.js';
import { lacks } from '../../support/prerequisite.js';
import { type RunningProcess, startProcess, waitFor } from '../../support/processes.js';
import { startTcpProxy } from '../../support/proxies.js';
import { useCluster } from '../../support/use-cluster.js';
import { LEASES, MAIN_LEASE, service, SERVICES } from '../../upstream/objects.js';

const QUICK = [
  '--leader-elect-lease-duration=4s',
  '--leader-elect-renew-deadline=3s',
  '--leader-elect-retry-period=500ms',
];
const MIGRATION_LEASE = 'cloud-provider-extraction-migration';
const hasNoControlPlane = await lacksControlPlane();
const goManager = hasNoControlPlane ? undefined : await kubernetesProgram('kube-controller-manager');

const identityOf = async (replica: RunningProcess) =>
  (await replica.waitForOutput(/Became the leader.* identity=(\S+)/))[1];

describe.skipIf(hasNoControlPlane)('real processes that compete for a Lease', () => {
  const { plane, cluster, serve, addressOf, holder } = useCluster();

  async function startPair(flags: string[], leaderKubeconfig = plane.kubeconfig) {
    const cloud = await sharedCloud();
    const leader = cloud.startReplica('leader', [`--kubeconfig=${leaderKubeconfig}`, ...flags]);
    await serve('web');
    const standby = cloud.startReplica('standby', [`--kubeconfig=${plane.kubeconfig}`, ...flags]);
    await standby.waitForOutput(/Standing by/);
    return { cloud, leader, standby };
  }

  it('serves a new Service within a second of SIGTERM to the leader', async () => {
    const { cloud, leader } = await startPair([]);
    expect(cloud.callsBy('standby')).toEqual([]);
    const signalledAt = performance.now();
    leader.signal('SIGTERM');
    await leader.waitForOutput(/Stopping/);
    await serve('new');
    expect(performance.now() - signalledAt).toBeLessThan(1000);
    expect(cloud.callsBy('standby')).toContain('ensure new');
    expect(await leader.exited).toMatchObject({ code: 0 });
  });

  it('keeps the Lease after SIGTERM until a running call has returned', async () => {
    const { cloud, leader } = await startPair(QUICK);
    const release = cloud.hold('slow');
    await cluster.create(SERVICES, service('slow'));
    await waitFor(() => cloud.callsBy('leader').includes('ensure slow'));
    leader.signal('SIGTERM');
    const pastExpiry = Date.now() + 4500;
    await waitFor(async () => Date.parse((await cluster.find(MAIN_LEASE)).spec.renewTime) > pastExpiry);
    expect([await holder(), cloud.callsBy('standby')]).toEqual([await identityOf(leader), []]);
    release();
    expect(await leader.exited).toMatchObject({ code: 0 });
    expect(await cluster.ingress('slow')).toHaveLength(1);
  });

  it('takes over from a leader that was killed, and recreates nothing', async () => {
    const { cloud, leader } = await startPair(QUICK);
    await leader.stop('SIGKILL');
    await serve('new');
    expect([...cloud.balancers.values()].map(({ name, serial }) => [name, serial])).toEqual([
      ['web', 1],
      ['new', 2],
    ]);
  });

  it('makes no call when it resumes from a pause past its Lease', async () => {
    const { cloud, leader } = await startPair(QUICK);
    leader.signal('SIGSTOP');
    await cluster.delete(`${SERVICES}/web`);
    await serve('new');
    leader.signal('SIGCONT');
    expect(await leader.exited).toMatchObject({ code: 1 });
    expect(cloud.callsBy('leader')).toEqual(['ensure web']);
  });

  it('exits before the standby starts, when it is cut off from the API server', async () => {
    const proxy = await startTcpProxy(plane);
    const { cloud, leader } = await startPair(
      QUICK,
      plane.writeKubeconfig({ token: plane.adminToken }, { server: proxy.url }),
    );
    proxy.isCutOff = true;
    proxy.silence();
    await cluster.create(SERVICES, service('new'));
    expect(await leader.exited).toMatchObject({ code: 1 });
    expect(cloud.callsBy('standby')).toEqual([]);
    expect(leader.output()).toContain('lost the Lease kube-system/cloud-controller-manager');
    await addressOf('new');
  });

  it('waits while another manager holds the migration Lease', async () => {
    await cluster.create(LEASES, {
      metadata: { name: MIGRATION_LEASE },
      spec: { holderIdentity: 'old', leaseDurationSeconds: 600 },
    });
    await cluster.create(SERVICES, service('web'));
    const cloud = await sharedCloud();
    const replica = cloud.startReplica('new', [
      `--kubeconfig=${plane.kubeconfig}`,
      '--enable-leader-migration',
      ...QUICK,
    ]);
    await replica.waitForOutput(/Standing by .*migration holder=old/);
    const { renewTime } = (await cluster.find(MAIN_LEASE)).spec;
    await waitFor(async () => (await cluster.find(MAIN_LEASE)).spec.renewTime !== renewTime);
    expect(cloud.callsBy('new')).toEqual([]);
    expect(replica.output()).toMatch(/WILL RUN NOWHERE.*route, cloud-node-lifecycle/);

    await cluster.patch(`${LEASES}/${MIGRATION_LEASE}`, { spec: { holderIdentity: '' } });
    await addressOf('web');
    expect(await holder(MIGRATION_LEASE)).toBe(await holder());
    await replica.stop();
    expect([await holder(MIGRATION_LEASE), await holder()]).toEqual(['', '']);
  });

  it("runs an author's controllers under the right Lease, with the author's flags", async () => {
    await cluster.create(LEASES, {
      metadata: { name: 'moving' },
      spec: { holderIdentity: 'old', leaseDurationSeconds: 600 },
    });
    const config = join(plane.directory, 'migration.yaml');
    writeFileSync(
      config,
      'apiVersion: controllermanager.config.k8s.io/v1\nkind: LeaderMigrationConfiguration\nleaderName: moving\ncontrollerLeaders:\n- name: route\n  component: *\n',
    );
    const flags = [
      '--enable-leader-migration',
      `--leader-migration-config=${config}`,
      '--controllers=*,-dns',
      '--patience=1m30s',
    ];
    const manager = startManager(fromRoot('test/system/kernel/author-manager.js'), [
      `--kubeconfig=${plane.kubeconfig}`,
      ...flags,
    ]);
    await serve('web');
    await manager.waitForOutput(/Standing by/);
    expect(manager.stdout()).toBe('volumes runs with 90000\n');
    await cluster.patch(`${LEASES}/moving`, { spec: { holderIdentity: '' } });
    await manager.waitForOutput(/route runs/);
    expect(await manager.stop()).toMatchObject({ code: 0 });
    expect(manager.stdout()).not.toContain('dns');
    expect(manager.stderr()).toContain(`The provider reaches ${plane.url}`);
  });

  it('elects among embedded controllers too', async () => {
    const kubeConfig = await loadKubeConfig({ path: plane.kubeconfig });
    const replicas = [1, 2].map(() => {
      const [provider, stop] = [new FakeCloudProvider(), new AbortController()];
      const running = new ServiceController({
        kubeConfig,
        provider,
        clusterName: 'test',
        leaderElection: { name: 'embedded' },
      }).run(stop);
      return { provider, stop: () => (stop.abort(), running) };
    });
    await serve('web');
    const [standby, leader] = replicas.sort(
      (first, second) => first.provider.calls.length - second.provider.calls.length,
    );
    expect(standby!.provider.calls).toEqual([]);
    await leader!.stop();
    await serve('new');
    await standby!.stop();
    expect(await holder('embedded')).toBe('');
  });

  const howToGet = 'install micromamba, mamba or conda';
  it.skipIf(!hasNoControlPlane && lacks(goManager, 'kube-controller-manager', howToGet))(
    'shares a Lease with kube-controller-manager, in both directions',
    async () => {
      const common = [
        `--kubeconfig=${plane.kubeconfig}`,
        '--leader-elect-resource-name=cloud-controller-manager',
        ...QUICK,
      ];
      const cloud = await sharedCloud();
      const expectSteadyHolder = async (identity: unknown) => {
        const pastExpiry = Date.now() + 5000;
        for (let lease; !lease || Date.parse(lease.spec.renewTime) < pastExpiry;) {
          lease = await waitFor(async () =>
            ((found) => found.spec.renewTime !== lease?.spec.renewTime && found)(
              await cluster.find(MAIN_LEASE),
            ),
          );
          expect(lease.spec.holderIdentity).toBe(identity);
        }
      };

      const first = cloud.startReplica('first', common);
      const identity = await identityOf(first);
      const go = startProcess(goManager!, [...common, '--secure-port=0', '--controllers=ttl']);
      onTestFinished(async () => void (await go.stop('SIGKILL')));
      await go.waitForOutput(/attempting to acquire leader lease/i);
      await expectSteadyHolder(identity);
      expect(go.output()).not.toMatch(/successfully acquired/i);

      await first.stop();
      await go.waitForOutput(/successfully acquired/i);
      await cluster.create(SERVICES, service('web'));
      await cloud.startReplica('second', common).waitForOutput(/Standing by/);
      await expectSteadyHolder(await holder());
      expect([cloud.callsBy('second'), go.isRunning()]).toEqual([[], true]);

      await go.stop('SIGKILL');
      await addressOf('web');
      expect((await cluster.find(MAIN_LEASE)).spec.leaseTransitions).toBe(2);
    },
  );
});
