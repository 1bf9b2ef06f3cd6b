import type { LoadBalancerNode } from '../../../contract/contract.js';
import { isSameJson } from '../../../util/same-json.js';

export type NodeFilter = (node: LoadBalancerNode) => boolean;

/** A node that passes every predicate. If it is leaving, the next sync drops it, but it starts no sync. */
export interface Member {
  readonly node: LoadBalancerNode;
  readonly isLeaving: boolean;
}

export function isSameBackend(first: LoadBalancerNode, second: LoadBalancerNode): boolean {
  return (
    first === second ||
    (first.providerID === second.providerID &&
      isSameJson(first.annotations, second.annotations) &&
      first.addresses.length === second.addresses.length &&
      first.addresses.every(({ type, address }, index) => {
        const other = second.addresses[index];
        return other?.type === type && other.address === address;
      }))
  );
}

/** The nodes that one call was given. */
export interface SentNodes {
  readonly nodes: readonly LoadBalancerNode[];
  readonly filter: NodeFilter | undefined;
  /** The version up to which they are known to need no sync. */
  readonly checkedVersion: number;
}

/** The nodes at one moment. All Services share it. */
export class NodeSnapshot {
  readonly nodes: readonly LoadBalancerNode[];
  private readonly staying: readonly Member[];
  private readonly verdicts = new WeakMap<object, Map<object, boolean>>();

  constructor(
    readonly version: number,
    /** The version of the last change of a kind that starts a sync. */
    private readonly triggerVersion: number,
    /** Sorted by name. */
    private readonly members: readonly Member[],
  ) {
    this.staying = members.filter((member) => !member.isLeaving);
    this.nodes = Object.freeze(this.staying.map((member) => member.node));
  }

  select(filter: NodeFilter | undefined): readonly LoadBalancerNode[] {
    const chosen = filter && this.nodes.filter((node) => filter(node));
    return chosen && chosen.length < this.nodes.length ? Object.freeze(chosen) : this.nodes;
  }

  /** Whether a balancer now needs a sync (KEP-3458). A leaving node may stay in it until the next trigger. */
  outdates({ nodes, filter, checkedVersion }: SentNodes): boolean {
    const allowed = this.triggerVersion > checkedVersion ? this.staying : this.members;
    if (filter)
      return differs(
        nodes,
        allowed.filter(({ node }) => filter(node)),
      );
    const known = this.verdicts.get(nodes) ?? new Map<object, boolean>();
    const verdict = known.get(allowed) ?? differs(nodes, allowed);
    this.verdicts.set(nodes, known.set(allowed, verdict));
    return verdict;
  }
}

function differs(sent: readonly LoadBalancerNode[], allowed: readonly Member[]): boolean {
  let index = 0;
  for (const { node, isLeaving } of allowed) {
    const old = sent[index];
    if (old?.name === node.name) {
      if (!isSameBackend(old, node)) return true;
      index++;
    } else if (!isLeaving) return true;
  }
  return index < sent.length;
}
