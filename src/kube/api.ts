import type { Message } from './protobuf.js';

export interface Resource {
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  readonly plural: string;
}

export interface ApiRequest {
  /** The body of a delete is `{ preconditions: { uid } }`. */
  readonly verb: 'get' | 'list' | 'create' | 'update' | 'patch' | 'delete';
  readonly resource: Resource;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly body?: unknown;
  /** A patch is a strategic merge patch without this. Custom resources know only the plain kind. */
  readonly isPlainMerge?: boolean;
  /** Offers the server protobuf, and reads such an answer into the shape that JSON would have. */
  readonly readProtobuf?: (message: Message) => unknown;
  readonly signal?: AbortSignal;
  /** For one attempt, from sending to the last byte. */
  readonly timeoutMs?: number;
  /** Passes the client's rate limit and never waits behind another request. For Lease renewals. */
  readonly urgent?: boolean;
  /** Runs after any waiting, just before each attempt is sent. What it throws fails the request. */
  readonly beforeSend?: () => void;
}

export interface WatchRequest {
  readonly resource: Resource;
  readonly namespace?: string;
  readonly query?: Readonly<Record<string, string>>;
  readonly resourceVersion: string;
  readonly signal: AbortSignal;
}

/** An object as JSON gives it: timestamps are strings. */
export interface KubeObject {
  kind?: string;
  metadata: { name: string; namespace?: string; uid: string; resourceVersion: string };
}

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

/** The API server, real or in memory. */
export interface KubeApi {
  /** Gives the parsed response. A refusal rejects with ApiError; any other error leaves the outcome unknown. */
  request(request: ApiRequest): Promise<unknown>;
  /**
   * One watch. Resolves when the server ends it or the signal aborts. Rejects when it is refused, breaks,
   * goes silent or carries an error, which becomes an ApiError.
   */
  watch(request: WatchRequest, onEvent: (event: WatchEvent) => void): Promise<void>;
}

export class ApiError extends Error {
  override readonly name = 'ApiError';

  constructor(
    message: string,
    readonly status: number,
    /** `fields` are those that a 422 blames. */
    readonly details: { readonly fields?: readonly string[]; readonly retryAfterMs?: number } = {},
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Gives undefined if the request is refused with one of these statuses. */
export function unlessRefused<Answer>(
  request: Promise<Answer>,
  ...statuses: number[]
): Promise<Answer | undefined> {
  return request.catch((error: unknown) => {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  });
}

/**
 * One object as it is now, or undefined if there is none. It is read as a list of one: a role may lack `get`, no
 * webhook sees a list, and an empty list proves more than a 404, which a proxy may give.
 */
export async function listOne<Item extends KubeObject>(
  api: Pick<KubeApi, 'request'>,
  resource: Resource,
  { namespace, name }: { readonly namespace?: string; readonly name: string },
): Promise<Item | undefined> {
  const query = { fieldSelector: `metadata.name=${name}` };
  const { items } = (await api.request({ verb: 'list', resource, namespace, query })) as {
    items?: Item[] | null;
  };
  if (items === undefined) throw new Error(`the answer to a list of ${resource.plural} is not a list`);
  return items?.find(({ metadata }) => metadata.name === name);
}

export const SERVICES: Resource = { group: '', version: 'v1', plural: 'services' };
export const NODES: Resource = { group: '', version: 'v1', plural: 'nodes' };
export const EVENTS: Resource = { group: '', version: 'v1', plural: 'events' };
export const ENDPOINT_SLICES: Resource = {
  group: 'discovery.k8s.io',
  version: 'v1',
  plural: 'endpointslices',
};
