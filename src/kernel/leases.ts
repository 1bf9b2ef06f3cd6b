import type { LeaseElection } from '../kube/lease/election.js';
import { soleTerm, type Term } from '../kube/lease/term.js';
import { unlessAborted } from '../util/clock.js';

export type LeaseRole = 'main' | 'migration';

function both(first: Term, second: Term): Term {
  return {
    lost: AbortSignal.any([first.lost, second.lost]),
    isHeld: () => first.isHeld() && second.isHeld(),
    followsAnother: first.followsAnother || second.followsAnother,
  };
}

/**
 * Runs `work` under the main Lease, and again under the migration Lease, which is taken while the main one is
 * held (KEP-2436). A lost Lease rejects at once.
 */
export function holdLeases(
  [main, migration]: readonly LeaseElection[],
  work: (role: LeaseRole, term: Term) => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  if (!main) return work('main', soleTerm());
  return main.lead(async (mainTerm) => {
    const migrated = (migrationTerm: Term): Promise<void> => {
      const term = both(mainTerm, migrationTerm);
      return unlessAborted(work('migration', term), term.lost);
    };
    await Promise.all([work('main', mainTerm), migration?.lead(migrated, signal)]);
  }, signal);
}
