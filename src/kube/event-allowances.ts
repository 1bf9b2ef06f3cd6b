import type { Clock } from '../util/clock.js';

// The numbers are client-go's.
const BURST = 25;
const REFILL_MS = 300_000;
const MAX_KEYS = 4096;

/** Keeps one object from crowding out the Events of others: 25 at once, and then one every five minutes. */
export class EventAllowances {
  /** When each key has its whole burst again. The key that was used last comes last. */
  private readonly fullAt = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  take(key: string): boolean {
    const now = this.clock.now();
    const fullAt = Math.max(this.fullAt.get(key) ?? now, now);
    const isAllowed = fullAt - now <= (BURST - 1) * REFILL_MS;
    this.fullAt.delete(key);
    this.fullAt.set(key, isAllowed ? fullAt + REFILL_MS : fullAt);
    if (this.fullAt.size > MAX_KEYS) this.fullAt.delete(this.fullAt.keys().next().value as string);
    return isAllowed;
  }
}
