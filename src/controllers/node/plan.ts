import type { Problem } from '../../kernel/reporter.js';
import { type NodeAddress, UNINITIALIZED_TAINT } from '../../kube/node.js';
import { isSameJson } from '../../util/same-json.js';
import { type Answer, isMachine, type Machine } from '../instances/answer.js';
import type { NodeFacts } from '../instances/node-facts.js';
import type { NodeEdit } from '../instances/node-writer.js';
import { chooseAddresses, hasIP } from './addresses.js';
import { initialLabels, labelRepairs, staleLabels } from './labels.js';

export const CAUSES = [
  'cloud_error',
  'not_found',
  'node_ip',
  'wrong_machine',
  'bad_label',
  'write_failed',
] as const;
export type NodeProblem = Problem<(typeof CAUSES)[number]>;

export interface NodeObservation {
  readonly facts: NodeFacts;
  readonly answer: Answer;
  /** Another Node that has the machine of this answer, or was offered it too. */
  readonly rival: string | undefined;
}

export type NodeAction =
  | { readonly kind: 'none' }
  | { readonly kind: 'refuse'; readonly problem: NodeProblem }
  | { readonly kind: 'set-addresses'; readonly addresses: readonly NodeAddress[] }
  | { readonly kind: 'repair-labels'; readonly edit: NodeEdit }
  | { readonly kind: 'initialize'; readonly edit: NodeEdit; readonly labelsLeftOut: readonly string[] };

const NONE: NodeAction = { kind: 'none' };

const refuse = (cause: NodeProblem['cause'], message: string): NodeAction => ({
  kind: 'refuse',
  problem: { cause, message },
});

/** The next write that brings the Node in line with its machine. Addresses come first, and the taint goes last. */
export function plan({ facts, answer, rival }: NodeObservation): NodeAction {
  const { node, isInitialized } = facts;
  if (facts.isOptedOut || answer.state === 'unmanaged') return NONE;
  const repairs = isInitialized && labelRepairs(node.labels);
  if (repairs) return { kind: 'repair-labels', edit: { labels: repairs } };
  if (!isMachine(answer))
    return isInitialized ? NONE : { kind: 'refuse', problem: problemWith(facts, answer) };
  const doubt = doubtAbout(facts, answer, rival);
  if (doubt) return refuse('wrong_machine', doubt);
  if (isInitialized && !hasIP(answer.addresses)) return NONE;
  const chosen = chooseAddresses(answer.addresses, node.addresses, facts.providedIP);
  if ('refusal' in chosen) return refuse('node_ip', chosen.refusal);
  const initial = isInitialized ? undefined : initialLabels(answer, node.labels);
  if (initial && 'refusal' in initial) return refuse('bad_label', initial.refusal);
  if (!isSameJson(chosen.addresses, node.addresses))
    return { kind: 'set-addresses', addresses: chosen.addresses };
  if (!initial) return NONE;
  const edit = {
    labels: initial.labels,
    providerID: node.providerID || answer.providerID,
    taints: facts.taints.filter(({ key }) => key !== UNINITIALIZED_TAINT),
  };
  return { kind: 'initialize', edit, labelsLeftOut: initial.leftOut };
}

/** A providerID can never be changed, so it is not given on a doubt. */
function doubtAbout(
  { node, isInitialized }: NodeFacts,
  machine: Machine,
  rival?: string,
): string | undefined {
  if (isInitialized || node.providerID !== '') return undefined;
  if (machine.state === 'stopped')
    return `the cloud offers ${machine.providerID}, which is stopped and may be an earlier machine of this name`;
  return (
    rival && `the cloud offers ${machine.providerID}, which it also takes for the machine of Node ${rival}`
  );
}

/** For an answer that shows no machine. */
export function problemWith({ node }: NodeFacts, answer: Answer): NodeProblem {
  if (answer.state === 'unknown') return { cause: 'cloud_error', message: answer.message };
  const wanted =
    node.providerID === '' ? `a machine for the name ${node.name}` : `the machine ${node.providerID}`;
  const message =
    answer.state === 'terminated'
      ? `the cloud says that ${wanted} is terminated`
      : `the cloud cannot find ${wanted}; it may be too new, or in another account or region`;
  return { cause: 'not_found', message };
}

/** A refresh writes only addresses. Whatever else is wrong with an initialized Node is for a person to decide. */
export function mismatchOf(facts: NodeFacts, answer: Answer): Problem | undefined {
  const { node, isReady } = facts;
  if (isReady && (answer.state === 'not-found' || answer.state === 'terminated')) {
    const message =
      `The Node is Ready, but ${problemWith(facts, answer).message}. ` +
      'If a new machine has taken this Node over, delete the Node and restart its kubelet';
    return { cause: 'not_found', message };
  }
  if (!isMachine(answer)) return undefined;
  const stale = staleLabels(answer, node.labels);
  if (node.providerID === '')
    stale.unshift(`it has no providerID, and the cloud offers ${answer.providerID}`);
  if (stale.length === 0) return undefined;
  const wayOut = `Add the taint ${UNINITIALIZED_TAINT} to have the Node initialized again`;
  return { cause: 'stale', message: `The Node differs from its machine: ${stale.join('; ')}. ${wayOut}` };
}

/** Whether an answer about the Node as it was is of no use now. */
export function needsNewLookUp(old: NodeFacts, now: NodeFacts): boolean {
  if (old.providedIP !== now.providedIP || old.isOptedOut !== now.isOptedOut) return true;
  if (!isSameJson(old.node.annotations, now.node.annotations)) return true;
  if (!old.isInitialized && now.isInitialized) return false;
  // A machine that has been started again often has another address.
  const isBack = now.isInitialized && now.isReady && !old.isReady;
  return isBack || old.isInitialized !== now.isInitialized || old.node.providerID !== now.node.providerID;
}
