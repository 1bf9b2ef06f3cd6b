import type { Counter, Gauge, Histogram } from 'prom-client';
import { VERSION } from '../util/version.js';
import { type Metrics, SECONDS_BUCKETS } from './metrics.js';

/** The metrics that do not belong to one controller. */
export interface ManagerMetrics {
  readonly callSeconds: Histogram;
  readonly overdueCalls: Gauge;
  readonly watchRestarts: Counter;
  readonly droppedEvents: Counter;
  readonly leading: Gauge;
  readonly running: Gauge;
  readonly holds: Gauge;
}

export function managerMetrics(metrics: Metrics): ManagerMetrics {
  metrics
    .gauge('kube_ccm_build_info', 'Always 1. Its label is the version of kube-ccm.', ['version'])
    .set({ version: VERSION }, 1);
  return {
    callSeconds: metrics.histogram(
      'kube_ccm_provider_call_duration_seconds',
      'Time in provider calls.',
      SECONDS_BUCKETS,
      ['operation', 'result'],
    ),
    overdueCalls: metrics.gauge(
      'kube_ccm_provider_calls_overdue',
      'Provider calls that are past their deadline and have not returned.',
    ),
    running: metrics.gauge('running_managed_controllers', '1 while that controller runs here.', [
      'name',
      'manager',
    ]),
    holds: metrics.gauge(
      'kube_ccm_holds',
      'Things that a controller leaves as they are, for want of evidence.',
      ['controller', 'cause'],
    ),
    watchRestarts: metrics.counter(
      'kube_ccm_watch_restarts_total',
      'Lists and watches that were started again, other than in a routine renewal.',
      ['resource', 'reason'],
    ),
    droppedEvents: metrics.counter('kube_ccm_events_dropped_total', 'Events that could not be recorded.'),
    leading: metrics.gauge('leader_election_master_status', '1 while this replica holds the Lease.', [
      'name',
    ]),
  };
}
