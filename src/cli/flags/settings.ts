import type { z } from 'zod';
import { type LeaseSettings, leaseSettingsSchema } from '../../kube/lease/settings.js';
import { nodeIsReady } from '../../controllers/service/nodes/node-predicates.js';
import { describeIssues } from '../../util/validation.js';
import { type Settings, settingsSchema } from '../../controllers/service/settings.js';
import { type CloudSettings, cloudSettingsSchema } from '../../controllers/cloud-settings.js';
import { CLOUD_SETTING_FLAGS, type CloudFlags } from './cloud-flags.js';
import type { Flags } from './flags.js';
import { UsageError } from '../usage-error.js';

type FlagNames<Options> = { readonly [Option in keyof Options]: keyof Flags };

const CONTROLLER_FLAGS: FlagNames<Omit<Settings, 'nodePredicates'>> = {
  clusterName: 'cluster-name',
  concurrency: 'concurrent-service-syncs',
  callTimeoutMs: 'provider-call-timeout',
  minBackoffMs: 'min-retry-delay',
  maxBackoffMs: 'max-retry-delay',
  resyncPeriodMs: 'service-resync-period',
  nodeSettleMs: 'node-settle-period',
  maxNodeSettleMs: 'max-node-settle-period',
  drainTimeoutMs: 'drain-timeout',
  loadBalancerClasses: 'load-balancer-class',
  claimUnclassed: 'claim-unclassed',
};

const LEASE_FLAGS: FlagNames<LeaseSettings> = {
  name: 'leader-elect-resource-name',
  namespace: 'leader-elect-resource-namespace',
  leaseDurationMs: 'leader-elect-lease-duration',
  renewDeadlineMs: 'leader-elect-renew-deadline',
  retryPeriodMs: 'leader-elect-retry-period',
};

/** Whole numbers are held to their bounds as the flags are read, so a number here is a duration. */
function describeBound(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'too_small' && issue.origin === 'string') return 'must not be empty';
  if (issue.origin !== 'number') return undefined;
  const orEqual = issue.inclusive ? '=' : '';
  if (issue.code === 'too_small') return `must be >${orEqual} ${issue.minimum}ms`;
  return issue.code === 'too_big' ? `must be <${orEqual} ${issue.maximum}ms` : undefined;
}

/** The rules live with the options, but an operator knows only the flags. */
function parseInFlagTerms<Options, Values>(
  schema: z.ZodType<Options>,
  names: Readonly<Record<string, keyof Values & string>>,
  flags: Values,
): Options {
  const options = Object.entries(names).map(([option, flag]) => [option, flags[flag]]);
  const result = schema.safeParse(Object.fromEntries(options), { error: describeBound });
  if (result.success) return result.data;
  const optionName = /(?<=^|; )[a-zA-Z]+(?=[:[])|\b[a-z]+(?:[A-Z][a-z]+)+\b/g;
  const asFlag = (word: string): string => (Object.hasOwn(names, word) ? `--${names[word]}` : word);
  throw new UsageError(describeIssues(result.error).replace(optionName, asFlag));
}

export function controllerSettings(flags: Flags): Settings {
  const nodePredicates = flags['exclude-not-ready-nodes'] ? [nodeIsReady] : [];
  return { ...parseInFlagTerms(settingsSchema, CONTROLLER_FLAGS, flags), nodePredicates };
}

export function leaseSettings(flags: Flags): LeaseSettings {
  return parseInFlagTerms(leaseSettingsSchema, LEASE_FLAGS, flags);
}

export function cloudSettings(flags: CloudFlags): CloudSettings {
  return parseInFlagTerms(cloudSettingsSchema, CLOUD_SETTING_FLAGS, flags);
}
