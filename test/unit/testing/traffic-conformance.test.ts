import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { annotation, InvalidServiceError, parseAnnotations } from '../../../src/index.js';
import { LIFECYCLE_RULES } from '../../../src/testing/conformance/lifecycle-rules.js';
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

const feature = (name: string) => `${name} is honoured if declared, and does no harm if not`;
/** Changes what the cloud is seen to hold. */
const shows =
  (change: (service: any) => object): Flaw =>
  (fake, options) =>
    (options.inspect = (service: any) =>
      fake.inspect(service) && { ...fake.inspect(service), ...change(service) });
const answers =
  (entry: object): Flaw =>
  (fake) =>
    around(fake, 'ensureLoadBalancer', async (request, sound) => ({
      ingress: [{ ...(await sound(request)).ingress[0], ...entry }],
    }));
const both =
  (...flaws: Flaw[]): Flaw =>
  (fake, options) =>
    flaws.forEach((flaw) => flaw(fake, options));
const sendsTo = (field: string) =>
  shows(({ spec }) => ({ targetPorts: spec.ports.map((port: any) => port[field]) }));
const hostnameOnly = answers({ ip: undefined, ipMode: undefined, hostname: 'lb.example.com' });
const believesId =
  (method: string): Flaw =>
  (fake) => {
    around(fake, 'ensureLoadBalancer', async (request, sound) => {
      await request.annotate({ id: request.service.metadata.uid });
      return sound(request);
    });
    around(fake, method, (request, sound) => {
      const { metadata } = request.service;
      metadata.uid = metadata.annotations.id ?? metadata.uid;
      return sound(request);
    });
  };
/** Its backends are the nodes that have a pod. */
const followsPods: Flaw = (fake) => {
  fake.wantsEndpointSlices = () => true;
  for (const method of ['ensureLoadBalancer', 'updateLoadBalancer'])
    around(fake, method, (request, sound) =>
      sound({
        ...request,
        nodes: request.endpointSlices[0].endpoints.map(({ nodeName }: any) => ({ name: nodeName })),
      }),
    );
};

const TARGET_PORTS = 'traffic goes to the ports that the backends answer on';
const INVALID_EDIT = 'an invalid edit changes nothing but the backends';
const COPY = "a copy of a Service's annotations gives no hold on its load balancer";
const ORPHAN = 'the inventory lists an orphan, and deletes that one alone';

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
    TARGET_PORTS,
    "proxies to the Service's port",
    answers({ ipMode: 'Proxy' }),
    'without ipMode VIP: expected 3\\d+, but the cloud has 18080',
  ],
  [
    TARGET_PORTS,
    "proxies to the pods' port on the nodes",
    both(hostnameOnly, sendsTo('targetPort')),
    'the cloud has 8080',
  ],
  [
    TARGET_PORTS,
    'publishes VIP and sends to node ports',
    sendsTo('nodePort'),
    'with ipMode VIP: expected 18080',
  ],
  [
    TARGET_PORTS,
    'accepts a Service without the node ports that it needs',
    both(hostnameOnly, sendsTo('nodePort')),
    'expected a refusal',
  ],
  [
    TARGET_PORTS,
    'does not show them',
    shows(() => ({ targetPorts: undefined })),
    'add targetPorts to what inspect gives',
  ],
  [
    'the backends are there, and follow ensure',
    'asks for pods and adds none',
    both(
      misreads((request) => (request.nodes = [])),
      followsPods,
    ),
    'expected node-1, but the cloud has none',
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
    INVALID_EDIT,
    'validates in update, and declares nothing',
    (fake) => {
      delete fake.updatesDuringFailure;
      for (const method of ['ensureLoadBalancer', 'updateLoadBalancer'])
        around(fake, method, (request, sound) => (parse(request), sound(request)));
    },
    'update threw: annotation example.com/size',
  ],
  [
    INVALID_EDIT,
    'refuses only after it has changed the ports',
    (fake) =>
      around(fake, 'ensureLoadBalancer', async (request, sound) => {
        const status = await sound({
          ...request,
          service: { ...request.service, metadata: { ...request.service.metadata, annotations: {} } },
        });
        return (parse(request), status);
      }),
    'the ports after a refusal: expected 18080, but the cloud has 18080, 18443',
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
    COPY,
    'believes the ID in ensure',
    believesId('ensureLoadBalancer'),
    'expected 18080, but the cloud has 18443',
  ],
  [COPY, 'believes the ID in update', believesId('updateLoadBalancer'), 'the nodes of the original'],
  [COPY, 'believes the ID in delete', believesId('ensureLoadBalancerDeleted'), 'after a copy was deleted'],
  [
    feature('sourceRanges'),
    'ignores the field',
    ignores('loadBalancerSourceRanges'),
    'but the cloud has 0.0.0.0/0',
  ],
  [
    feature('sourceRanges'),
    'ignores the annotation',
    misreads(({ service }) => (service.metadata.annotations = {})),
    'given by the annotation',
  ],
  [feature('loadBalancerIP'), 'ignores it', ignores('loadBalancerIP'), 'and got 198.18.0.1'],
  [feature('loadBalancerIP'), 'hides behind a hostname', hostnameOnly, 'and got lb.example.com'],
  [
    feature('loadBalancerIP'),
    'gives no address that is asked for',
    misreads(() => expect.unreachable('no')),
    'name another in the option loadBalancerIP',
  ],
  [
    feature('localTrafficPolicy'),
    'asks for pods and sends to every node',
    (fake) => (fake.wantsEndpointSlices = () => true),
    'with one pod: expected node-1, but the cloud has node-1, node-2',
  ],
  [feature('localTrafficPolicy'), 'ignores it', ignores('externalTrafficPolicy'), 'the cloud has 10256'],
  [feature('clientIPAffinity'), 'ignores it', ignores('sessionAffinity'), 'expected true'],
  [feature('udp'), 'listens on TCP', servesOnlyTcp, 'expected UDP, but the cloud has TCP'],
  [
    feature('udp'),
    'lacks it, and opens the port in an update',
    (fake) => ((fake.serviceFeatures = []), (fake.updateLoadBalancer = fake.ensureLoadBalancer)),
    'the ports after an update: expected 18080, but the cloud has 18053',
  ],
  [feature('sctp'), 'listens on TCP', servesOnlyTcp, 'expected SCTP, but the cloud has TCP'],
  [
    feature('mixedProtocols'),
    'keys its listeners by number',
    misreads(
      ({ service: { spec } }) =>
        (spec.ports = [...new Map(spec.ports.map((port: any) => [port.port, port])).values()]),
    ),
    'expected TCP, UDP, but the cloud has UDP',
  ],
  [feature('ipv6'), 'ignores the family', ignores('ipFamilies'), 'got no IPv6 address'],
  [feature('ipv6'), 'gives a dual-stack Service one address', answers({}), 'IPv4 and IPv6 got no IPv6'],
  [feature('ipv6'), 'hides behind a hostname', hostnameOnly, 'add ipFamilies to what inspect gives'],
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
    ORPHAN,
    'lists only the Services that it is told of',
    (fake) => {
      let services: any;
      around(fake, 'initialize', (context) => ({ services } = context));
      delete fake.inventory.ensureDeleted;
      fake.inventory.list = async () =>
        services().map(({ metadata: { uid } }: any) => ({ id: uid, serviceUID: uid }));
    },
    'does not list the load balancer of a Service that is gone',
  ],
  [
    ORPHAN,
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

it('has a flawed provider for each case about traffic, features and the inventory', () => {
  const added = casesFor().slice(LIFECYCLE_RULES.length);
  expect(added.map(({ name }) => name)).toEqual([...new Set(FLAWS.map(([name]) => name))]);
});

it.each(FLAWS)('"%s" fails a provider that %s', async (name, _, flaw, complaint) => {
  await expect(run(name, flaw)).rejects.toThrow(new RegExp(`^${name}: .*${complaint}.*\nThe rule: .+`));
});

it('holds a provider to no feature that it does not declare', async () => {
  await run('loadBalancerIP', (fake) => (fake.serviceFeatures = ['udp']));
});

it.each([
  ['sourceRanges', 'sourceRanges'],
  ['localTrafficPolicy', 'healthCheckPort'],
  ['clientIPAffinity', 'clientIPAffinity'],
  ['udp', 'protocols'],
  ['sctp', 'protocols'],
  ['mixedProtocols', 'protocols'],
])('fails a provider that declares %s, if inspect lacks %s', async (name, field) => {
  const hides = shows(() => ({ [field]: undefined }));
  await expect(run(feature(name), hides)).rejects.toThrow(`add ${field} to what inspect gives`);
});

it('accepts a port that is not served only if the user is told of its protocol', async () => {
  const dropsUdp = (message: string) =>
    misreads(({ service: { spec }, events }) => {
      spec.ports = spec.ports.filter(({ protocol }: any) => protocol === 'TCP');
      if (spec.ports.length === 0) throw new InvalidServiceError(message);
      events.warning('NotServed', message);
    });
  for (const name of ['udp', 'mixedProtocols']) {
    await run(feature(name), dropsUdp('UDP is not served'));
    await run(
      feature(name),
      misreads(({ events }) => events.warning('Blind', 'UDP is served, but not probed')),
    );
    await expect(run(feature(name), dropsUdp('something else'))).rejects.toThrow('The rule');
  }
});

it('accepts the refusal of a declared feature only if it names the field and makes nothing', async () => {
  const refuses =
    (message: string, isMade: boolean): Flaw =>
    (fake) =>
      around(fake, 'ensureLoadBalancer', async (request, sound) => {
        if (isMade) await sound(request);
        throw new InvalidServiceError(message);
      });
  const name = feature('clientIPAffinity');
  await run(name, refuses('remove spec.sessionAffinity', false));
  await expect(run(name, refuses('cannot', false))).rejects.toThrow('ensure threw: cannot');
  await expect(run(name, refuses('remove spec.sessionAffinity', true))).rejects.toThrow(
    'exists after a refusal',
  );
});

it('passes a provider that follows the pods', async () => {
  const toPods = both(followsPods, answers({ ipMode: 'Proxy' }), sendsTo('targetPort'));
  for (const name of [TARGET_PORTS, 'follow ensure', 'follow updates', 'localTrafficPolicy'])
    await run(name, toPods);
});

it('sends no update during a failure to a provider that opts out', async () => {
  const optsOut: Flaw = (fake) => (
    (fake.updatesDuringFailure = false),
    (fake.updateLoadBalancer = fake.ensureLoadBalancer)
  );
  for (const name of ['only ensure makes', INVALID_EDIT]) await run(name, optsOut);
});

it('expects only the nodes that pass the filter, and keeps that filter while the Service is invalid', async () => {
  const filters: Flaw = (fake, options) => {
    misreads(parse)(fake, options);
    fake.nodeFilter = (service: any) => {
      parseAnnotations({ service }, { prefix: 'example.com/', schema: schema.pick({ nodes: true }) });
      return ({ name }: any) => name !== 'node-2';
    };
  };
  for (const name of ['follow ensure', 'follow updates', INVALID_EDIT]) await run(name, filters);
});

it('gives the provider the Node annotations that it declares', async () => {
  const seen: unknown[] = [];
  await run('ensure makes a balancer', (fake, options) => {
    fake.nodeAnnotations = ['weight'];
    options.nodes = [buildNode({ annotations: { weight: '2', other: '' } }), buildNode({ name: 'node-2' })];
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
  await expect(run(ORPHAN, fails)).rejects.toThrow('ensureDeleted threw: no');
  expect(cloud.balancers.size).toBe(0);
});
