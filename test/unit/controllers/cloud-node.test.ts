import { describe, expect, it } from 'vitest';
import { chooseAddresses } from '../../../src/controllers/node/addresses.js';
import { RetryAfterError } from '../../../src/index.js';
import { buildNode, buildService, FakeCloud, startHarness } from '../../../src/testing/index.js';
import { MINUTE, names, nodeRig, SECOND, UNINITIALIZED } from '../../support/node-rig.js';

const NEW = { uninitialized: true };
const NODE_IP = 'alpha.kubernetes.io/provided-node-ip';
const parse = (list: string) =>
  list
    .split(', ')
    .filter(Boolean)
    .map((entry) => ({ type: entry.split(' ')[0]!, address: entry.split(' ')[1]! }));

describe('the addresses of a Node', () => {
  const cloud = 'InternalIP 10.0.0.1, InternalIP 10.0.0.2, InternalIP fd00::1, ExternalIP 1.2.3.4';

  it.each([
    ["are the cloud's, with the Node's own Hostname", cloud, undefined, `${cloud}, Hostname own`],
    [
      "take the cloud's Hostname",
      'Hostname c, InternalIP 10.0.0.1',
      undefined,
      'Hostname c, InternalIP 10.0.0.1',
    ],
    ['stay when the cloud has none', '', undefined, 'InternalIP 10.9.9.9, Hostname own'],
    ['have no repeats', 'InternalIP ::1, InternalIP ::1', undefined, 'InternalIP ::1, Hostname own'],
    [
      'keep an InternalIP that the cloud does not give',
      'ExternalIP 1.2.3.4',
      undefined,
      'ExternalIP 1.2.3.4, InternalIP 10.9.9.9, Hostname own',
    ],
    [
      'have only the node IP of its type',
      cloud,
      '10.0.0.2',
      'InternalIP 10.0.0.2, ExternalIP 1.2.3.4, Hostname own',
    ],
    [
      'follow the order of a pair, in any spelling',
      cloud,
      'FD00:0::01, ::ffff:10.0.0.2',
      'InternalIP fd00::1, InternalIP 10.0.0.2, ExternalIP 1.2.3.4, Hostname own',
    ],
    [
      'let one IP claim two types',
      `${cloud}, InternalIP 1.2.3.4`,
      '1.2.3.4',
      'ExternalIP 1.2.3.4, InternalIP 1.2.3.4, Hostname own',
    ],
  ])('%s', (_, offered, nodeIP, expected) => {
    const current = parse('InternalIP 10.9.9.9, Hostname own');
    expect(chooseAddresses(parse(offered), current, nodeIP)).toEqual({ addresses: parse(expected) });
  });

  it.each(['', 'node-1', '10.0.0.1,10.0.0.2', '10.0.0.1,fd00::1,fd00::2', '10.0.0.1,'])(
    'refuse the node IP "%s"',
    (nodeIP) => {
      expect(chooseAddresses(parse(cloud), [], nodeIP)).toEqual({
        refusal: expect.stringContaining('is not one IP address'),
      });
    },
  );
});

describe('a new Node', () => {
  it("gets the cloud's other labels, except those that it has, reserved ones and invalid ones", async () => {
    const rig = await nodeRig();
    const labels = { 'topology.k8s.aws/id': 'az1', team: 'cloud', 'x.kubernetes.io/a': 'b', rack: 'row 1' };
    rig.cloud.addMachine('a', { labels });
    rig.set('a', { ...NEW, labels: { team: 'own' } });
    await rig.settle();
    expect(rig.node('a')!.metadata!.labels).toEqual({ 'topology.k8s.aws/id': 'az1', team: 'own' });
    expect(rig.reasons('a')).toEqual(['Synced', 'LabelsLeftOut']);
    expect(rig.lastMessage('a')).toMatch(/x\.kubernetes\.io\/a is in a namespace.*rack=row 1 is not a valid/);
    expect(await rig.metric('node_controller_cloud_provider_taint_removal_delay_seconds_count')).toBe(1);
    expect(await rig.metric('node_controller_initial_node_sync_delay_seconds_bucket', { le: '1' })).toBe(1);
    expect(rig.events()).toEqual([]);
  });

  it('stays tainted while its node IP is not offered, says what was wanted, and is retried every half minute', async () => {
    const rig = await nodeRig();
    const machine = rig.cloud.addMachine('a', { addresses: parse('InternalIP 10.0.0.1') });
    rig.set('a', { ...NEW, annotations: { [NODE_IP]: '10.0.0.1,fd00::1' } });
    await rig.advance(20 * MINUTE);
    expect(rig.taints('a')).toEqual([UNINITIALIZED]);
    expect(rig.nodeEvents('a')).toMatchObject([
      { type: 'Warning', reason: 'FailedToInitializeNode', count: 1 },
    ]);
    expect(rig.lastMessage('a')).toContain(
      'wants the node IP fd00::1, but the cloud offers InternalIP 10.0.0.1',
    );
    expect(await rig.metric('kube_ccm_nodes_uninitialized', { cause: 'node_ip' })).toBe(1);
    machine.addresses.push(...parse('InternalIP fd00::1'));
    await rig.advance(30 * SECOND);
    expect(rig.taints('a')).toEqual([]);
    expect(await rig.metric('kube_ccm_nodes_uninitialized')).toBe(0);
  });

  const good = { state: 'running', providerID: 'fake://a', addresses: [] };
  const entry = (value: unknown) => () => new Map([['a', value]]);
  it.each<[string, () => unknown, string]>([
    ['a throw', () => Promise.reject(new Error('denied')), 'denied'],
    ['nothing', () => undefined, 'must give a Map'],
    ['a plain object', () => ({ a: good }), 'must give a Map'],
    ['no entry', () => new Map(), 'no entry'],
    ['an Error', entry(new Error('busy')), 'busy'],
    ['null', entry(null), 'not valid'],
    ['an unknown state', entry({ ...good, state: 'RUNNING' }), 'state'],
    ['no providerID', entry({ ...good, providerID: '' }), 'providerID'],
    ['no addresses', entry({ ...good, addresses: undefined }), 'addresses'],
    [
      'an IP that is none',
      entry({ ...good, addresses: parse('InternalIP 10.0.0.1/24') }),
      'addresses[0].address',
    ],
    ['a zone that is no label', entry({ ...good, zone: 'west 1' }), 'zone "west 1"'],
    ['not-found', entry({ state: 'not-found' }), 'cannot find a machine for the name a'],
    ['a stopped machine', entry({ ...good, state: 'stopped' }), 'may be an earlier machine'],
    [
      'a getter that throws',
      entry({
        get state() {
          throw new Error('oops');
        },
      }),
      'oops',
    ],
  ])('is left as it is, with a Warning, when the cloud gives %s', async (_, answer, message) => {
    const rig = await nodeRig();
    rig.hooks.describe = answer;
    rig.set('a', NEW);
    const before = rig.node('a');
    await rig.settle();
    expect(rig.node('a')).toEqual(before);
    expect(rig.lastMessage('a')).toContain(message);
    rig.hooks.describe = entry({ ...good, zone: null });
    await rig.advance(SECOND);
    expect(rig.node('a')!.spec).toEqual({ providerID: 'fake://a' });
  });

  it('is not held up by a bad answer about another Node of its batch', async () => {
    const rig = await nodeRig();
    rig.cloud.addMachine('a', { addresses: parse('Public 1.2.3.4') });
    rig.cloud.addMachine('b');
    for (const name of ['a', 'b']) rig.set(name, NEW);
    await rig.settle();
    expect([rig.taints('a'), rig.taints('b')]).toEqual([[UNINITIALIZED], []]);
  });

  it("takes nothing from another machine than its providerID names, but accepts the cloud's longer spelling", async () => {
    const rig = await nodeRig();
    const machine = { ...good, providerID: 'aws:///zone/i-1', addresses: parse('InternalIP 10.0.0.1') };
    rig.hooks.describe = () => new Map(['a', 'b'].map((name) => [name, machine]));
    rig.set('a', { ...NEW, providerID: 'aws:///zone/i-2' });
    rig.set('b', { ...NEW, providerID: 'aws:///i-1' });
    await rig.settle();
    expect(rig.addresses('a')).toEqual(['Hostname a']);
    expect(rig.lastMessage('a')).toContain('is aws:///zone/i-2, but the cloud described aws:///zone/i-1');
    expect(rig.node('b')!.spec).toEqual({ providerID: 'aws:///i-1' });
  });

  it('does not get the machine of a Ready Node, but does get that of one which is no longer Ready', async () => {
    const rig = await nodeRig();
    await rig.join(['old']);
    rig.cloud.addMachine('renamed', { providerID: 'fake://old' });
    rig.set('renamed', NEW);
    await rig.settle();
    expect(rig.lastMessage('renamed')).toContain('the machine of Node old');
    rig.set('old', { ready: false });
    await rig.advance(SECOND);
    expect(rig.node('renamed')!.spec).toEqual({ providerID: 'fake://old' });
  });

  it('does not get a machine that another new Node is offered too', async () => {
    const rig = await nodeRig();
    for (const name of ['a', 'b']) {
      rig.cloud.addMachine(name, { providerID: 'fake://first-in-the-list' });
      rig.set(name, { ...NEW, ready: false });
    }
    await rig.advance(MINUTE);
    expect(await rig.metric('kube_ccm_nodes_uninitialized', { cause: 'wrong_machine' })).toBe(2);
  });

  it("is looked up afresh, since a cloud's cache may hold its predecessor", async () => {
    const rig = await nodeRig();
    rig.hooks.describe = ({ fresh }) => entry({ ...good, providerID: fresh ? 'fake://new' : 'fake://old' })();
    rig.set('a', NEW);
    await rig.settle();
    expect(rig.node('a')!.spec!.providerID).toBe('fake://new');
  });

  it('is tried again at once when an annotation that the cloud reads changes, and the cloud sees only those', async () => {
    const rig = await nodeRig({ nodeAnnotations: ['example.com/id'] });
    const seen: object[] = [];
    rig.hooks.describe = ({ nodes }) => (seen.push(nodes[0].annotations), new Map());
    rig.set('a', { ...NEW, annotations: { other: 'x' } });
    await rig.settle();
    rig.set('a', { annotations: { other: 'x', 'example.com/id': '7' } });
    await rig.settle();
    expect(seen).toEqual([{}, { 'example.com/id': '7' }]);
  });

  it('is tried again after a call that hangs has passed its deadline', async () => {
    const rig = await nodeRig({ callTimeoutMs: 10 * SECOND });
    rig.cloud.addMachine('a');
    rig.hooks.describe = () => {
      rig.hooks.describe = rig.cloud.instances.describe;
      return new Promise(() => {});
    };
    rig.set('a', NEW);
    await rig.advance(12 * SECOND);
    expect(rig.reasons('a')).toEqual(['FailedToInitializeNode', 'Synced']);
  });

  it('keeps what the controller wrote when a test applies it again', async () => {
    const rig = await nodeRig();
    rig.cloud.addMachine('a', {
      providerID: 'fake://i-1',
      zone: 'z',
      addresses: parse('InternalIP 10.0.0.1'),
    });
    rig.apply(buildNode({ name: 'a', ...NEW, labels: { gone: 'x' } }));
    await rig.settle();
    for (const options of [NEW, {}]) {
      rig.apply(buildNode({ name: 'a', ready: false, taints: ['own'], ...options }));
      expect(rig.node('a')).toMatchObject({
        spec: { providerID: 'fake://i-1' },
        status: { conditions: [{ status: 'False' }] },
      });
      expect(Object.values(rig.node('a')!.metadata!.labels!)).toEqual(['z', 'z']);
      expect([rig.taints('a'), rig.addresses('a')]).toEqual([['own'], ['InternalIP 10.0.0.1', 'Hostname a']]);
    }
  });
});

describe('an initialized Node', () => {
  it('gets new addresses at the next refresh, and at once when it is Ready again or its node IP changes', async () => {
    const rig = await nodeRig();
    await rig.join(['a']);
    const machine = rig.cloud.machines.get('a')!;
    machine.addresses = parse('InternalIP 10.0.0.1');
    await rig.advance(5 * MINUTE);
    expect(rig.addresses('a')).toEqual(['InternalIP 10.0.0.1']);
    machine.addresses = parse('InternalIP 10.0.0.2, InternalIP 10.0.0.3');
    for (const ready of [false, true]) rig.set('a', { ready });
    await rig.settle();
    expect(rig.addresses('a')).toHaveLength(2);
    rig.set('a', { annotations: { [NODE_IP]: '10.0.0.3' } });
    await rig.settle();
    expect(rig.addresses('a')).toEqual(['InternalIP 10.0.0.3']);
  });

  it('keeps its addresses when a refresh fails or finds nothing, and counts as not found', async () => {
    const rig = await nodeRig();
    await rig.join(['a']);
    const before = rig.node('a');
    rig.cloud.machines.clear();
    rig.cloud.fail(new Error('denied'), { times: 1 });
    await rig.advance(10 * MINUTE);
    expect(rig.node('a')).toEqual(before);
    expect(await rig.metric('kube_ccm_ready_nodes_not_found')).toBe(1);
  });

  it.each(['Hostname a', 'InternalDNS a.internal', ''])(
    'keeps its addresses when one answer has only "%s"',
    async (offered) => {
      const rig = await nodeRig();
      const machine = rig.cloud.addMachine('a', {
        addresses: parse('InternalIP 10.0.0.1, ExternalIP 1.2.3.4'),
      });
      rig.set('a');
      await rig.settle();
      machine.addresses = parse(offered);
      await rig.advance(5 * MINUTE);
      expect(rig.addresses('a')).toEqual(['InternalIP 10.0.0.1', 'ExternalIP 1.2.3.4']);
    },
  );

  it.each(['terminated', 'not-found'])(
    'is warned when a new machine takes it over from one that is %s',
    async (state) => {
      const rig = await nodeRig();
      await rig.join(['a']);
      rig.set('a', { ready: false });
      rig.hooks.describe = () => new Map([['a', { state }]]);
      rig.set('a', { ready: true });
      await rig.settle();
      expect(rig.nodeEvents('a')).toMatchObject([{ type: 'Warning', reason: 'NodeOutOfDate' }]);
      expect(rig.lastMessage('a')).toMatch(
        /is Ready, but .*fake:\/\/a.*delete the Node and restart its kubelet/,
      );
    },
  );

  it.each([
    [undefined, 1],
    [true, 0],
  ])(
    'with ignoresCase %s, is refused %i times a machine whose ID differs in case',
    async (ignoresCase, refused) => {
      const rig = await nodeRig({ ignoresCase });
      rig.hooks.describe = () =>
        new Map([['a', { state: 'running', providerID: 'my://abc1', addresses: [] }]]);
      rig.set('a', { ...NEW, providerID: 'my://aBc1' });
      await rig.settle();
      expect(rig.taints('a')).toHaveLength(refused);
    },
  );

  it('is told of a missing providerID and of stale labels, and adding the taint again mends both', async () => {
    const rig = await nodeRig();
    rig.cloud.addMachine('a', { instanceType: 'large' });
    rig.set('a', { providerID: '', labels: { 'node.kubernetes.io/instance-type': 'small' } });
    await rig.settle();
    expect(rig.lastMessage('a')).toMatch(
      /has no providerID.*is small, but the cloud now says large.*Add the taint/,
    );
    expect(rig.node('a')!.spec!.providerID).toBe('');
    rig.set('a', { taints: [UNINITIALIZED] });
    await rig.settle();
    expect(rig.node('a')!.spec).toEqual({ providerID: 'fake://a' });
    expect(Object.values(rig.node('a')!.metadata!.labels!)).toEqual(['large', 'large']);
  });
});

describe('the cost of look-ups', () => {
  it('is one call for each batch, at the start, in each refresh and in each retry', async () => {
    const rig = await nodeRig({ batchSize: 20, concurrentNodeSyncs: 2 });
    const sizes = () => rig.cloud.calls.splice(0).map(({ nodes }) => nodes.length);
    rig.cloud.fail(new Error('busy'), { times: 3 });
    await rig.join(names(50), NEW);
    expect(sizes()).toEqual([20, 20, 10]);
    await rig.advance(SECOND);
    expect(sizes()).toEqual([20, 20, 10]);
    await rig.advance(5 * MINUTE - 2 * SECOND);
    expect(sizes()).toEqual([]);
    await rig.advance(SECOND);
    expect(sizes()).toEqual([20, 20, 10]);
    expect(rig.reasons().filter((reason) => reason === 'Synced')).toHaveLength(50);
  });

  it('is nothing while the cloud throttles, and new Nodes then go before refreshes', async () => {
    const rig = await nodeRig({ batchSize: 2 });
    rig.cloud.fail(new RetryAfterError('slow down', { afterMs: MINUTE, scope: 'provider' }), { times: 1 });
    await rig.join(['first']);
    await rig.join(names(6));
    await rig.join(['new'], NEW);
    await rig.advance(MINUTE - 1);
    expect(rig.cloud.calls).toHaveLength(1);
    await rig.advance(1);
    expect(rig.cloud.calls[1]!.nodes).toEqual(['new']);
    expect(rig.reasons()).toEqual(['Synced']);
  });
});

it("serves a Service on a new Node's address, with a whole FakeCloud in the harness", async () => {
  const cloud = new FakeCloud();
  const harness = await startHarness({ cloud });
  harness.apply(buildService());
  await harness.settle();
  expect(harness.degraded('web')?.reason).toBe('NoNodes');
  cloud.addMachine('a');
  harness.apply(buildNode({ name: 'a', ...NEW, podCIDRs: ['10.244.0.0/24'] }));
  await harness.settle();
  expect([...cloud.loadBalancers.balancers.values()]).toMatchObject([{ nodes: ['a'] }]);
  expect([harness.degraded('web'), cloud.routeTable.size]).toEqual([undefined, 1]);
  expect(harness.events().map(({ reason }) => reason)).not.toContain('Synced');
  await harness.stop();
});
