import { type NodeAddress, UNINITIALIZED_TAINT } from '../../kube/node.js';
import { isSameJson } from '../../util/same-json.js';
import type { Priority } from '../../util/work-queue.js';
import type { Machine, Unknown } from '../instances/answer.js';
import { isOptedOut, isSameMachine } from '../instances/cloud-node.js';
import type { NodeEdit } from '../instances/node-writer.js';
import { chooseAddresses } from './addresses.js';
import type { NodeFacts, NodeProblem, TrackedNode } from './cache.js';
import { initialLabels, labelRepairs } from './labels.js';

export type Task =
  | { readonly kind: 'wait'; readonly until: number }
  | { readonly kind: 'look-up' | 'repair-labels'; readonly priority: Priority }
  | { readonly kind: 'write'; readonly priority: Priority; readonly machine: Machine };

/** New Nodes go before all else. Their look-ups go before their writes, so that batches are full. */
export function nextTask({ facts, progress, repairAt }: TrackedNode, now: number): Task {
  const { isInitialized, node } = facts;
  const { machine } = progress;
  if (isOptedOut(node) || progress.isAsking) return { kind: 'wait', until: Infinity };
  if (machine) return { kind: 'write', priority: isInitialized ? 'low' : 'normal', machine };
  if (progress.lookUpAt <= now) return { kind: 'look-up', priority: isInitialized ? 'low' : 'high' };
  const repairDue = isInitialized && labelRepairs(node.labels) ? repairAt : Infinity;
  if (repairDue <= now) return { kind: 'repair-labels', priority: 'low' };
  return { kind: 'wait', until: Math.min(progress.lookUpAt, repairDue) };
}

export type Write =
  | { readonly kind: 'none' }
  | { readonly kind: 'refuse'; readonly problem: NodeProblem }
  | { readonly kind: 'set-addresses'; readonly addresses: readonly NodeAddress[] }
  | { readonly kind: 'initialize'; readonly edit: NodeEdit; readonly labelsLeftOut: readonly string[] };

const refuse = (cause: NodeProblem['cause'], message: string): Write => ({
  kind: 'refuse',
  problem: { cause, message },
});

/** A providerID can never be changed, so it is not given on a doubt. */
function doubtAbout(
  { node, isInitialized }: NodeFacts,
  machine: Machine,
  rival: string | undefined,
): string | undefined {
  if (node.providerID !== '') {
    if (isSameMachine(node.providerID, machine.providerID)) return undefined;
    return `the Node's providerID is ${node.providerID}, but the cloud described ${machine.providerID}`;
  }
  if (isInitialized) return undefined;
  if (machine.state === 'stopped')
    return `the cloud offers ${machine.providerID}, which is stopped and may be an earlier machine of this name`;
  return (
    rival && `the cloud offers ${machine.providerID}, which it also takes for the machine of Node ${rival}`
  );
}

/** The next write that brings the Node in line with its machine. Addresses come first, and the taint goes last. */
export function nextWrite(facts: NodeFacts, machine: Machine, rival?: string): Write {
  const { node, isInitialized } = facts;
  if (isOptedOut(node)) return { kind: 'none' };
  const doubt = doubtAbout(facts, machine, rival);
  if (doubt) return refuse('wrong_machine', doubt);
  if (isInitialized && machine.addresses.length === 0) return { kind: 'none' };
  const chosen = chooseAddresses(machine.addresses, node.addresses, facts.providedIP);
  if ('refusal' in chosen) return refuse('node_ip', chosen.refusal);
  const initial = isInitialized ? undefined : initialLabels(machine, node.labels);
  if (initial && 'refusal' in initial) return refuse('bad_label', initial.refusal);
  if (!isSameJson(chosen.addresses, node.addresses))
    return { kind: 'set-addresses', addresses: chosen.addresses };
  if (!initial) return { kind: 'none' };
  const edit = {
    labels: initial.labels,
    providerID: node.providerID || machine.providerID,
    taints: facts.taints?.filter(({ key }) => key !== UNINITIALIZED_TAINT),
  };
  return { kind: 'initialize', edit, labelsLeftOut: initial.leftOut };
}

/** For an answer that shows no machine. */
export function problemWith({ node }: NodeFacts, answer: Unknown | { state: string }): NodeProblem {
  if ('message' in answer) return { cause: 'cloud_error', message: answer.message };
  const wanted =
    node.providerID === '' ? `a machine for the name ${node.name}` : `the machine ${node.providerID}`;
  const message =
    answer.state === 'terminated'
      ? `the cloud says that ${wanted} is terminated`
      : `the cloud cannot find ${wanted}; it may be too new, or in another account or region`;
  return { cause: 'not_found', message };
}
