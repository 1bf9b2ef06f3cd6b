import { hasStatus } from '../../../kube/api.js';
import type { Due, SyncQueue } from '../../../kernel/sync-queue.js';
import { describeError, publishable } from '../../../util/error-text.js';
import { isSameJson } from '../../../util/same-json.js';
import { ingressOf } from '../cache/stored.js';
import type { Parts } from '../parts.js';
import { retryDelayMs } from '../sync/attempt.js';
import { ServiceReporter } from '../sync/service-reporter.js';
import type { Tracked } from '../tracked.js';
import { conditionOf, DEGRADED_CONDITION, type DesiredStatus, STALE_BACKENDS } from './conditions.js';
import { desiredStatus, nextStatusChangeAt, type Surroundings } from './desired-status.js';
import { ServiceGoneError, type ServiceWriter } from './service-writer.js';
import type { SlowWrites } from './slow-writes.js';

const CONCURRENCY = 4;
/** Repairs that follow each other within this time count as a fight with another writer, and slow down. */
const CALM_MS = 60_000;
const FREE_REPAIRS = 3;

interface Pace {
  readonly count: number;
  readonly notBefore: number;
}

const degradedReason = ({ facts }: Tracked): string | undefined =>
  conditionOf(facts.service, DEGRADED_CONDITION)?.reason;

/**
 * Keeps each Service's finalizer and status as they should be. It has workers of its own, because the status
 * must also change while a Service waits for a worker, or is in a long call.
 */
export class StatusKeeper {
  private readonly queue: SyncQueue;
  /** Paces writes that fail, or that another writer keeps undoing. */
  private readonly paces = new WeakMap<Tracked, Pace>();
  /** Why the last write failed, until one succeeds. */
  private readonly failures = new WeakMap<Tracked, string>();
  private readonly lastWritten = new WeakMap<Tracked, DesiredStatus | undefined>();

  constructor(
    private readonly parts: Parts,
    private readonly writer: ServiceWriter,
    private readonly slowWrites: SlowWrites,
    private readonly obstacle: Surroundings['obstacle'],
  ) {
    this.queue = parts.leader.queue({
      noun: 'status writes',
      concurrency: CONCURRENCY,
      due: (key) => this.due(key),
      work: (key, { freeSlot }) => this.repair(key, freeSlot),
    });
  }

  wake(key: string): void {
    this.queue.wake(key);
  }

  /** What is true of the Service, even if it could not be written. An address that is not published is not ready. */
  truth(tracked: Tracked): DesiredStatus | undefined {
    const desired = this.desired(tracked);
    const message = this.failures.get(tracked);
    const isUnpublished = desired?.ingress && !isSameJson(desired.ingress, ingressOf(tracked.facts.service));
    return message && isUnpublished
      ? { ...desired, ingress: undefined, readiness: { reason: 'Failed', message } }
      : desired;
  }

  private desired(tracked: Tracked): DesiredStatus | undefined {
    const { clock, caches } = this.parts;
    return desiredStatus(tracked, {
      now: clock.now(),
      obstacle: this.obstacle,
      whyNoNodes: () => caches.summaries.whyNone(),
    });
  }

  /** Writes what is desired now. Answers whether that took a write. */
  async write(tracked: Tracked, onSlow: () => void): Promise<boolean> {
    const { metrics, clock } = this.parts;
    const { awaitsAddressSince } = tracked.facts;
    const wasStale = degradedReason(tracked) === STALE_BACKENDS;
    let desired: DesiredStatus | undefined;
    const writing = this.writer.writeStatus(tracked, () => (desired = this.desired(tracked)));
    if (!(await this.slowWrites.watch(tracked, writing, onSlow))) return false;
    this.failures.delete(tracked);
    this.lastWritten.set(tracked, desired);
    if (awaitsAddressSince !== undefined && ingressOf(tracked.facts.service).length > 0)
      metrics.timeToAddress.observe((clock.now() - awaitsAddressSince) / 1000);
    if (!wasStale && desired?.degradation?.reason === STALE_BACKENDS)
      new ServiceReporter(this.parts, tracked).warn(STALE_BACKENDS, desired.degradation.message);
    return true;
  }

  /** Like `write`, but never rejects: a failure is reported, and tried again later with no call to the cloud. */
  async publish(tracked: Tracked, onSlow: () => void): Promise<boolean> {
    if (this.slowWrites.holds(tracked)) return false;
    try {
      return await this.write(tracked, onSlow);
    } catch (error) {
      this.slowDown(tracked, 0);
      if (error instanceof ServiceGoneError || this.parts.leader.isInterrupted) return false;
      const message = publishable(`cannot write the status: ${describeError(error)}`);
      this.failures.set(tracked, message);
      new ServiceReporter(this.parts, tracked).failed(tracked.progress.last?.operation ?? 'ensure', message);
      // A policy that refuses the address may still let the condition say so.
      if (hasStatus(error, 400, 403, 422)) {
        const writing = this.writer.writeStatus(tracked, () => this.truth(tracked));
        await this.slowWrites.watch(tracked, writing, onSlow).catch(() => undefined);
      }
      return false;
    }
  }

  private due(key: string): Due {
    const tracked = this.parts.caches.services.oldest(key);
    if (!tracked || this.writer.isWriting(tracked)) return Infinity;
    const now = this.parts.clock.now();
    if (!this.writer.statusPatch(tracked, this.desired(tracked))) return nextStatusChangeAt(tracked, now);
    const notBefore = this.paces.get(tracked)?.notBefore ?? -Infinity;
    if (now < notBefore) return notBefore;
    return this.slowWrites.holds(tracked) ? Infinity : 'normal';
  }

  private async repair(key: string, freeSlot: () => void): Promise<void> {
    const tracked = this.parts.caches.services.oldest(key);
    if (!tracked || typeof this.due(key) === 'number') return;
    const wasUndone = isSameJson(this.lastWritten.get(tracked), this.desired(tracked));
    if (
      (await this.publish(tracked, freeSlot)) &&
      wasUndone &&
      this.slowDown(tracked, FREE_REPAIRS) === FREE_REPAIRS + 1
    )
      this.parts.log.warn({ service: key }, 'Another writer keeps changing the status or the finalizers');
  }

  /** Gives how many such writes have followed each other. */
  private slowDown(tracked: Tracked, free: number): number {
    const { settings, clock, random } = this.parts;
    const now = clock.now();
    const earlier = this.paces.get(tracked);
    const count = earlier && now - earlier.notBefore <= CALM_MS ? earlier.count + 1 : 1;
    const waitMs = count > free ? retryDelayMs({ settings, now, random }, count - free) : 0;
    this.paces.set(tracked, { count, notBefore: now + waitMs });
    return count;
  }
}
