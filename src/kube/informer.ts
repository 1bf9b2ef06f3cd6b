import { backoffMs } from '../util/backoff.js';
import { type Clock, sleep, whenAborted } from '../util/clock.js';
import { messageOf } from '../util/error-text.js';
import type { Log } from '../util/log.js';
import {
  ApiError,
  type ApiRequest,
  hasStatus,
  type KubeApi,
  type KubeObject,
  type Resource,
  type WatchEvent,
} from './api.js';

/** Where an informer puts what it learns. The informer itself keeps no objects. */
export interface Cache<Item extends KubeObject> {
  /** A list begins. It will reflect every write that has been answered by now. */
  willList?(): void;
  /** The UID may differ from that of the last object under this key. */
  put(key: string, item: Item): void;
  remove(key: string): void;
  /** A list has ended: whatever it did not name no longer exists. */
  retainOnly(keys: ReadonlySet<string>): void;
  /** Answers true if whoever waits for a list can do without it. */
  listFailed?(error: unknown): boolean;
}

export interface InformerOptions<Item extends KubeObject> {
  readonly api: KubeApi;
  readonly resource: Resource;
  readonly namespace?: string | undefined;
  readonly query?: Readonly<Record<string, string>>;
  readonly readProtobuf?: ApiRequest['readProtobuf'];
  readonly cache: Cache<Item>;
  readonly clock: Clock;
  readonly log: Log;
  readonly random: () => number;
  readonly onRestart?: (resource: string, reason: 'expired' | 'error' | 'restored') => void;
}

/** An informer, as the manager that runs it sees it. */
export type Watch = Pick<Informer<KubeObject>, 'run' | 'listOnce' | 'relist' | 'filled'>;

interface Page<Item> {
  readonly kind?: string;
  readonly items: readonly Item[] | null;
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
}

// Small pages bound memory, and how long parsing one keeps a Lease renewal waiting.
const PAGE_SIZE = '250';
const LIST_TIMEOUT_MS = 60_000;
const RETRY = { initialMs: 200, maxMs: 5000 };
const HEALTHY_WATCH_MS = 1000;
const REPEAT_LOG_MS = 60_000;

export function keyOf({ namespace, name }: { namespace?: string; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

/**
 * What an informer does next. `check` follows a watch that broke or brought nothing: after a restore of etcd, a
 * watch from a version that the server has yet to reach just stays silent.
 */
type Step = 'list' | 'watch' | 'check';

/** Keeps a cache equal to the server: lists, then watches from the list's version, and lists again if it must. */
export class Informer<Item extends KubeObject> {
  /** Resolves after the first whole list, or a failed one that the cache can do without. */
  readonly filled: Promise<void>;
  private step: Step = 'list';
  /** How far the cache has got. */
  private version = '';
  /** Ends the current step, or the wait after it. */
  private interruption = new AbortController();
  /** Told after the next whole list. */
  private readonly awaitingList: (() => void)[] = [];
  private lastLogged = { message: '', at: -Infinity };

  constructor(private readonly options: InformerOptions<Item>) {
    this.filled = this.relist();
  }

  /** Drops the watch. Resolves once the cache holds a list that began after this call. */
  relist(): Promise<void> {
    this.step = 'list';
    this.interruption.abort();
    return new Promise((resolve) => this.awaitingList.push(resolve));
  }

  /** Ends only when the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, random } = this.options;
    whenAborted(signal, () => this.interruption.abort());
    let failures = 0;
    while (!signal.aborted) {
      const round = (this.interruption = new AbortController()).signal;
      let watchedFrom = Infinity;
      let atLeastMs = 0;
      try {
        if (this.step === 'check') await this.checkVersion(round);
        if (this.step === 'list') await this.list(round);
        watchedFrom = clock.now();
        await this.watch(round);
      } catch (error) {
        if (!round.aborted) this.recover(error, watchedFrom !== Infinity);
        if (error instanceof ApiError) atLeastMs = error.details.retryAfterMs ?? 0;
      }
      // A watch that ends at once counts as a failure even without an error, or this loop could spin.
      failures = clock.now() - watchedFrom >= HEALTHY_WATCH_MS ? 0 : failures + 1;
      const waitMs = Math.max(failures > 0 ? backoffMs(RETRY, failures, random) : 0, atLeastMs);
      if (waitMs > 0) await sleep(clock, waitMs, round);
    }
  }

  /** Fills the cache without following it. Throws what goes wrong. */
  async listOnce(signal: AbortSignal): Promise<void> {
    await this.list(signal).catch((error: unknown) => {
      if (!this.options.cache.listFailed?.(error)) throw error;
    });
  }

  private tellListed(): void {
    for (const resolve of this.awaitingList.splice(0)) resolve();
  }

  private async checkVersion(signal: AbortSignal): Promise<void> {
    const { api, resource, namespace, readProtobuf } = this.options;
    const query = { limit: '1' };
    const page = await api.request({ verb: 'list', resource, namespace, query, readProtobuf, signal });
    if (this.isBehindCache((page as Page<Item>).metadata.resourceVersion)) this.step = 'list';
  }

  // The API server's versions are etcd revisions, so those of one resource compare as numbers.
  private isBehindCache(serverVersion: string): boolean {
    return Number(serverVersion) < Number(this.version);
  }

  private async list(signal: AbortSignal): Promise<void> {
    const { api, resource, namespace, query, cache, log, onRestart } = this.options;
    const keys = new Set<string>();
    let page: Page<Item> | undefined;
    cache.willList?.();
    do {
      const next = page?.metadata.continue;
      page = (await api.request({
        verb: 'list',
        resource,
        namespace,
        query: { ...query, limit: PAGE_SIZE, ...(next && { continue: next }) },
        readProtobuf: this.options.readProtobuf,
        timeoutMs: LIST_TIMEOUT_MS,
        signal,
      })) as Page<Item>;
      signal.throwIfAborted();
      // A watch names the kind of each object, but a list of built-in ones does not.
      const kind = page.kind?.replace(/List$/, '');
      for (const item of page.items ?? []) {
        if (kind) item.kind ??= kind;
        const key = keyOf(item.metadata);
        keys.add(key);
        cache.put(key, item);
      }
    } while (page.metadata.continue);
    // An empty cache deletes balancers, so only an answer that is surely a list may empty it.
    if (!page.metadata.resourceVersion || page.items === undefined) {
      throw new Error(`the answer to a list of ${resource.plural} is not a list`);
    }
    if (this.isBehindCache(page.metadata.resourceVersion)) {
      onRestart?.(resource.plural, 'restored');
      log.warn(
        { had: this.version, found: page.metadata.resourceVersion },
        `The API server's ${resource.plural} went back in time, as after a restore of etcd; listed them again`,
      );
    }
    this.version = page.metadata.resourceVersion;
    this.step = 'watch';
    cache.retainOnly(keys);
    this.tellListed();
  }

  private async watch(signal: AbortSignal): Promise<void> {
    const { api, resource, namespace, query, cache } = this.options;
    if (signal.aborted) return;
    this.step = 'check';
    await api.watch(
      { resource, namespace, query, resourceVersion: this.version, signal },
      ({ type, object }: WatchEvent) => {
        if (signal.aborted) return;
        if (type === 'DELETED') cache.remove(keyOf(object.metadata));
        else if (type !== 'BOOKMARK') cache.put(keyOf(object.metadata), object as Item);
        this.version = object.metadata.resourceVersion;
        this.step = 'watch';
      },
    );
  }

  private recover(error: unknown, wasWatching: boolean): void {
    const { resource, cache, log, clock, onRestart } = this.options;
    const isExpired = hasStatus(error, 410);
    // A server that was away may have been restored, and its versions may since have passed ours again.
    const wasAway = !wasWatching && !hasStatus(error, 429);
    // Without the right to watch, lists at least keep the cache close.
    if (wasAway || isExpired || hasStatus(error, 403, 404, 500, 504)) this.step = 'list';
    else if (wasWatching) this.step = 'check';
    if (!wasWatching && this.step === 'list' && cache.listFailed?.(error)) this.tellListed();
    onRestart?.(resource.plural, isExpired ? 'expired' : 'error');
    const message = messageOf(error);
    const isNews = message !== this.lastLogged.message || clock.now() - this.lastLogged.at > REPEAT_LOG_MS;
    if (isExpired || !isNews) return log.debug({ err: error }, `Restarting the watch of ${resource.plural}`);
    this.lastLogged = { message, at: clock.now() };
    const level = hasStatus(error, 401, 403, 404) ? 'error' : 'warn';
    log[level]({ err: error }, `Cannot follow ${resource.plural}; will keep trying`);
  }
}
