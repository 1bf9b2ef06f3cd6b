import type { V1LoadBalancerIngress, V1ServicePort } from '@kubernetes/client-node';
import { Index } from '../../../kernel/view.js';
import { hasStatus } from '../../../kube/api.js';
import type { Retry } from '../../../kernel/retry.js';
import type { Due, SyncQueue } from '../../../kernel/sync-queue.js';
import { describeError, publishable } from '../../../util/error-text.js';
import { isSameJson } from '../../../util/same-json.js';
import { ingressOf } from '../cache/stored.js';
import type { Parts } from '../parts.js';
import { familiesToServe } from '../sync/features.js';
import { reportFailure, warn } from '../sync/sync-reporter.js';
import type { Tracked } from '../tracked.js';
import { conditionOf, DEGRADED_CONDITION, type DesiredStatus, STALE_BACKENDS } from './conditions.js';
import { desiredStatus, nextStatusChangeAt, type Surroundings } from './desired-status.js';
import { ServiceGoneError, type ServiceWriter } from './service-writer.js';

const CONCURRENCY = 4;
/** Repairs that follow each other within this time count as a fight with another writer, and slow down. */
const CALM_MS = 60_000;
const FREE_REPAIRS = 3;

const degradedReason = ({ facts }: Tracked): string | undefined =>
  conditionOf(facts.service, DEGRADED_CONDITION)?.reason;

/**
 * Keeps each Service's finalizer and status as they should be. It has workers of its own, because the status
 * must also change while a Service waits for a worker, or is in a long call.
 */
export class StatusKeeper {
  private readonly queue: SyncQueue;
  /** Paces writes that fail, or that another writer keeps undoing. */
  private readonly paces = new WeakMap<Tracked, Retry>();
  /** Why the last write failed, until one succeeds. */
  private readonly failures = new WeakMap<Tracked, string>();
  private readonly publishers = new Index();
  private readonly lastWritten = new WeakMap<Tracked, DesiredStatus | undefined>();

  constructor(
    private readonly parts: Parts,
    readonly writer: ServiceWriter,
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

  /** Tells two Services that publish the same address and port, because clients then reach only one of them. */
  noteAddresses(
    tracked: Tracked,
    ingress: readonly V1LoadBalancerIngress[],
    ports: readonly V1ServicePort[] = [],
  ): void {
    const { caches, leader } = this.parts;
    const endpoints = ingress.flatMap(({ ip, hostname }) =>
      ports.map(({ port, protocol = 'TCP' }) => `${ip ?? hostname} port ${port}/${protocol}`),
    );
    this.publishers.set(tracked.key, endpoints);
    for (const endpoint of endpoints) {
      const other = caches.services.oldest(this.publishers.find(endpoint)[0] ?? '');
      if (!other || other === tracked) continue;
      const clash = `also publishes ${endpoint}, so clients may reach either one`;
      warn(leader, tracked, 'DuplicateAddress', `The Service ${other.key} ${clash}`);
      return warn(leader, other, 'DuplicateAddress', `The Service ${tracked.key} ${clash}`);
    }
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
    const { clock, caches, provider } = this.parts;
    return desiredStatus(tracked, {
      now: clock.now(),
      obstacle: this.obstacle,
      whyNoNodes: (nodes) =>
        caches.summaries.whyNone(nodes, familiesToServe(provider, tracked.facts.service)),
    });
  }

  /** Writes what is desired now. Answers whether that took a write. */
  async write(tracked: Tracked, onSlow: () => void): Promise<boolean> {
    const { metrics, clock } = this.parts;
    const { awaitsAddressSince } = tracked.facts;
    const wasStale = degradedReason(tracked) === STALE_BACKENDS;
    let desired: DesiredStatus | undefined;
    if (!(await this.writer.writeStatus(tracked, () => (desired = this.desired(tracked)), onSlow)))
      return false;
    this.failures.delete(tracked);
    this.lastWritten.set(tracked, desired);
    if (awaitsAddressSince !== undefined && ingressOf(tracked.facts.service).length > 0)
      metrics.timeToAddress.observe((clock.now() - awaitsAddressSince) / 1000);
    if (!wasStale && desired?.degradation?.reason === STALE_BACKENDS)
      warn(this.parts.leader, tracked, STALE_BACKENDS, desired.degradation.message);
    return true;
  }

  /** Like `write`, but never rejects: a failure is reported, and tried again later with no call to the cloud. */
  async publish(tracked: Tracked, onSlow: () => void): Promise<boolean> {
    if (this.writer.slowWrites.holds(tracked)) return false;
    try {
      return await this.write(tracked, onSlow);
    } catch (error) {
      this.slowDown(tracked, 0);
      if (error instanceof ServiceGoneError || this.parts.leader.isInterrupted) return false;
      const message = publishable(`cannot write the status: ${describeError(error)}`);
      this.failures.set(tracked, message);
      reportFailure(this.parts.leader, tracked, tracked.progress.last?.operation ?? 'ensure', message);
      // A policy that refuses the address may still let the condition say so.
      if (hasStatus(error, 400, 403, 422))
        await this.writer.writeStatus(tracked, () => this.truth(tracked), onSlow).catch(() => undefined);
      return false;
    }
  }

  private due(key: string): Due {
    const tracked = this.parts.caches.services.oldest(key);
    if (!tracked || this.writer.isWriting(tracked)) return Infinity;
    const now = this.parts.clock.now();
    if (!this.writer.statusPatch(tracked, this.desired(tracked))) return nextStatusChangeAt(tracked, now);
    const notBefore = this.paces.get(tracked)?.at ?? -Infinity;
    if (now < notBefore) return notBefore;
    return this.writer.slowWrites.holds(tracked) ? Infinity : 'normal';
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
    const { leader, clock } = this.parts;
    const now = clock.now();
    const earlier = this.paces.get(tracked);
    const inRow = earlier && now - earlier.at <= CALM_MS ? earlier : undefined;
    const retry = leader.nextRetry(inRow);
    this.paces.set(tracked, retry.failures > free ? retry : { ...retry, at: now });
    return retry.failures;
  }
}
