import type { Registry } from 'prom-client';

/** All that a manager reports as held. */
export async function countHolds(registry: Registry) {
  const gauge = await registry.getSingleMetric('kube_ccm_holds')?.get();
  return gauge?.values.reduce((sum, { value }) => sum + value, 0) ?? 0;
}
