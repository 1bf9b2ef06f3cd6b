import type { CloudNode, Instances } from '../../contract/cloud.js';
import { canonicalRange } from '../../contract/source-ranges.js';
import { type DryRunSection, type PreviewRow, previewSection } from '../../kernel/preview.js';
import type { Subject } from '../../kernel/reporter.js';
import type { View } from '../../kernel/view.js';
import {
  hasTaint,
  type NodeCondition,
  pickAnnotations,
  type StoredNode,
  type Taint,
  UNINITIALIZED_TAINT,
} from '../../kube/node.js';

/** The node, node-lifecycle and route controllers leave a Node with this label alone. */
export const OPT_OUT_LABEL = 'kube-ccm/unmanaged';
/** The kubelet puts its `--node-ip` here. */
export const PROVIDED_IP_ANNOTATION = 'alpha.kubernetes.io/provided-node-ip';
export const NETWORK_CONDITION = 'NetworkUnavailable';

/** All that the node, node-lifecycle and route controllers keep of a Node. */
export interface NodeFacts {
  /** What the cloud is given. */
  readonly node: CloudNode;
  readonly resourceVersion: string;
  readonly createdAt: string;
  readonly isInitialized: boolean;
  readonly isReady: boolean;
  readonly isDeleting: boolean;
  readonly isOptedOut: boolean;
  readonly taints: readonly Taint[];
  readonly providedIP: string | undefined;
  /** When the kubelet last posted the Ready condition. Only a change in it means anything. */
  readonly heartbeat: string | undefined;
  /** Its pod ranges, in canonical form. */
  readonly cidrs: readonly string[];
  readonly network: Pick<NodeCondition, 'status' | 'reason'> | undefined;
}

export type NodeView = View<StoredNode, NodeFacts>;

const NONE: readonly never[] = [];

/** Frozen, because a cloud gets the very object that the view keeps. */
export function toCloudNode(stored: StoredNode, annotationNames: readonly string[] = NONE): CloudNode {
  const { metadata, spec, status } = stored;
  const addresses = (status?.addresses ?? []).map(({ type, address }) => Object.freeze({ type, address }));
  return Object.freeze({
    name: metadata.name,
    uid: metadata.uid,
    providerID: spec?.providerID ?? '',
    labels: Object.freeze(metadata.labels ?? {}),
    annotations: Object.freeze(pickAnnotations(stored, annotationNames)),
    addresses: Object.freeze(addresses),
  });
}

export function factsOf(stored: StoredNode, old: NodeFacts | undefined, instances?: Instances): NodeFacts {
  const { metadata, spec, status } = stored;
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  const network = status?.conditions?.find(({ type }) => type === NETWORK_CONDITION);
  const optOut = metadata.labels?.[OPT_OUT_LABEL];
  const typed = spec?.podCIDRs ?? NONE;
  const isSame = old?.cidrs.length === typed.length && old.cidrs.every((cidr, at) => cidr === typed[at]);
  return {
    node: toCloudNode(stored, instances?.nodeAnnotations),
    resourceVersion: metadata.resourceVersion,
    createdAt: metadata.creationTimestamp ?? '',
    // Without instances nobody here would take the taint off.
    isInitialized: !instances || !hasTaint(stored, UNINITIALIZED_TAINT),
    isReady: ready?.status === 'True',
    isDeleting: metadata.deletionTimestamp !== undefined,
    // Any value but `false` counts, so that a misspelt `true` still protects the Node.
    isOptedOut: optOut !== undefined && optOut.toLowerCase() !== 'false',
    taints: spec?.taints ?? NONE,
    providedIP: metadata.annotations?.[PROVIDED_IP_ANNOTATION],
    heartbeat: ready?.lastHeartbeatTime ?? undefined,
    cidrs: isSame ? old.cidrs : typed.flatMap((cidr) => canonicalRange(cidr.trim()) ?? []),
    network: network && { status: network.status, reason: network.reason },
  };
}

export const subjectOf = ({ name, uid }: CloudNode, reason: string): Subject => ({
  object: { apiVersion: 'v1', kind: 'Node', name, uid },
  reason,
});

/** A kubelet may have been given a shorter spelling than the cloud's own, such as one without the zone. */
export function isSameMachine(firstID: string, secondID: string, ignoresCase = false): boolean {
  if (firstID === secondID) return true;
  const partsOf = (id: string): string[] => (ignoresCase ? id.toLowerCase() : id).split(/\/+/);
  const [first, second] = [partsOf(firstID), partsOf(secondID)];
  const [shorter, longer] = first.length < second.length ? [first, second] : [second, first];
  let matched = 0;
  for (const part of longer) if (part === shorter[matched]) matched++;
  return matched === shorter.length && shorter.at(-1) === longer.at(-1);
}

/** A dry run's rows, one for each Node. */
export function nodeSection(
  key: string,
  title: string,
  rows: (PreviewRow & { name: string })[],
): DryRunSection {
  const summary = (settled: number): string => `${title}: ${settled} of ${rows.length} Nodes need nothing.`;
  const sorted = rows.toSorted((first, second) => (first.name < second.name ? -1 : 1));
  return previewSection(
    { key, summary, columns: { NODE: 'name', ACTION: 'action', DETAILS: 'reason' } },
    sorted,
  );
}
