import fc from 'fast-check';
import { NODES } from '../../../src/kube/api.js';
import { hasTaint } from '../../../src/kube/node.js';
import type { Machine, NodeWorld } from './world.js';

type Step = (world: NodeWorld, name: string) => unknown;

const liveMachine = (world: NodeWorld, name: string) =>
  world.machines.find((machine) => machine.name === name && machine.state !== 'terminated');

const onMachine =
  (change: (machine: Machine, world: NodeWorld) => unknown): Step =>
  (world, name) => {
    const machine = liveMachine(world, name);
    if (machine) change(machine, world);
  };

/** An earlier machine of that name is terminated, and the new one registers as the namesake of its Node. */
export const boot: Step = (world, name) => {
  const { random, clock } = world;
  const earlier = liveMachine(world, name);
  if (earlier) earlier.state = 'terminated';
  const isOthers = random.chance(0.1);
  world.boot(name, {
    visibleAt: clock.now() + random.pick([0, 0, 10_000, 100_000, 300_000]),
    flickers: random.chance(0.4),
    leavesRecord: random.chance(0.5),
    kubeletKnowsID: isOthers || random.chance(0.5),
    isUnwell: random.chance(0.5),
    isOptedOut: random.chance(0.1),
    ...(isOthers && { id: `other://${world.machines.length}` }),
  });
};

export const STEPS: Record<string, Step> = {
  boot,
  terminate: onMachine((machine) => (machine.state = 'terminated')),
  stop: onMachine((machine) => Object.assign(machine, { state: 'stopped', isLost: false })),
  startElsewhere: onMachine((machine, { random }) => {
    machine.state = 'running';
    machine.ip = machine.ip.replace(/\.\d+/, `.${random.pick([1, 2, 3])}`);
  }),
  sickenOrRecover: onMachine((machine) => (machine.isUnwell = !machine.isUnwell)),
  registerAgain: onMachine((machine, world) => machine.state === 'running' && world.register(machine)),
  vanish: onMachine((machine, { clock, process, node }) => {
    if (process.cloud.hasShown.has(node(machine.name)?.metadata.uid))
      machine.vanishedUntil ||= clock.now() + 20_000;
  }),
  // Nothing could tell a machine that is both lost and silent from one that is gone.
  lose: onMachine((machine, { isCutOff }) => {
    if (machine.state === 'running' && !isCutOff) Object.assign(machine, { isLost: true, isUnwell: true });
  }),
  cutOff(world) {
    world.isCutOff = !world.isCutOff;
    for (const machine of world.machines) machine.isLost = false;
  },
  callTerminated: onMachine((machine) => (machine.glitch ??= 'due')),
  toggleTaint(world, name) {
    const node = world.node(name);
    if (!node) return;
    const others = node.spec.taints?.filter(({ key }: any) => key !== 'own') ?? [];
    node.spec.taints = hasTaint(node, 'own') ? others : [...others, { key: 'own', effect: 'NoSchedule' }];
    world.cluster.update(NODES, node);
  },
  switchAccount: (world) => (world.isAccountWrong = !world.isAccountWrong),
  crash: (world) => world.restart(),
  breakWatch: (world) => world.process.api.breakWatches(),
  restore: (world) => world.restore(),
  restoreAndCrash: (world) => [world.restore(), world.restart()],
};

export const NAMES = ['a', 'b', 'c', 'd'];

export const histories = fc.array(
  fc.record({
    step: fc.constantFrom(...Object.keys(STEPS), 'boot', 'terminate', 'switchAccount', 'lose'),
    name: fc.constantFrom(...NAMES),
    thenMs: fc.constantFrom(0, 100, 3000, 30_000, 70_000, 400_000),
  }),
  { minLength: 1, maxLength: 20, size: 'max' },
);

export const weathers = fc.record({
  apiFailures: fc.constantFrom(0, 0.2),
  cloudFailures: fc.constantFrom(0, 0, 0.1, 0.3),
  latencyMs: fc.constantFrom(0, 200),
  watchLagMs: fc.constantFrom(0, 2000, 30_000),
  hangs: fc.constantFrom(0, 0, 0.05),
  hasCache: fc.boolean(),
});
