import { expect, it } from 'vitest';
import { helpText } from '../../../src/cli/flags/command-line.js';
import { IGNORED_FLAGS, REFUSED_FLAGS } from '../../../src/cli/flags/go-flags.js';
import { prefixed } from '../../support/aws/account.js';
import { addRouteTable, launch } from '../../support/aws/machines.js';
import { MANAGED } from '../../support/aws/stage.js';
import { type RunningProcess, waitFor } from '../../support/processes.js';
import { MAIN_LEASE, NODES, portList, service, SERVICES } from '../objects.js';
import { type ManagerName, useAwsRig } from './rig.js';

const UNINITIALIZED = {
  key: 'node.cloudprovider.kubernetes.io/uninitialized',
  value: 'true',
  effect: 'NoSchedule',
};
const SHUTDOWN = 'node.cloudprovider.kubernetes.io/shutdown';
const ROUTE_FLAGS = [
  '--configure-cloud-routes=true',
  '--allocate-node-cidrs=true',
  '--cluster-cidr=10.244.0.0/16',
  '--route-reconciliation-period=1s',
  '--node-monitor-period=500ms',
];

const rig = useAwsRig();
const { aws, account } = rig;
/** moto answers one request at a time, so eager polling would starve the manager. */
const until = <T>(what: string, probe: () => T | Promise<T>) =>
  waitFor(probe, { what: `this: ${what}`, timeoutMs: 90_000, intervalMs: 300 });
const range = (index: number) => `10.244.${index}.0/24`;
const nlbService = (name: string, spec: object = {}, annotations = {}) =>
  service(name, spec, { annotations: prefixed({ type: 'nlb', ...annotations }) });

/** As a kubelet registers it under --cloud-provider=external, unless it is `old`. */
function register(
  name: string,
  { providerID, podCIDR, isOld = false, isReady = true, ...metadata }: any = {},
) {
  return rig.cluster.create(NODES, {
    metadata: { name, ...metadata },
    spec: { providerID, podCIDR, taints: isOld ? [] : [UNINITIALIZED] },
    status: {
      addresses: [{ type: 'Hostname', address: name }],
      conditions: [{ type: 'Ready', status: isReady ? 'True' : 'Unknown' }],
    },
  });
}

/** All that a manager may write to the Nodes, by name. */
async function nodes(): Promise<Record<string, any>> {
  const { items } = await rig.cluster.find(NODES);
  return Object.fromEntries(
    items.map(({ metadata, spec, status }: any) => {
      const network = status.conditions.find(({ type }: any) => type === 'NetworkUnavailable');
      const view = {
        providerID: spec.providerID,
        labels: metadata.labels,
        annotations: metadata.annotations,
        taints: (spec.taints ?? []).map(({ key, effect }: any) => `${key}:${effect}`).sort(),
        addresses: status.addresses,
        network: network && `${network.status} ${network.reason}`,
      };
      return [metadata.name, view];
    }),
  );
}

const hasTaint = (node: any, key: string) => node.taints.includes(`${key}:NoSchedule`);
const isRouted = (node: any) => node.network === 'False RouteCreated';
const isInitialised = (node: any) => !hasTaint(node, UNINITIALIZED.key) && node.addresses.length > 1;

/** Runs the scene under Go, then under kube-ccm, on the same instances. Gives both results. */
async function underEach<Result>(
  options: Parameters<typeof rig.start>[1],
  scene: (start: () => void, name: ManagerName) => Promise<Result>,
) {
  const results: Result[] = [];
  for (const name of ['Go', 'kube-ccm'] as const) {
    let manager: RunningProcess | undefined;
    results.push(await scene(() => (manager = rig.start(name, options)), name));
    await manager?.stop('SIGKILL');
    await rig.cluster.delete(NODES);
  }
  return results as [go: Result, ours: Result];
}

it("knows each of Go's flags, and tags instances and labels Nodes as Go does", async () => {
  const go = rig.start('Go', { flags: ['--help'] });
  await go.exited;
  const goFlags = go.output().match(/(?<=^ +(?:-\w, )?--)[\w-]+/gm)!;
  expect(goFlags).toContain('tagging-controller-rate-limit');
  const ours = [
    ...helpText({ name: 'aws' }).match(/(?<=^ {2}--)[\w-]+/gm)!,
    ...Object.keys({ ...IGNORED_FLAGS, ...REFUSED_FLAGS }),
  ];
  expect(goFlags.filter((flag) => !ours.includes(flag))).toEqual([]);

  const flags = [
    '--controllers=*,tagging',
    '--tags=a=1,b=2',
    '--tags',
    'c=3',
    '--resources=instance',
    '--tagging-controller-rate-limit=0.5',
  ];
  const [byGo, byUs] = await underEach({ flags }, async (start) => {
    const { id, providerID } = await launch(account);
    await register('a', { providerID });
    start();
    const label = await until(
      'the Node is labelled',
      async () => (await nodes()).a.labels?.['k8s.io/cloud-provider-aws'],
    );
    const { Reservations } = await account.ec2.describeInstances({ InstanceIds: [id] });
    return [
      label,
      ...Reservations![0]!.Instances![0]!.Tags!.map(({ Key, Value }) => `${Key}=${Value}`).sort(),
    ];
  });
  expect(byUs).toEqual(byGo);
  expect(byGo).toContain('c=3');
});

it.each([[[]], [['ipv4', 'ipv6']], [['ipv6', 'ipv4']]])(
  'gives Nodes what Go gives them, with the families %j',
  async (families) => {
    const [plain, bare, zoneless, named, resource, gpu, several, pinned, stopped, ended] = await Promise.all([
      launch(account, { isPublic: true }),
      launch(account, { Tags: [], subnet: account.subnets[1] }),
      launch(account),
      launch(account, { Tags: [{ Key: 'KubernetesCluster', Value: 'demo' }] }),
      launch(account),
      launch(account, { type: 'p4d.24xlarge' }),
      launch(account, { extraInterfaces: [2, 1] }),
      launch(account, { extraInterfaces: [1], isPublic: true }),
      launch(account),
      launch(account),
    ]);
    await Promise.all([stopped.stop(), ended.terminate()]);
    const config = account.config(families.map((family) => `NodeIPFamilies=${family}`).join('\n'));

    const [go, ours] = await underEach(
      { config, flags: ['--node-monitor-period=500ms'] },
      async (start, name) => {
        await register('plain', { providerID: plain.providerID });
        await register('bare', { providerID: bare.id, labels: { 'topology.k8s.aws/zone-id': 'mine' } });
        await register('zoneless', { providerID: `aws:////${zoneless.id}` });
        await register(named.dnsName);
        await register(`${resource.id}.ec2.internal`);
        await register('gpu', { providerID: gpu.providerID });
        await register('several', { providerID: several.providerID });
        const annotations = { 'alpha.kubernetes.io/provided-node-ip': pinned.ip };
        await register('pinned', { providerID: pinned.providerID, annotations });
        await register('stopped', { providerID: stopped.providerID, isOld: true, isReady: false });
        await register('ended', { providerID: ended.providerID, isOld: true, isReady: false });
        await register('stranger', { isReady: false });
        start();
        return until('the Nodes are settled', async () => {
          const all = await nodes();
          const known = Object.values(all).filter((node) => node !== all.stranger);
          if (name === 'Go' && all.stranger) return false;
          return !all.ended && hasTaint(all.stopped, SHUTDOWN) && known.every(isInitialised) && all;
        });
      },
    );
    // No machine has its name. Go deletes it at once, and we wait six minutes.
    expect(ours).toEqual({ ...go, stranger: expect.objectContaining({ providerID: undefined }) });
    expect(go.gpu.labels).toHaveProperty(['topology.k8s.aws/network-node-layer-3']);
    expect(go[named.dnsName].providerID).toBe(named.providerID);
    expect(JSON.stringify(go.several.addresses).includes('2001:db8::2')).toBe(families.length > 0);
  },
);

it('makes and removes the routes that Go does, but for one to a running machine', async () => {
  const [kept, added, heir, untagged, ended] = await Promise.all([
    launch(account),
    launch(account),
    launch(account),
    launch(account, { Tags: [] }),
    launch(account),
  ]);
  await ended.terminate();
  const gateway = (await account.ec2.describeInternetGateways({})).InternetGateways![0]!.InternetGatewayId;

  const [go, ours] = await underEach({ flags: ROUTE_FLAGS }, async (start, name) => {
    const table = await addRouteTable(account);
    await table.add('0.0.0.0/0', { GatewayId: gateway });
    await table.add('192.168.0.0/24', { InstanceId: ended.id });
    for (const [index, { id }] of [
      [1, kept],
      [3, ended],
      [8, ended],
      [9, kept],
    ] as const)
      await table.add(range(index), { InstanceId: id });
    for (const { id } of [added, heir, untagged])
      await account.ec2.modifyInstanceAttribute({ InstanceId: id, SourceDestCheck: { Value: true } });
    for (const [index, { providerID }] of [kept, added, heir].entries())
      await register(`n${index + 1}`, { providerID, podCIDR: range(index + 1) });
    await register('n4', { providerID: untagged.id, podCIDR: range(4) });
    start();
    await until('the table is settled', async () => {
      const routes = await table.routes();
      return (
        Object.values(await nodes()).every(isRouted) &&
        routes[range(3)] === heir.id &&
        !routes[range(8)] &&
        (name !== 'Go' || !routes[range(9)])
      );
    });
    const { Reservations } = await account.ec2.describeInstances({
      InstanceIds: [added.id, heir.id, untagged.id],
    });
    const checks = Reservations!.map(({ Instances }) => Instances![0]!.SourceDestCheck);
    const result = { routes: await table.routes(), checks };
    await account.ec2.deleteRouteTable({ RouteTableId: table.id });
    return result;
  });
  // Its machine runs, so we hold that route.
  expect(ours).toEqual({ ...go, routes: { ...go.routes, [range(9)]: kept.id } });
  expect(Object.keys(go.routes).sort()).toEqual(['0.0.0.0/0', ...[1, 2, 3, 4].map(range), '192.168.0.0/24']);
});

it("differs on purpose: it keeps another region's Node, and routes beside a VPN host and to several interfaces", async () => {
  const [vpn, several] = await Promise.all([
    launch(account, { Tags: [] }),
    launch(account, { extraInterfaces: [1] }),
  ]);
  const table = await addRouteTable(account);
  await table.add(range(200), { InstanceId: vpn.id });

  const [go, ours] = await underEach({ flags: ROUTE_FLAGS }, async (start, name) => {
    await register('far', {
      providerID: 'aws:///eu-west-1a/i-0123456789abcdef0',
      isOld: true,
      isReady: false,
    });
    await register('several', { providerID: several.providerID, podCIDR: range(1) });
    aws.calls.length = 0;
    start();
    await until('it has done what it will', async () => {
      const all = await nodes();
      const listings = aws.actions().filter((action) => action === 'DescribeRouteTables').length;
      return name === 'Go' ? !all.far && listings >= 3 : isRouted(all.several) && isInitialised(all.several);
    });
    return [Object.keys(await nodes()), await table.routes()];
  });
  expect(go).toEqual([['several'], { [range(200)]: vpn.id }]);
  expect(ours).toEqual([['far', 'several'], { [range(200)]: vpn.id, [range(1)]: several.id }]);
});

it('hands live Nodes, routes and NLBs from Go to kube-ccm and back without a change', async () => {
  const flags = [
    ...ROUTE_FLAGS,
    '--leader-elect=true',
    '--leader-elect-lease-duration=8s',
    '--leader-elect-renew-deadline=7s',
    '--leader-elect-retry-period=500ms',
  ];
  const table = await addRouteTable(account);
  const names = ['web', 'dns'];
  const findService = (name: string) => rig.cluster.find(`${SERVICES}/${name}`);
  const holder = async () => (await rig.cluster.find(MAIN_LEASE)).spec.holderIdentity;

  async function everything() {
    const services = await Promise.all(names.map(findService));
    const nlbs = (await Promise.all(services.map(account.nlb))).map((nlb) => ({
      ...nlb,
      // kube-ccm adds tags of its own, as it adds a condition and an annotation to the Service.
      tags: undefined,
      // moto leaves this default out until Go, which misses it, has set it.
      attributes: { 'access_logs.s3.enabled': 'false', ...nlb.attributes },
    }));
    return {
      nodes: await nodes(),
      versions: (await rig.cluster.find(NODES)).items.map(({ metadata }: any) => metadata.resourceVersion),
      services: services.map(({ metadata, status }) => [
        { ...metadata.annotations, 'kube-ccm/claimed': undefined },
        metadata.finalizers,
        status.loadBalancer,
      ]),
      nlbs,
      rules: await account.rules(),
      routes: await table.routes(),
    };
  }

  let count = 0;
  async function grow(
    options: Parameters<typeof launch>[1] = {},
    spelling: 'providerID' | 'id' = 'providerID',
  ) {
    const machine = await launch(account, options);
    const name = `n${++count}`;
    await register(name, { providerID: machine[spelling], podCIDR: range(count) });
    await until(`${name} is served`, async () => {
      const { nodes: all, nlbs } = await everything();
      const isTarget = nlbs.every(({ ports }) =>
        Object.values<any>(ports).every(({ targets }) => targets.join().includes(machine.id)),
      );
      return isInitialised(all[name]) && isRouted(all[name]) && isTarget;
    });
  }

  /** Gives the successor, and what it changed in AWS. */
  async function handOver(leader: RunningProcess, name: ManagerName) {
    const successor = rig.start(name, { flags });
    await rig.quiet(500);
    const [before, previous] = [await everything(), await holder()];
    await leader.stop('SIGTERM', 30_000);
    aws.calls.length = 0;
    await until(`${name} leads`, async () => ![previous, '', undefined].includes(await holder()));
    await until(`${name} has looked at everything`, () => {
      const times = (action: string) => aws.actions().filter((called) => called === action).length;
      return (
        times('DescribeListeners') >= names.length &&
        times('DescribeRouteTables') >= 1 &&
        times('DescribeSecurityGroups') >= names.length
      );
    });
    await rig.quiet(500);
    expect(await everything()).toEqual(before);
    return { successor, changes: aws.changes() };
  }

  await rig.addNode('first');
  const go = rig.start('Go', { flags });
  await rig.serve(
    nlbService('web', { ports: portList(80, 443), loadBalancerSourceRanges: ['192.0.2.0/24'] }),
  );
  await rig.serve(
    nlbService(
      'dns',
      { ports: [{ port: 53, protocol: 'UDP' }], externalTrafficPolicy: 'Local' },
      { internal: 'true' },
    ),
  );
  await grow({ isPublic: true });
  await grow({ type: 'p4d.24xlarge' }, 'id');

  await rig.quiet(500);
  aws.calls.length = 0;
  const dryRun = rig.start('kube-ccm', { flags: [...flags, '--dry-run'] });
  expect([(await dryRun.exited).code, aws.changes()]).toEqual([0, []]);
  expect(dryRun.stdout()).toMatch(
    /No load balancer is an orphan[^]*3 of 3 Nodes need nothing[^]*Routes: 2 right/,
  );

  const there = await handOver(go, 'kube-ccm');
  expect(there.changes.filter((action) => action !== 'AddTags')).toEqual([]);
  await grow({ type: 'p4d.24xlarge', isPublic: true });
  await rig.serve(nlbService('later'));
  names.push('later');

  const back = await handOver(there.successor, 'Go');
  // Go also sends an HTTP health check again at every start. Neither call changed anything, as was just checked.
  const idle = ['ModifyLoadBalancerAttributes', 'ModifyTargetGroup'];
  expect(back.changes.filter((action) => !idle.includes(action))).toEqual([]);
  await grow();
  for (const name of names) await rig.cluster.delete(`${SERVICES}/${name}`);
  await until('the Services are gone', async () => (await rig.cluster.services()).length === 0);
  expect((await account.remains()).filter((name) => !name!.endsWith('mtu'))).toEqual([]);
});

it('deletes all of an NLB that Go leaked, and keeps one that Go still serves', async () => {
  const config = account.config(MANAGED);
  await rig.addNode('a');
  const go = rig.start('Go', { config });
  const wanted = await rig.serve(nlbService('wanted'));
  const before = await account.remains();
  const leaked = await rig.serve(nlbService('leaked'));
  await go.stop('SIGKILL');
  await rig.cluster.forceDelete('leaked');
  expect(await account.nlb(leaked)).toBeDefined();

  // It serves another class, so the wanted NLB never gets the tag with its Service's whole UID.
  const flags = [
    '--claim-unclassed=false',
    '--load-balancer-class=example.com/nlb',
    '--orphan-policy=delete',
    '--orphan-grace-period=1s',
  ];
  rig.start('kube-ccm', { config, flags });
  await expect.poll(() => account.remains(), { timeout: 60_000, interval: 500 }).toEqual(before);
  await rig.quiet();
  expect((await account.nlb(wanted)).tags).not.toHaveProperty(['kube-ccm/service-uid']);
});
