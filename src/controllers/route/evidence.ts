import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Watch } from '../../kube/informer.js';
import type { Kernel } from '../../kernel/controller.js';
import { whenAborted } from '../../util/clock.js';
import type { CloudRoutes } from './cloud-routes.js';
import type { RouteMetrics } from './metrics.js';
import { needOf } from './need.js';
import { PacedRead } from './paced-read.js';
import type { Observed } from './plan.js';
import type { RouteTable } from './route-table.js';
import { factsOf, type Survey } from './survey.js';

export interface EvidenceParts {
  readonly survey: Survey;
  readonly table: RouteTable;
  readonly cloud: CloudRoutes;
  readonly nodeWatch: Watch;
  readonly periodMs: number;
  readonly leader: LeaderContext;
  readonly kernel: Kernel;
  readonly metrics: RouteMetrics;
  retryDelayMs(failures: number): number;
  onRead(): void;
}

/** A cloud's list may take this long to show a change. */
const LIST_LAG_MS = 60_000;
/** How old a read may be when a route is taken away. A deletion can wait long for its turn. */
const FRESH_MS = { routes: 120_000, nodes: 10_000 };

/** Reads the routes and the Nodes when asked, and knows how far each read can be trusted. */
export class Evidence {
  private readonly reads: Readonly<Record<'routes' | 'nodes', PacedRead>>;
  private listFailures = 0;

  constructor(private readonly parts: EvidenceParts) {
    const { table, leader, kernel, periodMs } = parts;
    const shared = { leader, clock: kernel.clock, tick: () => table.tick(), onRead: () => parts.onRead() };
    const throttle = leader.throttle('routes');
    this.reads = {
      routes: new PacedRead({
        ...shared,
        what: 'the routes',
        periodMs,
        throttle,
        read: () => this.listRoutes(),
      }),
      nodes: new PacedRead({ ...shared, what: 'the Nodes', read: () => this.listNodes() }),
    };
  }

  ask(what: 'routes' | 'nodes', at: number): void {
    this.reads[what].ask(at);
  }

  /** Undefined before the first list of routes. */
  observe(cidr: string): Observed | undefined {
    const { survey, table, kernel, periodMs } = this.parts;
    const [list, nodeList] = [this.reads.routes.last, this.reads.nodes.last];
    if (!list) return undefined;
    const { routes, routesTick, claimTick, write, writeTick } = table.get(cidr);
    const now = kernel.clock.now();
    const isWriteSettled = write !== undefined && list.startedAt >= write.endedAt + LIST_LAG_MS;
    const routedUid = isWriteSettled || write?.failure ? undefined : write?.node?.uid;
    return {
      need: needOf(factsOf(survey, cidr, routes, routedUid)),
      routes,
      write,
      isWriteSettled,
      isListedSinceWrite: list.tick > writeTick,
      isListCurrent: list.tick > Math.max(writeTick, claimTick),
      listedAt: list.startedAt,
      isFresh: {
        routes: now - list.endedAt <= FRESH_MS.routes,
        nodes:
          nodeList !== undefined &&
          nodeList.tick > Math.max(routesTick, claimTick) &&
          now - nodeList.endedAt <= FRESH_MS.nodes,
      },
      doubtMs: Math.min(LIST_LAG_MS, periodMs),
      now,
    };
  }

  private async listRoutes(): Promise<number | undefined> {
    const { parts } = this;
    const { clock, log } = parts.kernel;
    parts.metrics.lists.inc();
    const result = await parts.cloud.list();
    if (result instanceof Map) {
      this.listFailures = 0;
      return void parts.table.listed(result);
    }
    if (result.outcome === 'pending') return clock.now() + result.afterMs;
    if (!parts.leader.isInterrupted)
      log.error({ error: result.message, ...result.details }, "Could not list the cloud's routes");
    return clock.now() + parts.retryDelayMs(++this.listFailures);
  }

  /** The watch may lag without knowing it, and Go's role for this controller cannot get a single Node. */
  private listNodes(): Promise<number | undefined> {
    const { nodeWatch, leader } = this.parts;
    return new Promise((resolve) => {
      const giveUp = (): void => resolve(Infinity);
      if (leader.stopping.aborted) return giveUp();
      whenAborted(leader.stopping, giveUp);
      void nodeWatch.relist().then(() => {
        leader.stopping.removeEventListener('abort', giveUp);
        resolve(undefined);
      });
    });
  }
}
