import {
  InvalidServiceError,
  RetryAfterError,
  type LoadBalancerRequest,
  type Logger,
  type ProviderContext,
  type Service,
  type ServiceRequest,
} from '../../index.js';
import { AddressBook } from './addresses/address-book.js';
import { poolsContain } from './addresses/address-pool.js';
import { OWN_PREFIX, publishedAddresses } from './addresses/address-requests.js';
import { ClusterAddresses } from './addresses/tenants.js';
import { WaitingList } from './addresses/waiting-list.js';
import type { Balancer, Balancers } from './config/balancer.js';
import { nameOf, nodesOf, parseService } from './config/parse-service.js';
import { isListenerOf } from './config/render.js';
import type { Config } from './config/settings.js';
import { LoadScheduler } from './loading/load-scheduler.js';
import { Loader } from './loading/loader.js';
import type { Metrics } from './metrics.js';
import { describeChanges } from './plan.js';
import { HaproxyProcess } from './process/haproxy-process.js';
import type { Cuts } from './process/old-workers.js';
import { Supervisor } from './process/supervisor.js';
import { DirectoryClaim } from './state/directory-claim.js';
import { CannotWriteError } from './state/files.js';
import { StateFile } from './state/state-file.js';
import { BackendHealth } from './upkeep/backend-health.js';
import { UnservedBalancers } from './upkeep/unserved-balancers.js';
import { Watchdog } from './upkeep/watchdog.js';

const NO_EVENTS = { normal(): void {}, warning(): void {} };

export interface Surroundings {
  readonly config: Config;
  readonly context: ProviderContext;
  readonly log: Logger;
  readonly metrics: Metrics;
}

const uidOf = (service: Service): string => service.metadata.uid;

/** The provider's work while it owns the state directory. */
export class RunningProvider {
  readonly book: AddressBook;
  private readonly claim: DirectoryClaim;
  private readonly haproxy: HaproxyProcess;
  private readonly loader: Loader;
  private readonly scheduler: LoadScheduler;
  private readonly waitingList: WaitingList;
  private readonly health: BackendHealth;
  private readonly supervisor: Supervisor;
  /** By UID: the connections that were cut since the Service's last ensure. */
  private readonly cutConnections = new Map<string, number>();
  /**
   * Services that show an address of ours but that the state file lacks. HAProxy may well be serving them, so
   * nothing is loaded until they are rebuilt. Rebuilding needs the nodes, and only a call brings those.
   */
  private readonly unrecorded = new Map<string, Service>();

  static async start(surroundings: Surroundings): Promise<RunningProvider> {
    const { config, context, log } = surroundings;
    const stateFile = new StateFile(config.stateDirectory, context.clusterName);
    // Reading comes first: a file that is not ours to use must not cost its owner the directory.
    const running = new RunningProvider(surroundings, stateFile, await stateFile.read(log));
    await running.begin().catch((error: unknown) => {
      running.claim.release();
      throw error;
    });
    return running;
  }

  private constructor(
    private readonly surroundings: Surroundings,
    stateFile: StateFile,
    stored: Balancers,
  ) {
    const { config, context, log, metrics } = surroundings;
    const services = context.services();
    this.book = new AddressBook(config.addressPools, stored, services);
    const holds = (uid: string) => (address: string) => this.book.heldBy(uid).includes(address);
    // A stale record may name an address that is another Service's by now.
    const recorded = new Map([...stored].filter(([uid, { addresses }]) => addresses.every(holds(uid))));
    for (const service of services) {
      const uid = uidOf(service);
      if (!recorded.has(uid) && publishedAddresses(service).some(holds(uid)))
        this.unrecorded.set(uid, service);
    }
    this.claim = new DirectoryClaim(config.stateDirectory);
    this.haproxy = new HaproxyProcess(config, log, (cuts) => this.noteCuts(cuts));
    const resync = (uid: string): void => this.resync([uid]);
    this.loader = new Loader(
      {
        ...{ config, haproxy: this.haproxy, log, metrics, onLeftOut: resync },
        assertInCharge: () => this.claim.assertOurs(),
        record: (balancers) => stateFile.write(balancers),
      },
      recorded,
    );
    this.scheduler = new LoadScheduler(this.loader, resync);
    this.waitingList = new WaitingList(this.book, context);
    this.health = new BackendHealth(config.healthCheckInterval);
    this.supervisor = new Supervisor(log, context.signal);
  }

  /** Gives the Service's addresses. */
  async ensure(request: LoadBalancerRequest): Promise<readonly string[]> {
    const { service, signal } = request;
    const uid = uidOf(service);
    signal.throwIfAborted();
    this.rebuildUnrecorded(request);
    this.warnOfTrouble(request);
    const balancer = this.balancerFor(request);
    this.warnOfStrayAddresses(request, balancer);
    try {
      await this.scheduler.set(uid, balancer, signal);
    } finally {
      const inUse = this.scheduler.balancers.get(uid)?.addresses ?? [];
      if (!this.scheduler.isChanging(uid)) this.book.keepOnly(uid, [...inUse, ...balancer.addresses]);
    }
    return balancer.addresses;
  }

  /** Sets the nodes of whatever balancer exists, even if the Service is invalid by now. */
  async update(request: LoadBalancerRequest): Promise<void> {
    request.signal.throwIfAborted();
    this.rebuildUnrecorded(request);
    await this.scheduler.setNodes(uidOf(request.service), nodesOf(request), request.signal);
  }

  async delete({ service, signal }: ServiceRequest): Promise<void> {
    const uid = uidOf(service);
    this.waitingList.remove(uid);
    this.cutConnections.delete(uid);
    this.unrecorded.delete(uid);
    if (this.unrecorded.size > 0) {
      throw new RetryAfterError('waiting until the state file is rebuilt', { afterMs: 1000 });
    }
    await this.scheduler.set(uid, undefined, signal);
    this.book.keepOnly(uid, []);
  }

  plan(request: LoadBalancerRequest): string[] {
    const { config, context } = this.surroundings;
    const settings = parseService(request, config);
    const addresses = this.book.choose(request.service, () => new ClusterAddresses(context.services()));
    return describeChanges(this.scheduler.balancers.get(settings.uid), { ...settings, addresses });
  }

  /** Whether another manager took the directory over, and has stopped since. */
  async isAbandoned(): Promise<boolean> {
    return !(await this.claim.isOurs()) && !(await this.claim.hasLiveOwner());
  }

  /** HAProxy goes on serving. */
  async close(): Promise<void> {
    await this.supervisor.stop();
    await this.scheduler.drain();
    this.claim.release();
  }

  private async begin(): Promise<void> {
    const { config, context, log } = this.surroundings;
    const { haproxy, loader, scheduler, supervisor } = this;
    await this.claim.take();
    if (this.unrecorded.size === 0) {
      await scheduler.load().catch(async (error: unknown) => {
        if (!(error instanceof CannotWriteError && (await haproxy.isRunning()))) throw error;
      });
    }
    for (const service of this.unrecorded.values()) context.resync(service);

    const repeat = (aim: string, intervalMs: number, job: () => Promise<void> | void): void =>
      supervisor.repeat(aim, intervalMs, async () => {
        if (this.unrecorded.size === 0 && (await this.claim.isOurs())) await job();
      });
    const watchdog = new Watchdog({
      config,
      haproxy,
      loader,
      scheduler,
      log,
      resyncAll: () => context.resync(),
    });
    const unserved = new UnservedBalancers(context, scheduler, this.book, log);
    repeat('keep HAProxy running', 500, () => watchdog.check());
    repeat('watch over HAProxy', Math.min(5 * config.healthCheckInterval, 2000), () => this.observe());
    // No call would do this for a Service that is invalid, or of another class.
    repeat('serve the load balancers that were left out', 2000, async () => {
      if (!scheduler.isBusy && (await loader.canTakeOneBack())) await scheduler.load();
    });
    repeat('hand out freed addresses', 1000, () => this.waitingList.wakeThoseThatFit());
    repeat('look for Services that are gone', 15_000, () => unserved.removeUnneeded(supervisor.signal));
  }

  private async observe(): Promise<void> {
    const { haproxy, health, loader } = this;
    // The watchdog tells of an HAProxy that does not answer.
    const backends = await haproxy.sockets.statistics('backend').catch(() => undefined);
    if (backends === undefined) return;
    this.resync(health.observe(loader.balancers.values(), backends, performance.now()));
    // A load reads the log, and limits the workers itself.
    if (this.scheduler.isBusy) return;
    await haproxy.rotateLog();
    this.surroundings.metrics.setOldWorkers(await haproxy.limitOldWorkers());
  }

  private noteCuts(cuts: Cuts): void {
    const { context } = this.surroundings;
    for (const service of context.services()) {
      const own = [...cuts].filter(([listener]) => isListenerOf(nameOf(service), listener));
      if (own.length === 0) continue;
      const earlier = this.cutConnections.get(uidOf(service)) ?? 0;
      this.cutConnections.set(
        uidOf(service),
        own.reduce((sum, [, count]) => sum + count, earlier),
      );
      context.resync(service);
    }
  }

  private warnOfStrayAddresses({ events }: ServiceRequest, { addresses }: Balancer): void {
    const stray = addresses.filter(
      (address) => !poolsContain(this.surroundings.config.addressPools, address),
    );
    if (stray.length === 0) return;
    events.warning(
      'AddressOutsidePools',
      `${stray.join(' and ')} is still served, but is in no pool of addressPools in --cloud-config; add it there, ` +
        `or move the Service by setting the annotation ${OWN_PREFIX}addresses to an address of a pool`,
    );
  }

  private warnOfTrouble({ service, events }: ServiceRequest): void {
    for (const { reason, message } of this.health.warningsOf(uidOf(service))) events.warning(reason, message);
    const cut = this.cutConnections.get(uidOf(service));
    if (this.cutConnections.delete(uidOf(service))) {
      events.warning(
        'ConnectionsCut',
        `${cut} of its connections ended with an old worker of HAProxy; see oldWorkerMemory and maxOldWorkers in --cloud-config`,
      );
    }
    const cause = this.loader.unsavedBecause;
    if (cause) events.warning('StateNotSaved', `a reboot would bring back older nodes: ${cause.message}`);
  }

  private balancerFor(request: LoadBalancerRequest): Balancer {
    this.waitingList.remove(uidOf(request.service));
    const settings = parseService(request, this.surroundings.config);
    return { ...settings, addresses: this.waitingList.claim(request.service) };
  }

  private rebuildUnrecorded(request: LoadBalancerRequest): void {
    for (const service of this.unrecorded.values()) {
      try {
        this.loader.restore(this.balancerFor({ ...request, service, events: NO_EVENTS }));
      } catch (error) {
        if (!(error instanceof InvalidServiceError)) throw error;
        this.surroundings.log.warn(
          { service: nameOf(service), err: error },
          'cannot rebuild a load balancer',
        );
      }
    }
    this.unrecorded.clear();
  }

  private resync(uids: readonly string[]): void {
    const { context } = this.surroundings;
    if (uids.length === 0) return;
    for (const service of context.services()) if (uids.includes(uidOf(service))) context.resync(service);
  }
}
