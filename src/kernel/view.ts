import type { KubeObject } from '../kube/api.js';
import { type Cache, keyOf } from '../kube/informer.js';

/** One of `old` and `entry` is undefined when an object comes or goes. A namesake is a going and then a coming. */
export interface Change<Entry> {
  readonly key: string;
  readonly old: Entry | undefined;
  readonly entry: Entry | undefined;
  /** False if a list showed it. An object that a list lacks may have been lost in a restore, and not deleted. */
  readonly isWatched: boolean;
}

interface Slot<Entry> {
  readonly entry: Entry;
  readonly uid: string;
  /** The API server's versions are etcd revisions, so those of one resource compare as numbers. */
  readonly version: number;
  /** Set if an answer to a request showed this version before the watch did. It counts until the next list. */
  readonly aheadOfList: number | undefined;
}

/** What a controller keeps of each object of a watch. */
export class View<Item extends KubeObject, Entry> implements Cache<Item> {
  private readonly slots = new Map<string, Slot<Entry>>();
  private readonly listeners: ((change: Change<Entry>) => void)[] = [];
  private lists = 0;
  private isListing = false;

  constructor(private readonly toEntry: (item: Item, old: Entry | undefined) => Entry) {}

  get size(): number {
    return this.slots.size;
  }

  get(key: string): Entry | undefined {
    return this.slots.get(key)?.entry;
  }

  all(): Entry[] {
    return Array.from(this.slots.values(), ({ entry }) => entry);
  }

  /** Tells the listener of every object now, and of each change from now on. */
  follow(listener: (change: Change<Entry>) => void): void {
    this.listeners.push(listener);
    for (const [key, { entry }] of this.slots) listener({ key, old: undefined, entry, isWatched: false });
  }

  /** Shows the answer to a read or a write at once, so that nothing is done twice while the watch lags. */
  async learnFrom<Answer extends Item | undefined>(request: Promise<Answer>): Promise<Answer> {
    const { lists } = this;
    const item = await request;
    if (!item || lists !== this.lists) return item;
    const key = keyOf(item.metadata);
    const slot = this.slots.get(key);
    if (slot?.uid === item.metadata.uid && slot.version < Number(item.metadata.resourceVersion))
      this.store(key, item, lists);
    return item;
  }

  willList(): void {
    this.lists++;
    this.isListing = true;
  }

  put(key: string, item: Item): void {
    const slot = this.slots.get(key);
    if (slot?.uid !== item.metadata.uid) this.remove(key);
    else if (slot.aheadOfList === this.lists && Number(item.metadata.resourceVersion) <= slot.version) return;
    this.store(key, item, undefined);
  }

  remove(key: string): void {
    const old = this.get(key);
    if (this.slots.delete(key)) this.tell(key, old, undefined);
  }

  retainOnly(keys: ReadonlySet<string>): void {
    for (const key of this.slots.keys()) if (!keys.has(key)) this.remove(key);
    this.isListing = false;
  }

  private store(key: string, item: Item, aheadOfList: number | undefined): void {
    const { uid, resourceVersion } = item.metadata;
    const old = this.get(key);
    const entry = this.toEntry(item, old);
    this.slots.set(key, { entry, uid, version: Number(resourceVersion), aheadOfList });
    this.tell(key, old, entry);
  }

  private tell(key: string, old: Entry | undefined, entry: Entry | undefined): void {
    const change = { key, old, entry, isWatched: !this.isListing };
    for (const listener of this.listeners) listener(change);
  }
}

/** Finds the keys that were filed under a term. */
export class Index {
  private readonly keysByTerm = new Map<string, readonly string[]>();
  private readonly termsByKey = new Map<string, readonly string[]>();

  /** Replaces the key's terms. */
  set(key: string, terms: readonly string[]): void {
    for (const term of this.termsByKey.get(key) ?? []) {
      const others = this.find(term).filter((other) => other !== key);
      if (others.length > 0) this.keysByTerm.set(term, others);
      else this.keysByTerm.delete(term);
    }
    for (const term of new Set(terms)) this.keysByTerm.set(term, this.find(term).concat(key));
    if (terms.length > 0) this.termsByKey.set(key, terms);
    else this.termsByKey.delete(key);
  }

  clear(): void {
    this.keysByTerm.clear();
    this.termsByKey.clear();
  }

  find(term: string): readonly string[] {
    return this.keysByTerm.get(term) ?? [];
  }
}
