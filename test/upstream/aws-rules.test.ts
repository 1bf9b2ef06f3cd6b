import { expect, it } from 'vitest';
import { defaultLoadBalancerName } from '../../src/index.js';
import { PREFIX } from '../support/aws/account.js';
import { MANAGED } from '../support/aws/stage.js';
import { waitFor } from '../support/processes.js';
import { Random } from '../support/random.js';
import { useAwsRig } from './aws/rig.js';
import { typedAnnotations, typedSpec } from './aws/typed-services.js';
import { NODES, service, SERVICES } from './objects.js';

// AWS_RULES_SEEDS=3,4,5 runs others. An even seed uses NLBSecurityGroupMode=Managed.
const SEEDS = (process.env.AWS_RULES_SEEDS ?? '1,2').split(',').map(Number);
/** The rules of this many Services fit in one security group. */
const COUNT = 10;
const EDGE = { labels: { pool: 'edge', disk: 'ssd' } };
const FLAGS = ['--controllers=service', '--concurrent-service-syncs=1'];

const rig = useAwsRig();
const { aws, account } = rig;

const until = (what: string, probe: () => Promise<boolean>) =>
  waitFor(probe, { what: `this: ${what}`, timeoutMs: 120_000, intervalMs: 500 });

async function setUp(seed: number) {
  aws.rules.pageSize = 400;
  await account.addIpv6();
  await rig.addNode('a', EDGE);
  await rig.addNode('b');
  const random = new Random(seed);
  const place = { subnets: account.subnets, securityGroup: await account.addGroup('office', []) };
  const start = (name: 'Go' | 'kube-ccm') =>
    rig.start(name, { config: account.config(seed % 2 === 0 ? MANAGED : ''), flags: FLAGS });
  const create = (index: number, annotations: object) =>
    rig.cluster.create(SERVICES, service(`s${index}`, typedSpec(random), { annotations }));
  return { random, place, start, create };
}

const label = ({ metadata: { name, annotations }, spec }: any) =>
  `${name} ${JSON.stringify([annotations, spec.ports, spec.externalTrafficPolicy, spec.loadBalancerSourceRanges]).replaceAll(PREFIX, '')}`;
const readiness = ({ status }: any) =>
  status.conditions?.find(({ type }: any) => type === 'LoadBalancerReady');

/** Waits until the Go controller has reported on each Service since `earlier`. Gives those whose last sync worked. */
async function servedByGo(names: string[], earlier: Record<string, number> = {}) {
  const tally = async () => {
    const { items } = await rig.cluster.find('/api/v1/namespaces/default/events');
    const live = await rig.cluster.services();
    const count = (uid: string, reason: string) =>
      items
        .filter((event: any) => event.involvedObject.uid === uid && event.reason === reason)
        .reduce((sum: number, event: any) => sum + event.count, 0);
    return Object.fromEntries<number>(
      live.flatMap(({ metadata: { name, uid } }) => [
        [`${name} worked`, count(uid, 'EnsuredLoadBalancer')],
        [`${name} failed`, count(uid, 'SyncLoadBalancerFailed')],
      ]),
    );
  };
  let counts = earlier;
  const grew = (key: string) => counts[key]! > (earlier[key] ?? 0);
  await until('Go has synced each Service', async () => {
    counts = await tally();
    return names.every((name) => grew(`${name} worked`) || grew(`${name} failed`));
  });
  return { counts, served: names.filter((name) => grew(`${name} worked`)) };
}

async function judgedByUs() {
  const isJudged = (one: any) => (readiness(one)?.reason ?? 'Provisioning') !== 'Provisioning';
  await until('kube-ccm has synced each Service', async () => (await rig.cluster.services()).every(isJudged));
  return rig.cluster.services();
}

/** For each port of each NLB, the names of its nodes. */
async function nodesBehind(services: any[]) {
  const entries = services.map(async (one) => {
    const { ports } = await account.nlb(one);
    return [label(one), Object.values<any>(ports).map(({ targets }) => targets.join().replace(/:\d+/g, ''))];
  });
  return Object.fromEntries<string[]>((await Promise.all(entries)) as any);
}

it.each(SEEDS)('changes nothing that Go served, and keeps it following nodes: seed %i', async (seed) => {
  const { random, place, start, create } = await setUp(seed);
  const go = start('Go');
  const names: string[] = [];
  let made = { counts: {}, served: [] as string[] };
  // Go refuses about half, so more are made until it serves enough.
  while (made.served.length < COUNT && names.length < 4 * COUNT) {
    for (let more = COUNT - made.served.length; more > 0; more--)
      names.push((await create(names.length, typedAnnotations(random, place))).metadata.name);
    made = await servedByGo(names);
  }

  // Some are edited under Go, which reads much only when it creates.
  const edited = made.served.filter(() => random.chance(0.4));
  for (const name of edited) {
    const { annotations } = (await rig.cluster.find(`${SERVICES}/${name}`)).metadata;
    const dropped = Object.keys(annotations)
      .filter(() => random.chance(0.3))
      .map((key) => [key, null]);
    const patch = { ...Object.fromEntries(dropped), ...typedAnnotations(random, place), edited: 'yes' };
    await rig.cluster.patch(`${SERVICES}/${name}`, { metadata: { annotations: patch } });
  }
  const { served: stillServed } = await servedByGo(edited, made.counts);
  await go.stop('SIGKILL');
  const served = made.served.filter((name) => !edited.includes(name) || stillServed.includes(name));
  for (const name of names) if (!served.includes(name)) await rig.cluster.forceDelete(name);
  expect(served.length).toBeGreaterThan(3);
  const before = await nodesBehind(await rig.cluster.services());

  // Rule 1: only tags are written. Rule 2: each is still served.
  aws.calls.length = 0;
  const ours = start('kube-ccm');
  const services = await judgedByUs();
  const all = services.map(label).join('\n');
  expect(
    services
      .filter((one) => readiness(one).status !== 'True')
      .map((one) => `${label(one)}: ${readiness(one).message}`),
  ).toEqual([]);
  expect(
    aws.calls.filter(({ action }) => !/^(Describe|AddTags|CreateTags)/.test(action)),
    all,
  ).toEqual([]);

  // Rule 2: under a bad annotation, and after a restart, a twin of a node takes its place, in another group.
  await ours.stop('SIGKILL');
  const spoilt = served.filter(() => random.chance(0.6));
  for (const name of spoilt) {
    const annotations = {
      [PREFIX + random.pick(['healthcheck-interval', 'scheme', 'ssl-cert', 'attributes'])]: 'oops',
    };
    await rig.cluster.patch(`${SERVICES}/${name}`, { metadata: { annotations } });
  }
  const next = await account.addGroup('next');
  const rules = await account
    .securityGroups()
    .then((groups) => clientRules(groups, account.nodeGroup, services));
  for (const [name, options] of [
    ['a', EDGE],
    ['b', {}],
  ] as const) {
    await rig.addNode(`${name}2`, { ...options, groups: [next] });
    await rig.cluster.delete(`${NODES}/${name}`);
  }
  start('kube-ccm');
  const twins = Object.values(before).map((ports) => ports.map((nodes) => nodes.replace(/\w/g, '$&2')));
  const state = async () => {
    const groups = await account.securityGroups();
    return [
      Object.values(await nodesBehind(services)),
      clientRules(groups, next, services),
      clientRules(groups, account.nodeGroup, services),
    ];
  };
  await expect.poll(state, { timeout: 60_000, interval: 2000, message: all }).toEqual([twins, rules, []]);
});

/** The rules in a group that let these Services' clients in. */
function clientRules(groups: any[], id: string, services: any[]): string[] {
  const descriptions = services.map((one) => `kubernetes.io/rule/nlb/client=${defaultLoadBalancerName(one)}`);
  return groups
    .find(({ GroupId }) => GroupId === id)
    .IpPermissions.flatMap(({ IpProtocol, FromPort, IpRanges }: any) =>
      IpRanges.filter(({ Description }: any) => descriptions.includes(Description)).map(
        ({ CidrIp }: any) => `${IpProtocol} ${FromPort} ${CidrIp}`,
      ),
    )
    .sort();
}

/** Whether an NLB is public, and whether a stranger gets through it or straight to its node ports. */
async function exposure(one: any, groups: any[]) {
  const nlb = await account.nlb(one);
  const listeners = Object.values<any>(nlb?.ports ?? {});
  const admitsAll = (id: string, port: number) =>
    groups
      .find(({ GroupId }) => GroupId === id)
      .IpPermissions.some(
        ({ FromPort, IpRanges, Ipv6Ranges }: any) =>
          FromPort === port && /"(0\.0\.0\.0|::)\/0"/.test(JSON.stringify([IpRanges, Ipv6Ranges])),
      );
  const isOpen = listeners.some(({ Port, group, attributes }) => {
    const guards: string[] = nlb.SecurityGroups ?? [];
    const hidesClients =
      attributes['preserve_client_ip.enabled'] === 'false' || nlb.IpAddressType === 'dualstack';
    const isUnguarded = guards.length === 0 && hidesClients;
    return (
      isUnguarded || admitsAll(account.nodeGroup, group.Port) || guards.some((id) => admitsAll(id, Port))
    );
  });
  return { isPublic: nlb?.Scheme === 'internet-facing', isInternal: nlb?.Scheme === 'internal', isOpen };
}

/** By the documentation of aws-load-balancer-controller, which is not run. */
function controllerReads({ metadata: { annotations }, spec }: any) {
  const text = (name: string) => annotations[PREFIX + name]?.trim() ?? '';
  return {
    isInternal:
      text('scheme') === 'internal' || (text('scheme') === '' && /^(1|t|true)$/i.test(text('internal'))),
    isRestricted: Boolean(
      text('security-group-prefix-lists') || text('security-groups') || spec.loadBalancerSourceRanges?.length,
    ),
  };
}

it.each(SEEDS)('makes nothing more exposed than Go does, or than asked: seed %i', async (seed) => {
  const { random, place, start, create } = await setUp(seed);
  // A Service that is refused for something else shows nothing, so these have little but limits on their clients.
  const limits = [/^internal/, /^internal/, /internal|scheme/, /prefix-lists/, /security-groups/];
  const company = [/^$/, /^$/, /ip-address-type|manage-backend/, /target-group-attributes|nlb-target-type/];
  const manifests: any[] = [];
  while (manifests.length < 2 * COUNT) {
    const annotations = typedAnnotations(random, place, [random.pick(limits), random.pick(company)]);
    if (Object.keys(annotations).length > 1) manifests.push(await create(manifests.length, annotations));
  }
  const go = start('Go');
  await servedByGo(manifests.map(({ metadata }) => metadata.name));
  await go.stop('SIGKILL');
  const groupsOfGo = await account.securityGroups();
  const byGo = await Promise.all(manifests.map((one) => exposure(one, groupsOfGo)));

  // The same text in a fresh account.
  await rig.reset();
  const fresh = await setUp(seed);
  const renamed = (text: string) =>
    [place.securityGroup, ...place.subnets].reduce(
      (result, id, index) =>
        result.replaceAll(id, [fresh.place.securityGroup, ...fresh.place.subnets][index]!),
      text,
    );
  for (const { metadata, spec } of manifests) {
    const { ports, externalTrafficPolicy, loadBalancerSourceRanges } = spec;
    const annotations = JSON.parse(renamed(JSON.stringify(metadata.annotations)));
    const anew = ports.map((port: object) => ({ ...port, nodePort: undefined }));
    await rig.cluster.create(
      SERVICES,
      service(
        metadata.name,
        { ports: anew, externalTrafficPolicy, loadBalancerSourceRanges },
        { annotations },
      ),
    );
  }
  fresh.start('kube-ccm');
  const services = await judgedByUs();
  const groups = await account.securityGroups();
  const breaches = [];
  for (const one of services) {
    const index = manifests.findIndex(({ metadata }) => metadata.name === one.metadata.name);
    const [ours, asked] = [await exposure(one, groups), controllerReads(one)];
    if (ours.isPublic && (byGo[index]!.isInternal || asked.isInternal))
      breaches.push(`public: ${label(one)}`);
    if (ours.isOpen && asked.isRestricted) breaches.push(`open: ${label(one)}`);
  }
  expect(breaches).toEqual([]);
  // Refusing everything would pass too.
  expect(services.filter((one) => readiness(one).status === 'True').length).toBeGreaterThan(3);
});
