import type { LeaderContext } from '../../kernel/leader-context.js';
import type { CloudProvider, Logger } from '../../contract/contract.js';
import type { Clock } from '../../util/clock.js';
import type { Caches } from './cache/caches.js';
import type { ServiceMetrics } from './metrics.js';
import type { Settings } from '../settings.js';

/** What the pieces of a working service controller share. */
export interface Parts {
  readonly provider: CloudProvider;
  readonly settings: Settings;
  readonly caches: Caches;
  readonly leader: LeaderContext;
  readonly metrics: ServiceMetrics;
  readonly clock: Clock;
  readonly log: Logger;
}
