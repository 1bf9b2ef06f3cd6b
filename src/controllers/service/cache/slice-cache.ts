import { hasStatus } from '../../../kube/api.js';
import { type Cache, keyOf } from '../../../kube/informer.js';
import { isSameJson } from '../../../util/same-json.js';
import { type StoredSlice, withoutManagedFields } from './stored.js';

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

const targetsOf = ({ addressType, endpoints, ports }: StoredSlice): unknown => [
  addressType,
  endpoints,
  ports,
];

interface Group {
  readonly slices: Map<string, StoredSlice>;
  /** Built when it is asked for, so that a change costs the same however many slices the Service has. */
  sorted: readonly StoredSlice[] | undefined;
  version: number;
}

/** EndpointSlices by Service. */
export class SliceCache implements Cache<StoredSlice> {
  private readonly groups = new Map<string, Group>();
  private readonly serviceKeys = new Map<string, string>();
  private changes = 0;
  isFilled = false;

  constructor(private readonly onChange: (serviceKey: string) => void) {}

  /** Sorted by name. */
  of(serviceKey: string): readonly StoredSlice[] {
    const group = this.groups.get(serviceKey);
    if (!group) return [];
    group.sorted ??= [...group.slices.values()].sort((first, second) =>
      first.metadata.name < second.metadata.name ? -1 : 1,
    );
    return group.sorted;
  }

  /** Differs whenever the Service's targets do. */
  versionOf(serviceKey: string): number {
    return this.groups.get(serviceKey)?.version ?? 0;
  }

  put(key: string, stored: StoredSlice): void {
    const { namespace, labels } = stored.metadata;
    const name = labels?.[SERVICE_NAME_LABEL];
    if (name === undefined) return this.remove(key);
    const serviceKey = keyOf({ namespace, name });
    if (this.serviceKeys.get(key) !== serviceKey) this.remove(key);
    const group: Group = this.groups.get(serviceKey) ?? { slices: new Map(), sorted: undefined, version: 0 };
    const old = group.slices.get(key);
    if (old && isSameJson(targetsOf(old), targetsOf(stored))) return;
    group.slices.set(key, withoutManagedFields(stored));
    this.groups.set(serviceKey, group);
    this.serviceKeys.set(key, serviceKey);
    this.changed(serviceKey, group);
  }

  remove(key: string): void {
    const serviceKey = this.serviceKeys.get(key) ?? '';
    const group = this.groups.get(serviceKey);
    if (!group) return;
    this.serviceKeys.delete(key);
    group.slices.delete(key);
    if (group.slices.size === 0) this.groups.delete(serviceKey);
    this.changed(serviceKey, group);
  }

  retainOnly(keys: ReadonlySet<string>): void {
    for (const key of this.serviceKeys.keys()) if (!keys.has(key)) this.remove(key);
    this.isFilled = true;
  }

  /** Without the right to list these, the Services that need none are still served. */
  listFailed(error: unknown): boolean {
    return hasStatus(error, 403);
  }

  private changed(serviceKey: string, group: Group): void {
    group.sorted = undefined;
    group.version = ++this.changes;
    this.onChange(serviceKey);
  }
}
