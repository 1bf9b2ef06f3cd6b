import { type Clock, sleep } from '../../util/clock.js';

/** A token bucket. Callers pass in the order in which they came. */
export class RateLimiter {
  private tokens: number;
  private countedAt: number;

  constructor(
    private readonly perSecond: number,
    private readonly burst: number,
    private readonly clock: Clock,
  ) {
    this.tokens = burst;
    this.countedAt = clock.now();
  }

  async take(signal?: AbortSignal): Promise<void> {
    const now = this.clock.now();
    this.tokens = Math.min(this.tokens + ((now - this.countedAt) * this.perSecond) / 1000, this.burst) - 1;
    this.countedAt = now;
    if (this.tokens < 0) await sleep(this.clock, (-this.tokens * 1000) / this.perSecond, signal);
  }
}
