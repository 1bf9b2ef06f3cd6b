import { type Change, View } from '../../../kernel/view.js';
import { hasStatus } from '../../../kube/api.js';
import { keyOf } from '../../../kube/informer.js';
import { isSameJson } from '../../../util/same-json.js';
import { type StoredSlice, withoutManagedFields } from './stored.js';

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

const serviceOf = ({ metadata: { namespace, labels } }: StoredSlice): string =>
  keyOf({ namespace, name: labels?.[SERVICE_NAME_LABEL] ?? '' });

const targetsOf = (slice: StoredSlice): unknown => [
  serviceOf(slice),
  slice.addressType,
  slice.endpoints,
  slice.ports,
];

const NONE: readonly StoredSlice[] = [];

/** EndpointSlices by Service. */
export class SliceCache extends View<StoredSlice, StoredSlice> {
  isFilled = false;
  private readonly groups = new Map<string, Map<string, StoredSlice>>();
  /** Built when it is asked for, so that a change costs the same however many slices the Service has. */
  private readonly sorted = new Map<string, readonly StoredSlice[]>();

  constructor(private readonly onChange: (serviceKey: string) => void) {
    super((slice, old) =>
      old && isSameJson(targetsOf(old), targetsOf(slice)) ? old : withoutManagedFields(slice),
    );
    this.follow((change) => this.regroup(change));
  }

  /** Sorted by name. The same array means the same targets. */
  of(serviceKey: string): readonly StoredSlice[] {
    const group = this.groups.get(serviceKey);
    if (!group) return NONE;
    const slices =
      this.sorted.get(serviceKey) ?? [...group.keys()].sort().flatMap((key) => group.get(key) ?? []);
    this.sorted.set(serviceKey, slices);
    return slices;
  }

  /** Does not sort, because it is asked after each change. */
  isCurrent(serviceKey: string, slices: readonly StoredSlice[]): boolean {
    return slices === (this.groups.has(serviceKey) ? this.sorted.get(serviceKey) : NONE);
  }

  override retainOnly(keys: ReadonlySet<string>): void {
    super.retainOnly(keys);
    this.isFilled = true;
  }

  /** Without the right to list these, the Services that need none are still served. */
  listFailed(error: unknown): boolean {
    return hasStatus(error, 403);
  }

  private regroup({ key, old, entry }: Change<StoredSlice>): void {
    if (old === entry) return;
    const [from, to] = [old && serviceOf(old), entry && serviceOf(entry)];
    if (from) this.groups.get(from)?.delete(key);
    if (entry && to)
      this.groups.set(to, (this.groups.get(to) ?? new Map<string, StoredSlice>()).set(key, entry));
    for (const serviceKey of new Set([from, to].filter((name) => name !== undefined))) {
      if (this.groups.get(serviceKey)?.size === 0) this.groups.delete(serviceKey);
      this.sorted.delete(serviceKey);
      this.onChange(serviceKey);
    }
  }
}
