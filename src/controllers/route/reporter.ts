import { hasStatus, NODES } from '../../kube/api.js';
import { readNode } from '../../kube/node-protobuf.js';
import type { StoredNode } from '../../kube/node.js';
import { timestamp } from '../../kube/stored.js';
import type { Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Due, SyncQueue } from '../../kernel/sync-queue.js';
import { describeError, publishable } from '../../util/error-text.js';
import { NodeReporter } from '../instances/node-reporter.js';
import { OUTSIDE } from './need.js';
import { CONDITION, type NodeCache, type RoutedNode } from './node-cache.js';
import type { Standing } from './plan.js';

export interface ReporterParts {
  readonly nodes: NodeCache;
  readonly leader: LeaderContext;
  readonly kernel: Kernel;
  readonly periodMs: number;
  standingOf(node: RoutedNode, cidr: string): Standing;
  retryDelayMs(failures: number): number;
}

interface Condition {
  readonly status: 'True' | 'False';
  readonly reason: string;
  readonly message: string;
}

/** What we have said about one Node. */
interface Told {
  status?: string;
  at: number;
  failures: number;
  retryAt: number;
  /** By the index of the pod range, for as long as it is not routed. */
  readonly episodes: Map<number, object>;
}

const ROUTED: Condition = {
  status: 'False',
  reason: 'RouteCreated',
  message: 'Every pod range is routed to this Node',
};
const UNROUTED_REASON = 'NoRouteCreated';
const CONCURRENCY = 32;

const cannotRoute = (cidr: string, why: string): string => `Cannot route ${cidr} to this Node: ${why}`;

/** Undefined while the condition should stay as it is. */
function conditionFor(node: RoutedNode, standings: readonly Standing[]): Condition | undefined {
  if (standings.length > 0 && standings.every(({ kind }) => kind === 'routed')) return ROUTED;
  // True keeps new pods off the Node, so mere doubt does not overturn a False.
  const causes = standings.flatMap((standing, index) =>
    standing.kind === 'missing' || (standing.kind === 'doubtful' && node.condition?.status !== 'False')
      ? cannotRoute(node.cidrs[index] ?? '', standing.why)
      : [],
  );
  if (causes.length === 0) return undefined;
  return { status: 'True', reason: UNROUTED_REASON, message: publishable(causes.join('; ')) };
}

/** Keeps each Node's NetworkUnavailable condition, and records its Events. */
export class Reporter {
  private readonly queue: SyncQueue;
  private readonly events: NodeReporter;
  /** By UID. */
  private readonly told = new Map<string, Told>();

  constructor(private readonly parts: ReporterParts) {
    this.events = new NodeReporter(parts.leader, parts.kernel);
    this.queue = parts.leader.queue({
      noun: 'conditions',
      concurrency: CONCURRENCY,
      due: (name) => this.due(name),
      work: (name) => this.write(name),
    });
  }

  wake(node: RoutedNode): void {
    this.standings(node).forEach((standing, index) => {
      const { episodes } = this.toldOf(node);
      if (standing.kind === 'routed') episodes.delete(index);
      if (!('why' in standing) || standing.isWaiting) return;
      const episode = episodes.get(index) ?? {};
      episodes.set(index, episode);
      const message = cannotRoute(node.cidrs[index] ?? '', standing.why);
      this.events.warn(node, episode, 'FailedToCreateRoute', { cause: standing.kind, message });
    });
    this.queue.wake(node.name);
  }

  forget(node: RoutedNode): void {
    this.told.delete(node.uid);
    this.queue.wake(node.name);
  }

  routedOutside(node: RoutedNode, cidr: string): void {
    const message = `The route to ${cidr} will never be deleted or moved: ${OUTSIDE}`;
    this.events.record(node, { type: 'Warning', reason: 'PodRangeOutsideCluster', message, onlyIfNew: true });
  }

  countUnrouted(): number {
    const isUnrouted = ({ kind }: Standing): boolean => kind !== 'routed' && kind !== 'ignored';
    return this.parts.nodes.all().filter((node) => this.standings(node).some(isUnrouted)).length;
  }

  private standings(node: RoutedNode): Standing[] {
    return node.cidrs.map((cidr) => this.parts.standingOf(node, cidr));
  }

  private toldOf({ uid }: RoutedNode): Told {
    const told = this.told.get(uid) ?? {
      at: 0,
      failures: 0,
      retryAt: 0,
      episodes: new Map<number, object>(),
    };
    this.told.set(uid, told);
    return told;
  }

  /** The reason does not count, so that of a network plug-in stays. */
  private unwritten(node: RoutedNode | undefined): Condition | undefined {
    const condition = node && conditionFor(node, this.standings(node));
    return condition?.status === node?.condition?.status ? undefined : condition;
  }

  private due(name: string): Due {
    const { nodes, kernel, periodMs } = this.parts;
    const node = nodes.get(name);
    const condition = this.unwritten(node);
    if (!node || !condition) return Infinity;
    const { status, at, retryAt } = this.toldOf(node);
    // Two writers that each answered the other at once would never stop.
    const isContested =
      status === condition.status &&
      ![ROUTED.reason, UNROUTED_REASON].includes(node.condition?.reason ?? UNROUTED_REASON);
    const dueAt = Math.max(retryAt, isContested ? at + periodMs : 0);
    return dueAt > kernel.clock.now() ? dueAt : 'normal';
  }

  private async write(name: string): Promise<void> {
    const { parts } = this;
    const { clock, log } = parts.kernel;
    const node = parts.nodes.get(name);
    const condition = this.unwritten(node);
    if (!node || !condition) return;
    const told = this.toldOf(node);
    const now = timestamp(clock.date());
    const conditions = [{ type: CONDITION, ...condition, lastHeartbeatTime: now, lastTransitionTime: now }];
    try {
      const { metadata } = (await parts.leader.api.request({
        verb: 'patch',
        resource: NODES,
        name,
        subresource: 'status',
        body: { metadata: { uid: node.uid }, status: { conditions } },
        readProtobuf: readNode,
      })) as StoredNode;
      parts.nodes.wroteCondition(node, condition, metadata.resourceVersion);
      Object.assign(told, { status: condition.status, at: clock.now(), failures: 0 });
    } catch (error) {
      told.retryAt = clock.now() + parts.retryDelayMs(++told.failures);
      // The Node has gone, or is a namesake now. The watch will say so.
      const isExpected = hasStatus(error, 404, 422) || parts.leader.stopping.aborted;
      log[isExpected ? 'debug' : 'error'](
        { node: name, error: describeError(error) },
        `Could not write ${CONDITION}`,
      );
    }
  }
}
