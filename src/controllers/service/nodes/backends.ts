import { keyOf } from '../../../kube/informer.js';
import type { CloudProvider } from '../../../contract/contract.js';
import type { SliceCache } from '../cache/slice-cache.js';
import { type StoredService, type StoredSlice, toService } from '../cache/stored.js';
import type { NodeCache } from './node-cache.js';
import { areSameBackends, type NodeChoice, type NodeFilter } from './node-snapshot.js';

/** The backends that one call was given. */
export interface Selection extends NodeChoice {
  readonly filter: NodeFilter | undefined;
  /** The version up to which the nodes are known to need no sync. */
  readonly checkedVersion: number;
  readonly slices: readonly StoredSlice[] | undefined;
}

export const isSameSelection = (first: Selection, second: Selection): boolean =>
  first.slices === second.slices && areSameBackends(first.nodes, second.nodes);

/** Chooses each Service's nodes and EndpointSlices, and tells when a choice is out of date. */
export class Backends {
  /** Node changes after this version are still waiting for their settle window to close. */
  private settledVersion = 0;

  constructor(
    private readonly provider: CloudProvider,
    private readonly nodes: NodeCache,
    private readonly slices: SliceCache,
  ) {}

  markNodesSettled(): void {
    this.settledVersion = this.nodes.version;
  }

  /** No node change counts until the next window closes. */
  markNodesUnsettled(): void {
    this.settledVersion = 0;
  }

  /** Throws what the provider's hooks throw, unless there is an earlier selection whose rules can stand in. */
  select(service: StoredService, fallback?: Selection): Selection {
    const key = keyOf(service.metadata);
    try {
      const filter = this.provider.nodeFilter?.(toService(service));
      const wants = this.provider.wantsEndpointSlices?.(toService(service));
      return this.selectBy(key, filter, wants === 'optional' ? this.slices.isFilled : Boolean(wants));
    } catch (error) {
      if (!fallback) throw error;
      return this.selectBy(key, fallback.filter, fallback.slices !== undefined);
    }
  }

  usesNodes(service: StoredService): boolean {
    try {
      return this.provider.wantsEndpointSlices?.(toService(service)) !== true;
    } catch {
      return true;
    }
  }

  /** Every node, without asking the provider. */
  selectAll(): Selection {
    return this.selectBy('', undefined, false);
  }

  /** Gives the selection, marked as checked up to now, or undefined if it calls for a sync. */
  check(key: string, sent: Selection): Selection | undefined {
    if (sent.slices && !this.slices.isCurrent(key, sent.slices)) return undefined;
    if (sent.checkedVersion >= this.settledVersion) return sent;
    const snapshot = this.nodes.snapshot();
    try {
      const choice = snapshot.choose(sent.filter);
      if (!snapshot.fits(sent, choice)) return undefined;
      return { ...sent, keepsLeaving: choice.keepsLeaving, checkedVersion: snapshot.version };
    } catch {
      // The sync will meet the same error in the provider's filter, and report it.
      return undefined;
    }
  }

  private selectBy(key: string, filter: NodeFilter | undefined, wantsSlices: boolean): Selection {
    // An empty list would take every pod out of the load balancer.
    if (wantsSlices && !this.slices.isFilled)
      throw new Error('pod targets need the right to list and watch endpointslices.discovery.k8s.io');
    const snapshot = this.nodes.snapshot();
    const { nodes, keepsLeaving } = snapshot.choose(filter);
    return {
      nodes,
      keepsLeaving,
      slices: wantsSlices ? this.slices.of(key) : undefined,
      filter,
      checkedVersion: snapshot.version,
    };
  }
}
