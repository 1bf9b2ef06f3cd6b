import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { annotation, InvalidServiceError, parseAnnotations } from '../../../src/index.js';
import {
  buildNode,
  buildService,
  conformanceCases,
  FakeCloudProvider,
  startHarness,
} from '../../../src/testing/index.js';

const serviceFeatures = [
  'sourceRanges',
  'loadBalancerIP',
  'localTrafficPolicy',
  'clientIPAffinity',
  'udp',
  'sctp',
  'mixedProtocols',
  'ipv6',
] as const;

/** Breaks a sound fake, or the options that describe it. */
type Flaw = (fake: any, options: any) => unknown;

function casesFor(flaw?: Flaw) {
  const fake = new FakeCloudProvider({ serviceFeatures, updatesDuringFailure: true });
  const options = {
    createProvider: () => fake,
    exists: ({ metadata }: any) => fake.balancers.has(metadata.uid),
    inspect: (service: any) => fake.inspect(service),
    createInventory: () => fake.inventory,
  };
  flaw?.(fake, options);
  return conformanceCases(options);
}

function around(target: any, method: string, wrap: (request: any, sound: any) => unknown) {
  const sound = target[method].bind(target);
  target[method] = async (request: any) => wrap(request, sound);
}

/** Ensure sees a request that `edit` has changed. */
const misreads =
  (edit: (request: any, fake: any) => unknown): Flaw =>
  (fake) =>
    around(fake, 'ensureLoadBalancer', (request, sound) => (edit(request, fake), sound(request)));
const ignores = (field: string) => misreads(({ service }) => delete service.spec[field]);
const servesOnlyTcp = misreads(({ service }) =>
  service.spec.ports.forEach((port: any) => (port.protocol = 'TCP')),
);
const held = (fake: any, { service }: any) => fake.balancers.get(service.metadata.uid);
const schema = z.object({
  size: annotation.integer().optional(),
  nodes: annotation.labelSelector().optional(),
});
const parse = (request: any) => parseAnnotations(request, { prefix: 'example.com/', schema });

const FLAWS: [name: string, flaw: string, Flaw, complaint: string][] = [
  [
    'the ports are there, and follow edits',
    'removes no port',
    misreads((request, fake) =>
      request.service.spec.ports.push(
        ...(held(fake, request)?.ports ?? []).map((port: number) => ({ port })),
      ),
    ),
    'expected 18443, but the cloud has 18080, 18443',
  ],
  [
    'the backends are there, and follow ensure',
    'adds no backend',
    misreads((request) => (request.nodes = [])),
    'expected node-1, but the cloud has none',
  ],
  [
    'the backends follow updates',
    'takes no nodes for no change',
    (fake) =>
      around(fake, 'updateLoadBalancer', (request, sound) => request.nodes.length > 0 && sound(request)),
    'expected none, but the cloud has node-2',
  ],
  [
    'a Service can change its type and come back',
    'trusts a stored ID',
    (fake) =>
      around(fake, 'ensureLoadBalancer', async (request, sound) => {
        if (request.service.metadata.annotations.id && !held(fake, request)) throw new Error('no such ID');
        await request.annotate({ id: '1' });
        return sound(request);
      }),
    'no such ID',
  ],
  [
    'without serviceFeatures, source ranges are honoured or refused',
    'ignores them',
    (fake, options) => {
      delete fake.serviceFeatures;
      options.inspect = (service: any) => ({ ...fake.inspect(service), sourceRanges: undefined });
    },
    'but the cloud has none',
  ],
  [
    'if declared, sourceRanges restrict the clients, and follow edits',
    'ignores the field',
    ignores('loadBalancerSourceRanges'),
    'but the cloud has 0.0.0.0/0',
  ],
  [
    'if declared, sourceRanges restrict the clients, and follow edits',
    'ignores the annotation',
    misreads(({ service }) => (service.metadata.annotations = {})),
    'given by the annotation',
  ],
  [
    'if declared, loadBalancerIP becomes the address',
    'ignores it',
    ignores('loadBalancerIP'),
    'and got 198.18.0.1',
  ],
  [
    'if declared, localTrafficPolicy moves the health check, and moves it back',
    'ignores it',
    ignores('externalTrafficPolicy'),
    'the cloud has 10256',
  ],
  [
    'if declared, clientIPAffinity is turned on and off',
    'ignores it',
    ignores('sessionAffinity'),
    'expected true',
  ],
  [
    'if declared, udp ports are served',
    'listens on TCP',
    servesOnlyTcp,
    'expected UDP, but the cloud has TCP',
  ],
  [
    'if declared, sctp ports are served',
    'listens on TCP',
    servesOnlyTcp,
    'expected SCTP, but the cloud has TCP',
  ],
  [
    'if declared, mixedProtocols are served side by side',
    'keys its listeners by number',
    misreads(
      ({ service: { spec } }) =>
        (spec.ports = [...new Map(spec.ports.map((port: any) => [port.port, port])).values()]),
    ),
    'expected TCP, UDP, but the cloud has UDP',
  ],
  [
    'if declared, ipv6 Services get an IPv6 address',
    'ignores the family',
    ignores('ipFamilies'),
    'got 198.18.0.1',
  ],
  [
    'if declared, updatesDuringFailure sets the backends of an invalid Service, and nothing else',
    'validates',
    (fake) =>
      ['ensureLoadBalancer', 'updateLoadBalancer'].forEach((method) =>
        around(fake, method, (request, sound) => (parse(request), sound(request))),
      ),
    'update threw: annotation example.com/size',
  ],
  [
    'if declared, updatesDuringFailure creates nothing',
    'updates by ensuring',
    (fake) => (fake.updateLoadBalancer = fake.ensureLoadBalancer),
    'still exists',
  ],
  [
    "the inventory lists each load balancer under its Service's UID",
    'cuts the UID short',
    (fake) =>
      around(fake.inventory, 'list', async (context, sound) =>
        (await sound(context)).map((entry: any) => ({ ...entry, serviceUID: entry.serviceUID.slice(0, 32) })),
      ),
    'no entry has the serviceUID',
  ],
  [
    'the inventory drops a deleted load balancer',
    'caches its list',
    (fake) => {
      let cached: unknown;
      around(fake.inventory, 'list', (context, sound) => (cached ??= sound(context)));
    },
    'still listed',
  ],
  [
    'the inventory deletes the one load balancer that it is given, and works twice',
    'deletes all',
    (fake) => (fake.inventory.ensureDeleted = async () => fake.balancers.clear()),
    'does not exist after another was deleted',
  ],
  [
    "the inventory leaves out other clusters' load balancers",
    'searches by prefix',
    (fake) =>
      around(fake.inventory, 'list', (context, sound) =>
        sound('kubernetes'.startsWith(context.clusterName) ? { clusterName: 'kubernetes' } : context),
      ),
    'listed for the cluster kube',
  ],
];

const run = (name: string, flaw?: Flaw) =>
  casesFor(flaw)
    .find((one) => one.name.includes(name))!
    .run();

describe('a fake that declares everything', () => {
  for (const { name, run } of casesFor()) it(name, run);
});

it('has a flawed provider for each case that inspect and createInventory add', () => {
  const added = casesFor().slice(conformanceCases({} as any).length);
  expect(added.map(({ name }) => name)).toEqual([...new Set(FLAWS.map(([name]) => name))]);
});

it.each(FLAWS)('"%s" fails a provider that %s', async (name, _, flaw, complaint) => {
  await expect(run(name, flaw)).rejects.toThrow(new RegExp(`^${name}: .*${complaint}.*\nThe rule: .+`));
});

it('holds a provider to no feature that it does not declare', async () => {
  await run('loadBalancerIP', (fake) => (fake.serviceFeatures = ['udp']));
});

it('checks declarations in the first case when there is no inspect', async () => {
  const flaw: Flaw = (fake, options) => (delete options.inspect, ignores('ipFamilies')(fake, options));
  await expect(casesFor(flaw)[0]!.run()).rejects.toThrow('if declared, ipv6 Services get an IPv6 address');
});

it('lets a provider refuse source ranges that it has not declared, and an address that it was not promised', async () => {
  const refuses = misreads(({ service: { spec } }) => {
    if (spec.loadBalancerSourceRanges || spec.loadBalancerIP) throw new InvalidServiceError('cannot');
  });
  await run('honoured or refused', (fake, options) => (delete fake.serviceFeatures, refuses(fake, options)));
  await run('loadBalancerIP', refuses);
  const promised: Flaw = (fake, options) => ((options.loadBalancerIP = '192.0.2.1'), refuses(fake, options));
  await expect(run('loadBalancerIP', promised)).rejects.toThrow('ensure threw: cannot');
});

it('expects only the nodes that pass the filter, and keeps that filter while the Service is invalid', async () => {
  const filters: Flaw = (fake, options) => {
    misreads(parse)(fake, options);
    fake.nodeFilter = (service: any) => {
      parseAnnotations({ service }, { prefix: 'example.com/', schema: schema.pick({ nodes: true }) });
      return ({ name }: any) => name !== 'node-2';
    };
  };
  for (const name of ['follow ensure', 'follow updates', 'an invalid Service']) await run(name, filters);
});

it('gives the provider the Node annotations that it declares', async () => {
  const seen: unknown[] = [];
  await run('ensure makes a balancer', (fake, options) => {
    fake.nodeAnnotations = ['weight'];
    options.nodes = [buildNode({ annotations: { weight: '2', other: '' } })];
    misreads(({ nodes }) => seen.push(nodes[0].annotations))(fake, options);
  });
  expect(seen).toEqual([{ weight: '2' }]);
});

it('lets the fake keep an IPv6 address for its Service across a restart', async () => {
  const provider = () => new FakeCloudProvider({ serviceFeatures });
  const spec = { ipFamilies: ['IPv6'] };
  const harness = await startHarness({ provider: provider() });
  harness.apply(buildNode(), buildService({ name: 'old', spec }));
  await harness.settle();
  await harness.restart({
    provider: provider(),
    whileDown: () => harness.apply(buildService({ name: 'new', spec })),
  });
  expect(['old', 'new'].map((name) => harness.ingress(name)[0]?.ip)).toEqual([
    '2001:db8::198:18:0:1',
    '2001:db8::198:18:0:2',
  ]);
});

it('never calls Services that share a lock key at once', async () => {
  const sharesOne: Flaw = (fake) => {
    let calls = 0;
    around(fake, 'ensureLoadBalancer', async (request, sound) => {
      if (calls++ > 0) throw new Error('overlap');
      await delay(1);
      return (calls--, sound(request));
    });
  };
  await expect(run('concurrent Services', sharesOne)).rejects.toThrow('overlap');
  await run(
    'concurrent Services',
    (fake, options) => ((fake.lockKeys = () => ['one']), sharesOne(fake, options)),
  );
});

it('leaves nothing in the cloud after a failed case', async () => {
  let cloud: any;
  const fails: Flaw = (fake) =>
    ((cloud = fake).inventory.ensureDeleted = () => Promise.reject(new Error('no')));
  await expect(run('the inventory deletes', fails)).rejects.toThrow('ensureDeleted threw: no');
  expect(cloud.balancers.size).toBe(0);
});
