import type { KubeObject } from '../kube/api.js';
import { type Cache, Informer, type InformerOptions, type Watch } from '../kube/informer.js';

export type Subscription<Item extends KubeObject> = Pick<
  InformerOptions<Item>,
  'resource' | 'namespace' | 'query' | 'readProtobuf' | 'cache'
>;

type Connection = Omit<InformerOptions<KubeObject>, keyof Subscription<KubeObject>>;

interface Shared {
  readonly subscriptions: Subscription<KubeObject>[];
  readonly informer: Watch;
}

/** One informer for each collection, however many controllers follow it. Each keeps the small view that it needs. */
export class Watches {
  private readonly shared = new Map<string, Shared>();

  constructor(private readonly connection: Connection) {}

  /** Call it before the manager runs. All subscribers get the same objects. */
  subscribe<Item extends KubeObject>(subscription: Subscription<Item>): Watch {
    const { resource, namespace, query } = subscription;
    const key = JSON.stringify([resource.group, resource.version, resource.plural, namespace, query]);
    const shared = this.shared.get(key) ?? this.share(subscription);
    this.shared.set(key, shared);
    shared.subscriptions.push(subscription);
    return shared.informer;
  }

  private share({ resource, namespace, query }: Subscription<KubeObject>): Shared {
    const subscriptions: Subscription<KubeObject>[] = [];
    const cache: Cache<KubeObject> = {
      willList: () => subscriptions.forEach(({ cache }) => cache.willList?.()),
      put: (key, item) => subscriptions.forEach(({ cache }) => cache.put(key, item)),
      remove: (key) => subscriptions.forEach(({ cache }) => cache.remove(key)),
      retainOnly: (keys) => subscriptions.forEach(({ cache }) => cache.retainOnly(keys)),
      listFailed: (error) => subscriptions.map(({ cache }) => cache.listFailed?.(error)).every(Boolean),
    };
    const informer = new Informer({
      ...this.connection,
      resource,
      namespace,
      query,
      cache,
      // A protobuf reader gives only some fields, so it serves only if nobody wants whole objects.
      get readProtobuf() {
        const readers = subscriptions.map(({ readProtobuf }) => readProtobuf);
        return readers.includes(undefined) ? undefined : readers[0];
      },
    });
    return { subscriptions, informer };
  }
}
