import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { annotation, parseAnnotations, RetryAfterError } from '../../../src/index.js';
import { LIFECYCLE_RULES } from '../../../src/testing/conformance/lifecycle-rules.js';
import { conformanceCases, FakeCloudProvider } from '../../../src/testing/index.js';

describe('FakeCloudProvider', () => {
  const cloud = new FakeCloudProvider();
  const exists = ({ metadata }: any) => cloud.balancers.has(metadata.uid);
  const inspect = (service: any) => cloud.inspect(service);
  for (const { name, run } of conformanceCases({ createProvider: () => cloud, exists, inspect }))
    it(name, run);
});

/** Each flaw breaks the case that it is listed with. */
const FLAWS = {
  'ensure makes a balancer and returns a valid status': 'bad ipMode',
  'ensure twice gives one balancer and one address': 'always creates',
  'delete removes the balancer, and works twice': 'not found is an error',
  'only ensure makes a balancer': 'update creates',
  'delete works before any ensure': 'delete needs a status',
  'delete and ensure work after an aborted ensure': 'deletes only whole balancers',
  'delete works with bad annotations': 'delete parses annotations',
  'delete works after the type has changed': 'delete needs node ports',
  'namesakes in two namespaces stay apart': 'keyed by name',
  'a new UID under an old name stays apart': 'keyed by namespace and name',
  'ensure works with no nodes': 'needs a node',
  'a change of nodes keeps the balancer': 'update replaces',
  'a change of ports keeps the address': 'replaced for a port',
  'concurrent Services each get a balancer': 'races for addresses',
  'a new process finds the balancers of the last': 'remembers in memory',
};

function casesFor(flaw?: string) {
  const cloud = new Map<string, any>();
  let issued = 0;
  const keyOf = ({ metadata }: any) =>
    ({ 'keyed by name': metadata.name, 'keyed by namespace and name': metadata.namespace + metadata.name })[
      flaw!
    ] ?? metadata.uid;
  const parse = (request: any) =>
    parseAnnotations(request, {
      prefix: 'example.com/',
      schema: z.object({ size: annotation.integer().optional() }),
    });
  const refuseIf = (name: string, condition: unknown) =>
    flaw === name && condition && expect.unreachable(name);
  const createProvider = () => {
    const known = new Set<string>();
    return {
      name: 'flawed',
      async ensureLoadBalancer(request: any) {
        const { service, nodes, signal } = request;
        const [key, ports] = [keyOf(service), service.spec.ports];
        parse(request);
        refuseIf('needs a node', nodes.length === 0);
        const forgets = flaw === 'remembers in memory' && !known.has(key);
        const replaces = flaw === 'replaced for a port' && cloud.get(key)?.ports !== ports.length;
        known.add(key);
        if (flaw === 'always creates' || forgets || replaces) cloud.delete(key);
        if (!cloud.has(key)) {
          const host = flaw === 'races for addresses' ? cloud.size + 1 : ++issued;
          await delay(0);
          cloud.set(key, { host, ports: ports.length });
          signal.throwIfAborted();
        }
        const balancer = Object.assign(cloud.get(key), { isWhole: true });
        if (!balancer.wasPolled && flaw === undefined) {
          balancer.wasPolled = true;
          throw new RetryAfterError('booting', { afterMs: 1 });
        }
        return {
          ingress: [{ ip: `192.0.2.${balancer.host}`, ipMode: flaw === 'bad ipMode' ? 'vip' : 'VIP' }],
        };
      },
      async updateLoadBalancer({ service }: any) {
        if (flaw === 'update creates') cloud.set(keyOf(service), {});
        if (flaw === 'update replaces') cloud.get(keyOf(service)).host = ++issued;
      },
      async ensureLoadBalancerDeleted(request: any) {
        const { service } = request;
        if (flaw === 'delete parses annotations') parse(request);
        refuseIf('not found is an error', !cloud.has(keyOf(service)));
        refuseIf('delete needs a status', !service.status.loadBalancer.ingress);
        refuseIf('delete needs node ports', !service.spec.ports[0].nodePort);
        if (flaw !== 'deletes only whole balancers' || cloud.get(keyOf(service))?.isWhole)
          cloud.delete(keyOf(service));
      },
    };
  };
  return conformanceCases({
    createProvider,
    exists: (service) => cloud.has(keyOf(service)),
    inspect: () => expect.unreachable(),
  }).slice(0, LIFECYCLE_RULES.length);
}

it('has a flawed provider for each case', () => {
  expect(casesFor().map(({ name }) => name)).toEqual(Object.keys(FLAWS));
});

it.each(Object.entries(FLAWS))(
  '"%s" passes a sound provider, and fails one that has the flaw: %s',
  async (name, flaw) => {
    const named = (candidate: { name: string }) => candidate.name === name;
    await casesFor().find(named)!.run();
    await expect(casesFor(flaw).find(named)!.run()).rejects.toThrow(new RegExp(`^${name}: .+\nThe rule: .+`));
  },
);

it('gives up on a provider that never finishes', async () => {
  const cloud = new FakeCloudProvider();
  cloud.fail(new RetryAfterError('booting', { afterMs: 60_000 }), { operation: 'ensure' });
  const [first] = conformanceCases({
    createProvider: () => cloud,
    exists: () => true,
    inspect: () => undefined,
    timeoutMs: 20,
  });
  await expect(first!.run()).rejects.toThrow('ensure did not finish in 20 ms');
});

it('fails every case without inspect, and says what to add', async () => {
  const cloud = new FakeCloudProvider();
  const options: any = {
    createProvider: () => cloud,
    exists: ({ metadata }: any) => cloud.balancers.has(metadata.uid),
  };
  for (const { run } of conformanceCases(options))
    await expect(run()).rejects.toThrow('add the option inspect');
});

it('passes no case for a provider that does nothing', async () => {
  const idle = {
    name: 'idle',
    ensureLoadBalancer: async () => ({ ingress: [{ hostname: 'lb.example.com' }] }),
    ensureLoadBalancerDeleted: async () => undefined,
  };
  const cases = conformanceCases({
    createProvider: () => idle,
    createInventory: () => ({ list: async () => [] }),
    exists: () => false,
    inspect: () => undefined,
  });
  for (const { name, run } of cases) await expect(run(), name).rejects.toThrow('does not exist after ensure');
});
