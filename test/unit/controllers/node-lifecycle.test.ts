import { describe, expect, it } from 'vitest';
import { RetryAfterError } from '../../../src/index.js';
import { ApiError, NODES } from '../../../src/kube/api.js';
import { buildNode, FakeCloud } from '../../../src/testing/index.js';
import { managerRig } from '../../support/manager-rig.js';
import { MINUTE, names, nodeRig, SECOND, SHUTDOWN, UNINITIALIZED } from '../../support/node-rig.js';

const DOWN = { ready: false };
const inZone = (zone: string) => ({ labels: { 'topology.kubernetes.io/zone': zone } });

/** The cloud has shown the machines of a, b and c. Node a is no longer Ready. */
async function withNodeDown(options?: object) {
  const rig = await nodeRig(options);
  await rig.join(['a', 'b', 'c']);
  rig.set('a', DOWN);
  return Object.assign(rig, { held: (cause: string) => rig.metric('kube_ccm_nodes_held', { cause }) });
}

describe('a Node whose machine is terminated', () => {
  it('is deleted within 10 s, however long it has not been Ready', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.get('a')!.state = 'stopped';
    await rig.advance(10 * MINUTE);
    rig.cloud.machines.get('a')!.state = 'terminated';
    await rig.advance(10 * SECOND);
    expect(rig.node('a')).toBeUndefined();
    expect(await rig.metric('kube_ccm_node_deletions_total', { evidence: 'terminated' })).toBe(1);
  });

  it('stays while it is Ready, and needs no other Node to be found', async () => {
    const rig = await withNodeDown();
    for (const machine of rig.cloud.machines.values()) machine.state = 'terminated';
    await rig.advance(10 * SECOND);
    expect(rig.existing(['a', 'b', 'c'])).toEqual(['b', 'c']);
  });

  it.each(['running', 'not-found'])('is not deleted on one answer that follows %s', async (state) => {
    const rig = await withNodeDown();
    if (state === 'not-found') rig.cloud.machines.delete('a');
    await rig.advance(5 * SECOND);
    rig.cloud.addMachine('a');
    rig.hooks.describe = () => {
      rig.hooks.describe = rig.cloud.instances.describe;
      return new Map([['a', { state: 'terminated' }]]);
    };
    await rig.advance(MINUTE);
    expect(rig.node('a')).toBeDefined();
  });

  it('stays if the cloud calls all Ready Nodes terminated too', async () => {
    const rig = await withNodeDown();
    await rig.join(['d']);
    for (const machine of rig.cloud.machines.values()) machine.state = 'terminated';
    await rig.advance(MINUTE);
    expect(await rig.held('cloud_blind')).toBe(1);
  });

  it('is not reported as held when the answer to its deletion is lost', async () => {
    const { cluster, start, addNode, pass } = managerRig();
    const cloud = new FakeCloud();
    cloud.addMachine('a').state = 'terminated';
    addNode('a', DOWN);
    const replica = start({ cloud: { instances: cloud.instances } });
    replica.intercept = async (request) => {
      const answer = await cluster.request(request);
      if (request.verb !== 'delete') return answer;
      await new Promise(setImmediate);
      throw new Error('the connection was reset');
    };
    await pass(MINUTE);
    expect(cluster.list(NODES)).toEqual([]);
    expect((await replica.metric('kube_ccm_nodes_held', { cause: 'write_failed' })) ?? 0).toBe(0);
  });

  it('is not deleted on a stale answer from a cache', async () => {
    const rig = await withNodeDown();
    rig.hooks.describe = (request) =>
      request.fresh ? rig.cloud.instances.describe(request) : new Map([['a', { state: 'terminated' }]]);
    await rig.advance(10 * MINUTE);
    expect(rig.node('a')).toBeDefined();
  });
});

describe('a Node whose machine is not found', () => {
  it('is deleted within a minute, but not at once, if the cloud has shown the machine before', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.delete('a');
    await rig.advance(30 * SECOND);
    expect(rig.node('a')).toBeDefined();
    await rig.advance(25 * SECOND);
    expect(rig.node('a')).toBeUndefined();
  });

  it.each([1, 3, 8])(
    'stays when all %i Nodes go at once, until the cloud shows another machine',
    async (count) => {
      const rig = await nodeRig();
      await rig.join(names(count));
      rig.cloud.machines.clear();
      for (const name of names(count)) rig.set(name, DOWN);
      await rig.advance(15 * MINUTE);
      expect(rig.existing(names(count))).toEqual(names(count));
      expect(
        await rig.metric('kube_ccm_holds', {
          controller: 'cloud-node-lifecycle-controller',
          cause: 'unconfirmed',
        }),
      ).toBe(count);
      await rig.join(['new']);
      await rig.advance(MINUTE);
      expect([rig.existing(names(count)), await rig.metric('kube_ccm_holds')]).toEqual([[], 0]);
    },
  );

  it('stays, with a Warning, for as long as its kubelet renews its Lease', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.delete('a');
    await rig.renewLease('a', MINUTE);
    expect(rig.lastMessage('a')).toContain('its kubelet still reports');
    await rig.renewLease('a', 15 * MINUTE);
    expect([rig.reasons('a'), await rig.held('alive')]).toEqual([['NodeNotDeleted'], 1]);
    await rig.advance(70 * SECOND);
    expect([rig.node('a'), await rig.held('alive')]).toEqual([undefined, 0]);
  });

  it('stays if its kubelet comes back just before the end of the wait', async () => {
    const rig = await withNodeDown();
    await rig.renewLease('a', SECOND);
    rig.cloud.machines.delete('a');
    await rig.advance(44 * SECOND);
    await rig.renewLease('a', 30 * SECOND);
    expect(rig.node('a')).toBeDefined();
  });

  it("waits six minutes if the role may not read the kubelet's Lease", async () => {
    const { cluster, start, addNode, pass } = managerRig();
    const cloud = new FakeCloud();
    for (const name of ['a', 'b']) {
      cloud.addMachine(name);
      addNode(name, { ready: name === 'b' });
    }
    const replica = start({ cloud: { instances: cloud.instances } });
    replica.intercept = (request) =>
      request.resource.plural === 'leases'
        ? Promise.reject(new ApiError('missing the right', 403))
        : cluster.request(request);
    await pass(SECOND);
    cloud.machines.delete('a');
    await pass(6 * MINUTE);
    expect(cluster.list(NODES)).toHaveLength(2);
    await pass(10 * SECOND);
    expect(cluster.list(NODES)).toHaveLength(1);
  });

  it.each([
    ['not-found', 30, 5, MINUTE],
    ['terminated', 30, 28, 10 * SECOND],
  ])(
    'is deleted in time as %s when, of %i Nodes, the oldest %i have just gone and are still Ready',
    async (state, total, gone, limitMs) => {
      const rig = await nodeRig();
      await rig.join(names(total));
      for (const name of names(gone + 1)) {
        if (state === 'not-found') rig.cloud.machines.delete(name);
        else rig.cloud.machines.get(name)!.state = 'terminated';
      }
      rig.set('n0', DOWN);
      await rig.advance(limitMs);
      expect(rig.node('n0')).toBeUndefined();
    },
  );

  it('waits six minutes after a restart, since the new process has never seen the machine', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.delete('a');
    await rig.advance(30 * SECOND);
    await rig.restart();
    await rig.advance(6 * MINUTE - SECOND);
    expect(rig.node('a')).toBeDefined();
    await rig.advance(10 * SECOND);
    expect(rig.node('a')).toBeUndefined();
  });

  it('is initialized if its new machine becomes visible after five minutes', async () => {
    const rig = await withNodeDown();
    rig.set('new', { ...DOWN, uninitialized: true, providerID: 'fake://new' });
    await rig.advance(5 * MINUTE);
    rig.cloud.addMachine('new');
    await rig.advance(5 * MINUTE);
    expect(rig.node('new')!.spec).toEqual({ providerID: 'fake://new' });
  });

  it('waits six minutes without a providerID, whatever became of an earlier machine of its name', async () => {
    const rig = await withNodeDown();
    const earlier = rig.cloud.addMachine('new', { state: 'stopped' });
    rig.set('new', { ...DOWN, uninitialized: true });
    await rig.advance(10 * SECOND);
    earlier.state = 'terminated';
    await rig.advance(6 * MINUTE);
    expect(rig.node('new')).toBeDefined();
    await rig.advance(10 * SECOND);
    expect(rig.node('new')).toBeUndefined();
  });

  it.each<[string, (rig: any) => Promise<unknown>]>([
    [
      'the cloud finds it once',
      async (rig) => {
        rig.cloud.addMachine('a');
        await rig.advance(5 * SECOND);
        rig.cloud.machines.delete('a');
      },
    ],
    ['it is Ready for a moment', async (rig) => [true, false].forEach((ready) => rig.set('a', { ready }))],
    ['a namesake replaces it', async (rig) => (rig.delete(rig.node('a')), rig.set('a'))],
    [
      'the cloud is blind for a moment',
      async (rig) => {
        rig.cloud.machines.clear();
        await rig.advance(5 * SECOND);
        ['b', 'c'].forEach((name) => rig.cloud.addMachine(name));
      },
    ],
  ])('starts its wait again when %s', async (_, interrupt) => {
    const rig = await withNodeDown();
    rig.cloud.machines.delete('a');
    await rig.advance(35 * SECOND);
    await interrupt(rig);
    await rig.advance(35 * SECOND);
    expect(rig.node('a')).toBeDefined();
    await rig.advance(6 * MINUTE);
    expect(rig.node('a')).toBeUndefined();
  });

  it('starts its wait again when only the other controller catches sight of the machine', async () => {
    const rig = await withNodeDown();
    rig.set('new', { ...DOWN, uninitialized: true, providerID: 'fake://new' });
    await rig.advance(2 * MINUTE);
    rig.cloud.addMachine('new');
    await rig.advance(SECOND);
    expect(rig.taints('new')).toEqual([]);
    rig.cloud.machines.delete('new');
    await rig.advance(35 * SECOND);
    expect(rig.node('new')).toBeDefined();
  });

  it('needs three answers, even if they are minutes apart', async () => {
    const rig = await withNodeDown({ nodeMonitorPeriodMs: 2 * MINUTE });
    rig.cloud.machines.delete('a');
    await rig.advance(5 * MINUTE);
    expect(rig.node('a')).toBeDefined();
    await rig.advance(MINUTE);
    expect(rig.node('a')).toBeUndefined();
  });

  it('stays for as long as its kubelet posts its status', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.delete('a');
    await rig.advance(20 * SECOND);
    for (let beat = 0; beat < 3; beat++) {
      const node = buildNode({ name: 'a', ...DOWN });
      node.status!.conditions![0]!.lastHeartbeatTime = new Date(beat * MINUTE);
      rig.apply(node);
      await rig.advance(5 * MINUTE);
      expect(rig.node('a')).toBeDefined();
    }
    await rig.advance(2 * MINUTE);
    expect(rig.node('a')).toBeUndefined();
  });

  it('stays if the cloud could not find it even while it was Ready', async () => {
    const rig = await withNodeDown();
    rig.set('edge');
    await rig.advance(3 * MINUTE);
    rig.set('edge', DOWN);
    await rig.advance(10 * MINUTE);
    expect(rig.lastMessage('edge')).toContain('even while it was Ready');
    expect(await rig.held('never_found')).toBe(1);
  });

  it.each([
    [undefined, 120, 12],
    [undefined, 30, 10],
    [2, 30, 2],
    [0, 30, 0],
  ])(
    'with the limit %s, among %i Nodes, is one of at most %i in a minute',
    async (maxNotFoundDeletions, total, limit) => {
      const rig = await nodeRig({ maxNotFoundDeletions });
      await rig.join(names(total));
      const doomed = names(25);
      for (const name of doomed) rig.set(name, DOWN);
      for (const name of doomed) rig.cloud.machines.delete(name);
      await rig.advance(90 * SECOND);
      expect(rig.existing(doomed)).toHaveLength(25 - limit);
      expect(await rig.metric('kube_ccm_nodes_held', { cause: 'rate_limit' })).toBe(25 - limit);
      expect(rig.lastMessage('n24')).toContain(`at most ${limit} Nodes`);
      rig.cloud.addMachine('n24', { state: 'terminated' });
      await rig.advance(MINUTE);
      // A tenth of the 107 that are left is 10.
      expect(rig.existing(doomed)).toHaveLength(24 - limit - Math.min(limit, 10));
    },
  );
});

describe('under the wrong account or region', () => {
  it.each(['from the start', 'in mid-run'])('nothing is deleted %s, and the Node says why', async (when) => {
    const rig = await withNodeDown();
    rig.cloud.machines.clear();
    if (when === 'from the start') await rig.restart();
    await rig.advance(15 * MINUTE);
    expect(rig.nodeEvents('a')).toMatchObject([{ type: 'Warning', reason: 'NodeNotDeleted', count: 1 }]);
    expect(rig.lastMessage('a')).toContain('cannot find the machines of Ready Nodes either, such as b, c');
    expect(await rig.held('cloud_blind')).toBe(1);
  });

  it.each([1, 3])(
    'a new process deletes nothing when none of %i Nodes is Ready, until the cloud finds some machine',
    async (count) => {
      const rig = await nodeRig();
      await rig.join(names(count), DOWN);
      rig.cloud.machines.clear();
      await rig.restart();
      await rig.advance(15 * MINUTE);
      expect(await rig.metric('kube_ccm_nodes_held', { cause: 'unconfirmed' })).toBe(count);
      await rig.join(['other'], DOWN);
      await rig.advance(7 * MINUTE);
      expect(rig.existing(names(count))).toEqual([]);
    },
  );

  it('nothing is deleted when the Nodes that outlived their machines stop being Ready too', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.clear();
    await rig.advance(3 * MINUTE);
    for (const name of ['b', 'c']) rig.set(name, DOWN);
    await rig.advance(15 * MINUTE);
    expect(await rig.held('unconfirmed')).toBe(3);
  });

  it('a machine of the same name in the other account is no proof', async () => {
    const rig = await nodeRig();
    await rig.join(['a'], DOWN);
    await rig.join(['b'], { providerID: '' });
    rig.cloud.machines.delete('a');
    await rig.advance(10 * MINUTE);
    expect(rig.node('a')).toBeDefined();
  });

  it('a zone that the cloud has lost sight of keeps its Nodes, and other zones lose theirs', async () => {
    const rig = await nodeRig();
    await rig.join(names(8, 'east'), inZone('east'));
    await rig.join(names(2, 'west'), inZone('west'));
    for (const name of ['east0', 'west0', 'west1']) rig.cloud.machines.delete(name);
    for (const name of ['east0', 'west0']) rig.set(name, DOWN);
    await rig.advance(10 * MINUTE);
    expect(rig.existing(['east0', 'west0'])).toEqual(['west0']);
  });

  it('a Ready Node that was never found protects others like it, but not those that were found', async () => {
    const rig = await withNodeDown();
    for (const name of names(3, 'metal')) rig.set(name);
    rig.set('metal-down', DOWN);
    rig.cloud.machines.delete('a');
    await rig.advance(10 * MINUTE);
    expect(rig.existing(['a', 'metal-down'])).toEqual(['metal-down']);
  });
});

describe('a cloud that cannot tell', () => {
  it.each<[string, () => unknown]>([
    ['throws "not found"', () => Promise.reject(new Error('instance not found'))],
    ['gives an empty answer', () => new Map()],
    ['gives false', () => new Map([['a', false]])],
    [
      'describes another machine',
      () => new Map([['a', { state: 'stopped', providerID: 'fake://z', addresses: [] }]]),
    ],
  ])('changes nothing when it %s, is asked less often, and is reported', async (_, answer) => {
    const rig = await withNodeDown({ nodeStatusUpdateFrequencyMs: 60 * MINUTE });
    const before = rig.node('a');
    let calls = 0;
    rig.hooks.describe = () => (calls++, answer());
    await rig.advance(10 * MINUTE);
    expect(rig.node('a')).toEqual(before);
    expect(calls).toBeLessThan(15);
    expect(rig.reasons('a')).toEqual(['FailedToLookUpInstance']);
    expect(await rig.held('cloud_error')).toBe(1);
  });

  it('has no Node deleted on an answer that took over a minute', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.get('a')!.state = 'terminated';
    let release!: () => void;
    const late = new Promise<void>((resolve) => (release = resolve));
    let calls = 0;
    rig.hooks.describe = async (request) => {
      const answers = await rig.cloud.instances.describe(request);
      if (++calls > 1) await late;
      return answers;
    };
    await rig.advance(70 * SECOND);
    release();
    await rig.settle();
    expect(rig.node('a')).toBeDefined();
    await rig.advance(5 * SECOND);
    expect(rig.node('a')).toBeUndefined();
  });

  it('is left alone while it throttles, and that time counts as no answer', async () => {
    const rig = await withNodeDown();
    rig.cloud.machines.delete('a');
    await rig.advance(5 * SECOND);
    rig.cloud.fail(new RetryAfterError('slow down', { afterMs: 2 * MINUTE, scope: 'provider' }), {
      times: 1,
    });
    rig.cloud.calls.length = 0;
    await rig.advance(2 * MINUTE);
    expect(rig.cloud.calls).toHaveLength(1);
    await rig.advance(5 * SECOND);
    expect(rig.node('a')).toBeDefined();
    await rig.advance(10 * SECOND);
    expect(rig.reasons('a')).toEqual(['DeletingNode']);
  });
});

describe("a Node that is not this cloud's", () => {
  it.each(['unmanaged', 'true', '', 'yes'])('is left alone by both controllers (%j)', async (how) => {
    const rig = await withNodeDown();
    const labels = {
      'beta.kubernetes.io/instance-type': 'x',
      ...(how !== 'unmanaged' && { 'kube-ccm/unmanaged': how }),
    };
    const nodes = { new: { uninitialized: true }, down: DOWN, up: { taints: [SHUTDOWN] } };
    for (const [name, options] of Object.entries(nodes)) {
      if (how === 'unmanaged') rig.cloud.addMachine(name, { state: 'unmanaged' });
      rig.set(name, { labels, ...options });
    }
    const before = Object.keys(nodes).map(rig.node);
    await rig.advance(10 * MINUTE);
    expect(Object.keys(nodes).map(rig.node)).toEqual(before);
    expect(rig.nodeEvents()).toEqual([]);
    expect(await rig.metric('kube_ccm_nodes_uninitialized')).toBe(0);
    expect(rig.cloud.calls.filter(({ nodes }) => nodes.includes('down')).length).toBeLessThan(
      how === 'unmanaged' ? 7 : 1,
    );
  });

  it('is served once its label says false', async () => {
    const rig = await nodeRig();
    await rig.join(['a'], { uninitialized: true, labels: { 'kube-ccm/unmanaged': 'true' } });
    expect(rig.taints('a')).toEqual([UNINITIALIZED]);
    await rig.join(['a'], { labels: { 'kube-ccm/unmanaged': 'False' } });
    expect(rig.taints('a')).toEqual([]);
  });
});

it("counts its passes and questions under Go's names", async () => {
  const rig = await withNodeDown();
  await rig.advance(10 * SECOND);
  rig.cloud.machines.delete('a');
  await rig.advance(5 * SECOND);
  const calls = (operation: string, result: string) =>
    rig.metric('cloud_node_lifecycle_controller_cloud_provider_calls_total', { operation, result });
  expect([
    await calls('instance_shutdown', 'success'),
    await calls('instance_exists', 'instance_not_found'),
  ]).toEqual([2, 2]);
  expect(await rig.metric('cloud_node_lifecycle_controller_monitor_nodes_duration_seconds_count')).toBe(4);
});

describe('the cost of watching Nodes that are not Ready', () => {
  it.each([
    [100, 12],
    [1, 120],
  ])(
    'in batches of %i is %i calls in 30 s for 120 Nodes, and none is passed over',
    async (batchSize, calls) => {
      const rig = await nodeRig({ batchSize });
      await rig.join(names(120), DOWN);
      rig.cloud.calls.length = 0;
      await rig.advance(30 * SECOND);
      expect(rig.cloud.calls).toHaveLength(calls);
      expect(new Set(rig.cloud.calls.flatMap(({ nodes }) => nodes)).size).toBe(120);
    },
  );
});
