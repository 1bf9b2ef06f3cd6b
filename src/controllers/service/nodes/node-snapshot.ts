import type { LoadBalancerNode } from '../../../contract/contract.js';
import { isSameJson } from '../../../util/same-json.js';

export type Nodes = readonly LoadBalancerNode[];
export type NodeFilter = (node: LoadBalancerNode) => boolean;

export const NODE_RULES = ['label', 'predicate', 'taint', 'deleting'] as const;

/** Why a node is left out. */
export interface Exclusion {
  readonly rule: (typeof NODE_RULES)[number];
  readonly reason: string;
}

export interface NodeEntry {
  readonly node: LoadBalancerNode;
  /** No load balancer may use it. */
  readonly exclusion: Exclusion | undefined;
  /** The next sync drops it, if another node can serve. That starts no sync. */
  readonly leaving: Exclusion | undefined;
  /** It is Ready and initialized, and has an address. */
  readonly canServe: boolean;
}

/** The nodes for one load balancer. */
export interface NodeChoice {
  readonly nodes: Nodes;
  /** Some of them are leaving. They stay, because no other can serve. */
  readonly keepsLeaving: boolean;
}

interface Choice extends NodeChoice {
  /** With those that are leaving. */
  readonly allowed: readonly NodeEntry[];
}

export function isSameBackend(first: LoadBalancerNode, second: LoadBalancerNode | undefined): boolean {
  return (
    first === second ||
    (first.name === second?.name &&
      first.providerID === second.providerID &&
      isSameJson(first.annotations, second.annotations) &&
      isSameJson(first.addresses, second.addresses))
  );
}

export const areSameBackends = (first: Nodes, second: Nodes): boolean =>
  first === second ||
  (first.length === second.length && first.every((node, index) => isSameBackend(node, second[index])));

function chooseFrom(allowed: readonly NodeEntry[]): Choice {
  const staying = allowed.filter(({ leaving }) => !leaving);
  const chosen = staying.some(({ canServe }) => canServe) ? staying : allowed;
  const nodes = Object.freeze(chosen.map(({ node }) => node));
  return { allowed, nodes, keepsLeaving: chosen.length > staying.length };
}

/** Whether these are the allowed nodes, except that any leaving one may be missing. */
function matchesButForLeaving(nodes: Nodes, allowed: readonly NodeEntry[]): boolean {
  let index = 0;
  for (const { node, leaving } of allowed) {
    if (isSameBackend(node, nodes[index])) index++;
    else if (!leaving) return false;
  }
  return index === nodes.length;
}

/** The nodes at one moment. All Services share it. */
export class NodeSnapshot {
  /** For a Service without a filter. */
  readonly all: Choice;
  /** The nodes that `all` lacks, by name. */
  readonly leftOut = new Map<string, Exclusion>();
  /** Most Services share their array of nodes, and so the work of comparing it. */
  private readonly matches = { exact: new WeakMap<Nodes, boolean>(), loose: new WeakMap<Nodes, boolean>() };

  constructor(
    readonly version: number,
    /** The version of the last change of a kind that starts a sync. */
    private readonly triggerVersion: number,
    /** Sorted by name. */
    entries: readonly NodeEntry[],
  ) {
    this.all = chooseFrom(entries.filter(({ exclusion }) => !exclusion));
    for (const { node, exclusion, leaving } of entries) {
      const cause = exclusion ?? (this.all.keepsLeaving ? undefined : leaving);
      if (cause) this.leftOut.set(node.name, cause);
    }
  }

  choose(filter: NodeFilter | undefined): Choice {
    const allowed = filter && this.all.allowed.filter(({ node }) => filter(node));
    return allowed && allowed.length < this.all.allowed.length ? chooseFrom(allowed) : this.all;
  }

  /** Whether a load balancer needs no sync (KEP-3458). A leaving node may stay in it until the next trigger. */
  fits(sent: NodeChoice & { readonly checkedVersion: number }, choice: Choice): boolean {
    const isExact = this.triggerVersion > sent.checkedVersion || sent.keepsLeaving || choice.keepsLeaving;
    const known = choice === this.all ? this.matches[isExact ? 'exact' : 'loose'] : undefined;
    const fits =
      known?.get(sent.nodes) ??
      (isExact
        ? areSameBackends(sent.nodes, choice.nodes)
        : matchesButForLeaving(sent.nodes, choice.allowed));
    known?.set(sent.nodes, fits);
    return fits;
  }
}
