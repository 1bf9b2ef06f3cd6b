import { NODES, type Resource } from '../../kube/api.js';
import { keyOf } from '../../kube/informer.js';
import type { StoredNode } from '../../kube/node.js';
import { mergeNode } from './apply-node.js';
import type { MemoryCluster, MemoryObject } from './memory-cluster.js';

/** Any object, of a custom kind too. */
export interface Manifest {
  readonly kind?: string;
  readonly metadata?: { readonly name?: string; readonly namespace?: string };
}

/** These are in `default` unless they name a namespace. Any other kind without one is taken to have none. */
const NAMESPACED = ['Service', 'EndpointSlice', 'Secret', 'ConfigMap', 'Pod', 'Ingress', 'Lease'];

/** As kubectl guesses it. */
const pluralOf = (kind: string): string =>
  `${kind
    .toLowerCase()
    .replace(/(?<=[^aeiou])y$/, 'ie')
    .replace(/(?<=s|x|ch|sh)$/, 'e')}s`;

export function locate({ kind, metadata }: Manifest): {
  resource: Resource;
  place: { name: string; namespace?: string };
} {
  if (!kind || !metadata?.name) throw new TypeError('an object needs a kind and metadata.name');
  const namespace = metadata.namespace ?? (NAMESPACED.includes(kind) ? 'default' : undefined);
  const resource = { group: '', version: 'v1', plural: pluralOf(kind) };
  return { resource, place: { name: metadata.name, namespace: kind === 'Node' ? undefined : namespace } };
}

/** Like kubectl apply. What others added to an object stays. What only the last apply had is removed. */
export class Applier {
  private readonly lastApplied = new Map<string, MemoryObject>();

  constructor(private readonly cluster: MemoryCluster) {}

  apply(manifest: Manifest): void {
    const { resource, place } = locate(manifest);
    const given = JSON.parse(
      JSON.stringify({ ...manifest, metadata: { ...manifest.metadata, ...place } }),
    ) as MemoryObject;
    const key = `${resource.plural}/${keyOf(place)}`;
    const last = this.lastApplied.get(key);
    const live = this.cluster.get(resource, place);
    if (live && last) {
      const others = Object.entries(live.metadata.annotations ?? {}).filter(
        ([name]) => !Object.hasOwn(last.metadata.annotations ?? {}, name),
      );
      const annotations = { ...Object.fromEntries(others), ...given.metadata.annotations };
      const merged =
        resource.plural === NODES.plural
          ? mergeNode(given as StoredNode, last as StoredNode, live as StoredNode)
          : { status: live.status, ...given };
      const { labels } = merged.metadata;
      this.cluster.update(resource, { ...merged, metadata: { ...live.metadata, labels, annotations } });
    } else this.cluster.create(resource, given);
    this.lastApplied.set(key, given);
  }
}
