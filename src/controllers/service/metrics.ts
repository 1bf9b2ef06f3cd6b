import { type Counter, exponentialBuckets, type Histogram } from 'prom-client';
import { type Metrics, type Reading, SECONDS_BUCKETS } from '../../kernel/metrics.js';
import { type QueueMetrics, queueMetrics } from '../../kernel/queue-metrics.js';
import type { Clock } from '../../util/clock.js';
import type { Outcome } from '../../util/verdict.js';
import { NODE_RULES } from './nodes/node-cache.js';
import { NO_NODES, READY_REASONS, STALE_BACKENDS } from './status/conditions.js';

const GO_BUCKETS = exponentialBuckets(1, 2, 15);
const ERROR_WINDOW_SECONDS = 300;

/** The share of recent syncs that failed. */
class ErrorRate {
  private readonly bySecond = new Map<number, { total: number; failed: number }>();

  constructor(private readonly clock: Clock) {}

  add(isFailure: boolean): void {
    const second = this.forgetOld();
    const { total, failed } = this.bySecond.get(second) ?? { total: 0, failed: 0 };
    this.bySecond.set(second, { total: total + 1, failed: failed + Number(isFailure) });
  }

  read(): number {
    this.forgetOld();
    const sum = (field: 'total' | 'failed'): number =>
      [...this.bySecond.values()].reduce((all, counts) => all + counts[field], 0);
    return sum('failed') / (sum('total') || 1);
  }

  /** Gives the current second. */
  private forgetOld(): number {
    const current = Math.floor(this.clock.now() / 1000);
    for (const second of this.bySecond.keys()) {
      if (second > current - ERROR_WINDOW_SECONDS) break;
      this.bySecond.delete(second);
    }
    return current;
  }
}

export class ServiceMetrics {
  readonly queue: QueueMetrics;
  readonly syncs: Counter;
  readonly nodeRoundSeconds: Histogram;
  readonly timeToAddress: Histogram;
  readonly served: Reading;
  readonly notReady: Reading;
  readonly readiness: Reading;
  readonly degraded: Reading;
  readonly nodesInUse: Reading;
  readonly nodesLeftOut: Reading;
  private readonly nodeSyncs: Counter;
  private readonly nodeSyncErrors: Counter;
  private readonly nodeSyncSeconds: Histogram;
  private readonly errorRate: ErrorRate;

  constructor(metrics: Metrics, clock: Clock) {
    this.queue = queueMetrics(metrics, 'service');
    this.syncs = metrics.counter(
      'load_balancer_sync_count',
      'Ensure and update calls to the provider, from any cause.',
    );
    this.nodeSyncs = metrics.counter(
      'service_controller_loadbalancer_sync_total',
      'Load balancer syncs that a change of backends caused.',
    );
    this.nodeSyncErrors = metrics.counter(
      'service_controller_nodesync_error_total',
      'Load balancer syncs that a change of backends caused, and that failed.',
    );
    this.nodeRoundSeconds = metrics.histogram(
      'service_controller_nodesync_latency_seconds',
      'From a node change until every load balancer has had its sync.',
      GO_BUCKETS,
    );
    this.nodeSyncSeconds = metrics.histogram(
      'service_controller_update_loadbalancer_host_latency_seconds',
      'Time to update the backends of one load balancer.',
      GO_BUCKETS,
    );
    this.timeToAddress = metrics.histogram(
      'kube_ccm_time_to_address_seconds',
      'From seeing a new Service until its address is published.',
      SECONDS_BUCKETS,
    );
    const errorRate = (this.errorRate = metrics.shared('node sync errors', () => new ErrorRate(clock)));
    metrics.gauge(
      'nodesync_error_rate',
      'Share, 0 to 1, of node-caused syncs that failed in the last 5 minutes.',
      [],
      function collect() {
        this.set(errorRate.read());
      },
    );
    this.served = metrics.reading('kube_ccm_services', 'Services that this replica serves.');
    this.notReady = metrics.reading(
      'kube_ccm_services_not_ready',
      'Services whose LoadBalancerReady condition is False.',
    );
    const label = 'reason';
    this.readiness = metrics.reading(
      'kube_ccm_services_readiness',
      'Services, by the reason of their LoadBalancerReady condition.',
      { label },
    );
    this.readiness.declare(...READY_REASONS);
    this.degraded = metrics.reading(
      'kube_ccm_services_degraded',
      'Services that have the LoadBalancerDegraded condition, by its reason.',
      { label },
    );
    this.degraded.declare(STALE_BACKENDS, NO_NODES);
    this.nodesInUse = metrics.reading('kube_ccm_load_balancer_nodes', 'Nodes that load balancers may use.');
    this.nodesLeftOut = metrics.reading(
      'kube_ccm_load_balancer_nodes_left_out',
      'Nodes that they may not use, by the rule that leaves them out.',
      { label: 'rule' },
    );
    this.nodesLeftOut.declare(...NODE_RULES);
  }

  observeNodeSync(outcome: Outcome, ms: number): void {
    const isFailure = outcome === 'failed' || outcome === 'invalid';
    this.nodeSyncs.inc();
    this.nodeSyncSeconds.observe(ms / 1000);
    if (isFailure) this.nodeSyncErrors.inc();
    this.errorRate.add(isFailure);
  }
}
