import type { LoadBalancerNode } from '../../../contract/contract.js';
import { nodeAddress } from '../../../contract/helpers.js';
import { tally } from '../../../kernel/metrics.js';
import type { NodeCache } from './node-cache.js';
import { isSameBackend, type Nodes } from './node-snapshot.js';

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

  constructor(private readonly cache: NodeCache) {}

  /** What came, went or moved, with why. Empty if nothing did. */
  change(before: Nodes, after: Nodes): string {
    if (before === after) return '';
    const known = this.changes.get(before) ?? new WeakMap<Nodes, string>();
    const text = known.get(after) ?? this.describeChange(before, after);
    this.changes.set(before, known.set(after, text));
    return text;
  }

  /** Undefined if one of the nodes has an address in one of these IP families. */
  whyNone(nodes: Nodes, families: readonly string[]): string | undefined {
    const isReachable = (node: LoadBalancerNode): boolean =>
      families.some((family) => nodeAddress(node, family === 'IPv6' ? 'IPv6' : 'IPv4'));
    if (nodes.some(isReachable)) return undefined;
    if (nodes.length > 0)
      return `no Node that it may use has an ${families.join(' or ')} address of type InternalIP or ExternalIP`;
    const { leftOut, all } = this.cache.snapshot();
    const counts = tally([...leftOut.values()].map(({ reason }) => reason));
    if (all.nodes.length > 0) counts[FILTERED] = all.nodes.length;
    const rules = Object.entries(counts)
      .sort()
      .map(([reason, count]) => `${countNodes(count)} left out (${reason})`);
    return rules.join(', ') || 'the cluster has no Nodes';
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
    return this.cache.get(name)
      ? (this.cache.snapshot().leftOut.get(name)?.reason ?? FILTERED)
      : 'the Node was deleted';
  }
}
