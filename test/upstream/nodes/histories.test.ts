import { describe, expect, it } from 'vitest';
import { differences } from '../facts.js';
import { seeds } from '../seeds.js';
import type { Side } from '../side.js';
import { useSides } from '../sides.js';
import { until } from '../until.js';
import { faults, observe, rowOf } from './facts.js';
import { outlastStalePasses, QUICK_PASSES } from './fleet.js';
import { isDoomed, NodeHistory, type NodeStep } from './history.js';

const STEPS = 50;

const sides = useSides();

async function start(side: Side): Promise<void> {
  const lists = side.cloud.machines.counts.routes;
  side.start(QUICK_PASSES, true);
  await until('it lists the routes', () => side.cloud.machines.counts.routes > lists);
}

describe('a random history leaves the same Nodes and routes as in Go', () => {
  it.for(seeds(3))('seed %i', async (seed) => {
    const history = new NodeHistory(seed);
    const told: string[] = [];

    async function problems() {
      const [go, ours] = await sides.each(observe);
      const spared = [...history.nodes.values()].filter(
        (state) => isDoomed(state) && go.has(`${state.name} exists`),
      );
      return [
        ...faults(history, ours),
        ...spared.map(({ name }) => `Go has not deleted ${name}`),
        ...differences(go, ours).filter((difference) => !rowOf(history, difference)),
      ];
    }

    async function play(steps: NodeStep[], whileDown = false) {
      told.push(...steps.map(({ says }) => (whileDown ? `while down: ${says}` : says)));
      await sides.each(async (side) => {
        if (whileDown) await side.stop();
        for (const step of steps) {
          if (step.machineOf && !whileDown) await outlastStalePasses(side, step.machineOf);
          await step.play(side);
        }
        if (whileDown) await start(side);
      });
      history.settle();
      await expect.poll(problems, { timeout: 20_000, interval: 25, message: told.join('\n') }).toEqual([]);
    }

    await sides.each(start);
    for (let count = 0; count < STEPS; count++) {
      const isRestart = history.random.chance(0.04);
      await play(
        Array.from({ length: isRestart ? 4 : 1 }, () => history.next()),
        isRestart,
      );
    }
    await play([...history.nodes.values()].map((state) => history.leave(state)));
    const endMachines: NodeStep = {
      says: 'every route becomes a blackhole',
      play: async ({ cloud: { machines } }) =>
        machines.routes.forEach(({ cidr }) => machines.addRoute(cidr, '', true)),
    };
    await play([endMachines]);
    expect(await sides.each(observe)).toEqual([new Map(), new Map()]);
  });
});
