import { expect, it } from 'vitest';
import { ImplementedElsewhereError, InvalidServiceError } from '../../../../src/index.js';
import { SERVICES } from '../../../../src/kube/api.js';
import { systemClock } from '../../../../src/util/clock.js';
import { assembleManager } from '../../../../src/controllers/assemble.js';
import { parseSettings } from '../../../../src/controllers/settings.js';
import { buildService, FakeCloudProvider } from '../../../../src/testing/index.js';
import { MemoryCluster } from '../../../../src/testing/cluster/memory-cluster.js';
import { silentLog } from '../../../../src/testing/silent-log.js';
import { FINALIZER } from '../../../support/scenarios/rig.js';
import { managerRig } from '../../../support/manager-rig.js';

const PLANS: Record<string, [plan: (request: any) => unknown, expected: object]> = {
  same: [() => [], { action: 'none', changes: [] }],
  differs: [() => ['add\nlistener'], { action: 'change', changes: ['add listener'] }],
  annotates: [({ annotate }) => annotate({ id: '1' }).then(() => []), { changes: ['annotate id'] }],
  invalid: [
    () => Promise.reject(new InvalidServiceError('no SCTP')),
    { action: 'invalid', reason: 'no SCTP' },
  ],
  elsewhere: [() => Promise.reject(new ImplementedElsewhereError('theirs')), { action: 'skip' }],
  nonsense: [() => 'text', { action: 'error', reason: expect.stringContaining('bad plan') }],
  hangs: [() => new Promise(() => {}), { action: 'error', reason: expect.stringContaining('deadline') }],
};

it("reports each of the provider's plans, and changes nothing", async () => {
  const api = new MemoryCluster(systemClock);
  for (const name of Object.keys(PLANS)) {
    const { metadata, ...rest } = api.create(SERVICES, buildService({ name }));
    const status = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
    api.update(SERVICES, { ...rest, metadata: { ...metadata, finalizers: [FINALIZER] }, status }, 'status');
  }
  const before = api.list(SERVICES);
  const provider = Object.assign(new FakeCloudProvider(), {
    planLoadBalancer: async (request: any): Promise<any> => PLANS[request.service.metadata.name]![0](request),
  });
  const settings = parseSettings({ clusterName: 'test', callTimeoutMs: 100 });
  const manager = assembleManager({ api, cloud: { loadBalancers: provider }, settings, log: silentLog });
  const [{ services }] = (await manager.dryRun(new AbortController().signal)).map(({ data }) => data) as any;
  expect(services).toMatchObject(
    Object.keys(PLANS)
      .sort()
      .map((name) => ({ name, ...PLANS[name]![1] })),
  );
  expect([api.list(SERVICES), provider.calls]).toEqual([before, []]);
});

it('gives no all-clear for a Service whose condition says Invalid, and says when the provider cannot plan', async () => {
  const { start, pass, add, edit, dryRun } = managerRig();
  const leader = start();
  add('typo');
  await pass(0);
  leader.cloud.fail(new InvalidServiceError('bad annotation'));
  edit('typo');
  await pass(0);
  leader.stop();
  add('new');
  const planning = Object.assign(new FakeCloudProvider(), { planLoadBalancer: async () => [] });
  const invalid = { action: 'invalid', reason: expect.stringContaining('bad annotation') };
  expect((await dryRun({ provider: planning })).data.services).toMatchObject([
    { reason: 'it has no address yet' },
    invalid,
  ]);
  expect((await dryRun({})).data.services).toMatchObject([
    { reason: expect.stringContaining('cannot say') },
    invalid,
  ]);
});
