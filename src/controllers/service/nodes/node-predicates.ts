import type { LoadBalancerNode } from '../../../contract/contract.js';

/** What a predicate sees of a Node. */
export interface NodeCandidate extends LoadBalancerNode {
  readonly annotations: Readonly<Record<string, string>>;
  readonly taints: readonly { readonly key: string; readonly value?: string; readonly effect: string }[];
  /** The Ready condition is True. */
  readonly ready: boolean;
  /** It is cordoned. */
  readonly unschedulable: boolean;
  /** It has a deletionTimestamp. */
  readonly deleting: boolean;
}

/** True if load balancers may use the node. */
export type NodePredicate = (node: NodeCandidate) => boolean;

export const EXCLUDE_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
export const AUTOSCALER_TAINT = 'ToBeDeletedByClusterAutoscaler';
const LEAVING_TAINTS = [
  AUTOSCALER_TAINT,
  'karpenter.sh/disrupted',
  // A node outlives that tool's other two taints, for maintenance and for a rebalancing hint.
  'aws-node-termination-handler/spot-itn',
  'aws-node-termination-handler/asg-lifecycle-termination',
];
const GO_FALSE = new Set(['0', 'f', 'F', 'false', 'False', 'FALSE']);

/** Always applied: the node lacks the exclusion label, or its value is false. */
export function nodeIsNotExcluded(node: NodeCandidate): boolean {
  const value = node.labels[EXCLUDE_LABEL];
  return value === undefined || GO_FALSE.has(value);
}

/** The taint by which an autoscaler says that it is about to remove the node. */
export function leavingTaintOf(node: NodeCandidate): string | undefined {
  return node.taints.find((taint) => LEAVING_TAINTS.includes(taint.key))?.key;
}

/** Always applied, but starts no sync by itself. List it in `nodePredicates` to make it start one. */
export function nodeIsNotLeaving(node: NodeCandidate): boolean {
  return !node.deleting && leavingTaintOf(node) === undefined;
}

/** Not applied by default. It gives the behaviour before Kubernetes 1.27, which cuts open connections. */
export function nodeIsReady(node: NodeCandidate): boolean {
  return node.ready;
}
