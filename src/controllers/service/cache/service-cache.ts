import type { Cache } from '../../../kube/informer.js';
import type { Clock } from '../../../util/clock.js';
import { Progress } from '../sync/progress.js';
import { concernsUs, type Facts, needsCleanup, type Tracked } from '../tracked.js';
import { intentOf, isSameIntent } from './intent.js';
import {
  CONDITIONS_CLAIM,
  hasClaimRecord,
  hasFinalizer,
  type Ownership,
  SHARED_FINALIZER,
} from './ownership.js';
import { ingressOf, type StoredService, versionOf, withoutManagedFields } from './stored.js';

/** Hears when a Service is lost, as in a restore of etcd, so that its load balancer stays; and when it is there. */
type OrphanListener = (service: StoredService, isOrphaned: boolean) => void;

interface Entry extends Tracked {
  facts: Facts;
}

interface Slot {
  /** Oldest first. All but the last are gone, and wait for their load balancers to be deleted. */
  readonly namesakes: Entry[];
  /** The version that the watch last gave. */
  watched: number;
  /** The version of a write of ours that the watch has yet to reach. */
  written: number | undefined;
}

/** The Services that concern this controller. It keeps nothing of the others. */
export class ServiceCache implements Cache<StoredService> {
  private readonly slots = new Map<string, Slot>();
  /** UIDs, by key, whose shared finalizer another class's controller put there. */
  private readonly foreign = new Map<string, string>();
  private isLeading = false;
  private onOrphan: OrphanListener = () => undefined;

  constructor(
    private readonly ownership: Ownership,
    private readonly clock: Clock,
    private readonly onChange: (key: string) => void,
  ) {}

  /**
   * A standby cannot tell the leader's clean-up from a stripped finalizer, so it goes by what is on the
   * object now. Only the leader remembers more.
   */
  beginLeading(onOrphan: OrphanListener): void {
    this.onOrphan = onOrphan;
    this.isLeading = true;
  }

  get size(): number {
    return this.slots.size;
  }

  keys(): Iterable<string> {
    return this.slots.keys();
  }

  all(): Tracked[] {
    return [...this.slots.values()].flatMap((slot) => slot.namesakes);
  }

  /** Under a reused name, the old load balancer goes first. */
  oldest(key: string): Tracked | undefined {
    return this.slots.get(key)?.namesakes[0];
  }

  newest(key: string): Tracked | undefined {
    return this.slots.get(key)?.namesakes.at(-1);
  }

  willList(): void {
    for (const slot of this.slots.values()) slot.written = undefined;
  }

  put(key: string, service: StoredService): void {
    this.noteForeignFinalizer(key, service);
    const slot = this.slots.get(key);
    const known = slot?.namesakes.at(-1);
    const isOurs =
      this.ownership.finalizerFor(service) !== undefined || this.claimsOn(key, service).length > 0;
    if (slot && known?.facts.service.metadata.uid === service.metadata.uid) {
      slot.watched = versionOf(service);
      if (slot.written !== undefined && slot.watched < slot.written) return;
      slot.written = undefined;
      // A restore has taken it back to before it asked for a load balancer.
      if (!isOurs && slot.watched < versionOf(known.facts.service)) return this.markGone(key, 'missing');
      known.facts = this.factsOf(key, service, known.facts);
    } else {
      this.markGone(key, 'missing');
      if (!isOurs) return;
      const earlier = this.slots.get(key)?.namesakes ?? [];
      // A restore of etcd can bring an earlier UID back. Its load balancer is then wanted again.
      const returned = earlier.find(({ facts }) => facts.service.metadata.uid === service.metadata.uid);
      const facts = this.factsOf(key, service, returned?.facts);
      const entry = Object.assign(returned ?? { key, progress: new Progress() }, { facts });
      const namesakes = [...earlier.filter((other) => other !== returned), entry];
      this.slots.set(key, { namesakes, watched: versionOf(service), written: undefined });
    }
    if (isOurs) this.onOrphan(service, false);
    this.onChange(key);
  }

  remove(key: string): void {
    this.foreign.delete(key);
    this.markGone(key, 'deleted');
  }

  retainOnly(keys: ReadonlySet<string>): void {
    for (const key of this.foreign.keys()) if (!keys.has(key)) this.foreign.delete(key);
    for (const key of this.slots.keys()) if (!keys.has(key)) this.markGone(key, 'missing');
  }

  /** Takes the answer to a request of ours, which is usually ahead of the watch. */
  overlay(tracked: Tracked, service: StoredService): void {
    const slot = this.slots.get(tracked.key);
    const version = versionOf(service);
    const { facts } = tracked;
    if (!slot || facts.isGone || version < versionOf(facts.service)) return;
    if (version > slot.watched) slot.written = version;
    (tracked as Entry).facts = this.factsOf(tracked.key, service, facts);
  }

  /** The load balancer is deleted, so the claims that are no longer on the Service can be forgotten. */
  markCleanedUp(tracked: Tracked): void {
    const { facts } = tracked;
    const isFinished = facts.intent.isDeleted;
    const claims = new Set(
      isFinished ? [] : [...facts.claims].filter((claim) => hasFinalizer(facts.service, claim)),
    );
    (tracked as Entry).facts = { ...facts, isFinished, claims };
  }

  /** Forgets what needs no more work. Not to be called while the key is being synced. */
  prune(key: string): void {
    const slot = this.slots.get(key);
    if (!slot) return;
    for (let oldest = slot.namesakes[0]; oldest; oldest = slot.namesakes[0]) {
      const { facts } = oldest;
      // Until the watch has caught up, it may still bring versions that carry our finalizer.
      const awaitsWatch = !facts.isGone && (slot.written !== undefined || facts.isFinished);
      if (concernsUs(facts) || awaitsWatch) return;
      slot.namesakes.shift();
    }
    this.slots.delete(key);
  }

  /** If it is only missing from a list, and we never saw its end begin, nobody asked for its load balancer to go. */
  private markGone(key: string, how: 'deleted' | 'missing'): void {
    const slot = this.slots.get(key);
    const entry = slot?.namesakes.at(-1);
    if (!slot || !entry || entry.facts.isGone) return;
    const { facts } = entry;
    const isOrphaned = how === 'missing' && facts.claims.size > 0 && !needsCleanup(facts);
    if (isOrphaned) this.onOrphan(facts.service, true);
    slot.written = undefined;
    entry.facts = {
      ...facts,
      isGone: true,
      wantedFinalizer: undefined,
      intent: { ...facts.intent, isDeleted: true },
      claims: this.isLeading && !isOrphaned ? facts.claims : new Set(),
    };
    this.onChange(key);
  }

  private factsOf(key: string, service: StoredService, old: Facts | undefined): Facts {
    const fresh = intentOf(service);
    // The same object, where it is equal, makes later comparisons free.
    const intent = old && isSameIntent(fresh, old.intent) ? old.intent : fresh;
    const wantedFinalizer = intent.isDeleted ? undefined : this.ownership.finalizerFor(service);
    // A restore of etcd can undo a deletion, or just the removal of our finalizer.
    const isUndone =
      old !== undefined && (old.isGone || !intent.isDeleted || versionOf(service) < versionOf(old.service));
    const isFinished = old?.isFinished === true && !isUndone;
    const remembered = new Set(this.isLeading ? old?.claims : []);
    // Conditions name no class, so the load balancer may be the very one that is wanted again.
    if (wantedFinalizer !== undefined) remembered.delete(CONDITIONS_CLAIM);
    const awaitsAddress = wantedFinalizer !== undefined && ingressOf(service).length === 0;
    const awaitsSince = wantedFinalizer === old?.wantedFinalizer ? old?.awaitsAddressSince : this.clock.now();
    return {
      service: withoutManagedFields(service),
      intent,
      wantedFinalizer,
      claims: new Set(isFinished ? [] : [...remembered, ...this.claimsOn(key, service)]),
      isGone: false,
      isFinished,
      wasEdited: old !== undefined && (old.wasEdited || (this.isLeading && intent !== old.intent)),
      awaitsAddressSince: awaitsAddress ? awaitsSince : undefined,
    };
  }

  private claimsOn(key: string, service: StoredService): string[] {
    return this.ownership.claimsOn(service, this.foreign.get(key) === service.metadata.uid);
  }

  /** The server clears the class when the type changes, and the finalizer would then look like ours. */
  private noteForeignFinalizer(key: string, service: StoredService): void {
    const { type, loadBalancerClass } = service.spec;
    const mayBeForeign = hasFinalizer(service, SHARED_FINALIZER) && !hasClaimRecord(service);
    if (mayBeForeign && loadBalancerClass !== undefined) this.foreign.set(key, service.metadata.uid);
    else if (!mayBeForeign || type === 'LoadBalancer') this.foreign.delete(key);
  }
}
