import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  ApiError,
  type ApiRequest,
  type KubeApi,
  NODES,
  type Resource,
  SERVICES,
  type WatchEvent,
  type WatchRequest,
} from '../../kube/api.js';
import { keyOf } from '../../kube/informer.js';
import type { StoredNode } from '../../kube/node.js';
import { timestamp } from '../../kube/stored.js';
import { type Clock, untilAborted } from '../../util/clock.js';
import type { StoredService } from '../../controllers/service/cache/stored.js';
import { admitNode } from './node-rules.js';
import { admitService, invalid } from './service-rules.js';
import { strategicMerge } from './strategic-merge.js';

export interface MemoryObject {
  metadata: Omit<StoredService['metadata'], 'namespace'> & { namespace?: string };
  status?: unknown;
}

interface Place {
  readonly namespace?: string;
  readonly name: string;
}

interface Shelf {
  readonly objects: Map<string, MemoryObject>;
  history: WatchEvent[];
  readonly watchers: Set<(event: WatchEvent) => void>;
}

/** Like the wire, it drops undefined and turns Dates into strings. */
const copy = <Value>(value: Value): Value => JSON.parse(JSON.stringify(value)) as Value;

const isIn = (namespace: string | undefined, { metadata }: MemoryObject): boolean =>
  !namespace || metadata.namespace === namespace;

/**
 * An API server in memory, with the rules that the controllers meet: versions, UIDs, finalizers,
 * the status subresource, defaults and watches. The scenario tests hold it to the real one's behaviour.
 */
export class MemoryCluster implements KubeApi {
  private readonly shelves = new Map<string, Shelf>();
  private readonly usedUids = new Set<string>();
  private version = 1;
  private compactedAt = 0;

  constructor(private readonly clock: Clock) {}

  get<Found = MemoryObject>(resource: Resource, place: Place): Found | undefined {
    const object = this.shelf(resource).objects.get(keyOf(place));
    return object && (copy(object) as Found);
  }

  list<Found = MemoryObject>(resource: Resource): Found[] {
    return copy([...this.shelf(resource).objects.values()]) as Found[];
  }

  /** Keeps a UID that is given, unless an earlier object had it. */
  create(resource: Resource, given: object): MemoryObject {
    const object = copy(given) as MemoryObject;
    const { metadata } = object;
    if (this.get(resource, metadata))
      throw new ApiError(`${resource.plural} "${metadata.name}" already exists`, 409);
    if (!metadata.uid || this.usedUids.has(metadata.uid)) metadata.uid = randomUUID();
    this.usedUids.add(metadata.uid);
    metadata.creationTimestamp = this.timestamp();
    delete metadata.deletionTimestamp;
    return this.store(
      resource,
      resource.plural === SERVICES.plural ? { ...object, status: undefined } : object,
      undefined,
    );
  }

  /**
   * A Service's spec and its status are written apart; both writes take the metadata. A test may change all of a
   * Node here at once. A `request` may not.
   */
  update(resource: Resource, given: object, subresource?: string): MemoryObject {
    const object = copy(given) as MemoryObject;
    const old = this.existing(resource, object.metadata);
    const { uid, resourceVersion, creationTimestamp, deletionTimestamp, finalizers = [] } = old.metadata;
    if ((object.metadata.resourceVersion ?? resourceVersion) !== resourceVersion) {
      throw new ApiError(`${resource.plural} "${old.metadata.name}" has been modified`, 409);
    }
    if ((object.metadata.uid ?? uid) !== uid) throw invalid('metadata.uid', 'field is immutable');
    if (
      deletionTimestamp &&
      object.metadata.finalizers?.some((finalizer) => !finalizers.includes(finalizer))
    ) {
      throw invalid('metadata.finalizers', 'no new finalizers can be added if the object is being deleted');
    }
    const metadata = { ...object.metadata, uid, resourceVersion, creationTimestamp, deletionTimestamp };
    if (subresource === 'status')
      return this.store(resource, { ...old, metadata, status: object.status }, old);
    return this.store(
      resource,
      { ...object, metadata, ...(resource.plural === SERVICES.plural && { status: old.status }) },
      old,
    );
  }

  delete(resource: Resource, place: Place): void {
    const old = this.existing(resource, place);
    const { deletionTimestamp = this.timestamp() } = old.metadata;
    this.store(resource, { ...old, metadata: { ...old.metadata, deletionTimestamp } }, old);
  }

  /** Forgets the history, so that a watch from before now gets 410. */
  compact(): void {
    this.compactedAt = this.version;
    for (const shelf of this.shelves.values()) shelf.history = [];
  }

  /** Gives a function that takes objects and versions back to now, as a restore of etcd does. Break all watches then. */
  backUp(): () => void {
    const { version } = this;
    const saved = new Map([...this.shelves].map(([plural, { objects }]) => [plural, [...objects]]));
    return () => {
      this.version = version;
      this.compact();
      for (const [plural, { objects }] of this.shelves) {
        objects.clear();
        for (const [key, object] of saved.get(plural) ?? []) objects.set(key, object);
      }
    };
  }

  async request({
    verb,
    resource,
    namespace,
    name = '',
    subresource,
    body,
    isPlainMerge,
    query,
    signal,
    beforeSend,
  }: ApiRequest): Promise<unknown> {
    signal?.throwIfAborted();
    beforeSend?.();
    if (verb === 'list') {
      const only = query?.fieldSelector?.replace('metadata.name=', '');
      const items = only ? [this.get(resource, { namespace, name: only }) ?? []].flat() : this.list(resource);
      return {
        items: items.filter((item) => isIn(namespace, item)),
        metadata: { resourceVersion: String(this.version) },
      };
    }
    if (verb === 'create') return this.create(resource, body as object);
    if (verb === 'update') return this.write(resource, body as MemoryObject, subresource);
    const current = this.existing(resource, { namespace, name });
    if (verb === 'delete') {
      const { preconditions = {} } = (body ?? {}) as {
        preconditions?: { uid?: string; resourceVersion?: string };
      };
      if (!isDeepStrictEqual({ ...current.metadata, ...preconditions }, current.metadata))
        throw new ApiError(`a precondition failed for ${resource.plural} "${name}"`, 409);
      return this.delete(resource, { namespace, name });
    }
    return verb === 'get'
      ? current
      : this.write(resource, strategicMerge(current, copy(body), isPlainMerge) as MemoryObject, subresource);
  }

  async watch(
    { resource, namespace, resourceVersion, signal }: WatchRequest,
    onEvent: (event: WatchEvent) => void,
  ): Promise<void> {
    if (Number(resourceVersion) < this.compactedAt) throw new ApiError('too old resource version', 410);
    const { history, watchers } = this.shelf(resource);
    const isNew = ({ object }: WatchEvent): boolean =>
      Number(object.metadata.resourceVersion) > Number(resourceVersion) && isIn(namespace, object);
    const deliver = (event: WatchEvent): void =>
      queueMicrotask(() => void (signal.aborted || !isNew(event) || onEvent(copy(event))));
    history.filter(isNew).forEach(deliver);
    watchers.add(deliver);
    await untilAborted(signal);
    watchers.delete(deliver);
  }

  private write(resource: Resource, object: MemoryObject, subresource: string | undefined): MemoryObject {
    if (resource.plural !== NODES.plural) return this.update(resource, object, subresource);
    const old = this.existing(resource, object.metadata) as StoredNode;
    const { uid = old.metadata.uid, resourceVersion = old.metadata.resourceVersion } = object.metadata;
    // The server finds a conflict before it validates.
    const isCurrent = uid === old.metadata.uid && resourceVersion === old.metadata.resourceVersion;
    return this.update(resource, isCurrent ? admitNode(object as StoredNode, old, subresource) : object);
  }

  private store(resource: Resource, given: MemoryObject, old: MemoryObject | undefined): MemoryObject {
    const key = keyOf(given.metadata);
    const object: MemoryObject = copy(
      resource.plural === SERVICES.plural
        ? admitService(key, given as StoredService, old as StoredService)
        : given,
    );
    const { metadata } = object;
    for (const field of ['finalizers', 'annotations', 'labels'] as const) {
      if (Object.keys(metadata[field] ?? {}).length === 0) delete metadata[field];
    }
    if (isDeepStrictEqual(object, old)) return object;
    const { objects, history, watchers } = this.shelf(resource);
    const resourceVersion = String(++this.version);
    const isRemoved = old && metadata.deletionTimestamp && !metadata.finalizers;
    // The real server reports a removal with the last stored state, and answers without a new version.
    const reported = copy(isRemoved ? old : object);
    reported.metadata.resourceVersion = resourceVersion;
    if (isRemoved) objects.delete(key);
    else objects.set(key, reported);
    const event: WatchEvent = { type: isRemoved ? 'DELETED' : old ? 'MODIFIED' : 'ADDED', object: reported };
    history.push(event);
    for (const watcher of watchers) watcher(event);
    return isRemoved ? object : copy(reported);
  }

  private existing(resource: Resource, place: Place): MemoryObject {
    const object = this.get(resource, place);
    if (!object) throw new ApiError(`${resource.plural} "${place.name}" not found`, 404);
    return object;
  }

  private shelf({ plural }: Resource): Shelf {
    const shelf = this.shelves.get(plural) ?? { objects: new Map(), history: [], watchers: new Set() };
    this.shelves.set(plural, shelf);
    return shelf;
  }

  private timestamp(): string {
    return timestamp(this.clock.date());
  }
}
