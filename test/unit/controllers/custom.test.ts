import { describe, expect, it, onTestFinished } from 'vitest';
import { type ControllerDefinition, defineController, RetryAfterError } from '../../../src/index.js';
import { ApiError, SERVICES } from '../../../src/kube/api.js';
import { buildNode, buildService, FakeCloudProvider, startHarness } from '../../../src/testing/index.js';
import { managerRig } from '../../support/manager-rig.js';
import { MINUTE, SECOND } from '../../support/node-rig.js';
import { recordingLog } from '../../support/recording-log.js';

const services = { apiVersion: 'v1', resource: 'services' } as const;
const widgets = { apiVersion: 'example.com/v1', resource: 'widgets' };
const widget = (size = 1) => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name: 'w' },
  spec: { size },
});

async function start(mine: ControllerDefinition, cloud = {}) {
  const log = recordingLog();
  const harness = await startHarness({ cloud: { ...cloud, controllers: { mine } }, log });
  onTestFinished(() => harness.stop());
  const add = (...objects: object[]) => (harness.apply(...objects), harness.settle());
  return { ...harness, log, add };
}

/** Records the Services that each reconcile saw. */
function firewall(more: object = {}) {
  const seen: string[][] = [];
  const definition = defineController({
    watches: { services: { ...services, keys: () => ['firewall'] } },
    reconcile: ({ caches }) => void seen.push(caches.services.list().map(({ metadata }) => metadata.name)),
    ...more,
  });
  return { seen, definition };
}

describe('the keys of a controller', () => {
  it('are namespace/name, or the name alone, and come again when an object changes or goes', async () => {
    const seen: unknown[] = [];
    const harness = await start(
      defineController({
        watches: { services, nodes: { apiVersion: 'v1', resource: 'nodes' } },
        reconcile: ({ key, caches }) => void seen.push([key, caches.services.get(key)?.spec.type]),
      }),
    );
    await harness.add(buildService(), buildNode({ name: 'a' }));
    await harness.add(buildService({ spec: { type: 'NodePort' } }));
    harness.delete(buildService());
    await harness.advance(60 * MINUTE);
    expect(seen).toEqual([
      ['default/web', 'LoadBalancer'],
      ['a', undefined],
      ['default/web', 'NodePort'],
      ['default/web', undefined],
    ]);
  });

  it('that need no object are reconciled although the last one went while the manager was down', async () => {
    const { seen, definition } = firewall();
    const harness = await start(definition);
    await harness.add(buildService());
    await harness.restart({ whileDown: () => harness.delete(buildService()) });
    expect(seen).toEqual([[], ['web'], []]);
  });

  it('come from the old object too, and a keys function that throws stops nothing else', async () => {
    const seen: string[] = [];
    const keys = ({ metadata }: any) => [metadata.labels.team];
    const cloud = { loadBalancers: new FakeCloudProvider() };
    const harness = await start(
      {
        watches: { nodes: { apiVersion: 'v1', resource: 'nodes', keys } },
        reconcile: ({ key }) => void seen.push(key),
      },
      cloud,
    );
    for (const labels of [{ team: 'x' }, { team: 'y' }]) await harness.add(buildNode({ name: 'a', labels }));
    await harness.add(buildNode({ name: 'b' }), buildService());
    expect(seen).toEqual(['x', 'x', 'y']);
    expect(harness.log.text()).toContain('The keys function of the watch nodes failed');
    expect(harness.condition('web')?.status).toBe('True');
  });

  it('come again after each period, and are the name of a controller without watches', async () => {
    const seen: string[] = [];
    const harness = await start({
      watches: {},
      periodMs: MINUTE,
      reconcile: ({ key }) => void seen.push(key),
    });
    await harness.advance(2 * MINUTE);
    expect(seen).toEqual(['mine', 'mine', 'mine']);
  });

  it('are limited to the namespace of a watch', async () => {
    const { seen, definition } = firewall({ watches: { services: { ...services, namespace: 'shop' } } });
    const harness = await start(definition);
    await harness.add(buildService(), buildService({ name: 'till', namespace: 'shop' }));
    expect(seen).toEqual([['till']]);
  });
});

describe('a reconcile that throws', () => {
  async function failingWith(error: Error) {
    const count = { calls: 0 };
    const reconcile = () => (count.calls++, Promise.reject(error));
    const harness = await start({ watches: { widgets }, reconcile });
    await harness.add(widget());
    return Object.assign(harness, { count });
  }

  it('is retried with backoff, which an edit ends', async () => {
    const harness = await failingWith(new Error('denied'));
    await harness.advance(40 * SECOND);
    expect(harness.count.calls).toBe(6);
    expect(await harness.metric('workqueue_retries_total', { name: 'mine' })).toBe(6);
    await harness.add(widget(2));
    expect([harness.count.calls, harness.log.text()]).toEqual([7, expect.stringContaining('denied')]);
  });

  it('waits out a RetryAfterError, whatever changes', async () => {
    const harness = await failingWith(new RetryAfterError('later', { afterMs: MINUTE }));
    await harness.add(widget(2));
    await harness.advance(MINUTE - 1);
    expect(harness.count.calls).toBe(1);
    await harness.advance(1);
    expect(harness.count.calls).toBe(2);
  });

  it('backs off although it writes each time', async () => {
    let calls = 0;
    const harness = await start({
      watches: { widgets },
      async reconcile({ caches, write }) {
        await write.status(caches.widgets!.get('w')!, { attempts: ++calls });
        throw new Error('denied');
      },
    });
    await harness.add(widget());
    await harness.advance(40 * SECOND);
    expect(calls).toBe(6);
  });
});

it('never runs twice at once for a key, and gives a hung call a deadline that frees its worker', async () => {
  const { start, add, edit, pass } = managerRig();
  const calls: [string, AbortSignal][] = [];
  const reconcile = ({ key, signal }: any) => (calls.push([key, signal]), new Promise<void>(() => {}));
  start({
    cloud: {
      loadBalancers: undefined,
      controllers: { mine: { watches: { services }, concurrency: 1, reconcile } },
    },
  });
  ['a', 'b'].forEach((name) => add(name));
  await pass(SECOND);
  edit('a');
  await pass(5 * MINUTE);
  expect(calls.map(([key, signal]) => [key, signal.aborted])).toEqual([
    ['default/a', true],
    ['default/b', false],
  ]);
});

it('tells a watched deletion, until a reconcile succeeds, from an object that a restore has lost', async () => {
  const { cluster, start, add, pass } = managerRig();
  const seen: [string, boolean][] = [];
  const mine = defineController({
    watches: { services },
    reconcile({ key, caches, sawDeletion }) {
      if (!caches.services.get(key) && seen.push([key, sawDeletion]) === 1) throw new Error('down');
    },
  });
  const { metadata } = add('deleted');
  const replica = start({ cloud: { loadBalancers: undefined, controllers: { mine } } });
  let expire = () => {};
  replica.watch = (request, onEvent) =>
    new Promise((resolve, reject) => {
      expire = () => reject(new ApiError('too old', 410));
      cluster.watch(request, onEvent).then(resolve, reject);
    });
  await pass(SECOND);
  await cluster.request({ verb: 'delete', resource: SERVICES, ...metadata });
  const restore = cluster.backUp();
  add('lost');
  await pass(MINUTE);
  restore();
  expire();
  await pass(MINUTE);
  expect(seen).toEqual([
    ['default/deleted', true],
    ['default/deleted', true],
    ['default/lost', false],
  ]);
});

it('writes a finalizer, a status, an annotation, a label and an Event, beside the service controller', async () => {
  const mine = defineController({
    watches: { widgets, services },
    async reconcile({ key, caches, write, events }) {
      const object = caches.widgets.get(key) ?? caches.services.get(key);
      if (!object) return;
      if (object.metadata.deletionTimestamp instanceof Date)
        return write.removeFinalizer(object, 'example.com/mine');
      await write.addFinalizer(object, 'example.com/mine');
      await write.annotations(object, { 'example.com/id': '7' });
      await write.labels(object, { seen: 'yes' });
      if (object.kind !== 'Widget' || object.metadata.labels) return;
      await write.status(object, { ready: true });
      events.normal(object, 'Made', 'Made it');
    },
  });
  const harness = await start(mine, { loadBalancers: new FakeCloudProvider() });
  await harness.add(widget(), buildService());
  const metadata = {
    finalizers: ['example.com/mine'],
    annotations: { 'example.com/id': '7' },
    labels: { seen: 'yes' },
  };
  expect(harness.get(widget())).toMatchObject({ metadata, status: { ready: true } });
  expect(harness.events(widget())).toMatchObject([{ type: 'Normal', reason: 'Made' }]);
  expect(harness.service('web')!.metadata.finalizers).toHaveLength(2);
  harness.delete(widget(), buildService());
  await harness.settle();
  expect([
    harness.get(widget()),
    harness.service('web'),
    await harness.metric('workqueue_retries_total', { name: 'mine' }),
  ]).toEqual([undefined, undefined, 0]);
});

it('never writes to the namesake of an object', async () => {
  let request: any;
  const harness = await start({ watches: { widgets }, reconcile: (given) => void (request = given) });
  await harness.add(widget());
  const old = request.caches.widgets.get('w');
  harness.delete(widget());
  await harness.add(widget());
  await expect(request.write.status(old, { ready: true })).rejects.toThrow('the Widget w no longer exists');
  await expect(request.write.status({ ...old }, {})).rejects.toThrow('not a copy');
  expect(harness.get(widget())!.status).toBeUndefined();
  expect(() => (old.spec.size = 2)).toThrow(TypeError);
});

it('reads one Secret without a watch', async () => {
  const seen: unknown[] = [];
  const place = { apiVersion: 'v1', resource: 'secrets', namespace: 'default', name: 'tls' } as const;
  const reconcile = async ({ read }: any) => void seen.push((await read(place))?.data);
  const harness = await start({ watches: { widgets }, reconcile });
  await harness.add(widget());
  await harness.add({ kind: 'Secret', metadata: { name: 'tls' }, data: { key: 'YQ==' } }, widget(2));
  expect(seen).toEqual([undefined, { key: 'YQ==' }]);
});

describe('a controller in a manager', () => {
  it('shares a watch, waits on a standby, and moves with the Lease', async () => {
    const { start, add, pass } = managerRig();
    const [first, second] = [firewall(), firewall()];
    add();
    const leader = start({ elect: true, cloud: { controllers: { mine: first.definition } } });
    await pass(SECOND);
    start({ elect: true, cloud: { controllers: { mine: second.definition } } });
    await pass(MINUTE);
    expect([first.seen[0], second.seen]).toEqual([['web'], []]);
    expect(
      leader.requests.filter(({ resource, verb }) => resource.plural === SERVICES.plural && verb === 'list'),
    ).toHaveLength(1);
    leader.stop();
    await pass(SECOND);
    expect(second.seen).toEqual([['web']]);
  });

  it('waits alone, and says why, while one of its resources cannot be listed', async () => {
    const { cluster, start, add, condition, pass } = managerRig();
    const { seen, definition } = firewall({ watches: { services, widgets } });
    add();
    const replica = start({ cloud: { controllers: { mine: definition } } });
    replica.intercept = (request) =>
      request.resource.plural === 'widgets'
        ? Promise.reject(new ApiError('no widgets here', 404))
        : cluster.request(request);
    await pass(MINUTE);
    expect([seen, condition('web').status]).toEqual([[], 'True']);
    expect(replica.manager.whyNotReady()).toBe('the controller mine waits: no widgets here');
    replica.intercept = (request) => cluster.request(request);
    await pass(10 * SECOND);
    expect([seen, replica.manager.whyNotReady()]).toEqual([[['web']], undefined]);
  });

  it('is only previewed in a dry run, which goes on after a part of the cloud has failed', async () => {
    const { add, dryRun } = managerRig();
    const { seen, definition } = firewall({
      preview: ({ caches }: any) => [`open ${caches.services.list().length} ports`],
    });
    const fail = () => Promise.reject(new Error('denied'));
    add();
    const routes = { list: fail, ensure: fail, ensureDeleted: fail };
    const { text, data } = await dryRun({ cloud: { routes, controllers: { mine: definition } } });
    expect(text).toMatch(
      /default\/web[^]*Cannot preview node-route-controller: .*denied[^]*firewall +reconcile +open 1 ports/,
    );
    expect([seen, data.mineController.length]).toEqual([[], 1]);
  });

  it('does not run unasked if it is off by default', async () => {
    const { seen, definition } = firewall({ offByDefault: true });
    await start(definition, { loadBalancers: new FakeCloudProvider() });
    expect(seen).toEqual([]);
  });

  it.each([
    [{ mine: { watches: { services } } }, 'controllers.mine.reconcile: expected a function'],
    [
      { mine: { watches: { s: { ...services, resource: 'Service' } }, reconcile() {} } },
      'expected a plural in lower case',
    ],
    [{ route: { watches: {}, reconcile() {} } }, 'a name that no built-in controller has'],
  ])('is refused at the start if it is %j', async (controllers: any, message) => {
    await expect(startHarness({ cloud: { controllers } })).rejects.toThrow(message);
  });
});
