import type { DryRunSection } from '../../kernel/controller.js';
import type { Answer } from '../instances/answer.js';
import { isOptedOut, OPT_OUT_LABEL } from '../instances/cloud-node.js';
import { type NodePlan, nodeSection } from '../instances/dry-run-section.js';
import type { MonitoredNode } from './cache.js';
import { type Hearing, judge } from './evidence.js';
import type { MonitorParts } from './monitor.js';
import { askWithWitnesses, toSuspect } from './witnesses.js';

type Step = Omit<
  NodePlan<'taint' | 'untaint' | 'delete' | 'wait' | 'hold' | 'none' | 'skip' | 'error'>,
  'name'
>;
type Parts = Pick<MonitorParts, 'nodes' | 'memory' | 'lookups' | 'settings'>;

const NONE: Step = { action: 'none', reason: '' };
const NO_HEARING: Hearing = { testimonies: [], hasReadyNodes: false, longestOutlivedMs: 0 };

function stepFor(monitored: MonitoredNode, answer: Answer | undefined, hearing: Hearing, parts: Parts): Step {
  const { node, isReady, hasShutdownTaint } = monitored.facts;
  if (isOptedOut(node)) return { action: 'skip', reason: `it has the label ${OPT_OUT_LABEL}` };
  if (parts.memory.isUnmanaged(node)) return { action: 'skip', reason: "it is not this cloud's machine" };
  if (isReady && hasShutdownTaint) return { action: 'untaint', reason: 'it is Ready' };
  if (answer?.state === 'unknown') return { action: 'error', reason: answer.message };
  if (answer?.state === 'stopped' && !hasShutdownTaint)
    return { action: 'taint', reason: 'its machine is stopped' };
  if (answer?.state !== 'terminated' && answer?.state !== 'not-found') return NONE;
  const ruling = judge(toSuspect(monitored, parts.memory), answer.state, hearing, 0);
  if (ruling.kind === 'hold') return { action: 'hold', reason: ruling.hold.message };
  if (ruling.kind === 'delete') return { action: 'delete', reason: 'its machine is terminated' };
  if (parts.settings.maxNotFoundDeletions === 0)
    return {
      action: 'hold',
      reason: 'the cloud cannot find its machine, but --max-not-found-deletions is 0',
    };
  return {
    action: 'wait',
    reason: `the cloud cannot find its machine; it is deleted if that lasts ${ruling.remainingMs / 1000}s`,
  };
}

export async function dryRun(parts: Parts): Promise<DryRunSection> {
  const asked = [...parts.nodes.underInquiry.keys()];
  const cloudNodes = asked.map(({ facts }) => facts.node);
  // As in a real run, a first look shows which of them can be witnesses.
  await parts.lookups.askAll(cloudNodes, { fresh: true });
  const { answers, hearing } =
    asked.length > 0 ? await askWithWitnesses(cloudNodes, parts) : { answers: [], hearing: NO_HEARING };
  const answerOf = new Map(asked.map((monitored, index) => [monitored, answers[index]]));
  const plans = [...parts.nodes.byName].map(([name, monitored]) => ({
    name,
    ...stepFor(monitored, answerOf.get(monitored), hearing, parts),
  }));
  return nodeSection('cloudNodeLifecycle', 'Stopped and absent machines', plans);
}
