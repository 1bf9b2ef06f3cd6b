import { unlessAborted } from '../util/clock.js';
import type { Leadership, Term } from '../util/leadership.js';

export type LeaseRole = 'main' | 'migration';

export interface Elections {
  readonly main: Leadership;
  /** Taken while the main Lease is held (KEP-2436). */
  readonly migration?: Leadership | undefined;
}

function both(first: Term, second: Term): Term {
  return {
    lost: AbortSignal.any([first.lost, second.lost]),
    isHeld: () => first.isHeld() && second.isHeld(),
    followsAnother: first.followsAnother || second.followsAnother,
  };
}

/** Runs `work` under the main Lease, and again under the migration Lease. A lost Lease rejects at once. */
export function holdLeases(
  { main, migration }: Elections,
  work: (role: LeaseRole, term: Term) => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  return main.lead(async (mainTerm) => {
    const migrated = (migrationTerm: Term): Promise<void> => {
      const term = both(mainTerm, migrationTerm);
      return unlessAborted(work('migration', term), term.lost);
    };
    await Promise.all([work('main', mainTerm), migration?.lead(migrated, signal)]);
  }, signal);
}
