import type { LoadBalancerNode } from '../../../contract/contract.js';
import type { NodeCache } from './node-cache.js';
import { isSameBackend } from './node-snapshot.js';

type Nodes = readonly LoadBalancerNode[];

const NAMES_SHOWN = 3;
const FILTERED = "the provider's filter for this Service leaves it out";

export const countNodes = (count: number): string => `${count} ${count === 1 ? 'node' : 'nodes'}`;

function firstFew(verb: string, nodes: Nodes, show = ({ name }: LoadBalancerNode): string => name): string[] {
  if (nodes.length === 0) return [];
  const rest = nodes.length > NAMES_SHOWN ? ', …' : '';
  return [`${nodes.length} ${verb}: ${nodes.slice(0, NAMES_SHOWN).map(show).join(', ')}${rest}`];
}

/** Answers "which nodes are behind it?" in words. Most Services share their arrays, and so the work. */
export class NodeSummaries {
  private readonly changes = new WeakMap<Nodes, WeakMap<Nodes, string>>();
  private noNodes = { version: -1, text: '' };

  constructor(private readonly cache: NodeCache) {}

  /** What came, went or moved, with why. Empty if nothing did. */
  change(before: Nodes, after: Nodes): string {
    if (before === after) return '';
    const known = this.changes.get(before) ?? new WeakMap<Nodes, string>();
    const text = known.get(after) ?? this.describeChange(before, after);
    this.changes.set(before, known.set(after, text));
    return text;
  }

  /** For a Service whose selection is empty. */
  whyNone(): string {
    const { version } = this.cache;
    if (this.noNodes.version === version) return this.noNodes.text;
    const counts = new Map<string, number>();
    for (const { reason } of this.cache.leftOut().values()) counts.set(reason, (counts.get(reason) ?? 0) + 1);
    const filtered = this.cache.snapshot().nodes.length;
    if (filtered > 0) counts.set(FILTERED, filtered);
    const rules = [...counts].sort().map(([reason, count]) => `${countNodes(count)} left out (${reason})`);
    this.noNodes = { version, text: rules.join(', ') || 'the cluster has no Nodes' };
    return this.noNodes.text;
  }

  private describeChange(before: Nodes, after: Nodes): string {
    const removed = new Map(before.map((node) => [node.name, node]));
    const added: LoadBalancerNode[] = [];
    const changed: LoadBalancerNode[] = [];
    for (const node of after) {
      const old = removed.get(node.name);
      if (!old) added.push(node);
      else if (!isSameBackend(old, node)) changed.push(node);
      removed.delete(node.name);
    }
    return [
      ...firstFew('added', added),
      ...firstFew('removed', [...removed.values()], ({ name }) => `${name} (${this.whyRemoved(name)})`),
      ...firstFew('with a new address, providerID or annotation', changed),
    ].join('; ');
  }

  private whyRemoved(name: string): string {
    return this.cache.has(name)
      ? (this.cache.leftOut().get(name)?.reason ?? FILTERED)
      : 'the Node was deleted';
  }
}
