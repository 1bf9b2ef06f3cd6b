import type { CloudProvider, Context } from './contract.js';
import type { ControllerDefinition } from './controller.js';

/** All that a manager asks of one cloud. Each part has one role, and each may be left out. */
export interface Cloud {
  readonly loadBalancers?: CloudProvider;
  readonly inventory?: Inventory;
  readonly instances?: Instances;
  readonly routes?: Routes;
  /** Controllers of your own, from `defineController`, by the name that --controllers and a migration file use. */
  readonly controllers?: Readonly<Record<string, ControllerDefinition>>;
  /** Called after every controller has stopped. `loadBalancers` keeps its own initialize and close. */
  close?(): Promise<void>;
}

/** Lets the manager find load balancers whose Service no longer exists. */
export interface Inventory {
  /**
   * Every load balancer that this cloud holds for this cluster. `serviceUID` may lack its last character, as it
   * does when it is read back from defaultLoadBalancerName.
   */
  list(context: Context): Promise<readonly { id: string; serviceUID: string }[]>;
  /** Called only under the orphan policy `delete`. Idempotent. */
  ensureDeleted?(request: OrphanDeletionRequest): Promise<void>;
}

export type OrphanDeletionRequest = Context & { loadBalancer: { id: string; serviceUID: string } };

export interface CloudNode {
  readonly name: string;
  readonly uid: string;
  /** Empty until the Node has been given one. */
  readonly providerID: string;
  readonly labels: Readonly<Record<string, string>>;
  /** Only those that `instances.nodeAnnotations` names. */
  readonly annotations: Readonly<Record<string, string>>;
  readonly addresses: readonly { readonly type: string; readonly address: string }[];
}

/** The machines behind the Nodes. */
export interface Instances {
  /**
   * Answers by Node name. A missing entry, an Error or a throw means "unknown", never "gone".
   * Find a Node that has a providerID by that alone, and give the same providerID back.
   * With `fresh`, the Node may be deleted or get its providerID: answer from the cloud, not from a cache.
   */
  describe(request: DescribeRequest): Promise<ReadonlyMap<string, Instance | Error>>;
  /** The most Nodes in one call. Default 100. */
  readonly batchSize?: number;
  /** Whether providerIDs that differ only in letter case name one machine. Default false. */
  readonly ignoresCase?: boolean;
  /** The Node annotations that the cloud reads. */
  readonly nodeAnnotations?: readonly string[];
}

export type DescribeRequest = Context & { nodes: readonly CloudNode[]; fresh: boolean };

export type Instance =
  | {
      state: 'running' | 'stopped';
      providerID: string;
      addresses: readonly { readonly type: string; readonly address: string }[];
      instanceType?: string;
      zone?: string;
      region?: string;
      labels?: Record<string, string>;
    }
  /**
   * The cloud has a record that the machine was destroyed. For a Node without a providerID this counts as
   * not-found, because the record may be of an earlier machine of that name.
   */
  | { state: 'terminated' }
  /** It is gone, or not visible yet, or the account or the region is wrong. */
  | { state: 'not-found' }
  /** It is not this cloud's machine. The Node and its routes are left alone. */
  | { state: 'unmanaged' };

/** The routes that carry each Node's pod ranges to it. */
export interface Routes {
  /** Leave out the routes that are known to be someone else's. */
  list(context: Context): Promise<readonly Route[]>;
  /** Create the route, or point `existing` at this Node. Idempotent. */
  ensure(request: RouteRequest): Promise<void>;
  /** Idempotent. */
  ensureDeleted(request: RouteDeletionRequest): Promise<void>;
  /** The most calls at a time. */
  readonly concurrency?: number;
}

export type RouteRequest = Context & { cidr: string; node: CloudNode; existing?: Route };

export type RouteDeletionRequest = Context & { route: Route };

/**
 * The first of providerID, nodeName and address that is given names the target. A route with none of them
 * is left alone, unless it is a blackhole.
 */
export interface Route {
  cidr: string;
  id?: string;
  providerID?: string;
  nodeName?: string;
  address?: string;
  blackhole?: boolean;
}
