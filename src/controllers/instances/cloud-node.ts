import { pickAnnotations, type StoredNode } from '../../kube/node.js';
import type { CloudNode } from '../../contract/cloud.js';

/** The node, node-lifecycle and route controllers leave a Node with this label alone. */
export const OPT_OUT_LABEL = 'kube-ccm/unmanaged';

/** Any value but `false` counts, so that a misspelt `true` still protects the Node. */
export function isOptedOut({ labels }: Pick<CloudNode, 'labels'>): boolean {
  const value = labels[OPT_OUT_LABEL];
  return value !== undefined && value.toLowerCase() !== 'false';
}

/** Frozen, because a cloud gets the very object that a cache keeps. */
export function toCloudNode(stored: StoredNode, annotationNames: readonly string[] = []): CloudNode {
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

const partsOf = (providerID: string): string[] => providerID.toLowerCase().split(/\/+/);

/** A kubelet may have been given a shorter spelling than the cloud's own, such as one without the zone. */
export function isSameMachine(firstID: string, secondID: string): boolean {
  if (firstID === secondID) return true;
  const [first, second] = [partsOf(firstID), partsOf(secondID)];
  const [shorter, longer] = first.length < second.length ? [first, second] : [second, first];
  let matched = 0;
  for (const part of longer) if (part === shorter[matched]) matched++;
  return matched === shorter.length && shorter.at(-1) === longer.at(-1);
}
