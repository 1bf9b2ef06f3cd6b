import { DNS_LABEL, DNS_NAME } from '../../util/names.js';
import { type ConflictCheck, readOptions, type ValuesOf } from '../../util/settings.js';
import { duration, matching } from '../../util/value-types.js';

const period = duration(1, 24);

/** Which Lease replicas compete for, and how fast. The defaults are those of Go managers. */
export const LEASE_SETTINGS = {
  name: {
    flag: 'leader-elect-resource-name',
    type: matching(DNS_NAME, 'a name of lower-case letters, digits, hyphens and dots'),
    default: 'cloud-controller-manager',
    help: 'The name of the Lease.',
  },
  namespace: {
    flag: 'leader-elect-resource-namespace',
    type: matching(DNS_LABEL, 'a name of lower-case letters, digits and hyphens'),
    default: 'kube-system',
    help: 'The namespace of the Lease, and of the migration Lease.',
  },
  leaseDurationMs: {
    flag: 'leader-elect-lease-duration',
    type: period,
    default: '15s',
    help: 'How long rivals wait after the last renewal that they saw.',
  },
  renewDeadlineMs: {
    flag: 'leader-elect-renew-deadline',
    type: period,
    default: '10s',
    help: 'How long the leader goes on without a renewal.',
  },
  retryPeriodMs: {
    flag: 'leader-elect-retry-period',
    type: period,
    default: '2s',
    help: 'The time between renewals.',
  },
};

export type LeaseSettings = ValuesOf<typeof LEASE_SETTINGS>;

export const leaseConflict: ConflictCheck<LeaseSettings> = (lease, nameOf) => {
  if (lease.renewDeadlineMs >= lease.leaseDurationMs)
    return `${nameOf('renewDeadlineMs')}: must be less than ${nameOf('leaseDurationMs')}`;
  if (lease.renewDeadlineMs <= lease.retryPeriodMs * 1.2)
    return `${nameOf('renewDeadlineMs')}: must be more than 1.2 times ${nameOf('retryPeriodMs')}`;
  return undefined;
};

export const parseLeaseSettings = (options: Partial<LeaseSettings>): LeaseSettings =>
  readOptions(LEASE_SETTINGS, leaseConflict, options, 'leaderElection: ');
