import { keyOf, type Watch } from '../../kube/informer.js';
import type { Controller, Kernel } from '../../kernel/controller.js';
import type { DryRunSection } from '../../kernel/preview.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { CloudProvider, ProviderContext } from '../../contract/contract.js';
import { sleep } from '../../util/clock.js';
import { describeError } from '../../util/error-text.js';
import { verdictOn } from '../../util/verdict.js';
import { SERVICE_CONTROLLER } from '../names.js';
import { Caches } from './cache/caches.js';
import { concernsUs } from './cache/facts.js';
import { readService } from './cache/read-service.js';
import { type StoredService, toService } from './cache/stored.js';
import { formatDryRun } from './dry-run-text.js';
import { dryRun } from './dry-run.js';
import { feedGauges } from './gauges.js';
import { ServiceMetrics } from './metrics.js';
import type { Settings } from '../settings.js';
import { SERVICE_FEATURES } from './sync/features.js';
import { Scheduler } from './sync/scheduler.js';
import { ownKeysOf } from './sync/service-locks.js';

/** Gives each Service of type LoadBalancer its load balancer. */
export class LoadBalancerController implements Controller {
  readonly name = SERVICE_CONTROLLER;
  readonly identity = {
    alias: 'service',
    eventSource: 'service-controller',
    serviceAccount: 'service-controller',
  };
  readonly watches: readonly Watch[];
  readonly watchesThatMayLag: readonly Watch[];
  /** Resolves when the provider is initialized and work has begun. */
  readonly serving: Promise<void>;
  private markServing: () => void = () => undefined;
  private readonly caches: Caches;
  private readonly metrics: ServiceMetrics;
  private initializingSince: number | undefined;
  private readonly dependants: Promise<unknown>[] = [];
  private scheduler: Scheduler | undefined;

  constructor(
    private readonly provider: CloudProvider,
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    this.serving = new Promise((resolve) => (this.markServing = resolve));
    this.metrics = new ServiceMetrics(kernel.metrics, kernel.clock);
    this.caches = new Caches(provider, settings, kernel);
    this.watchesThatMayLag = this.caches.backendWatches;
    this.watches = [this.caches.serviceWatch, ...this.watchesThatMayLag];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { provider } = this;
    const lifetime = new AbortController();
    this.caches.services.beginLeading();
    try {
      await this.initialize(leader, lifetime);
      if (!leader.stopping.aborted) await this.serve(leader);
    } finally {
      await Promise.allSettled(this.dependants);
      lifetime.abort(new Error('the controller has stopped'));
      try {
        await provider.close?.();
      } catch (error) {
        this.kernel.log.error({ error: describeError(error) }, `Provider ${provider.name} failed to close`);
      }
    }
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { provider, settings, caches } = this;
    const report = await dryRun({ provider, settings, caches, leader, log: this.kernel.log });
    return { data: { ...report }, text: formatDryRun(report) };
  }

  /** Every other wait has a deadline that frees its worker. A hung initialize holds the Lease and does nothing. */
  isLive(): boolean {
    return this.kernel.clock.now() - (this.initializingSince ?? Infinity) < this.settings.callTimeoutMs;
  }

  busyWith(): string[] {
    if (this.initializingSince !== undefined) return ["the provider's initialize"];
    return this.scheduler?.isGatheringNodes ? ['a node change'] : [];
  }

  /** The provider is closed only after this work has ended. */
  closeAfter(work: Promise<unknown>): void {
    this.dependants.push(work);
  }

  trackedUids(): string[] {
    return this.caches.services.all().map(({ facts }) => facts.service.metadata.uid);
  }

  lockKeysOf(service: StoredService): readonly string[] {
    return ownKeysOf(this.provider, service).keys;
  }

  private async initialize(leader: LeaderContext, lifetime: AbortController): Promise<void> {
    const { provider } = this;
    const interrupt = (): void => lifetime.abort(new Error('the controller is stopping'));
    leader.stopping.addEventListener('abort', interrupt);
    const context = this.providerContext(leader, AbortSignal.any([leader.over, lifetime.signal]));
    try {
      while (!leader.stopping.aborted && leader.isLeader()) {
        const waitMs = await this.tryInitialize(context);
        if (waitMs === undefined) return;
        await sleep(this.kernel.clock, waitMs, leader.stopping);
      }
    } catch (error) {
      if (!leader.stopping.aborted)
        throw new Error(`provider ${provider.name} failed to initialize: ${describeError(error)}`, {
          cause: error,
        });
    } finally {
      leader.stopping.removeEventListener('abort', interrupt);
    }
  }

  /** Gives the time to wait, if the provider asks for another try. */
  private async tryInitialize(context: ProviderContext): Promise<number | undefined> {
    this.initializingSince = this.kernel.clock.now();
    try {
      return void (await this.provider.initialize?.(context));
    } catch (error) {
      const verdict = verdictOn(error);
      if (verdict.outcome !== 'pending') throw error;
      context.log.warn(
        { cause: verdict.message, retryInMs: verdict.afterMs },
        'The provider cannot start yet',
      );
      return verdict.afterMs;
    } finally {
      this.initializingSince = undefined;
    }
  }

  private async serve(leader: LeaderContext): Promise<void> {
    const { provider, settings, caches, metrics } = this;
    const { clock, random, log } = this.kernel;
    const parts = { provider, settings, caches, metrics, clock, random, log, leader };
    const { status } = (this.scheduler = new Scheduler(parts));
    feedGauges(parts, (tracked) => status.truth(tracked));
    const counts = {
      services: caches.services.size,
      nodes: caches.nodes.snapshot().nodes.length,
      leftOut: caches.nodes.leftOut().size,
    };
    log.info({ provider: provider.name, ...counts }, 'The service controller is running');
    if (!provider.serviceFeatures)
      log.warn(
        `Provider ${provider.name} declares no features, so a Service that asks for one is refused. Add this line ` +
          `to it, and keep what it honours: serviceFeatures: ['${SERVICE_FEATURES.join("', '")}']`,
      );
    this.markServing();
    await leader.drainOnStop();
  }

  private providerContext(leader: LeaderContext, signal: AbortSignal): ProviderContext {
    const { services } = this.caches;
    return {
      ...leader.context(signal),
      services: () =>
        services
          .all()
          .filter(({ facts }) => concernsUs(facts))
          .map(({ facts }) => toService(facts.service)),
      nodes: () => this.caches.nodes.snapshot().nodes,
      async lookUp(place) {
        const found = await readService(leader.api, place);
        return found && toService(found);
      },
      resync: (service) => {
        const targets = service ? [services.newest(keyOf(service.metadata)) ?? []].flat() : services.all();
        for (const tracked of targets) {
          tracked.progress.askResync();
          this.scheduler?.serviceChanged(tracked.key);
        }
      },
    };
  }
}
