import type { ClusterObject, WatchDefinition } from '../../contract/controller.js';
import { View } from '../../kernel/view.js';
import type { KubeObject, Resource } from '../../kube/api.js';
import { describeError } from '../../util/error-text.js';

/** Where an object came from, and so where its writes go. */
interface Origin {
  readonly resource: Resource;
  readonly view?: View<KubeObject, ClusterObject>;
}

const origins = new WeakMap<object, Origin>();

const TIME_FIELD = /(Time|Timestamp|At|^timeAdded)$/;
const TIME = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;
/** Their keys are chosen by users, and their values are always text. */
const TEXT_MAPS = new Set(['labels', 'annotations', 'data']);

export function resourceOf({
  apiVersion,
  resource,
}: Pick<WatchDefinition, 'apiVersion' | 'resource'>): Resource {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  return { group, version, plural: resource };
}

/** As client-node's types declare it: with Dates, and without nulls. */
function frozenCopy(value: unknown, field: string): unknown {
  if (typeof value === 'string') return TIME_FIELD.test(field) && TIME.test(value) ? new Date(value) : value;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return Object.freeze(value.map((item) => frozenCopy(item, '')));
  const fields = Object.entries(value)
    .filter(([name, inner]) => inner !== null && name !== 'managedFields')
    .map(([name, inner]) => [name, frozenCopy(inner, TEXT_MAPS.has(field) ? '' : name)]);
  return Object.freeze(Object.fromEntries(fields) as object);
}

export function toClusterObject(stored: KubeObject, origin: Origin): ClusterObject {
  const { group, version } = origin.resource;
  const apiVersion = group ? `${group}/${version}` : version;
  const object = frozenCopy({ ...stored, apiVersion }, '') as ClusterObject;
  origins.set(object, origin);
  return object;
}

export function originOf(object: ClusterObject): Origin {
  const origin = origins.get(object);
  if (!origin) throw new TypeError('give the very object that a cache or read() returned, and not a copy');
  return origin;
}

/** The whole objects of one watch. It holds up only its own controller while they cannot be listed. */
export class ObjectView extends View<KubeObject, ClusterObject> {
  /** Why it cannot be trusted now. */
  problem: string | undefined;

  constructor(
    resource: Resource,
    private readonly onListed: () => void,
  ) {
    super((stored) => toClusterObject(stored, { resource, view: this }));
  }

  listFailed(error: unknown): boolean {
    this.problem = describeError(error);
    return true;
  }

  override retainOnly(keys: ReadonlySet<string>): void {
    super.retainOnly(keys);
    this.problem = undefined;
    this.onListed();
  }
}
