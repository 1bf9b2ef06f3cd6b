// Each setting is declared here alone. Its option, its flag, its check and its help all come from this table.
import { canonicalRange } from '../contract/source-ranges.js';
import { badOption, type ConflictCheck, readOptions, type ValuesOf } from '../util/settings.js';
import {
  boolean,
  duration,
  integer,
  listOf,
  matching,
  oneOf,
  text,
  type ValueType,
} from '../util/value-types.js';
import type { NodePredicate } from './service/nodes/node-predicates.js';

const WEEK_HOURS = 168;
const period = duration(1, WEEK_HOURS);
const periodOrZero = duration(0, WEEK_HOURS);

// The API server holds a class to the syntax of a label key.
const CLASS = /^([a-z\d][a-z\d.-]{0,252}\/)?[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;

const countOrAuto: ValueType<number | 'auto'> = {
  label: 'int',
  expected: 'a whole number of at least 0, or auto',
  fromText: (typed) => integer().fromText(typed) ?? typed,
  check: (value) => oneOf('auto').check(value) ?? integer(0).check(value),
};

/** Those of every manager. */
export const COMMON_SETTINGS = {
  clusterName: {
    flag: 'cluster-name',
    type: matching(/\S/, 'a name'),
    default: 'kubernetes',
    help: 'The name by which the provider tells clusters apart.',
  },
  callTimeoutMs: {
    flag: 'provider-call-timeout',
    type: period,
    default: '5m',
    help: 'When a call to the cloud is told to abort.',
  },
  minBackoffMs: {
    flag: 'min-retry-delay',
    type: period,
    default: '1s',
    help: 'The wait after a first failure. It doubles from there.',
  },
  maxBackoffMs: {
    flag: 'max-retry-delay',
    type: period,
    default: '5m',
    help: 'The longest wait after a failure.',
  },
  drainTimeoutMs: {
    flag: 'drain-timeout',
    type: periodOrZero,
    default: '10s',
    help: 'On stopping, how long running calls may go on before they are told to abort.',
  },
  loadBalancerClasses: {
    flag: 'load-balancer-class',
    type: listOf(matching(CLASS, 'a class name such as example.com/internal')),
    default: '',
    help: 'The values of spec.loadBalancerClass to serve.',
  },
  claimUnclassed: {
    flag: 'claim-unclassed',
    type: boolean,
    default: 'true',
    help: 'Serve Services that name no class.',
  },
  concurrency: {
    flag: 'concurrent-service-syncs',
    type: integer(1, 1000),
    default: '16',
    help: 'Services synced at a time.',
  },
  resyncPeriodMs: {
    flag: 'service-resync-period',
    type: periodOrZero,
    default: '30m',
    help: 'How often each load balancer is ensured again, to mend drift; 0 turns it off.',
  },
  nodeSettleMs: {
    flag: 'node-settle-period',
    type: periodOrZero,
    default: '50ms',
    help: 'How long a node change waits for others to join it. A lone new Node does not wait.',
  },
  maxNodeSettleMs: {
    flag: 'max-node-settle-period',
    type: periodOrZero,
    default: '10s',
    help: 'The longest such wait while node changes keep coming.',
  },
};

/** Those of the controllers that only a whole Cloud brings. */
export const CLOUD_SETTINGS = {
  concurrentNodeSyncs: {
    flag: 'concurrent-node-syncs',
    type: integer(1, 1000),
    default: '16',
    help: 'Nodes that are written at a time, and calls at a time that look up new ones.',
  },
  concurrentNodeStatusUpdates: {
    flag: 'concurrent-node-status-updates',
    type: integer(0, 1000),
    default: '0',
    help: 'Calls at a time that refresh addresses; 0 follows --concurrent-node-syncs.',
  },
  nodeStatusUpdateFrequencyMs: {
    flag: 'node-status-update-frequency',
    type: period,
    default: '5m',
    help: 'How often the addresses of all Nodes are refreshed.',
  },
  nodeMonitorPeriodMs: {
    flag: 'node-monitor-period',
    type: period,
    default: '5s',
    help: 'How often the cloud is asked about the Nodes that are not Ready.',
  },
  maxNotFoundDeletions: {
    flag: 'max-not-found-deletions',
    type: countOrAuto,
    default: 'auto',
    help: 'The most Nodes that are deleted in a minute because the cloud cannot find them; auto is a tenth of all Nodes, and at least 10.',
  },
  configureCloudRoutes: {
    flag: 'configure-cloud-routes',
    type: boolean,
    default: 'true',
    help: "Route each Node's pod ranges to it, if the cloud has routes.",
  },
  clusterCIDRs: {
    flag: 'cluster-cidr',
    type: listOf(text('a CIDR range such as 10.244.0.0/16 or fd00:10::/56', canonicalRange)),
    default: '',
    help: 'The ranges that hold all pod ranges. Only routes wholly inside one are deleted.',
  },
  routeReconciliationPeriodMs: {
    flag: 'route-reconciliation-period',
    type: period,
    default: '1m',
    help: "How often the cloud's routes are listed, to mend drift. A Node's changes are followed at once.",
  },
  orphanPolicy: {
    flag: 'orphan-policy',
    type: oneOf('report', 'delete'),
    default: 'report',
    help: 'What to do with a load balancer whose Service no longer exists: report or delete.',
  },
  orphanGracePeriodMs: {
    flag: 'orphan-grace-period',
    type: period,
    default: '1h',
    help: 'How long it must stay an orphan before it is deleted.',
  },
};

export const SETTINGS = { ...COMMON_SETTINGS, ...CLOUD_SETTINGS };

export interface Settings extends ValuesOf<typeof SETTINGS> {
  /** A node must pass all of these too. A change in their answer starts a sync. */
  readonly nodePredicates: readonly NodePredicate[];
}

/** The options that tune a manager. docs/flags.md gives the meaning and the default of each. */
export type CloudTuning = Partial<ValuesOf<typeof CLOUD_SETTINGS>>;
export type ControllerTuning = Partial<Omit<Settings, keyof CloudTuning>>;

export const settingsConflict: ConflictCheck<ValuesOf<typeof SETTINGS>> = (settings, nameOf) => {
  if (settings.minBackoffMs > settings.maxBackoffMs)
    return `${nameOf('minBackoffMs')}: must not exceed ${nameOf('maxBackoffMs')}`;
  if (!settings.claimUnclassed && settings.loadBalancerClasses.length === 0)
    return `${nameOf('claimUnclassed')}: is false and ${nameOf('loadBalancerClasses')} is empty, so no Service would be served`;
  return undefined;
};

export function parseSettings({ nodePredicates = [], ...options }: Partial<Settings>): Settings {
  if (!Array.isArray(nodePredicates) || nodePredicates.some((each) => typeof each !== 'function'))
    throw badOption('nodePredicates: expected a list of functions');
  return { ...readOptions(SETTINGS, settingsConflict, options), nodePredicates };
}
