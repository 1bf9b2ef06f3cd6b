import type { Logger } from '../contract/contract.js';
import type { KubeApi, KubeObject } from '../kube/api.js';
import type { Watch } from '../kube/informer.js';
import type { Clock } from '../util/clock.js';
import type { LeaderContext } from './leader-context.js';
import type { Metrics } from './metrics.js';
import type { DryRunSection } from './preview.js';
import type { Subscription } from './watches.js';

/** What a manager gives each controller that it builds. */
export interface Kernel {
  /** For reads. Writes go through a LeaderContext. */
  readonly api: KubeApi;
  readonly log: Logger;
  readonly clock: Clock;
  readonly random: () => number;
  readonly metrics: Metrics;
  /** Call it in the controller's constructor. Those who ask for the same collection share one watch. */
  watch<Item extends KubeObject>(subscription: Subscription<Item>): Watch;
  /** Lists a collection once and afresh, apart from any watch. Throws unless the list is whole. */
  list<Item extends KubeObject>(subscription: Subscription<Item>, signal: AbortSignal): Promise<void>;
}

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
  /** Work that is under way outside the queues of its LeaderContext. */
  busyWith?(): string[];
  /** False when only a restart can help. */
  isLive?(): boolean;
  /** What /readyz should fail with. */
  whyNotReady?(): string | undefined;
}
