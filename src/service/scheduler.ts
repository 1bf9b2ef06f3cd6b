import type { CancelTimer } from '../runtime/clock.js';
import { SettleWindow } from '../runtime/settle-window.js';
import { type Priority, WorkQueue } from '../runtime/work-queue.js';
import type { CacheListener } from './caches.js';
import type { Workload } from './metrics.js';
import { readyCondition } from './patches.js';
import { type Action, plan } from './plan.js';
import { Sync, type SyncParts } from './sync.js';
import type { Cause, Tracked } from './tracked.js';

const PRIORITIES: Record<Cause, Priority> = { user: 'high', backends: 'normal', recheck: 'low' };

// A round of updates costs a call for each Service, so a large cluster gathers node changes for longer.
const SETTLE_MS_PER_SERVICE = 10;
const SETTLE_PERIODS = 20;

/** Asks the plan about each Service that may have changed, and queues it or sets its timer. */
export class Scheduler implements CacheListener, Workload {
  private readonly queue: WorkQueue;
  private readonly nodeWindow: SettleWindow;
  private readonly timers = new Map<string, { readonly at: number; readonly cancel: CancelTimer }>();
  private nodeRound: { readonly since: number; readonly waiting: Set<string> } | undefined;
  private isClosed = false;

  constructor(private readonly parts: SyncParts) {
    const { settings, clock, caches } = parts;
    this.queue = new WorkQueue({
      concurrency: settings.concurrency,
      clock,
      work: (key, turn) => this.work(key, turn),
      done: (key) => this.serviceChanged(key),
    });
    const { nodeSettleMs: quietMs, maxNodeSettleMs } = settings;
    const inProportion = (): number =>
      quietMs * SETTLE_PERIODS + caches.services.size * SETTLE_MS_PER_SERVICE;
    const maxOpenMs = (): number => Math.max(quietMs, Math.min(inProportion(), maxNodeSettleMs));
    this.nodeWindow = new SettleWindow(clock, { quietMs, maxOpenMs }, () => this.startNodeRound());
  }

  /** Answers whether the key is queued or at work. */
  serviceChanged(key: string): boolean {
    if (this.isClosed) return false;
    if (this.queue.isLocked(key)) return true;
    const { services } = this.parts.caches;
    services.prune(key);
    const tracked = services.oldest(key);
    const action = tracked ? this.plan(tracked) : ({ kind: 'wait', until: Infinity } as const);
    this.wakeAt(key, action.kind === 'wait' ? action.until : Infinity);
    if (action.kind === 'wait') return false;
    if (this.queue.add(key, PRIORITIES[action.cause])) this.parts.metrics.queueAdds.inc();
    return true;
  }

  nodesChanged(): void {
    if (!this.isClosed) this.nodeWindow.touch();
  }

  /** Starts nothing more, and resolves when the running syncs have ended. */
  close(): Promise<void> {
    this.isClosed = true;
    this.nodeWindow.stop();
    for (const key of this.timers.keys()) this.wakeAt(key, Infinity);
    return this.queue.close();
  }

  /** What is being done, or will be without more time passing than a settle window. */
  busyWith(): string[] {
    return [
      ...this.queue.running().map(({ key }) => `a sync of ${key}`),
      ...(this.queue.depth > 0 ? [`${this.queue.depth} queued Services`] : []),
      ...(this.nodeWindow.isOpen ? ['a node change'] : []),
    ];
  }

  queueDepth(): number {
    return this.queue.depth;
  }

  runningSeconds(): number[] {
    return this.queue.running().map(({ elapsedMs }) => elapsedMs / 1000);
  }

  managed(): number {
    return this.parts.caches.services.all().filter(({ wanted }) => wanted !== undefined).length;
  }

  notReady(): number {
    const isNotReady = ({ service, claims, wanted, report }: Tracked): boolean =>
      (wanted !== undefined || claims.size > 0) &&
      (report?.readiness ? report.readiness.reason !== 'Ready' : readyCondition(service)?.status === 'False');
    return this.parts.caches.services.all().filter(isNotReady).length;
  }

  private plan(tracked: Tracked): Action {
    const { caches, writer, clock } = this.parts;
    const selection = tracked.last?.selection;
    return plan({
      tracked,
      backendsChanged: selection !== undefined && caches.backends.isOutdated(tracked.key, selection),
      needsRepair: writer.upkeepPatch(tracked) !== undefined,
      now: clock.now(),
    });
  }

  private async work(key: string, turn: { readonly waitedMs: number; freeSlot(): void }): Promise<void> {
    const { caches, metrics, clock } = this.parts;
    const startedAt = clock.now();
    const round = this.nodeRound?.waiting.has(key) ? this.nodeRound : undefined;
    metrics.queueSeconds.observe(turn.waitedMs / 1000);
    // The plan is made again, because the Service may have changed while it waited.
    const tracked = caches.services.oldest(key);
    const action = tracked && this.plan(tracked);
    const freeSlot = (): void => turn.freeSlot();
    if (tracked && action?.kind === 'repair') {
      await new Sync(this.parts, tracked, { kind: 'ensure', cause: 'user' }, freeSlot).repair();
    } else if (tracked && action && action.kind !== 'wait' && action.kind !== 'repair') {
      await new Sync(this.parts, tracked, action, freeSlot).run();
      if (tracked.last?.outcome === 'failed' || tracked.last?.outcome === 'pending')
        metrics.queueRetries.inc();
    }
    metrics.workSeconds.observe((clock.now() - startedAt) / 1000);
    if (round?.waiting.delete(key) && round.waiting.size === 0) {
      metrics.nodeRoundSeconds.observe((clock.now() - round.since) / 1000);
      this.nodeRound = undefined;
    }
  }

  private startNodeRound(): void {
    const { caches, clock } = this.parts;
    caches.backends.markNodesSettled();
    const queued = [...caches.services.keys()].filter(
      (key) => this.serviceChanged(key) && !this.queue.isLocked(key),
    );
    // Changes that come during a round are timed as part of it.
    if (queued.length > 0) this.nodeRound ??= { since: clock.now(), waiting: new Set(queued) };
  }

  private wakeAt(key: string, at: number): void {
    const timer = this.timers.get(key);
    if (timer?.at === at) return;
    timer?.cancel();
    if (at === Infinity) return void this.timers.delete(key);
    const { clock } = this.parts;
    const wake = (): void => {
      this.timers.delete(key);
      this.serviceChanged(key);
    };
    this.timers.set(key, { at, cancel: clock.after(at - clock.now(), wake) });
  }
}
