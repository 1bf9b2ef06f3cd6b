import { createHash } from 'node:crypto';
import type { Clock } from '../../util/clock.js';

const MAX_ENTRIES = 1000;
const MAX_AT_ONCE = 8;
const MAX_PER_SECOND = 20;

export class TooManyReviewsError extends Error {
  override readonly name = 'TooManyReviewsError';
}

/** Anyone who reaches the port can cause a review, and the API server must have time left for our Lease. */
class Budget {
  private running = 0;
  private started = 0;
  private secondEndsAt = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Throws at once if it is spent. */
  spend<Answer>(ask: () => Promise<Answer>): Promise<Answer> {
    if (this.clock.now() >= this.secondEndsAt) {
      this.secondEndsAt = this.clock.now() + 1000;
      this.started = 0;
    }
    if (this.running >= MAX_AT_ONCE || this.started >= MAX_PER_SECOND) throw new TooManyReviewsError();
    this.running++;
    this.started++;
    return ask().finally(() => this.running--);
  }
}

interface Entry<Answer> {
  readonly answer: Promise<Answer>;
  expiresAt: number;
  /** Its last answer was a yes. */
  isWelcome: boolean;
}

/**
 * Keeps answers for a while, and shares one that is on its way. Failures are not kept. A question that was last
 * answered with a yes has a budget of its own and is forgotten last, so strangers cannot lock a scraper out.
 */
export class ReviewCache<Answer> {
  private readonly entries = new Map<string, Entry<Answer>>();
  private readonly budgets: { readonly welcome: Budget; readonly strangers: Budget };

  constructor(
    private readonly clock: Clock,
    private readonly lifetimeMs: (answer: Answer) => number,
  ) {
    this.budgets = { welcome: new Budget(clock), strangers: new Budget(clock) };
  }

  /** Rejects with TooManyReviewsError rather than wait. */
  async get(question: string, ask: () => Promise<Answer>): Promise<Answer> {
    const key = createHash('sha256').update(question).digest('base64');
    const kept = this.entries.get(key);
    if (kept && this.clock.now() < kept.expiresAt) return kept.answer;
    const isWelcome = kept?.isWelcome ?? false;
    const answer = this.budgets[isWelcome ? 'welcome' : 'strangers'].spend(ask);
    const entry = { answer, expiresAt: Infinity, isWelcome };
    this.remember(key, entry);
    answer.then(
      (given) => {
        entry.expiresAt = this.clock.now() + this.lifetimeMs(given);
        entry.isWelcome = Boolean(given);
      },
      () => (entry.expiresAt = -Infinity),
    );
    return answer;
  }

  private remember(key: string, entry: Entry<Answer>): void {
    this.entries.delete(key);
    if (this.entries.size >= MAX_ENTRIES) {
      const oldestFirst = [...this.entries];
      const [forgotten = ''] = oldestFirst.find(([, { isWelcome }]) => !isWelcome) ?? oldestFirst[0] ?? [];
      this.entries.delete(forgotten);
    }
    this.entries.set(key, entry);
  }
}
