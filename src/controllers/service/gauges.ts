import { concernsUs } from './cache/facts.js';
import type { Parts } from './parts.js';
import {
  conditionOf,
  DEGRADED_CONDITION,
  type DesiredStatus,
  isUp,
  READY_CONDITION,
} from './status/conditions.js';
import type { Tracked } from './tracked.js';

function tally(keys: readonly string[]): Record<string, number> {
  const counts = new Map<string, number>();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return Object.fromEntries(counts);
}

/** Connects the gauges to the caches until the leader is over. A condition counts even if it could not be written. */
export function feedGauges(
  { caches, metrics, leader }: Parts,
  desired: (tracked: Tracked) => DesiredStatus | undefined,
): void {
  const reasons = (field: 'readiness' | 'degradation', type: string): string[] =>
    caches.services
      .all()
      .filter(({ facts }) => concernsUs(facts))
      .flatMap((tracked) => {
        const condition = desired(tracked)?.[field];
        return (condition === undefined ? conditionOf(tracked.facts.service, type) : condition)?.reason ?? [];
      });
  const readiness = (): string[] => reasons('readiness', READY_CONDITION);
  const { over } = leader;
  metrics.served.from(
    () => caches.services.all().filter(({ facts }) => facts.wantedFinalizer !== undefined).length,
    over,
  );
  metrics.notReady.from(() => readiness().filter((reason) => !isUp({ reason })).length, over);
  metrics.readiness.from(() => tally(readiness()), over);
  metrics.degraded.from(() => tally(reasons('degradation', DEGRADED_CONDITION)), over);
  metrics.nodesInUse.from(() => caches.nodes.snapshot().nodes.length, over);
  metrics.nodesLeftOut.from(() => tally([...caches.nodes.leftOut().values()].map(({ rule }) => rule)), over);
}
