import { expect, it } from 'vitest';
import { EVENTS } from '../../../src/kube/api.js';
import { EventRecorder } from '../../../src/kube/events.js';
import { silentLog } from '../../../src/testing/silent-log.js';
import { managerRig } from '../../support/manager-rig.js';

function setUp() {
  const { cluster, clock, pass } = managerRig();
  const drops = { count: 0 };
  const { signal } = new AbortController();
  const recorder = new EventRecorder({
    api: cluster,
    component: 'test',
    clock,
    log: silentLog,
    signal,
    onDrop: () => drops.count++,
  });
  const record = (name: string, message = '', type: 'Normal' | 'Warning' = 'Normal') =>
    recorder.record({ apiVersion: 'v1', kind: 'Node', name, uid: name }, { type, reason: 'Tested', message });
  return { recorder, record, drops, pass, stored: () => cluster.list<any>(EVENTS) };
}

it("limits one object's Events, but neither its Warnings nor another's Events", async () => {
  const { record, drops, pass, stored } = setUp();
  for (let index = 0; index < 3000; index++) record('noisy', `${index}`);
  record('noisy', 'bad', 'Warning');
  record('quiet');
  await pass(0);
  expect([stored().length, drops.count]).toEqual([27, 2975]);
  await pass(300_000);
  ['2999', 'more'].forEach((message) => record('noisy', message));
  await pass(0);
  expect(stored().slice(27)).toMatchObject([{ message: '2999', count: 2 }]);
});

it('holds Events back for ten seconds at most, or until the backlog ends', async () => {
  const { recorder, record, pass, stored } = setUp();
  recorder.holdBack(true);
  record('a');
  await pass(9999);
  record('b');
  expect(stored()).toHaveLength(0);
  await pass(1);
  expect(stored()).toHaveLength(1);
  recorder.holdBack(false);
  await pass(0);
  expect(stored()).toHaveLength(2);
});

it('drops and counts Events beyond 10,000 that wait', () => {
  const { recorder, record, drops } = setUp();
  recorder.holdBack(true);
  for (let index = 0; index < 10_005; index++) record(`n${index}`);
  expect(drops.count).toBe(5);
});

it("puts a Node's Event in the namespace default, under a name that fits", async () => {
  const { record, pass, stored } = setUp();
  record('a.'.repeat(126) + 'a');
  await pass(0);
  expect(stored()[0].metadata).toMatchObject({
    namespace: 'default',
    name: expect.stringMatching(/^(a\.){115}[\da-f]{20}$/),
  });
});
