import type { Due, SyncQueue } from '../../../kernel/sync-queue.js';
import type { Priority, Turn } from '../../../util/work-queue.js';
import { isSameIntent } from '../cache/intent.js';
import { emptyListHold, LEAVING_NODES } from '../holds.js';
import { NodeRounds } from '../nodes/node-rounds.js';
import type { Parts } from '../parts.js';
import { ServiceWriter } from '../status/service-writer.js';
import { SlowWrites } from '../status/slow-writes.js';
import { StatusKeeper } from '../status/status-keeper.js';
import { hasAddress, type Tracked } from '../tracked.js';
import { type Call, type Cause, mayCreate } from './attempt.js';
import { type Action, plan, userWaits } from './plan.js';
import { ServiceLocks } from './service-locks.js';
import { referenceTo } from './sync-reporter.js';
import { Sync } from './sync.js';

const PRIORITIES: Record<Cause, Priority> = { user: 'high', backends: 'normal', recheck: 'low' };
/** So many slow writes in one namespace point at a webhook, not at one Service. */
const JAM_WRITES = 4;
const IDLE: Action = { kind: 'wait', until: Infinity };

/** Asks the plan about each Service that may have changed, and starts its call once nothing stands in the way. */
export class Scheduler {
  private readonly status: StatusKeeper;
  private readonly queue: SyncQueue;
  private readonly nodeRounds: NodeRounds;
  private readonly locks: ServiceLocks;
  private areBackendsProved = false;

  constructor(private readonly parts: Parts) {
    const { provider, settings, caches, metrics, leader, clock } = parts;
    const wake = (key: string): void => this.serviceChanged(key);
    const wakeAll = (): void => [...caches.services.keys()].forEach(wake);
    const slowWrites = new SlowWrites(clock, Math.min(JAM_WRITES, settings.concurrency), wake);
    const writer = new ServiceWriter(leader.api, caches.services, clock, slowWrites, wake);
    const throttle = leader.throttle('loadBalancers');
    this.locks = new ServiceLocks(provider, wake);
    this.status = new StatusKeeper(parts, writer, (tracked) => this.obstacle(tracked));
    metrics.follow(caches, (tracked) => this.status.truth(tracked), leader.over);
    this.queue = leader.queue({
      noun: 'Services',
      concurrency: settings.concurrency,
      throttle,
      metrics: metrics.queue,
      due: (key) => this.due(key),
      work: (key, turn) => this.work(key, turn),
    });
    this.nodeRounds = new NodeRounds(parts, () => {
      wakeAll();
      return [...caches.services.keys()].filter(
        (key) => this.queue.isQueued(key) || this.locks.describeWait(key),
      );
    });
    throttle.onPause(wakeAll);
    void leader.cachesCurrent.then(() => {
      this.areBackendsProved = true;
      wakeAll();
    });
    caches.subscribe({
      serviceChanged: wake,
      nodesChanged: (change) => this.nodeRounds.nodesChanged(change),
    });
  }

  serviceChanged(key: string): void {
    if (this.queue.isLocked(key)) this.observe(key);
    else this.queue.wake(key);
  }

  /** Brings the Service's clocks up to date. They run whether or not it has a worker. */
  private observe(key: string): Tracked | undefined {
    const { caches, clock } = this.parts;
    const tracked = caches.services.oldest(key);
    tracked?.progress.backends.compare(key, caches.backends, clock.now(), !this.doubtAboutNodes(tracked));
    tracked?.progress.noteUserWaits(userWaits(tracked, clock.now()), clock.now());
    this.reportHold(key, tracked);
    this.status.wake(key);
    return tracked;
  }

  private nextAction(tracked: Tracked | undefined): Action {
    const { provider, clock } = this.parts;
    const action = tracked ? plan(tracked, provider, clock.now()) : IDLE;
    return tracked && action.kind !== 'wait' && this.isHeld(tracked, action) ? IDLE : action;
  }

  /** Each of these wakes the Service when it ends. */
  private isHeld(tracked: Tracked, call: Call): boolean {
    const { facts, progress } = tracked;
    const { writer } = this.status;
    // A webhook may add to our write. The watch can show that change before the answer proves it ours.
    if (writer.isWriting(tracked) && progress.last && !isSameIntent(progress.last.intent, facts.intent))
      return true;
    if (call.kind !== 'delete' && this.doubtAboutNodes(tracked)) return true;
    const mustWrite =
      call.kind === 'delete' || (mayCreate(call, this.parts.provider) && !writer.isClaimed(tracked));
    return mustWrite && writer.slowWrites.holds(tracked);
  }

  /** Completes "Waiting for …". */
  private obstacle(tracked: Tracked): string | undefined {
    const { leader, settings } = this.parts;
    if (leader.throttle('loadBalancers').capacity < settings.concurrency)
      return 'the cloud to stop throttling calls';
    return this.locks.describeWait(tracked.key) ?? this.doubtAboutNodes(tracked);
  }

  /** Neither a watch that lagged nor an empty list may replace the backends of a live load balancer. */
  private doubtAboutNodes(tracked: Tracked): string | undefined {
    if (!this.areBackendsProved && hasAddress(tracked)) return 'a fresh list of Nodes or EndpointSlices';
    return emptyListHold(tracked, this.parts.caches) && 'the API server to list any Node';
  }

  private reportHold(key: string, tracked: Tracked | undefined): void {
    const { caches, leader } = this.parts;
    if (!tracked?.facts.wantedFinalizer) return leader.reporter.hold(key, undefined);
    const { sent } = tracked.progress.backends;
    const hold =
      emptyListHold(tracked, caches) ?? (sent?.keepsLeaving && !sent.slices ? LEAVING_NODES : undefined);
    leader.reporter.hold(key, hold, hold && { object: referenceTo(tracked), reason: 'BackendsHeld' });
  }

  private due(key: string): Due {
    this.parts.caches.services.prune(key);
    const tracked = this.observe(key);
    const action = this.nextAction(tracked);
    if (!tracked || action.kind === 'wait') {
      if (this.locks.describeWait(key)) this.nodeRounds.synced(key);
      this.locks.release(key);
      return action.kind === 'wait' ? action.until : Infinity;
    }
    // It asks again, because an edit may have changed its keys.
    if (this.locks.describeWait(key) && !this.locks.acquireFor(tracked, action)) return Infinity;
    // Others wait for the keys that it was granted.
    return this.locks.holds(key) ? 'high' : PRIORITIES[action.cause];
  }

  private async work(key: string, turn: Turn): Promise<void> {
    const { metrics, leader, settings } = this.parts;
    leader.events.holdBack(this.queue.depth > settings.concurrency);
    // The plan is made again, because the Service may have changed while it waited.
    const tracked = this.observe(key);
    const action = this.nextAction(tracked);
    if (tracked && action.kind !== 'wait') {
      const ownKeys = this.locks.acquireFor(tracked, action);
      if (!ownKeys) return;
      const held = { ownKeys, unlock: () => this.locks.release(key), freeSlot: turn.freeSlot };
      const outcome = await new Sync(this.parts, this.status, tracked, action, held).run();
      if (outcome === 'failed' || outcome === 'pending') metrics.queue.retries.inc();
    }
    this.nodeRounds.synced(key);
  }
}
