import type { Facts } from './cache/facts.js';
import { ingressOf } from './cache/stored.js';
import type { Progress } from './sync/progress.js';

/** What the controller remembers of one Service UID. All of it can be lost in a crash. */
export interface Tracked {
  readonly key: string;
  /** What the cluster says. Only the cache replaces them. */
  readonly facts: Facts;
  /** What we have done about it. */
  readonly progress: Progress;
}

/** It is published, or about to be. */
export const hasAddress = ({ facts, progress }: Tracked): boolean =>
  (progress.status?.ingress ?? ingressOf(facts.service)).length > 0;
