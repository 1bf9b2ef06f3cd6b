import { z } from 'zod';
import { canonicalRange } from '../../contract/source-ranges.js';
import { quote } from '../../contract/text.js';
import { milliseconds } from '../../util/validation.js';

export interface RouteTuning {
  /** Whether the route controller runs, if the cloud has routes. Default true. */
  readonly configureCloudRoutes?: boolean;
  /** The ranges that hold all pod ranges. Only routes wholly inside one are ever deleted. Default none. */
  readonly clusterCIDRs?: readonly string[];
  /** How often the cloud's routes are listed, to mend drift. Default 5 minutes. */
  readonly routeReconciliationPeriodMs?: number;
}

const range = z.string().transform((typed, context) => {
  const canonical = canonicalRange(typed.trim());
  if (canonical !== undefined) return canonical;
  context.addIssue(`${quote(typed)} is not a CIDR range; write it like 10.244.0.0/16 or fd00:10::/56`);
  return z.NEVER;
});

export const ROUTE_SETTINGS = {
  configureCloudRoutes: z.boolean().default(true),
  clusterCIDRs: z.array(range).readonly().default([]),
  routeReconciliationPeriodMs: milliseconds(1).default(300_000),
};

export interface RouteSettings extends Required<RouteTuning> {
  readonly minBackoffMs: number;
  readonly maxBackoffMs: number;
}
