import type { Counter, Histogram } from 'prom-client';
import { exponentialBuckets } from '../../util/commonjs.cjs';
import { type Metrics, type Reading, SECONDS_BUCKETS, tally } from '../../kernel/metrics.js';
import { type QueueMetrics, queueMetrics } from '../../kernel/queue-metrics.js';
import type { Clock } from '../../util/clock.js';
import type { Outcome } from '../../util/verdict.js';
import type { Caches } from './cache/caches.js';
import { NODE_RULES } from './nodes/node-snapshot.js';
import {
  conditionOf,
  DEGRADED_CONDITION,
  type DesiredStatus,
  isUp,
  NO_NODES,
  READY_CONDITION,
  READY_REASONS,
  STALE_BACKENDS,
} from './status/conditions.js';
import { concernsUs, type Tracked } from './tracked.js';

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
  private readonly gauges: Record<
    'served' | 'notReady' | 'readiness' | 'degraded' | 'nodes' | 'leftOut',
    Reading
  >;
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
    const reading = (name: string, help: string, label?: string, values?: readonly string[]): Reading =>
      metrics.reading(`kube_ccm_${name}`, help, { label, values });
    this.gauges = {
      served: reading('services', 'Services that this replica serves.'),
      notReady: reading('services_not_ready', 'Services whose LoadBalancerReady condition is False.'),
      readiness: reading(
        'services_readiness',
        'Services, by the reason of LoadBalancerReady.',
        'reason',
        READY_REASONS,
      ),
      degraded: reading('services_degraded', 'Services, by the reason of LoadBalancerDegraded.', 'reason', [
        STALE_BACKENDS,
        NO_NODES,
      ]),
      nodes: reading('load_balancer_nodes', 'Nodes that load balancers may use.'),
      leftOut: reading(
        'load_balancer_nodes_left_out',
        'Nodes that they may not use, by rule.',
        'rule',
        NODE_RULES,
      ),
    };
  }

  /** Connects the gauges to the caches. A condition counts even if it could not be written. */
  follow(
    { services, nodes }: Caches,
    desired: (tracked: Tracked) => DesiredStatus | undefined,
    until: AbortSignal,
  ): void {
    const { gauges } = this;
    const reasons = (field: 'readiness' | 'degradation', type: string): string[] =>
      services.all().flatMap((tracked) => {
        if (!concernsUs(tracked.facts)) return [];
        const condition = desired(tracked)?.[field];
        return (condition === undefined ? conditionOf(tracked.facts.service, type) : condition)?.reason ?? [];
      });
    const readiness = (): string[] => reasons('readiness', READY_CONDITION);
    gauges.served.from(() => services.all().filter(({ facts }) => facts.wantedFinalizer).length, until);
    gauges.notReady.from(() => readiness().filter((reason) => !isUp({ reason })).length, until);
    gauges.readiness.from(() => tally(readiness()), until);
    gauges.degraded.from(() => tally(reasons('degradation', DEGRADED_CONDITION)), until);
    gauges.nodes.from(() => nodes.snapshot().all.nodes.length, until);
    gauges.leftOut.from(() => tally([...nodes.snapshot().leftOut.values()].map(({ rule }) => rule)), until);
  }

  observeNodeSync(outcome: Outcome, ms: number): void {
    const isFailure = outcome === 'failed' || outcome === 'invalid';
    this.nodeSyncs.inc();
    this.nodeSyncSeconds.observe(ms / 1000);
    if (isFailure) this.nodeSyncErrors.inc();
    this.errorRate.add(isFailure);
  }
}
