import type { Counter } from 'prom-client';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { QueueMetrics } from '../../kernel/queue-metrics.js';
import { DONE, type ReconcileQueue, type Result } from '../../kernel/reconcile-queue.js';
import type { SyncQueue } from '../../kernel/sync-queue.js';
import { type Change, Index } from '../../kernel/view.js';
import { listOne, NODES } from '../../kube/api.js';
import type { StoredNode } from '../../kube/node.js';
import { unlessAborted } from '../../util/clock.js';
import { KeyedTimers } from '../../util/keyed-timers.js';
import { isSameJson } from '../../util/same-json.js';
import { type Verdict, verdictOn } from '../../util/verdict.js';
import type { Turn } from '../../util/work-queue.js';
import type { NodeCaches } from '../instances/node-caches.js';
import { factsOf, type NodeFacts, subjectOf } from '../instances/node-facts.js';
import type { CloudRoutes } from './cloud-routes.js';
import { Conditions } from './conditions.js';
import { OUTSIDE } from './desired.js';
import { Lister } from './lister.js';
import { type NodeRouteStatus, nodeRouteStatus } from './node-status.js';
import { plan, type RouteCall, type RoutePlan } from './plan.js';
import type { RouteTable } from './route-table.js';
import { isSameTarget } from './target.js';

const DEFAULT_CONCURRENCY = 32;

/** Whether no plan can tell the two apart. */
function isAlike(first: NodeFacts | undefined, second: NodeFacts | undefined): boolean {
  if (!first || !second) return first === second;
  const { node, cidrs, isOptedOut } = first;
  return (
    isSameTarget(node, second.node) && isSameJson(cidrs, second.cidrs) && isOptedOut === second.isOptedOut
  );
}

/** Plans each destination that may have changed, and carries the plan out, one call at a time for each. */
export class RouteReconciler {
  private readonly lister: Lister;
  private readonly conditions: Conditions;
  private readonly calls: SyncQueue;
  /** Nodes of which the cloud has yet to say whether they are its own. */
  private readonly unknownNodes: ReconcileQueue;
  private readonly timers: KeyedTimers;
  /** The destinations whose routes lead to a Node that does not have them, under that Node's name. */
  private readonly strays = new Index();

  constructor(
    private readonly cloud: CloudRoutes,
    private readonly caches: NodeCaches,
    private readonly table: RouteTable,
    private readonly metrics: { readonly queue: QueueMetrics; readonly lists: Counter },
    private readonly leader: LeaderContext,
  ) {
    const { nodes, memory } = caches;
    this.timers = new KeyedTimers(leader.clock, (cidr) => this.review(cidr), leader.stopping);
    this.lister = new Lister(cloud, table, metrics.lists, leader, (hasShrunk) => this.listed(hasShrunk));
    this.conditions = new Conditions(nodes, (facts) => this.statusesOf(facts), leader);
    this.calls = leader.queue({
      noun: 'routes',
      concurrency: cloud.routes.concurrency ?? DEFAULT_CONCURRENCY,
      throttle: leader.throttle('routes'),
      metrics: metrics.queue,
      due: (cidr) => {
        const call = this.planOf(cidr)?.call;
        return call ? (call.node ? 'high' : 'normal') : Infinity;
      },
      work: (cidr, turn) => this.work(cidr, turn),
    });
    this.unknownNodes = leader.reconcileQueue({
      noun: 'look-ups',
      concurrency: 1,
      reconcile: (name, turn) => this.askAbout(name, turn),
    });
    nodes.follow((change) => this.nodeChanged(change));
    memory.onChange((name) => this.reviewAround(name));
  }

  isUnrouted(facts: NodeFacts): boolean {
    return this.statusesOf(facts).some((status) => 'why' in status);
  }

  private statusesOf(facts: NodeFacts): NodeRouteStatus[] {
    const { table } = this;
    const isIgnored = !facts.isInitialized || table.ownershipOf(facts) === 'excluded';
    return facts.cidrs.map((cidr) => {
      if (isIgnored) return { kind: 'ignored' };
      const observed = table.observe(cidr);
      const status = observed && nodeRouteStatus(facts, plan(observed), observed);
      if (status && (status.kind !== 'pending' || !this.lister.failure)) return status;
      return {
        kind: 'pending',
        why: `the routes cannot be listed: ${this.lister.failure?.message ?? 'no answer yet'}`,
      };
    });
  }

  private planOf(cidr: string): RoutePlan | undefined {
    const observed = this.table.observe(cidr);
    return observed && plan(observed);
  }

  private nodeChanged({ key, old, entry }: Change<NodeFacts>): void {
    const isSame = isAlike(old, entry) && old?.isInitialized === entry?.isInitialized;
    if (isSame && old?.isReady === entry?.isReady) {
      if (entry && old?.network?.status !== entry.network?.status) this.conditions.review(entry);
      return;
    }
    if (!isSameJson(old?.cidrs, entry?.cidrs))
      for (const cidr of [...(old?.cidrs ?? []), ...(entry?.cidrs ?? [])]) this.table.claimChanged(cidr);
    // Some clouds drop the route of a machine that stops.
    if (entry?.isReady && old?.isReady === false && entry.network) this.lister.ask(-Infinity);
    if (!entry) {
      this.conditions.forget(key);
      this.unknownNodes.forget(key);
    }
    this.reviewAround(key, old?.cidrs);
  }

  private reviewAround(name: string, formerCidrs: readonly string[] = []): void {
    const cidrs = this.caches.nodes.get(name)?.cidrs ?? [];
    for (const cidr of new Set([...formerCidrs, ...cidrs, ...this.strays.find(name)])) this.review(cidr);
  }

  private listed(hasShrunk: boolean): boolean {
    const { table, caches, leader } = this;
    if (hasShrunk) table.endBackoffs();
    const cidrs = table.cidrs();
    leader.reporter.releaseAllBut(new Set([...cidrs, ...caches.nodes.all().map(({ node }) => node.name)]));
    this.strays.clear();
    this.askAboutAbsent();
    return cidrs.filter((cidr) => this.review(cidr)?.call).length > 0;
  }

  /** A new machine is often invisible at first, and until it is found its Node takes no route from another. */
  private askAboutAbsent(): void {
    const { caches, table } = this;
    for (const facts of caches.nodes.all()) {
      if (table.ownershipOf(facts) === 'absent' && this.isUnrouted(facts))
        void table.lookups?.ask(facts.node, { fresh: true });
    }
  }

  /** Starts whatever the destination's plan calls for. */
  private review(cidr: string): RoutePlan | undefined {
    const { table, leader } = this;
    if (leader.stopping.aborted) return undefined;
    for (const facts of table.claimantsOf(cidr)) this.conditions.review(facts);
    const observed = table.observe(cidr);
    if (!observed) return undefined;
    const planned = plan(observed);
    const { desired, call, listAt, lookUps = [], planAgainAt = Infinity, hold } = planned;
    const holders =
      desired.kind === 'keep' ? [] : observed.routes.flatMap((route) => observed.nodesAt(route));
    this.strays.set(
      cidr,
      holders.map(({ node }) => node.name),
    );
    leader.reporter.hold(cidr, hold);
    this.timers.set(cidr, planAgainAt);
    if (call) this.calls.wake(cidr);
    if (listAt !== undefined) this.lister.ask(listAt);
    for (const route of lookUps) void table.targets.lookUp(route).then(() => this.review(cidr));
    if (desired.kind === 'ask') for (const { node } of desired.nodes) this.unknownNodes.add(node.name);
    return planned;
  }

  /** It shares the look-ups of the other controllers. */
  private async askAbout(name: string, { freeSlot }: Turn): Promise<Result> {
    const { caches, table } = this;
    const facts = caches.nodes.get(name);
    if (!facts || table.ownershipOf(facts) !== 'unknown') return DONE;
    freeSlot();
    const answer = await table.lookups?.ask(facts.node);
    if (answer?.state === 'unknown') return { kind: 'failed', retryAfterMs: answer.retryAfterMs };
    // The answer may have been about the Node before it had its providerID.
    if (table.ownershipOf(facts) === 'unknown') this.reviewAround(name);
    return DONE;
  }

  private async work(cidr: string, { freeSlot }: Turn): Promise<void> {
    let call = this.planOf(cidr)?.call;
    try {
      if (call?.reliesOn.length) {
        await this.confirm(call.reliesOn);
        const confirmed = call.reliesOn;
        call = this.planOf(cidr)?.call;
        if (!call?.reliesOn.every((name) => confirmed.includes(name))) call = undefined;
      }
      if (call) this.record(cidr, call, await this.cloud.carryOut(cidr, call, freeSlot));
    } catch (error) {
      if (call) this.record(cidr, call, verdictOn(error));
    }
    this.review(cidr);
  }

  /** Lists all Nodes again if one of these is not as the view has it. Go's role for this controller cannot get a Node. */
  private async confirm(names: readonly string[]): Promise<void> {
    const { caches, leader } = this;
    for (const name of names) {
      const stored = await listOne<StoredNode>(leader.reads, NODES, { name });
      if (!isAlike(stored && factsOf(stored, undefined), caches.nodes.get(name)))
        return unlessAborted(caches.watch.relist(), leader.stopping);
    }
  }

  private record(cidr: string, { node }: RouteCall, verdict: Verdict): void {
    const { table, metrics, leader } = this;
    const now = leader.clock.now();
    const observed = table.observe(cidr);
    if (verdict.outcome === 'done') {
      table.wrote(cidr, { node, endedAt: now });
      if (!node) return table.endBackoffs().forEach((other) => this.review(other));
      const message = `The route to ${cidr} will never be deleted or moved: ${OUTSIDE}`;
      if (observed?.scope() === 'outside')
        leader.reporter.warn(subjectOf(node, 'PodRangeOutsideCluster'), { cause: cidr, message });
      return;
    }
    const last = observed?.write?.node?.uid === node?.uid ? observed?.write?.failure : undefined;
    const retry = leader.nextRetry(last, verdict.afterMs);
    table.wrote(cidr, { node, endedAt: now, failure: { ...retry, message: verdict.message } });
    metrics.queue.retries.inc();
    if (verdict.outcome === 'pending' || leader.stopping.aborted) return;
    const fields = { cidr, node: node?.name, error: verdict.message, ...verdict.details };
    leader.log.error(fields, node ? 'Could not route a pod range' : 'Could not delete a route');
  }
}
