import type { LoadBalancerNode } from '../provider/contract.js';

export type NodeFilter = (node: LoadBalancerNode) => boolean;

/** A node that passes every predicate. One that is leaving gets no new place, but starts no sync. */
export interface Member {
  readonly node: LoadBalancerNode;
  readonly isLeaving: boolean;
}

export function isSameBackend(first: LoadBalancerNode, second: LoadBalancerNode): boolean {
  return (
    first === second ||
    (first.providerID === second.providerID &&
      first.addresses.length === second.addresses.length &&
      first.addresses.every(({ type, address }, index) => {
        const other = second.addresses[index];
        return other?.type === type && other.address === address;
      }))
  );
}

/** The nodes at one moment. All Services share it. */
export class NodeSnapshot {
  readonly nodes: readonly LoadBalancerNode[];
  private readonly verdicts = new WeakMap<readonly LoadBalancerNode[], boolean>();

  constructor(
    readonly version: number,
    /** Sorted by name. */
    private readonly members: readonly Member[],
  ) {
    this.nodes = Object.freeze(members.filter((member) => !member.isLeaving).map((member) => member.node));
  }

  select(filter: NodeFilter | undefined): readonly LoadBalancerNode[] {
    const chosen = filter && this.nodes.filter((node) => filter(node));
    return chosen && chosen.length < this.nodes.length ? Object.freeze(chosen) : this.nodes;
  }

  /** Whether a balancer that was given `sent` now needs a sync (KEP-3458). */
  outdates(sent: readonly LoadBalancerNode[], filter: NodeFilter | undefined): boolean {
    if (filter) return this.compare(sent, filter);
    const verdict = this.verdicts.get(sent) ?? this.compare(sent, undefined);
    this.verdicts.set(sent, verdict);
    return verdict;
  }

  private compare(sent: readonly LoadBalancerNode[], filter: NodeFilter | undefined): boolean {
    let index = 0;
    for (const { node, isLeaving } of this.members) {
      if (filter && !filter(node)) continue;
      const old = sent[index];
      if (old?.name === node.name) {
        if (!isSameBackend(old, node)) return true;
        index++;
      } else if (!isLeaving) return true;
    }
    return index < sent.length;
  }
}
