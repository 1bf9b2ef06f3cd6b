import type { Counter } from 'prom-client';
import type { Metrics, Reading } from '../../kernel/metrics.js';
import type { MonitoredNodes } from './cache.js';
import { HOLD_CAUSES } from './evidence.js';

export class LifecycleMetrics {
  readonly deletions: Counter;
  private readonly held: Reading;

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
      { label: 'cause' },
    );
    this.held.declare(...HOLD_CAUSES);
  }

  follow(nodes: MonitoredNodes, until: AbortSignal): void {
    this.held.from(() => {
      const causes = [...nodes.underInquiry].map(
        ([{ writeFailures }, { hold }]) => hold?.cause ?? (writeFailures > 0 && 'write_failed'),
      );
      return Object.fromEntries(
        HOLD_CAUSES.map((cause) => [cause, causes.filter((other) => other === cause).length]),
      );
    }, until);
  }
}
