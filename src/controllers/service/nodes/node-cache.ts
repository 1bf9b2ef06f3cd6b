import type { Cache } from '../../../kube/informer.js';
import { isNodeReady, pickAnnotations, type StoredNode } from '../../../kube/node.js';
import type { LoadBalancerNode } from '../../../contract/contract.js';
import { describeError } from '../../../util/error-text.js';
import type { Log } from '../../../util/log.js';
import { isSameJson } from '../../../util/same-json.js';
import {
  EXCLUDE_LABEL,
  leavingTaintOf,
  type NodeCandidate,
  nodeIsNotExcluded,
  type NodePredicate,
} from './node-predicates.js';
import { isSameBackend, type Member, NodeSnapshot } from './node-snapshot.js';

export const NODE_RULES = ['label', 'predicate', 'taint', 'deleting'] as const;

/** Why a node is left out. */
export interface Exclusion {
  readonly rule: (typeof NODE_RULES)[number];
  readonly reason: string;
}

interface Entry extends Member {
  /** No load balancer may use it. */
  readonly exclusion: Exclusion | undefined;
  /** It gets no new place, but starts no sync. */
  readonly leaving: Exclusion | undefined;
}

export interface NodeCacheOptions {
  readonly predicates: readonly NodePredicate[];
  /** The annotations that the provider reads. */
  readonly annotations?: readonly string[] | undefined;
  readonly log: Log;
  readonly onChange: (change: { readonly onlyLabels: boolean }) => void;
}

const BY_LABEL: Exclusion = { rule: 'label', reason: `it has the label ${EXCLUDE_LABEL}` };

const byName = ({ node: first }: Member, { node: second }: Member): number =>
  first.name < second.name ? -1 : 1;

export function cutDown(stored: StoredNode, annotations: readonly string[] = []): LoadBalancerNode {
  const { metadata, spec, status } = stored;
  const addresses = (status?.addresses ?? []).map(({ type, address }) => Object.freeze({ type, address }));
  return Object.freeze({
    name: metadata.name,
    providerID: spec?.providerID ?? '',
    labels: Object.freeze(metadata.labels ?? {}),
    addresses: Object.freeze(addresses),
    ...(annotations.length > 0 && { annotations: Object.freeze(pickAnnotations(stored, annotations)) }),
  });
}

function candidateOf(node: LoadBalancerNode, stored: StoredNode): NodeCandidate {
  const { metadata, spec } = stored;
  return {
    ...node,
    annotations: metadata.annotations ?? {},
    taints: spec?.taints ?? [],
    ready: isNodeReady(stored),
    unschedulable: spec?.unschedulable ?? false,
    deleting: metadata.deletionTimestamp !== undefined,
  };
}

function whyLeaving(node: NodeCandidate): Exclusion | undefined {
  const taint = leavingTaintOf(node);
  if (taint) return { rule: 'taint', reason: `it has the taint ${taint}` };
  return node.deleting ? { rule: 'deleting', reason: 'it is being deleted' } : undefined;
}

/** Keeps of each Node only what a load balancer needs. An event costs O(1); a snapshot is built when asked for. */
export class NodeCache implements Cache<StoredNode> {
  private readonly entries = new Map<string, Entry>();
  private readonly excluded = new Map<string, Exclusion>();
  private cached: NodeSnapshot | undefined;
  /** Rises with every change that a provider could see. */
  version = 0;
  private triggerVersion = 0;

  constructor(private readonly options: NodeCacheOptions) {}

  snapshot(): NodeSnapshot {
    if (this.cached?.version !== this.version) {
      const members = [...this.entries.values()].filter((entry) => entry.exclusion === undefined);
      this.cached = new NodeSnapshot(this.version, this.triggerVersion, members.sort(byName));
    }
    return this.cached;
  }

  has(name: string): boolean {
    return this.entries.has(name);
  }

  /** The nodes that no new selection has, by name. */
  leftOut(): ReadonlyMap<string, Exclusion> {
    return this.excluded;
  }

  put(name: string, stored: StoredNode): void {
    const old = this.entries.get(name);
    const node = cutDown(stored, this.options.annotations);
    const candidate = candidateOf(node, stored);
    const leaving = whyLeaving(candidate);
    const entry = {
      node,
      leaving,
      isLeaving: leaving !== undefined,
      exclusion: this.exclusionOf(candidate, old),
    };
    const isTrigger =
      !old || !isSameBackend(old.node, node) || old.exclusion?.reason !== entry.exclusion?.reason;
    const onlyLabels = !isTrigger && old.leaving?.reason === leaving?.reason;
    if (onlyLabels && isSameJson(old.node.labels, node.labels)) return;
    this.entries.set(name, entry);
    const exclusion = entry.exclusion ?? leaving;
    if (exclusion) this.excluded.set(name, exclusion);
    else this.excluded.delete(name);
    this.version++;
    if (isTrigger) this.triggerVersion = this.version;
    this.options.onChange({ onlyLabels });
  }

  remove(name: string): void {
    if (!this.entries.delete(name)) return;
    this.excluded.delete(name);
    this.triggerVersion = ++this.version;
    this.options.onChange({ onlyLabels: false });
  }

  retainOnly(names: ReadonlySet<string>): void {
    for (const name of this.entries.keys()) if (!names.has(name)) this.remove(name);
  }

  private exclusionOf(node: NodeCandidate, old: Entry | undefined): Exclusion | undefined {
    const { predicates, log } = this.options;
    if (!nodeIsNotExcluded(node)) return BY_LABEL;
    try {
      const index = predicates.findIndex((predicate) => !predicate(node));
      if (index === -1) return undefined;
      return { rule: 'predicate', reason: `it fails the predicate ${predicates[index]?.name || index + 1}` };
    } catch (error) {
      // A bug in a predicate must not empty every load balancer.
      log.error(
        { node: node.name, error: describeError(error) },
        'A node predicate threw; the node stays as it was',
      );
      return old?.exclusion;
    }
  }
}
