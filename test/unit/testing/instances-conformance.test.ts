import { expect, it } from 'vitest';
import { FakeCloud, instancesConformanceCases } from '../../../src/testing/index.js';

type Describe = (request: any) => Promise<any>;
const NOT_FOUND = { state: 'not-found' };

function casesFor(spoil: (honest: Describe) => Describe = (honest) => honest, options: object = {}) {
  let cloud: FakeCloud;
  return instancesConformanceCases({
    createInstances() {
      cloud = new FakeCloud();
      cloud.addMachine('node-1', { zone: 'a' }).addresses.push({ type: 'InternalIP', address: '10.0.0.2' });
      cloud.addMachine('node-2');
      return { describe: spoil(cloud.instances.describe) };
    },
    breakCloud: () => cloud.fail(new Error('bad credentials')),
    stop: ({ name }) => (cloud.machines.get(name)!.state = 'stopped'),
    terminate: ({ name }) => cloud.machines.delete(name),
    ...options,
  });
}

const changing =
  (change: (answer: any, node: any, index: number) => unknown) =>
  (honest: Describe): Describe =>
  async (request) => {
    const answers = await honest(request);
    return new Map(
      request.nodes.map((node: any, index: number) => [
        node.name,
        change(answers.get(node.name), node, index) ?? answers.get(node.name),
      ]),
    );
  };
const asking =
  (change: (node: any) => object) =>
  (honest: Describe): Describe =>
  async (request) => {
    const one = async (node: any) => [
      node.name,
      [...(await honest({ ...request, nodes: [{ ...node, ...change(node) }] })).values()][0],
    ];
    return new Map(await Promise.all<any>(request.nodes.map(one)));
  };
const when = (state: string, instead: object) =>
  changing((answer) => (answer.state === state ? instead : undefined));
const swallowing =
  (isSwallowed: (request: any) => boolean) =>
  (honest: Describe): Describe =>
  (request) =>
    honest(request).catch((error) =>
      isSwallowed(request)
        ? new Map(request.nodes.map(({ name }: any) => [name, NOT_FOUND]))
        : Promise.reject(error),
    );

const caching = (honest: Describe): Describe => {
  const cache = new Map();
  return changing((answer, { providerID, name }) => {
    if (!cache.has(providerID + name)) cache.set(providerID + name, answer);
    return cache.get(providerID + name);
  })(honest);
};

const BROKEN: [string, (honest: Describe) => Describe, string][] = [
  ['gives no IP', changing((answer) => ({ ...answer, addresses: [] })), 'a running machine has'],
  [
    'gives a reserved label',
    changing((answer) => ({ ...answer, labels: { 'kubernetes.io/a': 'b' } })),
    'a running machine has',
  ],
  [
    'shuffles addresses',
    changing((answer, _, index) => void (index > 0 && answer.addresses?.reverse())),
    'each Node of a batch',
  ],
  [
    'gives every machine one address',
    changing((answer) => ({ ...answer, addresses: [{ type: 'InternalIP', address: '10.0.0.1' }] })),
    'each Node of a batch',
  ],
  [
    'takes the first machine for any name',
    asking(({ providerID }) => (providerID ? {} : { name: 'node-1' })),
    'a Node without a providerID',
  ],
  [
    'matches a part of a name',
    asking(({ name }) => ('node-1'.startsWith(name) ? { name: 'node-1' } : {})),
    'an unknown name',
  ],
  ['goes by name alone', asking(() => ({ providerID: '' })), 'a Node with a providerID'],
  [
    'calls the unknown terminated',
    when('not-found', { state: 'terminated' }),
    'a machine that never existed',
  ],
  [
    'gives an Error for the unknown',
    when('not-found', new Error('no such instance')),
    'a machine that never existed',
  ],
  ["cannot find another cloud's machine", when('unmanaged', NOT_FOUND), "another cloud's providerID"],
  [
    'reads only the first page',
    changing((_, __, index) => (index < 50 ? undefined : NOT_FOUND)),
    'a full batch',
  ],
  ['swallows an abort', swallowing(({ signal }) => signal.aborted), 'a call that is aborted'],
  ['swallows errors', swallowing(({ signal }) => !signal.aborted), 'a cloud that fails'],
  ['lists only running machines', when('stopped', NOT_FOUND), 'a fresh look shows a stopped'],
  ['ignores fresh', caching, 'a fresh look shows a destroyed'],
];

it('passes FakeCloud', async () => {
  for (const { run } of casesFor()) await expect(run()).resolves.toBeUndefined();
});

it.each(BROKEN)('fails a cloud that %s', async (_, spoil, name) => {
  await expect(
    casesFor(spoil)
      .find((entry) => entry.name.startsWith(name))!
      .run(),
  ).rejects.toThrow(/\nThe rule: /);
});

it('passes no case for a cloud that answers nothing', async () => {
  for (const { name, run } of casesFor(() => async () => new Map()))
    await expect(run(), name).rejects.toThrow('no answer');
});

it('notices a breakCloud that breaks nothing', async () => {
  const cases = casesFor(undefined, { breakCloud: () => () => undefined });
  await expect(cases.find(({ name }) => name.startsWith('a cloud that fails'))!.run()).rejects.toThrow(
    'broke nothing',
  );
});

it('has a broken cloud for every case', () => {
  expect(casesFor().filter(({ name }) => !BROKEN.some(([, , start]) => name.startsWith(start)))).toEqual([]);
});

it('leaves out the cases that the options do not allow', () => {
  const options = { findsByName: false, breakCloud: undefined, stop: undefined, terminate: undefined };
  expect(casesFor(undefined, options)).toHaveLength(casesFor().length - 4);
});
