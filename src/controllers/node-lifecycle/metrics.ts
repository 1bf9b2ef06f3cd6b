import type { Counter, Histogram } from 'prom-client';
import { exponentialBuckets } from '../../util/commonjs.cjs';
import type { Metrics, Reading } from '../../kernel/metrics.js';
import type { Answer } from '../instances/answer.js';
import { isAbsent } from './machine-status.js';

const HOLD_CAUSES = [
  'cloud_blind',
  'unconfirmed',
  'never_found',
  'alive',
  'rate_limit',
  'cloud_error',
  'write_failed',
];

export class LifecycleMetrics {
  readonly deletions: Counter;
  readonly held: Reading;
  readonly passSeconds: Histogram;
  private readonly calls: Counter;

  constructor(metrics: Metrics) {
    this.deletions = metrics.counter(
      'kube_ccm_node_deletions_total',
      'Nodes that were deleted, by what the cloud said.',
      ['evidence'],
    );
    for (const evidence of ['terminated', 'not-found']) this.deletions.inc({ evidence }, 0);
    this.held = metrics.reading(
      'kube_ccm_nodes_held',
      'Nodes that are not Ready and cannot be deleted or tainted, by cause.',
      { label: 'cause', values: HOLD_CAUSES },
    );
    this.passSeconds = metrics.histogram(
      'cloud_node_lifecycle_controller_monitor_nodes_duration_seconds',
      'Time that one pass over the Nodes that are not Ready took.',
      exponentialBuckets(0.001, 2, 15),
    );
    this.calls = metrics.counter(
      'cloud_node_lifecycle_controller_cloud_provider_calls_total',
      'Questions about one Node that is not Ready, by operation and result.',
      ['operation', 'result'],
    );
  }

  /** One answer stands for Go's two calls: whether the machine exists, and if so, whether it is shut down. */
  answered({ state }: Answer): void {
    const result = state === 'unknown' ? 'error' : isAbsent(state) ? 'instance_not_found' : 'success';
    this.calls.inc({ operation: 'instance_exists', result });
    if (result === 'success') this.calls.inc({ operation: 'instance_shutdown', result });
  }
}
