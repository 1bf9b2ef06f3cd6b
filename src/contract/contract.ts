import type {
  V1EndpointSlice,
  V1LoadBalancerStatus,
  V1ObjectMeta,
  V1Service,
  V1ServiceSpec,
} from '@kubernetes/client-node';

/**
 * What the controller asks of a cloud. It never makes two calls for one Service name at once;
 * calls for different Services do run side by side.
 */
export interface CloudProvider {
  readonly name: string;
  /** Create or correct the load balancer. Idempotent. Each ingress IP may carry ipMode 'VIP' or 'Proxy'. */
  ensureLoadBalancer(request: LoadBalancerRequest): Promise<V1LoadBalancerStatus>;
  /**
   * Remove all that ensure may have made, even if it failed half way or never ran. Idempotent.
   * The Service may have another type or invalid annotations by now, so find things by its UID.
   */
  ensureLoadBalancerDeleted(request: ServiceRequest): Promise<void>;
  /**
   * Called when only the backends have changed. It sets the backends of whatever exists, and creates nothing.
   * Without this method, ensure is called.
   */
  updateLoadBalancer?(request: LoadBalancerRequest): Promise<void>;
  /**
   * The backends of a Service that has an address follow the nodes even while ensure fails, waits or refuses it.
   * After a refusal, that call is given the last Service that ensure accepted, if this process knows one.
   * `true` asks for the Service as it is instead. `false` turns these calls off.
   */
  readonly updatesDuringFailure?: boolean;
  /** Services that share a key are never called at once. A Service also holds the keys of its last successful call. */
  lockKeys?(service: Service): readonly string[];
  /** The Node annotations that the provider reads. They appear in `node.annotations`, and an edit of one starts a sync. */
  readonly nodeAnnotations?: readonly string[];
  /** What the provider honours. A Service that asks for anything else is Invalid, and the field is named. Default none. */
  readonly serviceFeatures?: readonly ServiceFeature[];
  /**
   * On the leader, after the caches are filled and before any other call. A RetryAfterError is waited out.
   * Any other error ends the run.
   */
  initialize?(context: ProviderContext): Promise<void>;
  /** After the last call has settled. Called only if this replica started work. */
  close?(): Promise<void>;
  /**
   * Narrows the nodes of one Service. A label edit syncs only the Services whose set it changes.
   * The answer must depend on the Service and the node alone.
   */
  nodeFilter?(service: Service): ((node: LoadBalancerNode) => boolean) | undefined;
  /**
   * For pod targets. A provider without this method causes no EndpointSlice watch and needs no right to one.
   * Where that right is missing, `true` fails the sync, and `optional` gives it no slices.
   */
  wantsEndpointSlices?(service: Service): boolean | 'optional';
  /**
   * What ensure would change, a line each, for --dry-run. Changes nothing.
   * A dry run calls neither initialize nor close.
   */
  planLoadBalancer?(request: LoadBalancerRequest): Promise<readonly string[]>;
}

export type ServiceFeature =
  | 'sourceRanges'
  | 'loadBalancerIP'
  | 'localTrafficPolicy'
  | 'clientIPAffinity'
  | 'udp'
  | 'sctp'
  | 'mixedProtocols'
  | 'ipv6';

/** A Service as the API server stores it. Each call gets a copy of its own. */
export type Service = V1Service & {
  metadata: V1ObjectMeta & { namespace: string; name: string; uid: string };
  spec: V1ServiceSpec;
};

export interface LoadBalancerNode {
  readonly name: string;
  /** Empty until the node has been given one. */
  readonly providerID: string;
  readonly labels: Readonly<Record<string, string>>;
  /** Those that the provider's `nodeAnnotations` names. */
  readonly annotations: Readonly<Record<string, string>>;
  readonly addresses: readonly { readonly type: string; readonly address: string }[];
}

interface LogMethod {
  (fields: object, message?: string): void;
  (message: string): void;
}

/** The part of a pino logger that is used. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  child(bindings: Record<string, unknown>): Logger;
}

export interface Context {
  readonly clusterName: string;
  /**
   * In a call, it aborts at the deadline or when the controller must stop. In initialize, it aborts when the
   * controller stops.
   */
  readonly signal: AbortSignal;
  readonly log: Logger;
}

export interface ProviderContext extends Context {
  /** The Services that this controller serves or has yet to clean up after, as it last saw them. */
  services(): readonly Service[];
  /** The nodes that load balancers may use, as they are now. A deletion is given none. */
  nodes(): readonly LoadBalancerNode[];
  /** Reads any Service afresh, also one of another class. Undefined proves that there is none; an error proves nothing. */
  lookUp(service: { readonly namespace: string; readonly name: string }): Promise<Service | undefined>;
  /** Asks for another ensure of one Service, or of all. A backoff or retry-after is waited out first. */
  resync(service?: Service): void;
}

export interface ServiceRequest extends Context {
  readonly service: Service;
  /** Records an Event on the Service. Never blocks or throws. */
  readonly events: {
    normal(reason: string, message: string): void;
    /** In an ensure or an update, it also sets the condition LoadBalancerDegraded until the next such call. */
    warning(reason: string, message: string): void;
  };
  /**
   * Sets annotations on the Service, or removes those given as null. Stored at once; causes no new sync.
   * In a delete, use it to drop a stored ID, because the Service may live on.
   */
  annotate(patch: Record<string, string | null>): Promise<void>;
}

export interface LoadBalancerRequest extends ServiceRequest {
  /** Sorted by name, frozen, and shared between calls: the same array means the same nodes. */
  readonly nodes: readonly LoadBalancerNode[];
  /** Sorted by name. Undefined unless wantsEndpointSlices returned true for this Service. */
  readonly endpointSlices: readonly V1EndpointSlice[] | undefined;
}
