import { ENDPOINT_SLICES, SERVICES } from '../../../kube/api.js';
import type { Watch } from '../../../kube/informer.js';
import { SMALL_NODES } from '../../../kube/node-protobuf.js';
import type { Kernel } from '../../../kernel/kernel.js';
import type { CloudProvider } from '../../../contract/contract.js';
import { Backends } from '../nodes/backends.js';
import { NodeCache, type NodeChange } from '../nodes/node-cache.js';
import { NodeSummaries } from '../nodes/node-summaries.js';
import type { Settings } from '../../settings.js';
import { Ownership } from './ownership.js';
import { ServiceCache } from './service-cache.js';
import { SERVICE_NAME_LABEL, SliceCache } from './slice-cache.js';

interface CacheListener {
  serviceChanged(key: string): void;
  nodesChanged(change: NodeChange): void;
}

/** The controller's picture of the cluster, and the watches that keep it. */
export class Caches {
  readonly ownership: Ownership;
  readonly services: ServiceCache;
  readonly nodes: NodeCache;
  readonly backends: Backends;
  readonly summaries: NodeSummaries;
  readonly serviceWatch: Watch;
  readonly backendWatches: readonly Watch[];
  /** Until work begins, a Service that needs none is just forgotten. */
  private listener: CacheListener = {
    serviceChanged: (key) => this.services.prune(key),
    nodesChanged: () => undefined,
  };

  /** Something about this Service has changed. */
  readonly touch = (key: string): void => this.listener.serviceChanged(key);

  constructor(provider: CloudProvider, settings: Settings, kernel: Kernel) {
    const slices = new SliceCache(this.touch);
    this.ownership = new Ownership(settings);
    this.services = new ServiceCache(this.ownership, kernel.clock, this.touch);
    this.nodes = new NodeCache({
      predicates: settings.nodePredicates,
      annotations: provider.nodeAnnotations,
      log: kernel.log,
      onChange: (change) => {
        if (!change.isOnlyLabels || provider.nodeFilter) this.listener.nodesChanged(change);
      },
    });
    this.summaries = new NodeSummaries(this.nodes);
    this.backends = new Backends(provider, this.nodes, slices);
    const query = { labelSelector: SERVICE_NAME_LABEL };
    // Servers before 1.31 cannot select Services by type.
    this.serviceWatch = kernel.watch({ resource: SERVICES, cache: this.services });
    this.backendWatches = [
      kernel.watch({ ...SMALL_NODES, cache: this.nodes }),
      ...(provider.wantsEndpointSlices
        ? [kernel.watch({ resource: ENDPOINT_SLICES, cache: slices, query })]
        : []),
    ];
  }

  /** Tells the listener of every Service now, and of each change from now on. */
  subscribe(listener: CacheListener): void {
    this.listener = listener;
    for (const key of this.services.keys()) listener.serviceChanged(key);
  }
}
