import { beforeAll, describe, expect, it } from 'vitest';
import { NODES } from '../../../src/kube/api.js';
import { readNode, readNodeList } from '../../../src/kube/node-protobuf.js';
import { buildNode } from '../../../src/testing/index.js';
import { nodeControllerScenarios } from '../../support/scenarios/node-controllers.js';
import { NodeRig } from '../../support/scenarios/node-rig.js';
import { realBackend } from '../../support/scenarios/real-backend.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { fromRoot, startManager } from '../../support/managers.js';
import { useControlPlane } from '../../support/use-control-plane.js';

const rule = (resource: string, ...verbs: string[]) => ({ apiGroups: [''], resources: [resource], verbs });
/** What Go's two controllers cannot do without, less the update that only they use. */
const GO_RIGHTS = [
  rule('nodes', 'get', 'list', 'watch', 'patch', 'delete'),
  rule('nodes/status', 'patch'),
  rule('events', 'create', 'patch'),
];

describe.skipIf(await lacksControlPlane())("on a real API server, under Go's role", () => {
  const plane = useControlPlane();
  const backendAs = (user: string) => realBackend(plane, plane.userKubeconfig(user));
  beforeAll(() => plane.grant('controller', GO_RIGHTS));
  nodeControllerScenarios(() => backendAs('controller'));

  it('names each right that is missing, on the Node', async () => {
    await plane.grant('weak', [rule('nodes', 'get', 'list', 'watch'), rule('events', 'create', 'patch')]);
    const rig = new NodeRig(await backendAs('weak'));
    for (const state of ['running', 'stopped', 'terminated'] as const) {
      rig.cloud.addMachine(state, { state });
      await rig.add(state, { ready: false, uninitialized: state === 'running' });
    }
    await rig.start();
    expect((await rig.event('FailedToInitializeNode')).message).toContain(
      'missing the right to patch nodes/status;',
    );
    expect((await rig.event('FailedToUpdateNode')).message).toContain('missing the right to patch nodes;');
    expect((await rig.event('DeletingNodeFailed')).message).toContain('missing the right to delete nodes;');
  });

  it('reads the same from protobuf as from JSON, in every field that a controller reads', async () => {
    const { api, create, delete: remove } = await backendAs('controller');
    const time = '2026-01-02T03:04:05Z';
    const full: any = buildNode({
      name: 'full',
      labels: { a: 'b', empty: '' },
      annotations: { note: 'é\n☃' },
      podCIDRs: ['10.244.0.0/24', 'fd00::/64'],
      taints: ['bare', { key: 'timed', value: 'v', effect: 'NoExecute', timeAdded: time as any }],
    });
    full.metadata.finalizers = ['example.com/drain'];
    full.spec.unschedulable = true;
    full.status.conditions.push({
      type: 'NetworkUnavailable',
      status: 'False',
      reason: 'RouteCreated',
      message: 'm',
      lastHeartbeatTime: time,
      lastTransitionTime: time,
    });
    await create(NODES, full);
    await create(NODES, { metadata: { name: 'bare' } });
    await remove(NODES, 'full');
    const pick = (object: any, ...keys: string[]) =>
      Object.fromEntries(keys.map((key) => [key, object[key] ?? undefined]));
    const json: any = await api.request({ verb: 'list', resource: NODES });
    const expected = json.items.map(({ metadata, spec, status }: any) => ({
      metadata: pick(
        metadata,
        'name',
        'uid',
        'resourceVersion',
        'creationTimestamp',
        'deletionTimestamp',
        'labels',
        'annotations',
      ),
      spec: pick(spec, 'providerID', 'unschedulable', 'podCIDRs', 'taints'),
      status: {
        addresses: status.addresses,
        conditions: status.conditions?.map((condition: any) =>
          pick(condition, 'type', 'status', 'reason', 'lastHeartbeatTime'),
        ),
      },
    }));
    expect(expected[1].spec.taints[1].timeAdded).toBe(time);
    expect(await api.request({ verb: 'list', resource: NODES, readProtobuf: readNodeList })).toMatchObject({
      metadata: json.metadata,
    });
    expect(
      ((await api.request({ verb: 'list', resource: NODES, readProtobuf: readNodeList })) as any).items,
    ).toEqual(expected);
    expect(await api.request({ verb: 'get', resource: NODES, name: 'full', readProtobuf: readNode })).toEqual(
      expected[1],
    );
  });

  describe('the command', () => {
    const MACHINES = JSON.stringify({
      new: { zone: 'z1' },
      up: {},
      off: { state: 'stopped' },
      dead: { state: 'terminated' },
    });
    const start = (user: string, ...flags: string[]) =>
      startManager(
        fromRoot('test/system/controllers/node-manager.js'),
        [`--kubeconfig=${plane.userKubeconfig(user)}`, '--leader-elect=false', ...flags],
        { env: { MACHINES } },
      );

    async function cluster() {
      const rig = new NodeRig(await backendAs('controller'));
      await rig.add('new', { uninitialized: true });
      await rig.add('up');
      for (const name of ['off', 'dead', 'lost']) await rig.add(name, { ready: false });
      return rig;
    }

    it('says in a dry run what both controllers would do, with only the right to list', async () => {
      await cluster();
      await plane.grant('reader', [rule('nodes', 'list')]);
      const manager = start('reader', '--dry-run');
      await manager.exited;
      const output = manager.stdout();
      expect(output).toMatch(
        /^new +initialize +providerID fake:\/\/new; addresses InternalIP 10\..*zone=z1$/m,
      );
      expect(output).toMatch(/^dead +delete +its machine is terminated\nlost +wait +.* 360s\noff +taint /m);
      expect(output).not.toMatch(/^up /m);
    });

    it("takes Go's flags and names, and writes as node-controller under its built-in role", async () => {
      const rig = await cluster();
      await plane.grant('manager', [
        rule('nodes', 'list', 'watch'),
        rule('serviceaccounts', 'get', 'create'),
        rule('serviceaccounts/token', 'create'),
      ]);
      const flags = [
        '--use-service-account-credentials',
        '--concurrent-node-syncs=2',
        '--node-monitor-period=50ms',
        '--node-status-update-frequency=1m',
      ];
      const first = start('manager', ...flags, '--controllers=*,-cloud-node-lifecycle');
      await rig.event('Synced');
      await first.stop('SIGTERM');
      expect(await rig.node('dead')).toBeDefined();
      start(
        'manager',
        ...flags,
        '--controllers=cloud-node-lifecycle-controller',
        '--max-not-found-deletions=0',
      );
      expect((await rig.event('DeletingNode')).involvedObject.name).toBe('dead');
    });
  });
});
