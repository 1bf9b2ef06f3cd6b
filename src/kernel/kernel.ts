import type { Logger } from '../contract/contract.js';
import type { KubeApi, KubeObject } from '../kube/api.js';
import type { Watch } from '../kube/informer.js';
import type { Clock } from '../util/clock.js';
import type { Metrics } from './metrics.js';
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
