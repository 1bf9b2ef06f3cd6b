import type { Watch } from '../kube/informer.js';
import type { LeaderContext } from './leader-context.js';
import type { DryRunSection } from './preview.js';

/** What a manager needs to know of a controller. */
export interface Controller {
  readonly name: string;
  /** As Go's controller of that name has them. */
  readonly identity?: {
    readonly alias: string;
    readonly eventSource: string;
    readonly serviceAccount: string;
  };
  /** They are filled before the manager competes for the Lease. */
  readonly watches: readonly Watch[];
  /**
   * A new leader lists all of `watches` again before the controller starts. For these watches it waits only half a second. Until `cachesCurrent`, the controller must then do nothing that stale data could spoil.
   */
  readonly watchesThatMayLag?: readonly Watch[];
  /** Runs once, on the leader. The Lease is kept until it settles. If it rejects, the manager stops. */
  run(leader: LeaderContext): Promise<void>;
  /** Says what `run` would do, from caches that were listed once. It changes nothing. */
  dryRun?(leader: LeaderContext): Promise<DryRunSection>;
  /** False when only a restart can help. */
  isLive?(): boolean;
  /** What /readyz should fail with. */
  whyNotReady?(): string | undefined;
}
