import type { Histogram } from 'prom-client';
import { type Metrics, type Reading, tally } from '../../kernel/metrics.js';
import { type QueueMetrics, queueMetrics } from '../../kernel/queue-metrics.js';
import type { NodeCaches } from '../instances/node-caches.js';
import type { NodeFacts } from '../instances/node-facts.js';
import { CAUSES, type NodeProblem } from './plan.js';

const GO_BUCKETS = [1, 4, 16, 64, 256, 1024];

export class NodeMetrics {
  readonly queue: QueueMetrics;
  private readonly delays: readonly Histogram[];
  private readonly uninitialized: Reading;
  private readonly notFound: Reading;

  constructor(metrics: Metrics) {
    this.queue = queueMetrics(metrics, 'Nodes');
    // Go writes the addresses after it removes the taint. Here that removal is the last step, so the two are equal.
    this.delays = [
      metrics.histogram(
        'node_controller_cloud_provider_taint_removal_delay_seconds',
        "Time from a Node's creation until its uninitialized taint was removed.",
        GO_BUCKETS,
      ),
      metrics.histogram(
        'node_controller_initial_node_sync_delay_seconds',
        "Time from a Node's creation until it was initialized.",
        GO_BUCKETS,
      ),
    ];
    this.uninitialized = metrics.reading(
      'kube_ccm_nodes_uninitialized',
      'Nodes that are not initialized yet, by cause.',
      { label: 'cause', values: ['waiting', ...CAUSES] },
    );
    this.notFound = metrics.reading(
      'kube_ccm_ready_nodes_not_found',
      'Ready Nodes whose machine the cloud did not find when last asked.',
    );
  }

  initialized(creationTimestamp: string, now: Date): void {
    if (creationTimestamp === '') return;
    const seconds = Math.max(now.getTime() - Date.parse(creationTimestamp), 0) / 1000;
    for (const histogram of this.delays) histogram.observe(seconds);
  }

  follow(
    { nodes, memory }: NodeCaches,
    problemOf: (name: string) => NodeProblem | undefined,
    until: AbortSignal,
  ): void {
    const ours = (): NodeFacts[] => nodes.all().filter((facts) => !memory.whyExcluded(facts));
    this.notFound.from(
      () => ours().filter(({ node, isReady }) => isReady && memory.isAbsent(node)).length,
      until,
    );
    const causeOf = ({ node, isInitialized }: NodeFacts): string[] =>
      isInitialized ? [] : [problemOf(node.name)?.cause ?? 'waiting'];
    this.uninitialized.from(() => tally(ours().flatMap(causeOf)), until);
  }
}
