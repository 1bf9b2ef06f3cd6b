import fc from 'fast-check';
import { NODES } from '../../../src/kube/api.js';
import { buildNode } from '../../../src/testing/index.js';
import { MINUTE, OPTED_OUT } from './stage.js';
import { type Machine, type RouteWorld, UNMANAGED } from './world.js';

type Step = (world: RouteWorld, name: string, ranges: string[]) => unknown;

export const RANGES = [['10.244.1.0/24'], ['10.244.2.0/24', 'fd00:0:0:2::/64'], ['10.244.3.0/24']];
/** Those of another cluster, which shares the route table and the cluster CIDR. */
export const OTHERS_RANGES = ['10.244.7.0/24', '10.244.8.0/24'];
const NAMES = ['a', 'b', 'c', 'opted-out', UNMANAGED];

const runningMachine = ({ machines }: RouteWorld, name: string) =>
  machines.find((machine) => machine.name === name && machine.isRunning);

/** Names and addresses come back on later machines. */
const addressFor = ({ random }: RouteWorld, name: string) =>
  `2001:db8:${Buffer.from(name).toString('hex').slice(-4)}::${random.pick([1, 2, 3])}`;

const terminate: Step = (world, name) =>
  Object.assign(runningMachine(world, name) ?? {}, { isRunning: false });

function boot(world: RouteWorld, name: string): Machine {
  terminate(world, name, []);
  const machine = {
    id: `fake://${world.machines.length}`,
    name,
    address: addressFor(world, name),
    leavesRecord: world.random.chance(0.5),
    ranges: new Set<string>(),
    isRunning: true,
    vanishedUntil: 0,
  };
  world.machines.push(machine);
  return machine;
}

function register(world: RouteWorld, { name, id, address, ranges }: Machine, podCIDRs: string[]) {
  const labels = name === 'opted-out' ? OPTED_OUT : {};
  for (const cidr of podCIDRs) ranges.add(cidr);
  const node = buildNode({ name, podCIDRs, providerID: id, address, labels });
  world.everyNode.push(world.cluster.create(NODES, node));
  world.noteChange(name);
}

const onNode =
  (change: (node: any, world: RouteWorld, ranges: string[]) => unknown): Step =>
  (world, name, ranges) => {
    const node = world.node(name);
    if (!node) return;
    change(node, world, ranges);
    world.noteChange(name);
  };

const join: Step = (world, name, ranges) => world.node(name) || register(world, boot(world, name), ranges);
const leave = onNode((node, world) => world.deleteNode(node));

/** Its kubelet is restarted. The Node may get its old range or another. */
const rejoin: Step = (world, name, ranges) => {
  const podCIDRs = (world.random.chance(0.7) && world.node(name)?.spec.podCIDRs) || ranges;
  leave(world, name, ranges);
  register(world, runningMachine(world, name) ?? boot(world, name), podCIDRs);
};

export const STEPS: Record<string, Step> = {
  join,
  rejoin,
  leave,
  terminate,
  retire: (...given) => [terminate(...given), leave(...given)],
  replace: (...given) => [leave(...given), join(...given)],
  readdress: onNode((node, world) => {
    node.status.addresses[0].address = world.machineOf(node).address = addressFor(world, node.metadata.name);
    world.cluster.update(NODES, node, 'status');
  }),
  flap: onNode((node, world) => {
    const ready = node.status.conditions.find(({ type }: any) => type === 'Ready');
    ready.status = ready.status === 'True' ? 'False' : 'True';
    world.cluster.update(NODES, node, 'status');
  }),
  vanish(world, name) {
    const machine = runningMachine(world, name);
    if (machine) machine.vanishedUntil ||= world.clock.now() + 20_000;
    world.wasMisled = true;
  },
  blind(world) {
    world.blindTo = world.blindTo ? undefined : world.random.pick(['machines', 'everything'] as const);
    world.wasMisled = true;
  },
  otherCluster(world) {
    const cidr = world.random.pick(OTHERS_RANGES);
    const name = `other-${OTHERS_RANGES.indexOf(cidr)}`;
    world.wasMisled = true;
    if (runningMachine(world, name)) return terminate(world, name, []);
    // Its manager would not race ours for a range whose machine has gone.
    if (world.machines.some((machine) => machine.name === name)) return;
    const machine = boot(world, name);
    machine.ranges.add(cidr);
    world.setRoute(cidr, world.routeTo(cidr, machine));
  },
  crash: (world) => world.crash(),
  break: (world) => world.api.breakWatches(),
  outage(world) {
    world.outageEndsAt = world.clock.now() + MINUTE;
    world.api.breakWatches();
  },
  restore: (world) => world.restore(),
  restoreAndCrash: (world) => [world.restore(), world.crash()],
};

export const histories = fc.array(
  fc.record({
    step: fc.constantFrom(...Object.keys(STEPS), 'join', 'join', 'join', 'rejoin', 'rejoin', 'leave'),
    name: fc.constantFrom(...NAMES),
    ranges: fc.constantFrom(...RANGES),
    thenMs: fc.constantFrom(0, 100, 3000, 20_000, 90_000),
  }),
  { minLength: 1, maxLength: 40, size: 'max' },
);

export const weathers = fc.record({
  apiFailures: fc.constantFrom(0, 0, 0.2),
  latencyMs: fc.constantFrom(0, 200),
  watchLagMs: fc.constantFrom(0, 0, 500, 2 * MINUTE, 2 * MINUTE),
  cloudFailures: fc.constantFrom(0, 0.3),
  cloudMs: fc.constantFrom(0, 2000),
  hangs: fc.constantFrom(0, 0, 0.1),
  listLagMs: fc.constantFrom(0, 0, 50_000),
  lies: fc.constantFrom(0, 0, 0.3),
});
