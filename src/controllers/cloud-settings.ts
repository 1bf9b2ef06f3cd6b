import { z } from 'zod';
import { describeIssues } from '../util/validation.js';
import { NODE_LIFECYCLE_SETTINGS, type NodeLifecycleTuning } from './node-lifecycle/settings.js';
import { NODE_SETTINGS, type NodeTuning } from './node/settings.js';
import { ORPHAN_SETTINGS, type OrphanTuning } from './orphans/settings.js';
import { ROUTE_SETTINGS, type RouteTuning } from './route/settings.js';

/** What can be tuned in the controllers that only a whole Cloud brings. All of it is optional. */
export type CloudTuning = NodeTuning & NodeLifecycleTuning & OrphanTuning & RouteTuning;

export type CloudSettings = Required<CloudTuning>;

export const cloudSettingsSchema = z.object({
  ...NODE_SETTINGS,
  ...NODE_LIFECYCLE_SETTINGS,
  ...ORPHAN_SETTINGS,
  ...ROUTE_SETTINGS,
});

/** Takes these settings out of a caller's options, and gives the other options back. */
export function takeCloudSettings<Options extends CloudTuning>(
  options: Options,
): [CloudSettings, Omit<Options, keyof CloudTuning>] {
  const result = cloudSettingsSchema.safeParse(options);
  if (!result.success) throw new TypeError(`bad controller option: ${describeIssues(result.error)}`);
  const others = Object.entries(options).filter(([name]) => !Object.hasOwn(cloudSettingsSchema.shape, name));
  return [result.data, Object.fromEntries(others) as Omit<Options, keyof CloudTuning>];
}
