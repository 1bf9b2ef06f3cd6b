import type { LoadBalancerRequest, ServiceRequest } from '../../../contract/contract.js';
import type { CloudCall } from '../../../kernel/cloud-calls.js';
import { describeError } from '../../../util/error-text.js';
import { type Outcome, type Verdict, verdictOn } from '../../../util/verdict.js';
import { annotated, checkAnnotationPatch, type Intent, isSameIntent, withIntent } from '../cache/intent.js';
import { ingressOf, type StoredService, toEndpointSlice, toService } from '../cache/stored.js';
import type { Selection } from '../nodes/backends.js';
import type { Parts } from '../parts.js';
import type { DesiredStatus } from '../status/conditions.js';
import { ServiceGoneError } from '../status/service-writer.js';
import type { StatusKeeper } from '../status/status-keeper.js';
import { hasWantedFinalizer, needsCleanup, type Tracked } from '../tracked.js';
import { type Call, mayCreate } from './attempt.js';
import { requireFeatures } from './features.js';
import { checkStatus } from './ingress.js';
import type { OwnKeys } from './service-locks.js';
import { reportFailure, SyncReporter } from './sync-reporter.js';

/** What a sync holds while it runs. */
export interface HeldLocks {
  readonly ownKeys: OwnKeys;
  readonly unlock: () => void;
  readonly freeSlot: () => void;
}

/** Carries out one step of the plan for one Service: the claim, one call to the provider, the status. */
export class Sync {
  private readonly reporter: SyncReporter;
  private ingress: DesiredStatus['ingress'];
  /** What the provider is shown, with the annotations that it has stored since. */
  private shown: Intent;
  private holdsSlot = true;

  constructor(
    private readonly parts: Parts,
    private readonly status: StatusKeeper,
    private readonly tracked: Tracked,
    private readonly call: Call,
    private readonly locks: HeldLocks,
  ) {
    this.reporter = new SyncReporter(parts, tracked, call);
    this.shown = tracked.facts.intent;
  }

  /** Never rejects. Gives undefined if the plan must be made again. */
  async run(): Promise<Outcome | undefined> {
    const { tracked, call, parts } = this;
    const { progress } = tracked;
    const startedAt = parts.clock.now();
    progress.begin(call, tracked.facts.intent, startedAt);
    let isGone = false;
    const verdict = await (call.kind === 'delete' ? this.cleanUp() : this.serve()).catch((error: unknown) => {
      isGone = error instanceof ServiceGoneError;
      return verdictOn(error);
    });
    this.locks.unlock();
    if (!verdict) return void progress.abandon();
    // The watch is about to say that it is gone, or the failure is our own doing. Neither is worth a report.
    if (isGone || (parts.leader.isInterrupted && verdict.outcome !== 'done')) {
      progress.backOff(verdict, parts);
      return verdict.outcome;
    }
    if (call.cause === 'backends')
      parts.metrics.observeNodeSync(verdict.outcome, parts.clock.now() - startedAt);
    const result = {
      verdict,
      ingress: this.ingress,
      warnings: [...this.reporter.warnings],
      hasAddress: this.hasAddress,
      // A provider that declares updatesDuringFailure has promised to cope with the Service as it is.
      accepted: this.ingress && !parts.provider.updatesDuringFailure ? this.shown : undefined,
    };
    progress.settle(result, this.locks.ownKeys.keys, parts);
    parts.caches.touch(tracked.key);
    this.reporter.ended(verdict);
    await this.status.publish(tracked, this.freeSlot);
    return verdict.outcome;
  }

  private get hasAddress(): boolean {
    return ingressOf(this.tracked.facts.service).length > 0;
  }

  private readonly freeSlot = (): void => {
    this.holdsSlot = false;
    this.locks.freeSlot();
  };

  /** After a wait, the worker may have been given up, or the Service may have been edited. */
  private mayGoOn(): boolean {
    const { facts, progress } = this.tracked;
    return (
      this.holdsSlot && progress.running !== undefined && isSameIntent(progress.running.intent, facts.intent)
    );
  }

  private async serve(): Promise<Verdict | undefined> {
    const { tracked, parts, call } = this;
    const { provider } = parts;
    const { backends } = tracked.progress;
    const isEnsure = mayCreate(call, provider);
    // An update creates nothing, so the backends need not wait for a finalizer to be put back.
    if (isEnsure && !(await this.claim())) return undefined;
    tracked.progress.call(this.locks.ownKeys.keys);
    const accepted = call.isDuringFailure ? tracked.progress.acceptedBeforeRefusal : undefined;
    this.shown = accepted ?? tracked.facts.intent;
    const service = accepted ? withIntent(tracked.facts.service, accepted) : tracked.facts.service;
    const selection = parts.caches.backends.select(service, call.isDuringFailure ? backends.sent : undefined);
    backends.send(selection);
    if (isEnsure && !accepted) {
      requireFeatures(provider, toService(service));
      if (this.locks.ownKeys.fault) throw this.locks.ownKeys.fault.error;
    }
    this.reporter.started(selection);
    return this.callProvider(async (signal) => {
      const request = this.loadBalancerRequest(signal, service, selection);
      parts.metrics.syncs.inc();
      if (!isEnsure) return void (await provider.updateLoadBalancer?.(request));
      const { ingress, mended } = checkStatus(provider.name, await provider.ensureLoadBalancer(request));
      for (const note of mended)
        this.reporter.log.warn(`Mended the status from provider ${provider.name}: ${note}`);
      this.ingress = ingress;
      this.status.noteAddresses(tracked, ingress, service.spec.ports);
    });
  }

  /** Puts the finalizer on. Answers whether the call may follow. */
  private async claim(): Promise<boolean> {
    const { tracked } = this;
    const { wantedFinalizer = '' } = tracked.facts;
    if (this.status.writer.isClaimed(tracked)) return true;
    tracked.progress.claim(this.hasAddress);
    await this.status.write(tracked, () => {
      this.freeSlot();
      this.locks.unlock();
    });
    if (tracked.facts.wantedFinalizer !== wantedFinalizer || needsCleanup(tracked.facts)) return false;
    if (!hasWantedFinalizer(tracked.facts))
      throw new Error(`the finalizer ${wantedFinalizer} was removed at once`);
    return this.mayGoOn();
  }

  private async cleanUp(): Promise<Verdict | undefined> {
    const { tracked, parts } = this;
    const { writer } = this.status;
    const { caches } = parts;
    if (!tracked.facts.intent.isDeleted) {
      // Deletion is final, but a change of type may have been undone while our cache lagged.
      await writer.refresh(tracked);
      if (!needsCleanup(tracked.facts) || !this.mayGoOn()) return undefined;
    }
    const wasElsewhere = tracked.progress.status?.readiness === null;
    tracked.progress.call(this.locks.ownKeys.keys);
    this.status.noteAddresses(tracked, []);
    this.reporter.started();
    const verdict = await this.callProvider((signal) =>
      parts.provider.ensureLoadBalancerDeleted(this.serviceRequest(signal, tracked.facts.service)),
    );
    if (verdict.outcome !== 'done' && verdict.outcome !== 'elsewhere') return verdict;

    this.locks.unlock();
    const isOurAddress = verdict.outcome === 'done' && !wasElsewhere;
    const release = writer.release(
      tracked,
      (service) => isOurAddress && caches.ownership.finalizerFor(service) !== undefined,
      this.freeSlot,
    );
    await release.catch((error: unknown) => {
      if (!(error instanceof ServiceGoneError) || !tracked.facts.intent.isDeleted) throw error;
    });
    caches.services.markCleanedUp(tracked);
    if (needsCleanup(tracked.facts)) throw new Error('the finalizer is still there after it was removed');
    return { outcome: 'done' };
  }

  private callProvider(call: CloudCall): Promise<Verdict> {
    const { tracked, parts } = this;
    const { kind } = this.call;
    const onDeadline = (message: string): void => {
      this.freeSlot();
      reportFailure(parts.leader, tracked, kind, message);
      tracked.progress.passDeadline(message, this.hasAddress);
      parts.caches.touch(tracked.key);
    };
    parts.caches.touch(tracked.key);
    const operation = mayCreate(this.call, parts.provider) ? 'ensure' : kind;
    return parts.leader.calls('loadBalancers').run(operation, call, { onDeadline, log: this.reporter.log });
  }

  private serviceRequest(signal: AbortSignal, stored: StoredService): ServiceRequest {
    const { log } = this.reporter;
    const annotate = (patch: unknown): Promise<void> => {
      const written = this.annotate(patch);
      // If the provider does not await it, a failure must not end the process.
      written.catch((error: unknown) => log.warn({ error: describeError(error) }, 'Could not annotate'));
      return written;
    };
    const { clusterName } = this.parts.settings;
    const service = toService(stored);
    return { clusterName, signal, log, events: this.reporter.providerEvents, service, annotate };
  }

  private loadBalancerRequest(
    signal: AbortSignal,
    service: StoredService,
    { nodes, slices }: Selection,
  ): LoadBalancerRequest {
    return Object.assign(this.serviceRequest(signal, service), {
      nodes,
      endpointSlices: slices?.map(toEndpointSlice),
    });
  }

  private async annotate(given: unknown): Promise<void> {
    const patch = checkAnnotationPatch(given);
    this.shown = { ...this.shown, annotations: annotated(this.shown.annotations, patch) };
    await this.status.writer.annotate(this.tracked, patch, this.freeSlot).catch((error: unknown) => {
      // A Service that is gone has no stored ID left to drop.
      if (!(error instanceof ServiceGoneError) || this.call.kind !== 'delete') throw error;
    });
  }
}
