import type { Instances } from '../../contract/cloud.js';
import type { Controller } from '../../kernel/controller.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { DryRunSection, PreviewRow } from '../../kernel/preview.js';
import type { Watch } from '../../kube/informer.js';
import { isMachine } from '../instances/answer.js';
import { Lookups } from '../instances/lookups.js';
import type { NodeCaches } from '../instances/node-caches.js';
import { type NodeFacts, nodeSection } from '../instances/node-facts.js';
import { NODE_CONTROLLER } from '../names.js';
import type { Settings } from '../settings.js';
import { formatAddresses } from './addresses.js';
import { Claims } from './claims.js';
import { NodeMetrics } from './metrics.js';
import { type NodeObservation, plan, problemWith } from './plan.js';
import { NodeReconciler } from './reconciler.js';

/** Gives each new Node its providerID, labels and addresses, removes its taint, and keeps its addresses current. */
export class NodeController implements Controller {
  readonly name = NODE_CONTROLLER;
  readonly identity = {
    alias: 'cloud-node',
    eventSource: NODE_CONTROLLER,
    serviceAccount: 'node-controller',
  };
  readonly watches: readonly Watch[];
  private readonly metrics: NodeMetrics;

  constructor(
    private readonly instances: Instances,
    private readonly caches: NodeCaches,
    private readonly settings: Settings,
    kernel: Kernel,
  ) {
    this.metrics = new NodeMetrics(kernel.metrics);
    this.watches = [caches.watch];
  }

  async run(leader: LeaderContext): Promise<void> {
    const { caches, metrics, settings } = this;
    const reconciler = new NodeReconciler(caches, this.newLookups(leader), metrics, settings, leader);
    metrics.follow(caches, (name) => reconciler.problemOf(name), leader.over);
    leader.log.info({}, 'The cloud-node controller is running');
    leader.every(settings.nodeStatusUpdateFrequencyMs, () => reconciler.refreshAll());
    await leader.drainOnStop();
  }

  async dryRun(leader: LeaderContext): Promise<DryRunSection> {
    const { nodes, memory } = this.caches;
    const asked = nodes.all().filter(({ isOptedOut }) => !isOptedOut);
    const answerFor = await this.newLookups(leader).askAll(asked.map(({ node }) => node));
    const claims = new Claims(nodes);
    for (const facts of asked) claims.offer(facts, answerFor(facts.node));
    const rows = nodes.all().map((facts) => {
      const [answer, excluded] = [answerFor(facts.node), memory.whyExcluded(facts)];
      const observation = { facts, answer, rival: claims.rivalOf(facts, answer) };
      return {
        name: facts.node.name,
        ...(excluded ? { action: 'skip', reason: excluded } : preview(observation)),
      };
    });
    // A Node that cannot be initialized has been judged all the same.
    const isIncomplete = asked.some(({ node }) => answerFor(node).state === 'unknown');
    return { ...nodeSection('cloudNode', 'Initialization and addresses', rows), isIncomplete };
  }

  private newLookups(leader: LeaderContext): Lookups {
    const { instances, caches, settings } = this;
    const { nodeSettleMs: settleMs, concurrentNodeSyncs: freshCalls } = settings;
    const otherCalls = settings.concurrentNodeStatusUpdates || freshCalls;
    return new Lookups(instances, caches.memory, leader, { settleMs, freshCalls, otherCalls });
  }
}

/** Plans again after each write, as the run does. */
function preview(observation: NodeObservation, changes: readonly string[] = []): PreviewRow {
  const { facts, answer } = observation;
  if (!isMachine(answer)) return { action: 'error', reason: problemWith(facts, answer).message };
  const action = plan(observation);
  if (action.kind === 'none')
    return { action: changes.length > 0 ? 'update' : 'none', reason: changes.join('; ') };
  if (action.kind === 'refuse') return { action: 'error', reason: action.problem.message };
  const after = (written: Partial<NodeFacts['node']>, more: readonly string[]): PreviewRow =>
    preview({ ...observation, facts: { ...facts, node: { ...facts.node, ...written } } }, [
      ...changes,
      ...more,
    ]);
  if (action.kind === 'set-addresses')
    return after({ addresses: action.addresses }, [`addresses ${formatAddresses(action.addresses)}`]);
  const { providerID, labels = {} } = action.edit;
  const labelled = Object.entries(labels).map(([key, value]) => `label ${key}=${value}`);
  if (action.kind === 'repair-labels')
    return after({ labels: { ...facts.node.labels, ...labels } }, labelled);
  return { action: 'initialize', reason: [`providerID ${providerID}`, ...changes, ...labelled].join('; ') };
}
