import { describe, expect, it, onTestFinished } from 'vitest';
import { A, B, C, nodeWith } from '../../simulation/routes/stage.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { fromRoot, startManager } from '../../support/managers.js';
import { waitFor } from '../../support/processes.js';
import { useCluster } from '../../support/use-cluster.js';
import { NODES } from '../../upstream/objects.js';
import { RecordingCloud } from '../../upstream/recording-cloud.js';

describe.skipIf(await lacksControlPlane())('the route controller on the command line', () => {
  const { plane, cluster } = useCluster();

  async function prepare() {
    const cloud = await RecordingCloud.start();
    onTestFinished(() => cloud.close());
    for (const name of ['a', 'b', 'c', 'twin', 'other'])
      cloud.machines.instances.set(name, { state: 'running', providerID: `fake://${name}`, addresses: [] });
    const start = (...flags: string[]) =>
      startManager(
        fromRoot('test/upstream/twin.js'),
        [`--kubeconfig=${plane.kubeconfig}`, '--controllers=route', ...flags],
        {
          env: { CLOUD_URL: cloud.url, ALL_CONTROLLERS: '1' },
        },
      );
    return { machines: cloud.machines, start };
  }

  it("writes as Go's service account, under the built-in role", async () => {
    const { machines, start } = await prepare();
    machines.addRoute(C, 'gone', true);
    machines.intercept = (call, apply) =>
      'cidr' in call && call.cidr === B ? { error: 'no room' } : apply();
    for (const node of [nodeWith('a', A), nodeWith('b', B)]) await cluster.create(NODES, node);
    const manager = start('--cluster-cidr= 10.244.0.0/16, FD00:10::/56', '--use-service-account-credentials');
    await plane.kubectl(['wait', '--for=condition=NetworkUnavailable=False', 'node/a']);
    await plane.kubectl(['wait', '--for=condition=NetworkUnavailable=True', 'node/b']);
    await waitFor(() => !machines.routes.has(C));
    const event = await waitFor(
      async () => (await cluster.find('/api/v1/namespaces/default/events')).items[0],
    );
    expect(event).toMatchObject({ reason: 'FailedToCreateRoute', source: { component: 'route_controller' } });
    expect(
      await cluster.find('/api/v1/namespaces/kube-system/serviceaccounts/route-controller'),
    ).toBeDefined();
    expect(await manager.stop()).toMatchObject({ code: 0 });
  });

  it('says what it would do with --dry-run, and does none of it', async () => {
    const { machines, start } = await prepare();
    for (const [cidr, target] of [
      [A, 'a'],
      [B, 'gone'],
      ['10.244.10.0/24', 'gone'],
      ['10.244.11.0/24', 'other'],
      ['10.0.0.0/8', 'vpn'],
    ])
      machines.addRoute(cidr!, target!);
    for (const node of [nodeWith('a', A), nodeWith('b', B), nodeWith('c', C), nodeWith('twin', A)])
      await cluster.create(NODES, node);
    const [text, json] = ['table', 'json'].map((output) =>
      start('--cluster-cidr=10.244.0.0/16', '--dry-run', `--output=${output}`),
    );
    expect(await Promise.all([text!.exited, json!.exited])).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(text!.stdout().split('\n')).toEqual([
      'Routes: 1 right as they are.',
      '',
      'ROUTE           ACTION   NODE  DETAILS',
      '10.0.0.0/8      leave          it is not wholly inside the cluster CIDR',
      '10.244.1.0/24   blocked  twin  the Node a has the same pod range',
      '10.244.2.0/24   move     b     it is routed to the Node gone',
      '10.244.3.0/24   create   c     there is no route',
      '10.244.10.0/24  delete         no Node has this range; it is routed to the Node gone, and goes if that machine stays absent',
      expect.stringMatching(/^10.244.11.0\/24 +hold +No Node has this range, but .* that machine exists/),
      '',
    ]);
    expect(JSON.parse(json!.stdout()).routes).toContainEqual({
      cidr: A,
      action: 'none',
      node: 'a',
      reason: 'the route is right',
    });
    expect(machines.counts).toMatchObject({ createRoute: 0, deleteRoute: 0 });
  });

  it.for([
    [[], 'the route controller needs --cluster-cidr'],
    [['--cluster-cidr=10.244.0.0/16,10.245.0.0'], '"10.245.0.0" is not a CIDR range'],
  ] as const)('refuses the flags %j', async ([flags, message]) => {
    const manager = (await prepare()).start(...flags);
    expect((await manager.exited).code).not.toBe(0);
    expect(manager.stderr()).toContain(message);
  });
});
