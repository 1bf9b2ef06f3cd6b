import type { LoadBalancerNode } from '../../../contract/contract.js';
import { whenAborted } from '../../../util/clock.js';
import { SettleWindow } from '../../../util/settle-window.js';
import type { Parts } from '../parts.js';
import type { NodeChange } from './node-cache.js';

// A round costs a call for each Service, so a large cluster gathers node changes for longer.
const SETTLE_MS_PER_SERVICE = 10;
const SETTLE_PERIODS = 20;

interface Round {
  /** When its first change was seen. */
  readonly since: number;
  /**
   * If another node changes before this time, a burst has begun. The remaining updates then wait for the next
   * round.
   */
  readonly youngUntil: number;
  waiting: Set<string>;
}

/** Turns node changes into as few rounds of updates as their timing allows. */
export class NodeRounds {
  private readonly window: SettleWindow;
  private round: Round | undefined;
  private firstChangeAt = 0;
  private lastLogged: readonly LoadBalancerNode[];

  constructor(
    private readonly parts: Parts,
    /** Looks at every Service again, and gives the keys that then wait in the queue. */
    private readonly queueOutdated: () => string[],
  ) {
    const { settings, clock, caches, leader } = parts;
    this.lastLogged = caches.nodes.snapshot().all.nodes;
    const { nodeSettleMs: quietMs, maxNodeSettleMs } = settings;
    const inProportion = (): number =>
      quietMs * SETTLE_PERIODS + caches.services.size * SETTLE_MS_PER_SERVICE;
    const maxOpenMs = (): number => Math.max(quietMs, Math.min(inProportion(), maxNodeSettleMs));
    this.window = new SettleWindow(clock, { quietMs, maxOpenMs }, (isQuiet) => this.start(isQuiet));
    leader.track(() => (this.window.isOpen ? ['a node change'] : []));
    whenAborted(leader.stopping, () => this.window.stop());
  }

  nodesChanged({ isReadyNewcomer }: NodeChange): void {
    if (this.parts.leader.stopping.aborted) return;
    if (!this.window.isOpen) this.firstChangeAt = this.parts.clock.now();
    this.window.touch({ isUrgent: isReadyNewcomer });
    if (!this.round || this.parts.clock.now() >= this.round.youngUntil) return;
    this.parts.caches.backends.markNodesUnsettled();
    this.round.waiting = new Set();
  }

  synced(key: string): void {
    const { round } = this;
    if (!round?.waiting.delete(key) || round.waiting.size > 0) return;
    this.parts.metrics.nodeRoundSeconds.observe((this.parts.clock.now() - round.since) / 1000);
    this.round = undefined;
  }

  private start(isQuiet: boolean): void {
    const { caches, clock, settings } = this.parts;
    caches.backends.markNodesSettled();
    this.logChange();
    const waiting = new Set(this.queueOutdated());
    // Changes that come during a round are timed as part of it.
    if (this.round?.waiting.size) return;
    const since = this.round?.since ?? this.firstChangeAt;
    const youngUntil = isQuiet
      ? (this.round?.youngUntil ?? clock.now() + settings.nodeSettleMs * SETTLE_PERIODS)
      : since;
    this.round = waiting.size > 0 ? { since, youngUntil, waiting } : undefined;
  }

  private logChange(): void {
    const { caches, log } = this.parts;
    const { nodes } = caches.nodes.snapshot().all;
    const change = caches.summaries.change(this.lastLogged, nodes);
    this.lastLogged = nodes;
    if (change)
      log.info(
        { inUse: nodes.length, leftOut: caches.nodes.snapshot().leftOut.size, change },
        'The nodes for load balancers changed',
      );
  }
}
