import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { documentedRows } from './documented-rows.js';
import {
  addressList,
  AUTOSCALER_TAINT,
  LEASES,
  MAIN_LEASE,
  node,
  NODES,
  OTHER_CLASS,
  portList,
  service,
  SERVICES,
  SHARED_FINALIZER,
} from './objects.js';
import type { Call } from './recording-cloud.js';
import type { Side } from './side.js';
import { useSides } from './sides.js';
import { until } from './until.js';

interface Row {
  flags?: string[];
  play(side: Side): Promise<unknown>;
  look(side: Side): unknown;
  go: unknown;
  ours: unknown;
  /** The controller serves no further Service in this state, so it cannot be asked to catch up. */
  stalls?: true;
}

const WEB = `${SERVICES}/web`;
const MIGRATION_LEASE = 'cloud-provider-extraction-migration';

const backends = (side: Side) =>
  side
    .balancer('web')
    ?.nodes.map(({ name }) => name)
    .sort()
    .join();
const finalizers = async (side: Side) => (await side.cluster.find(WEB))?.metadata.finalizers ?? [];
const ensures = (side: Side) => side.calls.filter(({ op, name }) => op === 'ensure' && name === 'web').length;
const isEnsureOfWeb = ({ op, name }: Call) => op === 'ensure' && name === 'web';

async function addNode(side: Side, name: string, wanted: string): Promise<void> {
  await side.cluster.create(NODES, node(name, '192.0.2.1'));
  await until(`the backends are ${wanted}`, () => backends(side) === wanted);
}

async function serveWithNodeA(side: Side): Promise<void> {
  await side.serve('web');
  await addNode(side, 'a', 'a');
  await side.quiet();
}

/** Makes the change, and keeps the ensure that it causes from taking effect until the result is called. */
async function holdEnsure(side: Side, change: () => Promise<unknown>): Promise<() => void> {
  let release: (() => void) | undefined;
  side.intercept = async (call, apply) => {
    if (isEnsureOfWeb(call) && !release) await new Promise<void>((resolve) => (release = resolve));
    return apply();
  };
  await change();
  return until('an ensure is under way', () => release);
}

async function failEnsure(side: Side, leaveBehind?: (call: Call) => void): Promise<void> {
  side.intercept = (call, apply) => {
    if (!isEnsureOfWeb(call)) return apply();
    leaveBehind?.(call);
    return { error: 'quota exceeded' };
  };
  await side.cluster.create(SERVICES, service('web'));
  await until('an ensure has failed', () => ensures(side) > 0);
}

const ROWS: Record<string, Row> = {
  'Node address': {
    async play(side) {
      await serveWithNodeA(side);
      await side.cluster.patch(`${NODES}/a/status`, { status: { addresses: addressList('192.0.2.2') } });
    },
    look: (side) => side.balancer('web')?.nodes[0]?.address,
    go: '192.0.2.1',
    ours: '192.0.2.2',
  },
  'Taint removed': {
    async play(side) {
      await serveWithNodeA(side);
      await side.cluster.patch(`${NODES}/a`, { spec: { taints: [AUTOSCALER_TAINT] } });
      await addNode(side, 'b', 'b');
      await side.cluster.patch(`${NODES}/a`, { spec: { taints: null } });
    },
    look: backends,
    go: 'b',
    ours: 'a,b',
  },
  'Last node leaving': {
    async play(side) {
      await serveWithNodeA(side);
      await side.cluster.patch(`${NODES}/a`, { spec: { taints: [AUTOSCALER_TAINT] } });
      await side.quiet();
      await side.cluster.patch(WEB, { spec: { ports: portList(443) } });
    },
    look: backends,
    go: '',
    ours: 'a',
  },
  'Node joins during an ensure': {
    async play(side) {
      await serveWithNodeA(side);
      const release = await holdEnsure(side, () =>
        side.cluster.patch(WEB, { spec: { ports: portList(443) } }),
      );
      if (side.contender.name === 'Go') await addNode(side, 'b', 'a,b');
      else await side.cluster.create(NODES, node('b', '192.0.2.2'));
      await side.quiet();
      release();
    },
    look: backends,
    go: 'a',
    ours: 'a,b',
  },
  'Status cleared': {
    async play(side) {
      await side.serve('web');
      await side.cluster.patch(`${WEB}/status`, { status: { loadBalancer: { ingress: null } } });
    },
    look: async (side) => (await side.cluster.ingress('web'))?.length ?? 0,
    go: 0,
    ours: 1,
  },
  'Hostname with ipMode': {
    async play(side) {
      side.intercept = (call, apply) =>
        isEnsureOfWeb(call)
          ? { status: { ingress: [{ hostname: 'lb.example.com', ipMode: 'VIP' }] } }
          : apply();
      await side.cluster.create(SERVICES, service('web'));
    },
    look: async (side) => (await side.cluster.ingress('web')) ?? [],
    go: [],
    ours: [{ hostname: 'lb.example.com' }],
  },
  Condition: {
    play: (side) => failEnsure(side),
    look: async (side) => (await side.cluster.find(WEB)).status.conditions ?? [],
    go: [],
    ours: [
      expect.objectContaining({
        type: 'LoadBalancerReady',
        status: 'False',
        message: expect.stringContaining('quota exceeded'),
      }),
    ],
  },
  'Selector edited': {
    async play(side) {
      await side.serve('web');
      await side.cluster.patch(WEB, { spec: { selector: { app: 'web' } } });
    },
    look: ensures,
    go: 1,
    ours: 2,
  },
  'Half-made load balancer': {
    async play(side) {
      await failEnsure(side, (call) => side.cloud.balancers.set(call.uid, { ...call, serial: 0 }));
      await side.cluster.delete(WEB);
      await until('web is gone', async () => !(await side.cluster.find(WEB)));
    },
    look: (side) => (side.balancer('web') ? 'leaked' : 'deleted'),
    go: 'leaked',
    ours: 'deleted',
  },
  'Finalizer stripped': {
    async play(side) {
      await side.serve('web');
      await side.cluster.patch(WEB, { metadata: { finalizers: null } });
    },
    look: finalizers,
    go: [],
    ours: [SHARED_FINALIZER],
  },
  'Deleted without the finalizer': {
    async play(side) {
      await side.serve('web');
      await side.cluster.patch(WEB, { metadata: { finalizers: null } });
      await side.cluster.delete(WEB);
    },
    look: (side) => (side.balancer('web') ? 'leaked' : 'deleted'),
    go: 'leaked',
    ours: 'deleted',
  },
  'Name reused during an ensure': {
    async play(side) {
      const release = await holdEnsure(side, () => side.cluster.create(SERVICES, service('web')));
      await side.cluster.forceDelete('web');
      const { uid } = (await side.cluster.create(SERVICES, service('web'))).metadata;
      // The namesake's own ensure fails, so any address that it shows is the old balancer's.
      side.intercept = (call, apply) => (call.uid === uid ? { error: 'quota exceeded' } : apply());
      release();
      await until('the namesake is ensured', () => side.calls.some((call) => call.uid === uid));
    },
    look: async (side) => ((await side.cluster.ingress('web')) ? 'the old address' : 'no address'),
    go: 'the old address',
    ours: 'no address',
  },
  'Class changed while down': {
    async play(side) {
      await side.serve('web');
      await side.stop();
      await side.cluster.patch(WEB, { spec: { type: 'NodePort' } });
      await side.cluster.patch(WEB, { spec: { type: 'LoadBalancer', loadBalancerClass: OTHER_CLASS } });
      side.start();
    },
    look: (side) => (side.balancer('web') ? 'leaked' : 'deleted'),
    go: 'leaked',
    ours: 'deleted',
  },
  'Finalizer on another class': {
    async play(side) {
      const theirs = service('web', { loadBalancerClass: OTHER_CLASS }, { finalizers: [SHARED_FINALIZER] });
      await side.cluster.create(SERVICES, theirs);
      await side.cluster.delete(WEB);
    },
    look: finalizers,
    go: [],
    ours: [SHARED_FINALIZER],
  },
  'Hung call': {
    async play(side) {
      await holdEnsure(side, () => side.cluster.create(SERVICES, service('web')));
      await side.cluster.create(SERVICES, service('next'));
    },
    look: (side) => (side.balancer('next') ? 'served' : 'waiting'),
    go: 'waiting',
    ours: 'served',
    stalls: true,
  },
  SIGTERM: {
    flags: ['--leader-elect=true'],
    play: (side) => side.stop('SIGTERM'),
    look: async (side) => ((await side.cluster.find(MAIN_LEASE)).spec.holderIdentity ? 'held' : 'released'),
    go: 'held',
    ours: 'released',
    stalls: true,
  },
  'Leader migration': {
    async play(side) {
      await side.stop();
      const spec = { holderIdentity: 'another-manager', leaseDurationSeconds: 3600 };
      await side.cluster.create(LEASES, { metadata: { name: MIGRATION_LEASE }, spec });
      await side.cluster.create(SERVICES, service('web'));
      side.start(['--leader-elect=true', '--enable-leader-migration']);
      await until('it holds the main Lease', () => side.cluster.find(MAIN_LEASE));
    },
    look: (side) => (side.balancer('web') ? 'served' : 'waiting'),
    go: 'served',
    ours: 'waiting',
    stalls: true,
  },
};

const sides = useSides();

describe('the table for Services in docs/differences.md', () => {
  it('has exactly the rows that are played here', () => {
    expect(documentedRows('Services')).toEqual(Object.keys(ROWS));
  });

  it.for(Object.entries(ROWS))('is right about: %s', async ([, row]) => {
    await sides.each(async (side) => {
      side.start(row.flags);
      await side.catchUp();
      await row.play(side);
    });
    const look = () => sides.each(async (side) => row.look(side));
    await expect.poll(look, { timeout: 20_000 }).toEqual([row.go, row.ours]);
    // In most rows one of the two does nothing. It must still have done nothing after it had its chance.
    await sides.each((side) => (row.stalls ? sleep(1000) : side.catchUp()));
    expect(await look()).toEqual([row.go, row.ours]);
  });
});
