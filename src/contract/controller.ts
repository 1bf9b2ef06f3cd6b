import type {
  V1CertificateSigningRequest,
  V1ConfigMap,
  V1EndpointSlice,
  V1Ingress,
  V1Namespace,
  V1Node,
  V1ObjectMeta,
  V1PersistentVolume,
  V1Pod,
  V1Secret,
} from '@kubernetes/client-node';
import type { Context, Service } from './contract.js';

/** It is frozen, because all calls share it. */
export interface ClusterObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: V1ObjectMeta & { name: string; uid: string };
}

interface BuiltInObjects {
  certificatesigningrequests: V1CertificateSigningRequest;
  configmaps: V1ConfigMap;
  endpointslices: V1EndpointSlice;
  ingresses: V1Ingress;
  namespaces: V1Namespace;
  nodes: V1Node;
  persistentvolumes: V1PersistentVolume;
  pods: V1Pod;
  secrets: V1Secret;
  services: Service;
}

type ObjectOf<Resource> = ClusterObject &
  (Resource extends keyof BuiltInObjects ? BuiltInObjects[Resource] : Readonly<Record<string, unknown>>);

interface Collection<Resource> {
  /** Such as `v1` or `example.com/v1`. */
  readonly apiVersion: string;
  /** The plural, as in a role. */
  readonly resource: Resource;
  /** Default: all namespaces, or none. */
  readonly namespace?: string;
}

export interface WatchDefinition<Resource = string> extends Collection<Resource> {
  /**
   * What to reconcile when this object comes, changes or goes. Default: its `namespace/name`, or its name alone.
   * A function without a parameter names keys that are reconciled even if there is no object.
   */
  keys?(object: ObjectOf<Resource>): readonly string[];
}

/** The resource of each watch, by the watch's name. */
type Resources = Record<string, string>;

export interface PreviewRequest<Watched extends Resources = Resources> extends Context {
  readonly key: string;
  readonly caches: {
    readonly [Name in keyof Watched]: {
      list(): ObjectOf<Watched[Name]>[];
      /** By `namespace/name`, or by the name alone. */
      get(key: string): ObjectOf<Watched[Name]> | undefined;
    };
  };
  /** Reads one object afresh, without a watch. Undefined if there is none. */
  readonly read: <Resource extends string>(
    object: Collection<Resource> & { readonly name: string },
  ) => Promise<ObjectOf<Resource> | undefined>;
}

/** Each takes an object from `caches` or `read`. It is sent only under the Lease, and never reaches a namesake. */
export interface ObjectWrites {
  /** Merges these fields into the status. Null removes a field, and a list is replaced whole. */
  status(object: ClusterObject, status: object): Promise<void>;
  /** Null removes one. */
  annotations(object: ClusterObject, annotations: Readonly<Record<string, string | null>>): Promise<void>;
  /** Null removes one. */
  labels(object: ClusterObject, labels: Readonly<Record<string, string | null>>): Promise<void>;
  addFinalizer(object: ClusterObject, finalizer: string): Promise<void>;
  removeFinalizer(object: ClusterObject, finalizer: string): Promise<void>;
}

export interface ReconcileRequest<Watched extends Resources = Resources> extends PreviewRequest<Watched> {
  /** An object of this key was seen to be deleted. One that is merely absent may have been lost in a restore. */
  readonly sawDeletion: boolean;
  readonly write: ObjectWrites;
  /** Records an Event on an object from `caches` or `read`. Never blocks. */
  readonly events: {
    normal(object: ClusterObject, reason: string, message: string): void;
    warning(object: ClusterObject, reason: string, message: string): void;
  };
}

export interface ControllerDefinition<Watched extends Resources = Resources> {
  /** With no watch, the one key is the controller's name. */
  readonly watches: { readonly [Name in keyof Watched]: WatchDefinition<Watched[Name]> };
  /**
   * Brings the cloud in line with the caches for one key. Idempotent. It runs only on the leader, with full caches,
   * and never twice at once for a key. A throw is retried with backoff, and a RetryAfterError is obeyed.
   */
  reconcile(request: ReconcileRequest<Watched>): Promise<void> | void;
  /** What `reconcile` would change, a line each, for --dry-run. Changes nothing. */
  preview?(request: PreviewRequest<Watched>): Promise<readonly string[]> | readonly string[];
  /** Keys at a time. Default 4. */
  readonly concurrency?: number;
  /** How often every key is reconciled again, to mend drift. Default: never. */
  readonly periodMs?: number;
  /** It runs only if --controllers names it. */
  readonly offByDefault?: boolean;
}

/** A controller for `Cloud.controllers`. This call gives its caches their types. */
export function defineController<const Watched extends Resources>(
  definition: ControllerDefinition<Watched>,
): ControllerDefinition {
  return definition;
}
