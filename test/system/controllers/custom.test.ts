import { describe, expect, it } from 'vitest';
import { lacksControlPlane } from '../../support/binaries.js';
import { fromRoot, httpsGet, startManager } from '../../support/managers.js';
import { freePort, waitFor } from '../../support/processes.js';
import { useCluster } from '../../support/use-cluster.js';
import { service, SERVICES } from '../../upstream/objects.js';

const WIDGETS = '/apis/example.com/v1/namespaces/default/widgets';
const DEFINITION = {
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { plural: 'widgets', kind: 'Widget' },
    versions: [
      {
        ...{ name: 'v1', served: true, storage: true, subresources: { status: {} } },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

describe.skipIf(await lacksControlPlane())("an author's controller on a real API server", () => {
  const { plane, cluster } = useCluster();
  const start = (flags: string[] = [], env = {}) =>
    startManager(
      fromRoot('test/system/controllers/custom-manager.js'),
      [`--kubeconfig=${plane.kubeconfig}`, ...flags],
      { env },
    );

  it('waits for a server that is away, is retried after a throw, and goes on after a restart', async () => {
    await cluster.create(SERVICES, service('web'));
    await plane.stopApiServer();
    const manager = start(['--leader-elect=false'], { FAILURES: '1' });
    await manager.waitForOutput(/Cannot follow services/);
    await plane.startApiServer();
    await manager.waitForOutput(/^open /m);
    expect([manager.stdout().split('\n')[0], manager.stderr()]).toEqual([
      'open kubernetes,web',
      expect.stringContaining('the firewall is busy'),
    ]);
    await plane.stopApiServer();
    await plane.startApiServer();
    await cluster.create(SERVICES, service('new'));
    await manager.waitForOutput(/^open kubernetes,new,web$/m);
  });

  it('waits on a standby, and moves with the Lease', async () => {
    const leader = start();
    await leader.waitForOutput(/^open /m);
    const standby = start();
    await standby.waitForOutput(/Standing by/);
    await cluster.create(SERVICES, service('web'));
    await leader.waitForOutput(/^open kubernetes,web$/m);
    expect(standby.stdout()).toBe('');
    await leader.stop();
    await standby.waitForOutput(/^open kubernetes,web$/m);
  });

  it('is only previewed in a dry run, which prints the rest and fails if one preview does', async () => {
    const [good, bad] = [start(['--dry-run']), start(['--dry-run', '--controllers=*,widgets'])];
    expect(await Promise.all([good.exited, bad.exited])).toMatchObject([{ code: 0 }, { code: 1 }]);
    for (const run of [good, bad])
      expect(run.stdout()).toMatch(/^firewall +reconcile +would open kubernetes$/m);
    expect(bad.stdout()).toContain('Cannot preview widgets: cannot list widgets.example.com');
    expect(good.stdout()).not.toMatch(/^open /m);
  });

  it('says that a custom resource is forbidden or missing, and writes to it once it is there', async () => {
    const forbidden = start([
      `--kubeconfig=${plane.userKubeconfig('nobody')}`,
      '--controllers=widgets',
      '--leader-elect=false',
    ]);
    await forbidden.waitForOutput(/missing the right to list widgets\.example\.com/);
    await forbidden.stop();

    const port = await freePort();
    const manager = start(['--controllers=*,widgets', `--secure-port=${port}`]);
    await manager.waitForOutput(/cannot list widgets\.example\.com: .* install its CustomResourceDefinition/);
    await manager.waitForOutput(/^open /m);
    expect((await httpsGet(port, '/readyz')).body).toContain('the controller widgets waits');

    await cluster.create('/api/v1/namespaces/default/secrets', {
      metadata: { name: 'paint' },
      stringData: { colour: 'red' },
    });
    await cluster.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', DEFINITION);
    await waitFor(() => cluster.find(WIDGETS));
    await cluster.create(WIDGETS, { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' } });
    await waitFor(async () => (await cluster.find(`${WIDGETS}/w`)).status);
    expect(await cluster.find(`${WIDGETS}/w`)).toMatchObject({
      metadata: { finalizers: ['example.com/widget'], annotations: { 'example.com/id': '7' } },
      status: { colour: 'red' },
    });
    const events = '/api/v1/namespaces/default/events?fieldSelector=reason=Painted';
    expect(await waitFor(async () => (await cluster.find(events)).items[0])).toMatchObject({
      involvedObject: { apiVersion: 'example.com/v1', kind: 'Widget', name: 'w' },
      source: { component: 'widgets' },
    });
    expect((await httpsGet(port, '/readyz')).status).toBe(200);
    await cluster.delete(`${WIDGETS}/w`);
    await waitFor(async () => !(await cluster.find(`${WIDGETS}/w`)));
  });
});
