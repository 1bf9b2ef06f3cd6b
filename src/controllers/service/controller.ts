import type { ProviderContext } from '../../contract/contract.js';
import type { Controller } from '../../kernel/controller.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { DryRunSection } from '../../kernel/preview.js';
import { listOne, SERVICES } from '../../kube/api.js';
import { keyOf, type Watch } from '../../kube/informer.js';
import { SERVICE_CONTROLLER } from '../names.js';
import type { Settings } from '../settings.js';
import { Caches } from './cache/caches.js';
import { type StoredService, toService } from './cache/stored.js';
import { dryRun } from './dry-run.js';
import { orphanHold } from './holds.js';
import { ServiceMetrics } from './metrics.js';
import type { ProviderLifetime } from './provider-lifetime.js';
import { SERVICE_FEATURES } from './sync/features.js';
import { Scheduler } from './sync/scheduler.js';
import { concernsUs } from './tracked.js';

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
  private readonly caches: Caches;
  private readonly metrics: ServiceMetrics;
  /** By UID, the Services of orphans that no inventory will report. */
  private readonly orphaned = new Map<string, StoredService>();
  private scheduler: Scheduler | undefined;

  constructor(
    private readonly lifetime: ProviderLifetime,
    private readonly hasInventory: boolean,
    private readonly settings: Settings,
    private readonly kernel: Kernel,
  ) {
    this.metrics = new ServiceMetrics(kernel.metrics, kernel.clock);
    this.caches = new Caches(lifetime.provider, settings, kernel);
    this.watchesThatMayLag = this.caches.backendWatches;
    this.watches = [this.caches.serviceWatch, ...this.watchesThatMayLag];
  }

  async run(leader: LeaderContext): Promise<void> {
    this.caches.services.beginLeading((service, isOrphaned) => {
      const { uid } = service.metadata;
      if (isOrphaned && !this.hasInventory) this.orphaned.set(uid, service);
      else this.orphaned.delete(uid);
      leader.reporter.hold(uid, this.orphaned.has(uid) ? orphanHold(service) : undefined);
    });
    try {
      await this.lifetime.initialize(leader, (signal) => this.providerContext(leader, signal));
      if (!leader.stopping.aborted) await this.serve(leader);
    } finally {
      await this.lifetime.close();
    }
  }

  dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { lifetime, settings, caches, kernel } = this;
    return dryRun({ provider: lifetime.provider, settings, caches, leader, log: kernel.log });
  }

  /** Every other wait has a deadline that frees its worker. A hung initialize holds the Lease and does nothing. */
  isLive(): boolean {
    return (
      this.kernel.clock.now() - (this.lifetime.initializingSince ?? Infinity) < this.settings.callTimeoutMs
    );
  }

  private async serve(leader: LeaderContext): Promise<void> {
    const { settings, caches, metrics } = this;
    const { provider } = this.lifetime;
    const { clock, log } = this.kernel;
    this.scheduler = new Scheduler({ provider, settings, caches, metrics, clock, log, leader });
    const { all, leftOut } = caches.nodes.snapshot();
    const counts = { services: caches.services.size, nodes: all.nodes.length, leftOut: leftOut.size };
    log.info({ provider: provider.name, ...counts }, 'The service controller is running');
    if (!provider.serviceFeatures)
      log.warn(
        `Provider ${provider.name} declares no features, so a Service that asks for one is refused. Add this line ` +
          `to it, and keep what it honours: serviceFeatures: ['${SERVICE_FEATURES.join("', '")}']`,
      );
    await leader.drainOnStop();
  }

  private providerContext(leader: LeaderContext, signal: AbortSignal): ProviderContext {
    const { services } = this.caches;
    return {
      ...leader.context(signal),
      services: () => {
        const served = services.all().flatMap(({ facts }) => (concernsUs(facts) ? facts.service : []));
        return [...served, ...this.orphaned.values()].map(toService);
      },
      nodes: () => this.caches.nodes.snapshot().all.nodes,
      async lookUp(place) {
        const found = await listOne<StoredService>(leader.api, SERVICES, place);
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
