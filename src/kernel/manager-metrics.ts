import type { Counter, Gauge } from 'prom-client';
import type { CallObserver } from '../util/cloud-calls.js';
import type { Outcome } from '../util/verdict.js';
import { VERSION } from '../util/version.js';
import { type Metrics, SECONDS_BUCKETS } from './metrics.js';

const RESULTS: Record<Outcome, string> = {
  done: 'success',
  failed: 'error',
  pending: 'retry_after',
  invalid: 'invalid',
  elsewhere: 'elsewhere',
};

/** The metrics that do not belong to one controller. */
export interface ManagerMetrics {
  readonly calls: CallObserver;
  readonly watchRestarts: Counter;
  readonly droppedEvents: Counter;
  readonly leading: Gauge;
  readonly running: Gauge;
  readonly holds: Gauge;
}

export function managerMetrics(metrics: Metrics): ManagerMetrics {
  const callSeconds = metrics.histogram(
    'kube_ccm_provider_call_duration_seconds',
    'Time in provider calls.',
    SECONDS_BUCKETS,
    ['operation', 'result'],
  );
  const overdueCalls = metrics.gauge(
    'kube_ccm_provider_calls_overdue',
    'Provider calls that are past their deadline and have not returned.',
  );
  metrics
    .gauge('kube_ccm_build_info', 'Always 1. Its label is the version of kube-ccm.', ['version'])
    .set({ version: VERSION }, 1);
  return {
    running: metrics.gauge('running_managed_controllers', '1 while that controller runs here.', [
      'name',
      'manager',
    ]),
    holds: metrics.gauge(
      'kube_ccm_holds',
      'Things that a controller leaves as they are, for want of evidence.',
      ['controller', 'cause'],
    ),
    calls: {
      overdue: (change) => overdueCalls.inc(change),
      ended: (operation, outcome, ms) =>
        callSeconds.observe({ operation, result: RESULTS[outcome] }, ms / 1000),
    },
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
