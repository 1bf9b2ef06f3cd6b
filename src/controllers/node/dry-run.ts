import type { DryRunSection } from '../../kernel/controller.js';
import { type Answer, isMachine, type Machine } from '../instances/answer.js';
import { isOptedOut, OPT_OUT_LABEL } from '../instances/cloud-node.js';
import { type NodePlan, nodeSection } from '../instances/dry-run-section.js';
import type { Lookups } from '../instances/lookups.js';
import { formatAddresses } from './addresses.js';
import type { NodeFacts, TrackedNode, TrackedNodes } from './cache.js';
import { labelRepairs } from './labels.js';
import { nextWrite, problemWith } from './plan.js';

type Step = Omit<NodePlan<'initialize' | 'update' | 'none' | 'skip' | 'error'>, 'name'>;

const formatLabels = (labels: Readonly<Record<string, string>> = {}): string[] =>
  Object.entries(labels).map(([key, value]) => `label ${key}=${value}`);

function stepFor(facts: NodeFacts, machine: Machine, rival: string | undefined): Step {
  const changes: string[] = [];
  let write = nextWrite(facts, machine, rival);
  if (write.kind === 'set-addresses') {
    changes.push(`addresses ${formatAddresses(write.addresses)}`);
    write = nextWrite({ ...facts, node: { ...facts.node, addresses: write.addresses } }, machine, rival);
  }
  if (write.kind === 'refuse') return { action: 'error', reason: write.problem.message };
  if (write.kind === 'initialize') {
    const { providerID, labels } = write.edit;
    return {
      action: 'initialize',
      reason: [`providerID ${providerID}`, ...changes, ...formatLabels(labels)].join('; '),
    };
  }
  changes.push(...formatLabels(labelRepairs(facts.node.labels)));
  return { action: changes.length > 0 ? 'update' : 'none', reason: changes.join('; ') };
}

export async function dryRun(nodes: TrackedNodes, lookups: Lookups): Promise<DryRunSection> {
  const all = [...nodes.byName.values()];
  const asked = all.filter(({ facts }) => !isOptedOut(facts.node));
  const answers = await lookups.askAll(
    asked.map(({ facts }) => facts.node),
    { fresh: true },
  );
  const answerOf = new Map(asked.map((tracked, index) => [tracked, answers[index] as Answer]));
  for (const [tracked, answer] of answerOf) if (isMachine(answer)) nodes.offer(tracked, answer);
  const plan = (tracked: TrackedNode): Step => {
    const answer = answerOf.get(tracked);
    if (!answer) return { action: 'skip', reason: `it has the label ${OPT_OUT_LABEL}` };
    if (answer.state === 'unmanaged') return { action: 'skip', reason: "it is not this cloud's machine" };
    if (isMachine(answer)) return stepFor(tracked.facts, answer, nodes.rivalOf(tracked));
    return { action: 'error', reason: problemWith(tracked.facts, answer).message };
  };
  const plans = all.map((tracked) => ({ name: tracked.facts.node.name, ...plan(tracked) }));
  return nodeSection('cloudNode', 'Initialization and addresses', plans);
}
