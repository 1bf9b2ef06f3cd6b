import { describe, expect, it } from 'vitest';
import {
  type Difference,
  differences,
  faults,
  isDescribed,
  isLastResort,
  isSideEffect,
  observe,
} from './facts.js';
import { History, isClaimed, type Step, type Trigger } from './history.js';
import { seeds } from './seeds.js';
import type { Side } from './side.js';
import { useSides } from './sides.js';
import { until } from './until.js';

const STEPS = 50;

const sides = useSides();

/** Gives each kind of reply. The status depends on the Service alone, so the two clouds agree. */
function answerByName(side: Side): void {
  side.cloud.statusOf = ({ name, ports }) => {
    const ip = `198.18.0.${ports.length}`;
    if (name === 'hostname') return { ingress: [{ hostname: `lb-${ports.length}.example.com` }] };
    if (name === 'plain') return { ingress: [{ ip }, { ip: '2001:db8::1' }] };
    return { ingress: [{ ip, ipMode: name === 'proxy' ? 'Proxy' : 'VIP' }] };
  };
  const asked = new Set<string>();
  side.intercept = ({ op, name, uid }, apply) => {
    if (name === 'elsewhere' && (op === 'ensure' || op === 'update')) return { elsewhere: true };
    if (name !== 'slow' || op !== 'ensure' || asked.has(uid)) return apply();
    asked.add(uid);
    return { retryAfterMs: 50 };
  };
}

class Comparison {
  readonly history: History;
  readonly told: string[] = [];
  /** Differences that a row has excused, for as long as they last unchanged. */
  #excused: Difference[] = [];
  #triggers: Trigger[] = [];

  constructor(seed: number) {
    this.history = new History(seed);
  }

  async play(step: Step): Promise<void> {
    this.told.push(step.says);
    await sides.each(step.play);
    await this.#agree(step.trigger);
  }

  /** Kills both, changes the cluster behind their backs, and waits until each has looked at every Service. */
  async restart(): Promise<void> {
    await sides.each((side) => side.stop());
    const steps = Array.from({ length: 4 }, () => this.history.next());
    // kube-ccm leaves load balancers alone if it starts to an empty list of Nodes.
    while (this.history.nodes.size === 0) steps.push(this.history.next());
    this.told.push(...steps.map((step) => `while down: ${step.says}`));
    const claimed = [...this.history.services.values()].filter(isClaimed);
    await sides.each(async (side) => {
      for (const step of steps) await step.play(side);
      side.calls = [];
      side.start();
      await side.catchUp();
      await until('every Service is ensured again', () =>
        claimed.every(({ name }) => side.calls.some((call) => call.op === 'ensure' && call.name === name)),
      );
    });
    this.#excused = [];
    this.#triggers = [];
    await this.#agree(undefined);
  }

  async #agree(trigger: Trigger | undefined): Promise<void> {
    const triggers = trigger ? [...this.#triggers, trigger] : this.#triggers;
    const isExcused = (difference: Difference) =>
      isLastResort(this.history, difference) ||
      triggers.some((open) => isDescribed(open, difference)) ||
      (isSideEffect(this.history, difference) &&
        (trigger !== undefined || this.#excused.some(({ key }) => key === difference.key)));

    let found: Difference[] = [];
    const problems = async () => {
      await sides.each((side) => side.quiet());
      const [go, ours] = await sides.each(observe);
      found = differences(go, ours);
      return [...faults(this.history, ours), ...found.filter((difference) => !isExcused(difference))];
    };
    await expect.poll(problems, { timeout: 20_000, interval: 1, message: this.told.join('\n') }).toEqual([]);

    this.#excused = found;
    // An excuse lapses as soon as it is not needed, so it cannot hide a later fault.
    this.#triggers = triggers.filter((open) => found.some((difference) => isDescribed(open, difference)));
  }
}

describe('a random history leaves the same balancers, ingress and finalizers as in Go', () => {
  it.for(seeds(6))('seed %i', async (seed) => {
    await sides.each(async (side) => {
      answerByName(side);
      side.start();
      await side.catchUp();
    });
    const comparison = new Comparison(seed);
    const { history } = comparison;
    for (let count = 0; count < STEPS; count++) {
      await (history.random.chance(0.03) ? comparison.restart() : comparison.play(history.next()));
    }
    while (history.services.size > 0) await comparison.play(history.end([...history.services.values()][0]!));
    expect(await sides.each(observe)).toEqual([new Map(), new Map()]);
  });
});
