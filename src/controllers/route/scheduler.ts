import type { Watch } from '../../kube/informer.js';
import type { Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Due, SyncQueue } from '../../kernel/sync-queue.js';
import type { Instances, Routes } from '../../contract/cloud.js';
import { backoffMs } from '../../util/backoff.js';
import type { Verdict } from '../../util/verdict.js';
import type { Turn } from '../../util/work-queue.js';
import { CloudRoutes } from './cloud-routes.js';
import { Evidence } from './evidence.js';
import type { RouteMetrics } from './metrics.js';
import type { NodeCache, NodeListener, RoutedNode } from './node-cache.js';
import { Ownerships } from './ownerships.js';
import { type Observed, plan, type Standing, standingOf } from './plan.js';
import { Reporter } from './reporter.js';
import { RouteTable } from './route-table.js';
import type { Settings } from '../settings.js';
import { factsOf, type Survey } from './survey.js';

export interface SchedulerParts {
  readonly routes: Routes;
  readonly instances: Instances | undefined;
  readonly nodes: NodeCache;
  readonly nodeWatch: Watch;
  readonly settings: Settings;
  readonly metrics: RouteMetrics;
  readonly kernel: Kernel;
  readonly leader: LeaderContext;
}

const DEFAULT_CONCURRENCY = 32;

/** Asks the plan about each destination that may have changed, and carries it out, one call at a time for each. */
export class Scheduler implements NodeListener {
  private readonly table = new RouteTable();
  private readonly cloud: CloudRoutes;
  private readonly survey: Survey;
  private readonly evidence: Evidence;
  private readonly reporter: Reporter;
  private readonly queue: SyncQueue;
  /** By Node name, the destinations whose routes lead to that Node although it does not have them. */
  private readonly strays = new Map<string, Set<string>>();

  constructor(private readonly parts: SchedulerParts) {
    const { routes, nodes, settings, metrics, kernel, leader } = parts;
    const shared = {
      ...parts,
      periodMs: settings.routeReconciliationPeriodMs,
      retryDelayMs: (failures: number) => this.retryDelayMs(failures),
    };
    const ownerships = new Ownerships({ ...parts, onChange: (node) => this.nodeChanged(node, node) });
    const { table } = this;
    const cloud = (this.cloud = new CloudRoutes(routes, leader, kernel.log));
    const survey = (this.survey = { nodes, ownerships, clusterCIDRs: settings.clusterCIDRs });
    this.evidence = new Evidence({ ...shared, survey, table, cloud, onRead: () => this.wakeAll() });
    this.reporter = new Reporter({ ...shared, standingOf: (node, cidr) => this.standingOf(node, cidr) });
    this.queue = leader.queue({
      noun: 'routes',
      concurrency: routes.concurrency ?? DEFAULT_CONCURRENCY,
      throttle: leader.throttle('routes'),
      metrics: metrics.queue,
      due: (cidr) => this.due(cidr),
      work: (cidr, turn) => this.work(cidr, turn),
    });
    metrics.unrouted.from(() => this.reporter.countUnrouted(), leader.over);
    nodes.subscribe(this);
  }

  busyWith(): string[] {
    return this.survey.ownerships.busyWith();
  }

  nodeChanged(old: RoutedNode | undefined, node: RoutedNode | undefined): void {
    if (this.parts.leader.stopping.aborted) return;
    const cidrs = new Set([...(old?.cidrs ?? []), ...(node?.cidrs ?? [])]);
    if (old?.cidrs !== node?.cidrs) for (const cidr of cidrs) this.table.claimChanged(cidr);
    if (old && !node) {
      this.reporter.forget(old);
      this.survey.ownerships.forget(old);
    }
    const name = (node ?? old)?.name ?? '';
    for (const cidr of this.strays.get(name) ?? []) cidrs.add(cidr);
    this.strays.delete(name);
    for (const cidr of cidrs) this.queue.wake(cidr);
  }

  private wakeAll(): void {
    this.strays.clear();
    for (const cidr of this.table.cidrs()) this.queue.wake(cidr);
  }

  private due(cidr: string): Due {
    const observed = this.evidence.observe(cidr);
    if (!observed) return Infinity;
    const { step } = plan(observed);
    this.tellNodes(cidr, observed);
    if (step.kind === 'ensure') return 'high';
    if (step.kind === 'delete') return 'normal';
    if (step.kind === 'wait') return step.until;
    if (step.kind === 'read') this.evidence.ask(step.what, step.at);
    else if (step.kind === 'ask') for (const node of step.nodes) void this.survey.ownerships.ask(node);
    else if (observed.need.kind === 'nothing' && (!observed.write || observed.isWriteSettled))
      this.table.forget(cidr);
    else if (observed.isWriteSettled) this.table.forgetWrite(cidr);
    return Infinity;
  }

  private tellNodes(cidr: string, { routes, need }: Observed): void {
    const { nodes } = this.parts;
    for (const node of nodes.withRange(cidr)) this.reporter.wake(node);
    if (need.kind === 'keep') return;
    for (const { name } of routes.flatMap((route) => nodes.at(route)))
      this.strays.set(name, (this.strays.get(name) ?? new Set<string>()).add(cidr));
  }

  private standingOf(node: RoutedNode, cidr: string): Standing {
    const ownership = this.survey.ownerships.of(node);
    if (ownership === 'excluded' || node.isInitializing) return { kind: 'ignored' };
    const observed = this.evidence.observe(cidr);
    return observed && ownership === 'managed' ? standingOf(node, observed) : { kind: 'pending' };
  }

  private async work(cidr: string, { freeSlot }: Turn): Promise<void> {
    const observed = this.evidence.observe(cidr);
    const step = observed && plan(observed).step;
    if (step?.kind === 'delete') {
      this.record(cidr, undefined, await this.cloud.delete(cidr, step.routes, freeSlot));
    } else if (step?.kind === 'ensure') {
      const { owner, wrong } = step;
      const verdict = await this.cloud.ensure(cidr, owner.cloudNode, wrong, freeSlot);
      this.record(cidr, owner, verdict);
      if (verdict.outcome === 'done' && factsOf(this.survey, cidr, []).scope() === 'outside')
        this.reporter.routedOutside(owner, cidr);
    }
  }

  private record(cidr: string, owner: RoutedNode | undefined, verdict: Verdict): void {
    const { kernel, metrics, leader } = this.parts;
    const write = { node: owner?.cloudNode, endedAt: kernel.clock.now() };
    if (verdict.outcome === 'done') return this.table.wrote(cidr, write);
    const last = this.table.get(cidr).write;
    const earlier = last?.node?.uid === owner?.uid ? (last?.failure?.count ?? 0) : 0;
    const { message } = verdict;
    const isWaiting = verdict.outcome === 'pending';
    const count = earlier + Number(!isWaiting);
    const waitMs = verdict.outcome === 'pending' ? verdict.afterMs : this.retryDelayMs(count);
    this.table.wrote(cidr, {
      ...write,
      failure: { message, isWaiting, count, retryAt: write.endedAt + waitMs },
    });
    metrics.queue.retries.inc();
    if (verdict.outcome === 'pending' || leader.isInterrupted) return;
    const fields = { cidr, node: owner?.name, error: message, ...verdict.details };
    kernel.log.error(fields, owner ? 'Could not route a pod range' : 'Could not delete a route');
  }

  private retryDelayMs(failures: number): number {
    const { settings, kernel } = this.parts;
    return backoffMs(
      { initialMs: settings.minBackoffMs, maxMs: settings.maxBackoffMs },
      failures,
      kernel.random,
    );
  }
}
