import type { Counter } from 'prom-client';
import type { Metrics, Reading } from '../../kernel/metrics.js';
import { type QueueMetrics, queueMetrics } from '../../kernel/queue-metrics.js';

export class RouteMetrics {
  readonly queue: QueueMetrics;
  readonly lists: Counter;
  readonly unrouted: Reading;

  constructor(metrics: Metrics) {
    this.queue = queueMetrics(metrics, 'Routes');
    this.lists = metrics.counter('route_controller_route_sync_total', "Attempts to list the cloud's routes.");
    this.unrouted = metrics.reading(
      'kube_ccm_nodes_without_routes',
      'Nodes with a pod range that is not known to be routed to them.',
    );
  }
}
