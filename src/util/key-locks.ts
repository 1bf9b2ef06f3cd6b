/** Stands for every key, for an owner that cannot tell which ones it needs. */
export const EVERY_KEY = '\0';

interface Waiter {
  readonly owner: string;
  readonly keys: readonly string[];
  readonly stride: number;
  readonly rank: number;
}

function clashes(keys: readonly string[], others: ReadonlySet<string>): boolean {
  if (keys.length === 0 || others.size === 0) return false;
  return others.has(EVERY_KEY) || keys.some((key) => key === EVERY_KEY || others.has(key));
}

const isSameKeys = (first: readonly string[], second: readonly string[]): boolean =>
  first.length === second.length && first.every((key) => second.includes(key));

/**
 * Locks on sets of keys. An owner gets all of its keys at once or none, so there is no deadlock. Nobody passes
 * a waiter that is ahead in the line and wants one of the same keys, so there is no starvation.
 */
export class KeyLocks {
  private readonly held = new Map<string, readonly string[]>();
  private readonly taken = new Set<string>();
  private readonly waiters = new Map<string, Waiter>();
  /** By rank. */
  private line: Waiter[] = [];

  constructor(private readonly onGrant: (owner: string) => void) {}

  holds(owner: string): boolean {
    return this.held.has(owner);
  }

  waitsFor(owner: string): readonly string[] | undefined {
    return this.waiters.get(owner)?.keys;
  }

  /**
   * Answers whether the owner holds the keys now. If not, `onGrant` tells when. Asking again keeps its place.
   * Waiters with a stride of 9 get one turn for every nine of those with a stride of 1.
   */
  acquire(owner: string, keys: readonly string[], stride: number): boolean {
    const earlier = this.waiters.get(owner);
    if (!earlier && isSameKeys(this.held.get(owner) ?? [], keys)) return true;
    if (earlier && earlier.stride <= stride && isSameKeys(earlier.keys, keys)) return false;
    this.forget(owner);
    const waiter = { owner, keys, stride, rank: this.rankFor(keys, stride) };
    this.waiters.set(owner, waiter);
    this.line.splice(this.line.findLastIndex(({ rank }) => rank <= waiter.rank) + 1, 0, waiter);
    this.grant(owner);
    return this.held.has(owner);
  }

  /** Gives up what the owner holds or waits for. */
  release(owner: string): void {
    if (this.forget(owner)) this.grant();
  }

  /** A new waiter goes one stride behind its first rival, or behind the last rival with the same stride. */
  private rankFor(keys: readonly string[], stride: number): number {
    const wanted = new Set(keys);
    const rivals = this.line.filter((waiter) => clashes(waiter.keys, wanted));
    return ((rivals.findLast((rival) => rival.stride === stride) ?? rivals[0])?.rank ?? 0) + stride;
  }

  private forget(owner: string): boolean {
    const waiter = this.waiters.get(owner);
    if (waiter) this.line.splice(this.line.indexOf(waiter), 1);
    for (const key of this.held.get(owner) ?? []) this.taken.delete(key);
    return this.held.delete(owner) || this.waiters.delete(owner);
  }

  private grant(asking?: string): void {
    const reserved = new Set<string>();
    this.line = this.line.filter(({ owner, keys }) => {
      const mustWait = clashes(keys, this.taken) || clashes(keys, reserved);
      for (const key of keys) (mustWait ? reserved : this.taken).add(key);
      if (mustWait) return true;
      this.waiters.delete(owner);
      this.held.set(owner, keys);
      // Deferred, because owners that pass the keys straight on would deepen the stack with each waiter.
      if (owner !== asking) queueMicrotask(() => this.onGrant(owner));
      return false;
    });
  }
}
