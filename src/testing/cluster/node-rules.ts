import type { StoredNode } from '../../kube/node.js';
import { isLabelKey, isLabelValue } from '../../util/names.js';
import { invalid } from './service-rules.js';

const hasRepeats = (keys: readonly string[]): boolean => new Set(keys).size < keys.length;

/** What the API server makes of a client's write to a Node. Both the Node and its status take the metadata. */
export function admitNode(given: StoredNode, old: StoredNode, subresource: string | undefined): StoredNode {
  const node = subresource === 'status' ? { ...given, spec: old.spec } : { ...given, status: old.status };
  const { metadata, spec, status } = node;
  if (old.spec?.providerID && spec?.providerID !== old.spec.providerID)
    throw invalid('spec.providerID', 'may change only from empty');
  for (const [key, value] of Object.entries(metadata.labels ?? {}))
    if (!isLabelKey(key) || !isLabelValue(value)) throw invalid('metadata.labels', `${key}=${value}`);
  if (hasRepeats(spec?.taints?.map(({ key, effect }) => `${key}:${effect}`) ?? []))
    throw invalid('spec.taints', 'must be unique by key and effect');
  if (hasRepeats(status?.addresses?.map(({ type, address }) => `${type}:${address}`) ?? []))
    throw invalid('status.addresses', 'duplicate value');
  return spec?.taints?.length === 0 ? { ...node, spec: { ...spec, taints: undefined } } : node;
}
