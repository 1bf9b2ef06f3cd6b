import type { Cache } from '../../kube/informer.js';
import { hasTaint, isNodeReady, type StoredNode, type Taint, UNINITIALIZED_TAINT } from '../../kube/node.js';
import type { CloudNode } from '../../contract/cloud.js';
import { isSameJson } from '../../util/same-json.js';
import type { Machine } from '../instances/answer.js';
import { isOptedOut, toCloudNode } from '../instances/cloud-node.js';
import type { Problem } from '../instances/node-reporter.js';
import { PROVIDED_IP_ANNOTATION } from './addresses.js';
import { labelRepairs } from './labels.js';

/** All that this controller keeps of a Node. */
export interface NodeFacts {
  readonly node: CloudNode;
  readonly resourceVersion: string;
  readonly creationTimestamp: string | undefined;
  readonly isInitialized: boolean;
  readonly isReady: boolean;
  /** Kept only until it is initialized. */
  readonly taints: readonly Taint[] | undefined;
  readonly providedIP: string | undefined;
}

export const CAUSES = [
  'cloud_error',
  'not_found',
  'node_ip',
  'wrong_machine',
  'bad_label',
  'write_failed',
] as const;
export type NodeProblem = Problem<(typeof CAUSES)[number]>;

/**
 * The work on one Node. This record is replaced when the Node changes in a way that matters, so late answers
 * have no effect.
 */
export interface Progress {
  /** On the clock. Infinity leaves it to the next refresh. */
  lookUpAt: number;
  isAsking: boolean;
  /** An answer that has yet to be written. */
  machine: Machine | undefined;
  failures: number;
  /** Since when each answer has been a retry-after. */
  putOffSince: number | undefined;
  problem: NodeProblem | undefined;
}

export interface TrackedNode {
  facts: NodeFacts;
  progress: Progress;
  /** Its providerID, or else the one that the cloud last offered for it. */
  claim: string;
  /** Keeps a repair of its labels from being repeated before the watch shows it. */
  repairAt: number;
}

export function factsOf(stored: StoredNode, annotationNames?: readonly string[]): NodeFacts {
  const { resourceVersion, creationTimestamp, annotations } = stored.metadata;
  const isInitialized = !hasTaint(stored, UNINITIALIZED_TAINT);
  return {
    node: toCloudNode(stored, annotationNames),
    resourceVersion,
    creationTimestamp,
    isInitialized,
    isReady: isNodeReady(stored),
    taints: isInitialized ? undefined : stored.spec?.taints,
    providedIP: annotations?.[PROVIDED_IP_ANNOTATION],
  };
}

const newProgress = (lookUpAt: number): Progress => ({
  lookUpAt,
  isAsking: false,
  machine: undefined,
  failures: 0,
  putOffSince: undefined,
  problem: undefined,
});

function needsNewLookUp(old: NodeFacts, now: NodeFacts): boolean {
  if (old.providedIP !== now.providedIP || isOptedOut(old.node) !== isOptedOut(now.node)) return true;
  if (!isSameJson(old.node.annotations, now.node.annotations)) return true;
  if (!old.isInitialized && now.isInitialized) return false;
  // A machine that has been started again often has another address.
  const isBack = now.isInitialized && now.isReady && !old.isReady;
  return isBack || old.isInitialized !== now.isInitialized || old.node.providerID !== now.node.providerID;
}

/** An event costs O(1), and a heartbeat wakes nothing. */
export class TrackedNodes implements Cache<StoredNode> {
  readonly byName = new Map<string, TrackedNode>();
  private readonly byClaim = new Map<string, TrackedNode[]>();

  constructor(
    private readonly annotationNames: readonly string[] | undefined,
    private readonly wake: (name: string) => void,
  ) {}

  put(name: string, stored: StoredNode): void {
    const facts = factsOf(stored, this.annotationNames);
    let tracked = this.byName.get(name);
    if (tracked?.facts.node.uid !== facts.node.uid) {
      this.remove(name);
      this.byName.set(
        name,
        (tracked = { facts, progress: newProgress(-Infinity), claim: '', repairAt: -Infinity }),
      );
      this.claim(tracked, facts.node.providerID);
      return this.wake(name);
    }
    const { facts: old, progress } = tracked;
    tracked.facts = facts;
    if (old.node.providerID !== facts.node.providerID) this.claim(tracked, facts.node.providerID);
    if (needsNewLookUp(old, facts)) tracked.progress = newProgress(-Infinity);
    else if (old.isInitialized !== facts.isInitialized) tracked.progress = newProgress(Infinity);
    const needsRepair = labelRepairs(facts.node.labels) !== undefined;
    if (!needsRepair) tracked.repairAt = -Infinity;
    if (needsRepair || tracked.progress !== progress) this.wake(name);
  }

  remove(name: string): void {
    const tracked = this.byName.get(name);
    if (!tracked) return;
    this.claim(tracked, '');
    this.byName.delete(name);
    this.wake(name);
  }

  retainOnly(names: ReadonlySet<string>): void {
    for (const name of this.byName.keys()) if (!names.has(name)) this.remove(name);
  }

  /** Notes which machine the cloud has offered to a Node that has none. */
  offer(tracked: TrackedNode, machine: Machine | undefined): void {
    const { isInitialized, node } = tracked.facts;
    if (!isInitialized && node.providerID === '') this.claim(tracked, machine?.providerID ?? '');
  }

  /**
   * Another Node that has this Node's machine and is Ready, or that was offered the machine too. A Node that
   * is not Ready is no rival. Such a Node is left behind when a machine joins again under a new name.
   */
  rivalOf(tracked: TrackedNode): string | undefined {
    const isRival = (other: TrackedNode): boolean =>
      other !== tracked && (other.facts.isReady || other.facts.node.providerID === '');
    return this.byClaim.get(tracked.claim)?.find(isRival)?.facts.node.name;
  }

  private claim(tracked: TrackedNode, providerID: string): void {
    if (tracked.claim === providerID) return;
    const others = this.byClaim.get(tracked.claim)?.filter((other) => other !== tracked) ?? [];
    if (others.length > 0) this.byClaim.set(tracked.claim, others);
    else this.byClaim.delete(tracked.claim);
    tracked.claim = providerID;
    if (providerID !== '') this.byClaim.set(providerID, [...(this.byClaim.get(providerID) ?? []), tracked]);
  }
}
