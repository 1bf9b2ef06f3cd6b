import { randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { defaultLoadBalancerName, RetryAfterError } from '../../../src/index.js';
import { ApiError, SERVICES } from '../../../src/kube/api.js';
import { sleep } from '../../../src/util/clock.js';
import { buildService, FakeCloudProvider } from '../../../src/testing/index.js';
import { managerRig } from '../../support/manager-rig.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

function setUp({ served = 0, orphans = 1 } = {}) {
  const rig = managerRig();
  const provider = new FakeCloudProvider();
  const strays = Array.from({ length: orphans }, (_, index) => ({
    id: `lb-${index}`,
    serviceUID: randomUUID() as string,
  }));
  const deleted: string[] = [];
  const inventory = {
    list: async (): Promise<any> =>
      [
        ...strays,
        ...[...provider.balancers].map(([serviceUID, { name }]) => ({ id: name, serviceUID })),
      ].filter(({ id }) => !deleted.includes(id)),
    ensureDeleted: async ({ loadBalancer }: any) => void deleted.push(loadBalancer.id),
  };
  for (let index = 0; index < served; index++) rig.add(`s${index}`);
  const options = (settings = {}) => ({
    provider,
    cloud: { inventory },
    settings: { orphanPolicy: 'delete', ...settings },
  });
  return {
    ...rig,
    provider,
    strays,
    deleted,
    inventory,
    options,
    start: (settings = {}) => rig.start(options(settings)),
  };
}

it('reports an orphan at its start and at each re-check, and by default deletes nothing', async () => {
  const { start, pass, strays, deleted } = setUp();
  const leader = start({ orphanPolicy: undefined });
  await pass(0);
  expect(leader.log.lines).toContainEqual(expect.objectContaining({ level: 40, ...strays[0] }));
  strays.push({ id: 'later', serviceUID: randomUUID() });
  await pass(30 * MINUTE);
  expect(await leader.metric('kube_ccm_orphaned_load_balancers')).toBe(2);
  await pass(5 * HOUR);
  expect(deleted).toEqual([]);
});

it.each([undefined, 0])(
  'deletes a lone orphan at the end of the grace period (re-check period %s)',
  async (resyncPeriodMs) => {
    const { start, pass, deleted } = setUp();
    const leader = start({ resyncPeriodMs });
    await pass(HOUR - 1);
    expect(deleted).toEqual([]);
    await pass(1);
    expect(deleted).toEqual(['lb-0']);
    expect(await leader.metric('kube_ccm_orphaned_load_balancers')).toBe(0);
    expect(await leader.metric('kube_ccm_orphans_deleted_total')).toBe(1);
  },
);

it('starts the grace period afresh after a look that disagrees', async () => {
  const { start, pass, deleted, strays } = setUp();
  start();
  await pass(MINUTE);
  const stray = strays.pop()!;
  await pass(30 * MINUTE);
  strays.push(stray);
  await pass(88 * MINUTE);
  expect(deleted).toEqual([]);
  await pass(MINUTE);
  expect(deleted).toEqual(['lb-0']);
});

it.each([
  ['under the default cluster name', { orphans: 1 }, { clusterName: 'kubernetes' }, 'default name'],
  ['when no load balancer has a Service', { orphans: 2 }, {}, '2 of 2 load balancers'],
  ['when half of them have none', { orphans: 3, served: 3 }, {}, '3 of 6 load balancers'],
])('refuses loudly %s', async (_, counts, settings, words) => {
  const { start, pass, deleted } = setUp(counts);
  const leader = start(settings);
  await pass(5 * HOUR);
  expect(deleted).toEqual([]);
  expect(leader.log.lines).toContainEqual(
    expect.objectContaining({ level: 50, msg: expect.stringContaining(words) }),
  );
  expect(await leader.metric('kube_ccm_orphan_deletion_refused')).toBe(1);
});

it('deletes a few among many, although one of them cannot be deleted', async () => {
  const { start, pass, deleted, inventory } = setUp({ orphans: 3, served: 4 });
  const { ensureDeleted } = inventory;
  inventory.ensureDeleted = (request) =>
    request.loadBalancer.id === 'lb-0' ? Promise.reject(new Error('protected')) : ensureDeleted(request);
  const leader = start();
  await pass(2 * HOUR);
  expect(deleted).toEqual(['lb-1', 'lb-2']);
  expect(leader.log.lines).toContainEqual(expect.objectContaining({ id: 'lb-0', error: 'protected' }));
});

it('goes on sweeping and deleting while one deletion hangs for good', async () => {
  const { start, pass, deleted, inventory, strays } = setUp({ orphans: 2, served: 5 });
  const { ensureDeleted } = inventory;
  let hanging = 0;
  inventory.ensureDeleted = (request) =>
    request.loadBalancer.id === 'lb-0' ? new Promise(() => hanging++) : ensureDeleted(request);
  const leader = start();
  await pass(2 * HOUR);
  strays.push({ id: 'later', serviceUID: randomUUID() });
  await pass(2 * HOUR);
  expect([deleted, hanging]).toEqual([['lb-1', 'later'], 1]);
  expect(leader.log.lines).toContainEqual(
    expect.objectContaining({ id: 'lb-0', msg: expect.stringContaining('hangs') }),
  );
  expect(await leader.metric('kube_ccm_orphaned_load_balancers')).toBe(1);
});

it('spares an orphan that a Service claims while another is being deleted, and closes the provider last', async () => {
  const { start, pass, deleted, inventory, clock, add, provider } = setUp({ orphans: 3, served: 5 });
  const { ensureDeleted } = inventory;
  inventory.ensureDeleted = (request) => sleep(clock, 8000).then(() => ensureDeleted(request));
  Object.assign(provider, { close: async () => void deleted.push('closed') });
  const leader = start();
  // At the first look no Service has its load balancer yet, so the grace period starts at the second.
  await pass(90 * MINUTE + 1000);
  add('claimant', { annotations: { id: 'lb-1' } });
  await pass(8000);
  leader.stop();
  await pass(MINUTE);
  expect(deleted).toEqual(['lb-0', 'lb-2', 'closed']);
});

it.each([
  ['have come back from a backup', (index: number) => ({ id: `old-${index}`, serviceUID: randomUUID() })],
  ['cannot be told by UID', (index: number) => ({ id: `untagged-${index}`, serviceUID: '' })],
])('takes no comfort from load balancers that %s', async (_, entry) => {
  const { start, pass, deleted, strays, add } = setUp({ orphans: 2 });
  for (let index = 0; index < 9; index++) {
    strays.push(entry(index));
    add(`s${index}`, {
      annotations: { id: `old-${index}` },
      spec: { loadBalancerClass: 'example.com/other' },
    });
  }
  start();
  await pass(3 * HOUR);
  expect(deleted).toEqual([]);
});

describe('keeps a load balancer that only looks orphaned', () => {
  const other = { spec: { loadBalancerClass: 'example.com/other' } };
  const CASES: Record<string, [service: object, list: (service: any) => object[]]> = {
    'its Service has another class': [other, ({ metadata }) => [{ id: 'x', serviceUID: metadata.uid }]],
    'its Service has another type': [
      { spec: { type: 'ClusterIP' } },
      ({ metadata }) => [{ id: 'x', serviceUID: metadata.uid }],
    ],
    'the cloud changed the case of its tag': [
      other,
      ({ metadata }) => [{ id: 'x', serviceUID: ` ${metadata.uid.toUpperCase()}` }],
    ],
    'its UID was cut': [other, ({ metadata }) => [{ id: 'x', serviceUID: metadata.uid.slice(0, -1) }]],
    'it is listed by its name': [
      other,
      (service) => [{ id: 'x', serviceUID: defaultLoadBalancerName(service) }],
    ],
    'its UID is unknown': [other, () => [{ id: 'x', serviceUID: '' }]],
    'it is shared with a Service that exists': [
      other,
      ({ metadata }) => [metadata.uid, 'gone'].map((serviceUID) => ({ id: 'x', serviceUID })),
    ],
    'a Service from a backup holds its ID': [
      { annotations: { 'example.com/id': 'x' } },
      () => [{ id: 'x', serviceUID: 'gone' }],
    ],
    'it is the lock key of a Service': [{ labels: { shared: 'x' } }, () => [{ id: 'x', serviceUID: 'gone' }]],
  };
  it.each(Object.keys(CASES))('%s', async (name) => {
    const { start, pass, deleted, strays, cluster, provider } = setUp({ served: 3 });
    const [options, list] = CASES[name]!;
    Object.assign(provider, { lockKeys: ({ metadata }: any) => Object.values(metadata.labels ?? {}) });
    strays.push(...(list(cluster.create(SERVICES, buildService(options))) as any));
    start();
    await pass(3 * HOUR);
    expect(deleted).toEqual(['lb-0']);
  });

  it('the watch has not shown its Service', async () => {
    const { start, pass, deleted, strays, add } = setUp();
    const leader = start();
    await pass(0);
    leader.isWatchStalled = true;
    strays.push({ id: 'x', serviceUID: add().metadata.uid });
    await pass(3 * HOUR);
    expect(deleted).toEqual(['lb-0']);
  });

  it('an ordinary deletion ends during the look', async () => {
    const { start, pass, inventory, cluster, service, clock } = setUp({ orphans: 0, served: 1 });
    const leader = start();
    await pass(0);
    const { list } = inventory;
    inventory.list = async () => {
      const listed = await list();
      if (service('s0')) cluster.delete(SERVICES, service('s0').metadata);
      await sleep(clock, 1000);
      return listed;
    };
    await pass(31 * MINUTE);
    expect([service('s0'), leader.log.text().includes('Found an orphan')]).toEqual([undefined, false]);
  });
});

it.each([
  ['fails', () => Promise.reject(new ApiError('etcd is down', 500))],
  ['is no list', async () => ({ metadata: {} })],
])('deletes nothing while the list of Services %s', async (_, answer) => {
  const { start, pass, deleted, cluster } = setUp();
  const leader = start();
  await pass(59 * MINUTE);
  leader.intercept = answer;
  await pass(HOUR);
  expect(deleted).toEqual([]);
  leader.intercept = (request) => cluster.request(request);
  await pass(5 * MINUTE);
  expect(deleted).toEqual(['lb-0']);
});

it('names the field of a bad inventory, and waits out a retry-after', async () => {
  const { start, pass, inventory } = setUp();
  let calls = 0;
  inventory.list = async () =>
    calls++ === 0 ? [{ id: 'x' }] : Promise.reject(new RetryAfterError('later', { afterMs: HOUR }));
  const leader = start();
  await pass(HOUR);
  expect([calls, leader.log.text()]).toEqual([2, expect.stringContaining('[0].serviceUID')]);
});

it('lists orphans in a dry run', async () => {
  const { dryRun, options, strays, deleted } = setUp();
  const { data, text } = await dryRun(options());
  expect([data.orphans, deleted]).toMatchObject([[{ ...strays[0], action: 'delete' }], []]);
  expect(text).toMatch(/ORPHAN.*\nlb-0 /);
});
