import { createHash } from 'node:crypto';

/** Seeded choices: the same seed gives the same sequence on every machine. */
export class Random {
  #drawn = 0;

  constructor(readonly seed: number) {}

  /** From 0 up to, but not including, 1. */
  next(): number {
    return createHash('sha256').update(`${this.seed}/${this.#drawn++}`).digest().readUInt32BE() / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.next() * items.length)]!;
  }

  weighted<T>(choices: readonly (readonly [weight: number, choice: T])[]): T {
    return this.pick(choices.flatMap(([weight, choice]) => Array<T>(weight).fill(choice)));
  }
}
