import { type Change, View } from '../../../kernel/view.js';
import { isNodeReady, pickAnnotations, type StoredNode, UNINITIALIZED_TAINT } from '../../../kube/node.js';
import type { LoadBalancerNode } from '../../../contract/contract.js';
import { nodeAddress } from '../../../contract/helpers.js';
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
import { type Exclusion, isSameBackend, type NodeEntry, NodeSnapshot } from './node-snapshot.js';

export interface NodeChange {
  readonly isOnlyLabels: boolean;
  /** The node is new, and needs no further change before it can serve. */
  readonly isReadyNewcomer: boolean;
}

export interface NodeCacheOptions {
  readonly predicates: readonly NodePredicate[];
  /** The annotations that the provider reads. */
  readonly annotations?: readonly string[] | undefined;
  readonly log: Log;
  readonly onChange: (change: NodeChange) => void;
}

const NO_ANNOTATIONS = Object.freeze({});
const BY_LABEL: Exclusion = { rule: 'label', reason: `it has the label ${EXCLUDE_LABEL}` };

const byName = ({ node: first }: NodeEntry, { node: second }: NodeEntry): number =>
  first.name < second.name ? -1 : 1;

export function cutDown(stored: StoredNode, annotations: readonly string[] = []): LoadBalancerNode {
  const { metadata, spec, status } = stored;
  const addresses = (status?.addresses ?? []).map(({ type, address }) => Object.freeze({ type, address }));
  return Object.freeze({
    name: metadata.name,
    providerID: spec?.providerID ?? '',
    labels: Object.freeze(metadata.labels ?? {}),
    addresses: Object.freeze(addresses),
    annotations:
      annotations.length > 0 ? Object.freeze(pickAnnotations(stored, annotations)) : NO_ANNOTATIONS,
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

function canServe(node: NodeCandidate): boolean {
  const isInitialized = !node.taints.some(({ key }) => key === UNINITIALIZED_TAINT);
  return node.ready && isInitialized && (nodeAddress(node) ?? nodeAddress(node, 'IPv6')) !== undefined;
}

function exclusionOf(
  node: NodeCandidate,
  old: NodeEntry | undefined,
  options: NodeCacheOptions,
): Exclusion | undefined {
  const { predicates, log } = options;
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

function entryOf(stored: StoredNode, old: NodeEntry | undefined, options: NodeCacheOptions): NodeEntry {
  const node = cutDown(stored, options.annotations);
  const candidate = candidateOf(node, stored);
  return {
    // Load balancers still hold the old one, so a copy would double the memory.
    node: old && isSameJson(old.node, node) ? old.node : node,
    exclusion: exclusionOf(candidate, old, options),
    leaving: whyLeaving(candidate),
    canServe: canServe(candidate),
  };
}

/** Keeps of each Node only what a load balancer needs. An event costs O(1); a snapshot is built when asked for. */
export class NodeCache extends View<StoredNode, NodeEntry> {
  /** Rises with every change that a provider could see. */
  version = 0;
  private triggerVersion = 0;
  private leavingCount = 0;
  private wasChangeWatched = false;
  private cached: NodeSnapshot | undefined;

  constructor(private readonly options: NodeCacheOptions) {
    super((stored, old) => entryOf(stored, old, options));
    this.follow((change) => this.changed(change));
  }

  /** The API server lists no Node, and we did not watch the last one go. That proves nothing. */
  get isBlind(): boolean {
    return this.size === 0 && !this.wasChangeWatched;
  }

  snapshot(): NodeSnapshot {
    if (this.cached?.version !== this.version)
      this.cached = new NodeSnapshot(this.version, this.triggerVersion, this.all().sort(byName));
    return this.cached;
  }

  private changed({ old, entry, isWatched }: Change<NodeEntry>): void {
    this.wasChangeWatched = isWatched;
    this.leavingCount += Number(entry?.leaving !== undefined) - Number(old?.leaving !== undefined);
    const isTrigger =
      !old ||
      !entry ||
      !isSameBackend(old.node, entry.node) ||
      old.exclusion?.reason !== entry.exclusion?.reason;
    // Whether a node can serve matters only to those that are leaving.
    const isOnlyLabels =
      !isTrigger &&
      old.leaving?.reason === entry.leaving?.reason &&
      (old.canServe === entry.canServe || this.leavingCount === 0);
    if (isOnlyLabels && old.node === entry.node) return;
    this.version++;
    if (isTrigger) this.triggerVersion = this.version;
    this.options.onChange({ isOnlyLabels, isReadyNewcomer: !old && entry?.canServe === true });
  }
}
