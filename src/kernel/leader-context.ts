import { setMaxListeners } from 'node:events';
import type { KubeApi } from '../kube/api.js';
import { EventRecorder } from '../kube/events.js';
import type { Term } from '../kube/lease/term.js';
import type { Context, Logger } from '../contract/contract.js';
import { type Clock, finishesWithin, sleep, untilAborted, whenAborted } from '../util/clock.js';
import { Throttle } from '../util/throttle.js';
import { CloudCalls } from './cloud-calls.js';
import type { Kernel } from './kernel.js';
import type { ManagerMetrics } from './manager-metrics.js';
import { ReconcileQueue, type ReconcileQueueOptions } from './reconcile-queue.js';
import { Reporter } from './reporter.js';
import { nextRetry, policyOf, type Retry } from './retry.js';
import { SyncQueue, type SyncQueueOptions } from './sync-queue.js';

/** The settings that hold for every controller. */
export interface ManagerSettings {
  readonly clusterName: string;
  readonly callTimeoutMs: number;
  readonly drainTimeoutMs: number;
  readonly minBackoffMs: number;
  readonly maxBackoffMs: number;
}

export interface LeaderOptions {
  readonly term: Term;
  readonly stop: AbortSignal;
  /** Under the identity that this controller writes with. */
  readonly api: Pick<KubeApi, 'request'>;
  /** Of the controller. */
  readonly name: string;
  readonly eventSource: string;
  readonly settings: ManagerSettings;
  readonly metrics: ManagerMetrics;
  /** By part of the cloud. All controllers that call a part share its throttle. */
  readonly throttles: Map<string, Throttle>;
  /** Resolves when all of the controller's caches are proved current. */
  readonly cachesCurrent: Promise<unknown>;
  readonly kernel: Kernel;
}

/** A standby is waiting for the Lease, so Events get only a moment. */
const EVENT_FLUSH_MS = 300;
/** How long writes may take after the calls are told to abort. The next leader makes up for any that are cut. */
const LAST_WRITES_MS = 3000;

/**
 * One controller's time as leader. It makes every change through this, so all changes stop when the Lease is
 * lost.
 */
export class LeaderContext {
  /** Aborts when no new work may start. */
  readonly stopping: AbortSignal;
  /** Aborts when the Lease is lost, or the controller has returned. */
  readonly over: AbortSignal;
  readonly events: EventRecorder;
  readonly reporter: Reporter;
  readonly settings: ManagerSettings;
  /** For writes. Each is sent only while the Lease is held. */
  readonly api: Pick<KubeApi, 'request'>;
  /** For reads, under the manager's own identity. */
  readonly reads: Pick<KubeApi, 'request'>;
  readonly clock: Clock;
  readonly log: Logger;
  readonly random: () => number;
  private readonly ended = new AbortController();
  private readonly writesCut = new AbortController();
  private readonly queues: SyncQueue[] = [];
  private readonly otherWork: (() => string[])[] = [];
  private readonly callsByPart = new Map<string, CloudCalls>();
  private interruption: Error | undefined;

  constructor(private readonly options: LeaderOptions) {
    const { term, stop, api, name: controller, eventSource: component, metrics, kernel } = options;
    const { clock, log } = kernel;
    this.clock = clock;
    this.log = log;
    this.random = kernel.random;
    this.reads = kernel.api;
    this.over = AbortSignal.any([term.lost, this.ended.signal]);
    this.stopping = AbortSignal.any([stop, this.over]);
    const signal = AbortSignal.any([this.over, this.writesCut.signal]);
    // Each request in flight listens, and so does each metric.
    setMaxListeners(0, signal, this.over, this.stopping);
    const beforeSend = (): void => {
      if (!term.isHeld()) throw term.lost.reason;
    };
    this.api = { request: (request) => api.request({ ...request, signal, beforeSend }) };
    const onDrop = (): void => metrics.droppedEvents.inc();
    this.events = new EventRecorder({ api: this.api, component, clock, log, signal, onDrop });
    const { events, stopping } = this;
    this.reporter = new Reporter({ controller, events, holds: metrics.holds, clock, log, stopping });
    this.settings = options.settings;
    whenAborted(this.over, () => this.interrupt(this.over.reason as Error));
  }

  /** Correct as soon as a paused process resumes. The signals abort only once its timers have run. */
  isLeader(): boolean {
    return this.options.term.isHeld();
  }

  /** After the calls were told to abort, failures are our own doing and not worth reporting. */
  get isInterrupted(): boolean {
    return this.interruption !== undefined;
  }

  /** What every call to the cloud is given. */
  context(signal: AbortSignal, log = this.log): Context {
    return { clusterName: this.settings.clusterName, signal, log };
  }

  /** For a controller with `watchesThatMayLag`. Any other starts only after this. */
  get cachesCurrent(): Promise<unknown> {
    return this.options.cachesCurrent;
  }

  throttle(part: string): Throttle {
    const { throttles } = this.options;
    const throttle = throttles.get(part) ?? new Throttle(this.clock);
    throttles.set(part, throttle);
    return throttle;
  }

  calls(part: string): CloudCalls {
    const calls = this.callsByPart.get(part) ?? new CloudCalls(this.options, this.throttle(part));
    this.callsByPart.set(part, calls);
    if (this.interruption) calls.abortAll(this.interruption);
    return calls;
  }

  /** A queue that `drainOnStop` closes and waits for. */
  queue(options: SyncQueueOptions): SyncQueue {
    const queue = new SyncQueue(options, this);
    this.queues.push(queue);
    return queue;
  }

  reconcileQueue(options: ReconcileQueueOptions): ReconcileQueue {
    const { backoff = () => policyOf(this.settings) } = options;
    return new ReconcileQueue({ ...options, backoff }, this.clock, (inner) => this.queue(inner));
  }

  /** The usual retry, for work outside a ReconcileQueue. `afterMs` is a wait that the cloud asked for. */
  nextRetry(last: Retry | undefined, afterMs?: number): Retry {
    const { clock, settings, random } = this;
    return nextRetry(last, { now: clock.now(), policy: policyOf(settings), afterMs, random });
  }

  /** Calls `pass` now and after each period, until the controller stops. */
  every(periodMs: number, pass: () => void): void {
    if (this.stopping.aborted) return;
    pass();
    void sleep(this.clock, periodMs, this.stopping).then(() => this.every(periodMs, pass));
  }

  /** Counts work outside the queues in `busyWith`. */
  track(busyWith: () => string[]): void {
    this.otherWork.push(busyWith);
  }

  /** Waits for the stop, and then for the work that is running. Calls that take too long are told to abort. */
  async drainOnStop(): Promise<void> {
    const { settings, clock, log } = this;
    await untilAborted(this.stopping);
    const drained = Promise.all(this.queues.map((queue) => queue.close()));
    this.events.holdBack(false);
    if (!(await finishesWithin(clock, settings.drainTimeoutMs, drained))) {
      log.warn({ busyWith: this.busyWith() }, 'Telling the remaining provider calls to abort');
      this.interrupt(new Error('the controller is stopping'));
      if (!(await finishesWithin(clock, LAST_WRITES_MS, drained))) this.writesCut.abort();
      await drained;
    }
    await finishesWithin(clock, EVENT_FLUSH_MS, this.events.flushed());
  }

  busyWith(): string[] {
    return [
      ...this.queues.flatMap((queue) => queue.busyWith()),
      ...this.otherWork.flatMap((busyWith) => busyWith()),
      ...(this.events.backlog > 0 ? ['sending Events'] : []),
    ];
  }

  end(): void {
    this.ended.abort(new Error('the controller has stopped'));
  }

  private interrupt(reason: Error): void {
    this.interruption ??= reason;
    for (const calls of this.callsByPart.values()) calls.abortAll(reason);
  }
}
