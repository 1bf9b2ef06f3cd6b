import type { Counter, Histogram } from 'prom-client';
import { exponentialBuckets } from '../util/commonjs.cjs';
import type { WorkQueue } from '../util/work-queue.js';
import type { Metrics } from './metrics.js';

const BUCKETS = exponentialBuckets(1e-8, 10, 12).map((bound) => Number(bound.toPrecision(1)));

/** The `workqueue_` metrics of one queue, named as in Go. */
export interface QueueMetrics {
  readonly adds: Counter.Internal;
  /** The controller counts these: only it knows what will be tried again. */
  readonly retries: Counter.Internal;
  readonly waitSeconds: Histogram.Internal<string>;
  readonly workSeconds: Histogram.Internal<string>;
  follow(queue: WorkQueue, until: AbortSignal): void;
}

/**
 * Call it when the controller is made. Prometheus's rate() misses a first increase unless the series was 0
 * before.
 */
export function queueMetrics(metrics: Metrics, name: string): QueueMetrics {
  const counter = (metricName: string, help: string): Counter.Internal => {
    const series = metrics.counter(metricName, help, ['name']).labels({ name });
    series.inc(0);
    return series;
  };
  const histogram = (metricName: string, help: string): Histogram.Internal<string> => {
    const metric = metrics.histogram(metricName, help, BUCKETS, ['name']);
    metrics.shared(`${metricName} ${name}`, () => metric.zero({ name }));
    return metric.labels({ name });
  };
  const byName = { label: 'name', values: [name] };
  const depth = metrics.reading('workqueue_depth', 'Keys waiting in the queue.', byName);
  const unfinished = metrics.reading(
    'workqueue_unfinished_work_seconds',
    'Time that all running work has taken so far.',
    byName,
  );
  const longest = metrics.reading(
    'workqueue_longest_running_processor_seconds',
    'Time that the oldest running work has taken so far.',
    { ...byName, combine: Math.max },
  );
  return {
    adds: counter('workqueue_adds_total', 'Keys added to the queue.'),
    retries: counter('workqueue_retries_total', 'Syncs that will be tried again.'),
    waitSeconds: histogram('workqueue_queue_duration_seconds', 'Time that a key waited in the queue.'),
    workSeconds: histogram('workqueue_work_duration_seconds', 'Time that the work on a key took.'),
    follow(queue, until) {
      const running = (): number[] => queue.running().map(({ elapsedMs }) => elapsedMs / 1000);
      depth.from(() => ({ [name]: queue.depth }), until);
      unfinished.from(() => ({ [name]: running().reduce((sum, seconds) => sum + seconds, 0) }), until);
      longest.from(() => ({ [name]: Math.max(0, ...running()) }), until);
    },
  };
}
