import type { Service } from '../../../index.js';
import { digest } from './digest.js';

export type Tags = Readonly<Record<string, string>>;

export const CLUSTER_PREFIX = 'kubernetes.io/cluster/';
export const LEGACY_CLUSTER_TAG = 'KubernetesCluster';
export const SERVICE_TAG = 'kubernetes.io/service-name';
export const UID_TAG = 'kube-ccm/service-uid';
/** On an NLB that we made. Its absence marks one that was taken over. */
export const CREATED_TAG = 'kube-ccm/created';
/** On an NLB: the annotations that stay without effect until they are edited. An NLB without this tag is one that we see for the first time. */
export const KEPT_TAG = 'kube-ccm/kept-annotations';
/** The same in format 1. */
export const INERT_TAG = 'kube-ccm/inert-annotations';
/** On a replaced target group: when its listener left it. */
export const RETIRED_TAG = 'kube-ccm/retired-at';
/**
 * Lists the optional settings of a resource that came from annotations. When an annotation goes, its setting
 * is undone, while one that was made by hand stays.
 */
export const CLAIMS_TAG = 'kube-ccm/annotated';
/** Digests of the keys that came from the annotation, so that dropping one there removes that tag and no other. */
const EXTRA_KEYS_TAG = 'kube-ccm/extra-tags';

const keyDigest = (key: string): string => digest('sha256', 6, key);

export function fromList(list: readonly { Key?: string; Value?: string }[] = []): Tags {
  return Object.fromEntries(list.map(({ Key = '', Value = '' }) => [Key, Value]));
}

export function toList(tags: Tags): { Key: string; Value: string }[] {
  return Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
}

export function clusterIdsIn(tags: Tags): string[] {
  const ids = Object.keys(tags).flatMap((key) =>
    key.startsWith(CLUSTER_PREFIX) ? key.slice(CLUSTER_PREFIX.length) : [],
  );
  return [...new Set([...ids, tags[LEGACY_CLUSTER_TAG] ?? []].flat())];
}

export function isReservedKey(key: string): boolean {
  return /^(aws:|kube-ccm\/)/i.test(key);
}

/** These say which Service a resource was made for. */
export function serviceTags({ metadata }: Service): Tags {
  return { [SERVICE_TAG]: `${metadata.namespace}/${metadata.name}`, [UID_TAG]: metadata.uid };
}

export function desiredTags(
  { clusterId, usesLegacyTag }: { readonly clusterId: string; readonly usesLegacyTag: boolean },
  service: Service,
  extra: Tags,
): Tags {
  const keys = Object.keys(extra).map(keyDigest).sort().join('');
  return {
    ...extra,
    ...(keys && { [EXTRA_KEYS_TAG]: keys }),
    ...serviceTags(service),
    [CLUSTER_PREFIX + clusterId]: 'owned',
    ...(usesLegacyTag && { [LEGACY_CLUSTER_TAG]: clusterId }),
  };
}

/** Without our UID tag it is the Go controller's, which names only the Service and the cluster. */
export function belongsTo(tags: Tags, { metadata }: Service, clusterId: string | undefined): boolean {
  const clusters = clusterIdsIn(tags);
  if (UID_TAG in tags)
    return tags[UID_TAG] === metadata.uid && (clusterId === undefined || clusters.includes(clusterId));
  return tags[SERVICE_TAG] === `${metadata.namespace}/${metadata.name}` && clusters.includes(clusterId ?? '');
}

/** A tag of our own that no longer applies is emptied, because the role of cloud-provider-aws cannot remove tags. */
export function tagChanges(actual: Tags, desired: Tags): { set: Tags; remove: string[] } {
  const extraKeys: readonly string[] = actual[EXTRA_KEYS_TAG]?.match(/.{6}/g) ?? [];
  const outdated = [EXTRA_KEYS_TAG, INERT_TAG, KEPT_TAG, RETIRED_TAG].filter((key) => actual[key]);
  const wanted: Tags = { ...Object.fromEntries(outdated.map((key) => [key, ''])), ...desired };
  return {
    set: Object.fromEntries(Object.entries(wanted).filter(([key, value]) => actual[key] !== value)),
    remove: Object.keys(actual).filter((key) => !(key in desired) && extraKeys.includes(keyDigest(key))),
  };
}

export function claimsIn(tags: Tags | undefined): string[] {
  return tags?.[CLAIMS_TAG]?.split(' ').filter(Boolean) ?? [];
}

export function claimTags(claims: readonly string[]): Tags {
  return claims.length > 0 ? { [CLAIMS_TAG]: claims.join(' ') } : {};
}
