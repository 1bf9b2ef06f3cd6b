import type { Clock } from '../../util/clock.js';
import type { Settings } from '../settings.js';

/** A restart empties the count, but the new process waits longer than this for machines that it has never seen. */
const WINDOW_MS = 60_000;
const AUTO = { share: 0.1, atLeast: 10 };

/** Bounds the harm of a cloud that is wrong in a way that no other check sees, and gives a person time to step in. */
export class DeletionBudget {
  private readonly spent = new Set<{ readonly at: number }>();

  constructor(
    private readonly setting: Settings['maxNotFoundDeletions'],
    private readonly countNodes: () => number,
    private readonly clock: Clock,
  ) {}

  get limit(): number {
    if (this.setting !== 'auto') return this.setting;
    return Math.max(Math.floor((this.countNodes() + this.spent.size) * AUTO.share), AUTO.atLeast);
  }

  /** Undefined when none is left. Otherwise a function that gives it back, for when nothing was deleted. */
  take(): (() => void) | undefined {
    const entry = { at: this.clock.now() };
    for (const old of this.spent) if (entry.at - old.at >= WINDOW_MS) this.spent.delete(old);
    if (this.spent.size >= this.limit) return undefined;
    this.spent.add(entry);
    return () => void this.spent.delete(entry);
  }
}
