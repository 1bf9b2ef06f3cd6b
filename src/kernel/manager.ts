import type { KubeApi } from '../kube/api.js';
import { Informer, type InformerOptions, type Watch } from '../kube/informer.js';
import { LeaseElection, newIdentity } from '../kube/lease/election.js';
import type { LeaseSettings } from '../kube/lease/settings.js';
import { soleTerm, type Term } from '../kube/lease/term.js';
import type { Logger } from '../contract/contract.js';
import { type Clock, finishesWithin, systemClock, untilAborted } from '../util/clock.js';
import { describeError } from '../util/error-text.js';
import type { Throttle } from '../util/throttle.js';
import type { Controller } from './controller.js';
import type { Kernel } from './kernel.js';
import { holdLeases, type LeaseRole } from './leases.js';
import { type ManagerMetrics, managerMetrics } from './manager-metrics.js';
import { metricsIn, type RegistryLike } from './metrics.js';
import { type ManagerSettings, LeaderContext, type LeaderOptions } from './leader-context.js';
import { type DryRunSection, failedSection } from './preview.js';
import { Watches } from './watches.js';

export interface ManagerParts {
  readonly api: KubeApi;
  /** For a controller's writes, if they are made as its service account. */
  readonly apiAs?: ((serviceAccount: string) => KubeApi) | undefined;
  readonly settings: ManagerSettings;
  /** Without it there is no election. */
  readonly lease?: LeaseSettings | undefined;
  /** The name of the Lease that controllers with the role `migration` need too. */
  readonly migrationLease?: string | undefined;
  /** Called once, after every controller has stopped. */
  readonly close?: () => Promise<void> | undefined;
  readonly log: Logger;
  readonly registry?: RegistryLike | undefined;
  readonly clock?: Clock;
  readonly random?: () => number;
}

export interface RunOptions {
  readonly signal: AbortSignal;
  /** A controller has failed, and the others are being stopped. */
  readonly onFailure?: () => void;
}

type OwnLeaderOptions = Pick<LeaderOptions, 'term' | 'stop' | 'cachesCurrent'>;

/** Leaves a hand-over the other half of its second. */
const LAG_PATIENCE_MS = 500;
const GO_MANAGER_NAME = 'cloud-controller-manager';
const NO_WRITES: LeaderContext['api'] = {
  request: () => Promise.reject(new Error('a dry run writes nothing')),
};

/** The life cycle of any set of controllers: fill the caches, lead, run, drain. It runs once. */
export class Manager {
  readonly kernel: Kernel;
  cachesFilled = false;
  private readonly metrics: ManagerMetrics;
  private readonly roles = new Map<Controller, LeaseRole>();
  private readonly leaders = new Map<Controller, LeaderContext>();
  private readonly throttles = new Map<string, Throttle>();
  private elections: readonly LeaseElection[] = [];

  constructor(private readonly parts: ManagerParts) {
    const { api, log, registry, clock = systemClock, random = Math.random } = parts;
    const metrics = metricsIn(registry);
    this.metrics = managerMetrics(metrics);
    const onRestart: InformerOptions<never>['onRestart'] = (resource, reason) =>
      this.metrics.watchRestarts.inc({ resource, reason });
    const connection = { api, log, clock, random, onRestart };
    const watches = new Watches(connection);
    this.kernel = {
      api,
      log,
      clock,
      random,
      metrics,
      watch: (subscription) => watches.subscribe(subscription),
      list: (subscription, signal) => new Informer({ ...connection, ...subscription }).listOnce(signal),
    };
  }

  add(controller: Controller, role: LeaseRole = 'main'): void {
    this.roles.set(controller, role);
  }

  /**
   * Resolves after the signal aborts and all controllers have drained. Rejects after the drain if one of them
   * failed, and at once if a Lease is lost.
   */
  async run({ signal, onFailure }: RunOptions): Promise<void> {
    const failures: unknown[] = [];
    const halt = new AbortController();
    const stop = AbortSignal.any([signal, halt.signal]);
    const fail = (error: unknown): void => {
      failures.push(error);
      halt.abort();
      onFailure?.();
    };
    const runs: Promise<void>[] = [];
    const work = async (role: LeaseRole, term: Term): Promise<void> => {
      const started = this.startControllers(role, term, stop).map((run) => run.catch(fail));
      runs.push(...started);
      await Promise.all([...started, untilAborted(stop)]);
    };
    let closed: Promise<void>;
    try {
      await (this.roles.size > 0 ? this.prepareAndLead(work, stop) : untilAborted(stop));
    } finally {
      halt.abort();
      // After a lost Lease the caller must hear at once, although calls may still be running.
      closed = Promise.all(runs).then(() => this.close());
    }
    await closed;
    if (failures.length > 0) throw failures[0];
  }

  /** What the controllers would do if they started now. It throws only if the API server cannot be listed. */
  async dryRun(signal: AbortSignal): Promise<DryRunSection[]> {
    const sections: DryRunSection[] = [];
    try {
      await Promise.all(this.watches().map((watch) => watch.listOnce(signal)));
      for (const controller of this.roles.keys()) {
        const own = { term: soleTerm(signal), stop: signal, cachesCurrent: Promise.resolve() };
        const leader = this.newLeader(controller, own, NO_WRITES);
        const section = await controller
          .dryRun?.(leader)
          .catch((error: unknown) => failedSection(controller.name, describeError(error)));
        leader.end();
        signal.throwIfAborted();
        if (section) sections.push(section);
      }
    } finally {
      await this.close();
    }
    return sections;
  }

  isLive(): boolean {
    return [...this.roles.keys()].every((controller) => controller.isLive?.() ?? true);
  }

  whyNotReady(): string | undefined {
    if (!this.cachesFilled && this.watches().length > 0) return 'the caches are not filled yet';
    const complaint = [...this.roles.keys()].map((each) => each.whyNotReady?.()).find(Boolean);
    return complaint ?? this.elections.find(({ refusal }) => refusal)?.refusal;
  }

  /** Empty when only a change or the passing of time can lead to more work. */
  busyWith(): string[] {
    return [...this.roles.keys()].flatMap(
      (each) => this.leaders.get(each)?.busyWith() ?? 'filling the caches',
    );
  }

  private watches(controllers = [...this.roles.keys()]): Watch[] {
    return [...new Set(controllers.flatMap(({ watches }) => watches))];
  }

  private async prepareAndLead(work: Parameters<typeof holdLeases>[1], stop: AbortSignal): Promise<void> {
    const elections = (this.elections = this.newElections());
    // Look at the Leases before listing. If they stay vacant until we lead, we need not list again.
    await Promise.all(elections.map((election) => election.glance(stop)));
    const watching = new AbortController();
    const watchers = this.watches().map((watch) => watch.run(watching.signal));
    try {
      // A replica that cannot fill its caches must leave the Lease to one that can.
      await Promise.race([Promise.all(this.watches().map(({ filled }) => filled)), untilAborted(stop)]);
      if (stop.aborted) return;
      this.cachesFilled = true;
      this.parts.log.info('The caches are filled');
      await holdLeases(elections, work, stop);
    } finally {
      watching.abort();
      await Promise.all(watchers);
    }
  }

  private newElections(): LeaseElection[] {
    const { lease, migrationLease } = this.parts;
    if (!lease) return [];
    const { api, log, clock } = this.kernel;
    const identity = newIdentity();
    const election = (name: string): LeaseElection => {
      const onChange = (isLeading: boolean): void => this.metrics.leading.set({ name }, Number(isLeading));
      return new LeaseElection({ api, settings: { ...lease, name }, log, clock, identity, onChange });
    };
    // A migration Lease that guards nothing here would only keep another manager from working.
    const isMigrating = migrationLease !== undefined && [...this.roles.values()].includes('migration');
    return [lease.name, ...(isMigrating ? [migrationLease] : [])].map(election);
  }

  private startControllers(role: LeaseRole, term: Term, stop: AbortSignal): Promise<void>[] {
    const controllers = [...this.roles.keys()].filter((controller) => this.roles.get(controller) === role);
    // A standby's watches may have lagged behind what the last leader did.
    const suspects = term.followsAnother ? this.watches(controllers) : [];
    const proofs = new Map(suspects.map((watch) => [watch, watch.relist()]));
    const proved = (watches: readonly Watch[]): Promise<unknown> =>
      Promise.all(watches.flatMap((watch) => proofs.get(watch) ?? []));
    return controllers.map(async (controller) => {
      const { watches, watchesThatMayLag = [] } = controller;
      const cachesCurrent = proved(watches);
      const mayStart = Promise.all([
        proved(watches.filter((watch) => !watchesThatMayLag.includes(watch))),
        finishesWithin(this.kernel.clock, LAG_PATIENCE_MS, cachesCurrent),
      ]);
      await Promise.race([mayStart, untilAborted(stop)]);
      if (!stop.aborted && term.isHeld()) await this.runController(controller, { term, stop, cachesCurrent });
    });
  }

  private async runController(controller: Controller, options: OwnLeaderOptions): Promise<void> {
    const { api, apiAs } = this.parts;
    const { identity, name } = controller;
    const writes = identity && apiAs ? apiAs(identity.serviceAccount) : api;
    const leader = this.newLeader(controller, options, writes);
    const running = this.metrics.running.labels({ name: identity?.alias ?? name, manager: GO_MANAGER_NAME });
    this.leaders.set(controller, leader);
    running.set(1);
    try {
      await controller.run(leader);
    } finally {
      leader.end();
      running.set(0);
    }
  }

  private newLeader(
    controller: Controller,
    options: OwnLeaderOptions,
    api: LeaderContext['api'],
  ): LeaderContext {
    const { name, identity } = controller;
    const { kernel, metrics, throttles } = this;
    const { settings } = this.parts;
    const eventSource = identity?.eventSource ?? name;
    return new LeaderContext({ ...options, api, name, eventSource, kernel, settings, metrics, throttles });
  }

  private async close(): Promise<void> {
    for (const throttle of this.throttles.values()) throttle.stop();
    try {
      await this.parts.close?.();
    } catch (error) {
      this.parts.log.error({ error: describeError(error) }, 'The cloud failed to close');
    }
  }
}
