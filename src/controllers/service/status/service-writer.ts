import { hasStatus, type KubeApi, listOne, SERVICES } from '../../../kube/api.js';
import type { Clock } from '../../../util/clock.js';
import { isSameJson } from '../../../util/same-json.js';
import { type Intent, intentOf, isSameIntent } from '../cache/intent.js';
import { hasFinalizer } from '../cache/ownership.js';
import type { ServiceCache } from '../cache/service-cache.js';
import { ingressOf, type StoredService, versionOf } from '../cache/stored.js';
import { hasWantedFinalizer, needsCleanup, type Tracked } from '../tracked.js';
import { type DesiredStatus, readyCondition } from './conditions.js';
import { claimChange, type Patch, releasePatch, statusChange } from './patches.js';
import type { SlowWrites } from './slow-writes.js';

/** The API server has no Service with that name and UID. */
export class ServiceGoneError extends Error {
  override readonly name = 'ServiceGoneError';

  constructor({ key }: Tracked) {
    super(`the Service ${key} no longer exists`);
  }
}

const MAX_CONFLICTS = 5;

const blames = (error: unknown, field: string): boolean =>
  hasStatus(error, 422) && error.details.fields?.includes(field) === true;

/** All writes to Services. Each goes through services/status, carries the UID and the version, and updates the cache. */
export class ServiceWriter {
  /** Servers before Kubernetes 1.30 drop ipMode. If we compared it there, we would never stop writing. */
  private serverDropsIpMode = false;
  /** The last write in each Service's line. */
  private readonly lines = new Map<Tracked, Promise<unknown>>();
  /** They get the finalizer alone: their annotations are at the size limit, or a webhook strips ours. */
  private readonly withoutRecord = new WeakSet<Tracked>();

  constructor(
    private readonly api: Pick<KubeApi, 'request'>,
    private readonly cache: ServiceCache,
    private readonly clock: Clock,
    readonly slowWrites: SlowWrites,
    /** The Service's last write has ended. */
    private readonly onIdle: (key: string) => void,
  ) {}

  isWriting(tracked: Tracked): boolean {
    return this.lines.has(tracked);
  }

  /** Whether the Service carries all that must be on it before its load balancer may exist. */
  isClaimed(tracked: Tracked): boolean {
    return this.claimChange(tracked) === undefined;
  }

  /** What `writeStatus` would send now. */
  statusPatch(tracked: Tracked, desired: DesiredStatus | undefined): Patch | undefined {
    const { facts } = tracked;
    const { service, wantedFinalizer } = facts;
    if (!desired || facts.isGone || facts.isFinished) return undefined;
    const status = statusChange(service, this.stillToWrite(desired, service), this.clock.date());
    if (needsCleanup(facts)) {
      // Under another class the status is another controller's.
      const isOurs =
        facts.intent.isDeleted ||
        service.spec.loadBalancerClass === undefined ||
        wantedFinalizer !== undefined;
      // Once our marks are off, a failure must not put one back.
      const isHeld =
        readyCondition(service) ?? [...facts.claims].some((claim) => hasFinalizer(service, claim));
      return isOurs && isHeld && status ? { status } : undefined;
    }
    const metadata = this.claimChange(tracked);
    return wantedFinalizer !== undefined && (metadata ?? status) ? { metadata, status } : undefined;
  }

  /** Brings the finalizer and the status in line. Answers whether that took a write. */
  async writeStatus(
    tracked: Tracked,
    desired: () => DesiredStatus | undefined,
    onSlow: () => void,
  ): Promise<boolean> {
    try {
      const wrote = await this.write(tracked, onSlow, () => this.statusPatch(tracked, desired()));
      if (wrote && ingressOf(tracked.facts.service).some(({ ip, ipMode }) => ip && !ipMode))
        this.serverDropsIpMode = true;
      if (wrote && !this.isClaimed(tracked) && hasWantedFinalizer(tracked.facts))
        this.withoutRecord.add(tracked);
      return wrote;
    } catch (error) {
      if (!blames(error, 'metadata.annotations') || this.withoutRecord.has(tracked)) throw error;
      this.withoutRecord.add(tracked);
      return this.writeStatus(tracked, desired, onSlow);
    }
  }

  /** Takes our marks off, unless the Service has come to want its load balancer again. */
  async release(
    tracked: Tracked,
    clearIngress: (service: StoredService) => boolean,
    onSlow: () => void,
  ): Promise<void> {
    await this.write(tracked, onSlow, () => {
      const { facts } = tracked;
      if (facts.isGone || !needsCleanup(facts)) return undefined;
      return releasePatch(facts.service, facts.claims, clearIngress(facts.service), this.clock.date());
    });
  }

  async annotate(
    tracked: Tracked,
    annotations: Readonly<Record<string, string | null>>,
    onSlow: () => void,
  ): Promise<void> {
    await this.write(tracked, onSlow, () => {
      const current = tracked.facts.service.metadata.annotations ?? {};
      const isStored = Object.entries(annotations).every(
        ([name, value]) => (current[name] ?? null) === value,
      );
      return isStored ? undefined : { metadata: { annotations } };
    });
  }

  /** Reads the Service afresh into the cache. */
  async refresh(tracked: Tracked): Promise<void> {
    const { service: known } = tracked.facts;
    const fresh = await listOne<StoredService>(this.api, SERVICES, known.metadata);
    if (fresh?.metadata.uid !== known.metadata.uid) throw new ServiceGoneError(tracked);
    if (versionOf(fresh) < versionOf(known))
      throw new Error(
        'the API server has an older version of the Service than before, as after a restore of etcd',
      );
    this.cache.overlay(tracked, fresh);
  }

  private claimChange(tracked: Tracked): object | undefined {
    return claimChange(
      tracked.facts.service,
      tracked.facts.wantedFinalizer ?? '',
      !this.withoutRecord.has(tracked),
    );
  }

  /** One write at a time for each Service, so that ours never conflict with each other. */
  private async write(
    tracked: Tracked,
    onSlow: () => void,
    build: () => Patch | undefined,
  ): Promise<boolean> {
    const earlier = this.lines.get(tracked);
    if (!earlier && !build()) return false;
    const run = (): Promise<boolean> => this.writeFresh(tracked, build);
    const written = earlier ? earlier.then(run, run) : run();
    this.lines.set(tracked, written);
    try {
      return await this.slowWrites.watch(tracked, written, onSlow);
    } finally {
      if (this.lines.get(tracked) === written) this.lines.delete(tracked);
      this.onIdle(tracked.key);
    }
  }

  /** A patch lands only on the version it was made for: the Service may have changed hands since. */
  private async writeFresh(tracked: Tracked, build: () => Patch | undefined): Promise<boolean> {
    for (let conflicts = 1; ; conflicts++) {
      const patch = build();
      if (!patch) return false;
      const { service, intent } = tracked.facts;
      try {
        this.adopt(tracked, intent, await this.send(service, patch));
        return true;
      } catch (error) {
        if (blames(error, 'metadata.uid')) throw new ServiceGoneError(tracked);
        // A write also gets 404 when only the namespace is missing.
        if (hasStatus(error, 404)) await this.refresh(tracked);
        if (!hasStatus(error, 409) || conflicts >= MAX_CONFLICTS) throw error;
      }
      if (versionOf(tracked.facts.service) === versionOf(service)) await this.refresh(tracked);
    }
  }

  private async send({ metadata }: StoredService, patch: Patch): Promise<StoredService> {
    const { namespace, name, uid, resourceVersion } = metadata;
    const body = { ...patch, metadata: { ...patch.metadata, uid, resourceVersion } };
    const request = {
      verb: 'patch',
      resource: SERVICES,
      subresource: 'status',
      namespace,
      name,
      body,
    } as const;
    return (await this.api.request(request)) as StoredService;
  }

  /** The write carried a version, so all that differs in its answer is its own doing. */
  private adopt(tracked: Tracked, before: Intent, answer: StoredService): void {
    this.cache.overlay(tracked, answer);
    const after =
      versionOf(tracked.facts.service) === versionOf(answer) ? tracked.facts.intent : intentOf(answer);
    if (!isSameIntent(before, after) && before.isDeleted === after.isDeleted)
      tracked.progress.adoptOwnWrite(before, after);
  }

  /** After an upgrade the server shows an ipMode again, which makes the ingress differ and be written whole. */
  private stillToWrite(desired: DesiredStatus, service: StoredService): DesiredStatus {
    if (!this.serverDropsIpMode) return desired;
    const asStored = desired.ingress?.map((entry) =>
      Object.fromEntries(Object.entries(entry).filter(([field]) => field !== 'ipMode')),
    );
    return isSameJson(asStored, ingressOf(service)) ? { ...desired, ingress: undefined } : desired;
  }
}
