import type { Cache } from '../../kube/informer.js';
import { hasTaint, isNodeReady, type StoredNode } from '../../kube/node.js';
import type { CloudNode } from '../../contract/cloud.js';
import type { Clock } from '../../util/clock.js';
import { isOptedOut, toCloudNode } from '../instances/cloud-node.js';
import type { Absence, Evidence, Hold } from './evidence.js';

export const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';

/** All that this controller keeps of a Node. */
export interface NodeFacts {
  readonly node: CloudNode;
  readonly isReady: boolean;
  readonly isDeleting: boolean;
  readonly hasShutdownTaint: boolean;
  /** When the kubelet last posted the Ready condition. Only a change in it means anything. */
  readonly heartbeat: string | undefined;
}

/** What the cloud's last answer calls for. It lapses at `until`, unless a later answer renews it. */
export type Order = (
  { readonly kind: 'taint' } | { readonly kind: 'delete'; readonly evidence: Evidence }
) & {
  readonly until: number;
};

/** What is known of one spell in which a Node is not Ready. All of it is dropped when the spell ends. */
export interface Inquiry {
  isAsking: boolean;
  askedAt: number;
  /** No look-up before this time. */
  restUntil: number;
  failures: number;
  /** Set if the last answer was that the machine is absent. */
  evidence: Evidence | undefined;
  absence: Absence | undefined;
  /** The kubelet has posted its status although the cloud could not find its machine. */
  isHeardFrom: boolean;
  hold: Hold | undefined;
  order: Order | undefined;
}

export interface MonitoredNode {
  facts: NodeFacts;
  inquiry: Inquiry | undefined;
  /** When it was last seen to stop being Ready. */
  readyUntil: number;
  /** No write before this time. */
  writeAt: number;
  writeFailures: number;
}

export function factsOf(stored: StoredNode, annotationNames?: readonly string[]): NodeFacts {
  return {
    node: toCloudNode(stored, annotationNames),
    isReady: isNodeReady(stored),
    isDeleting: stored.metadata.deletionTimestamp !== undefined,
    hasShutdownTaint: hasTaint(stored, SHUTDOWN_TAINT),
    heartbeat:
      stored.status?.conditions?.find(({ type }) => type === 'Ready')?.lastHeartbeatTime ?? undefined,
  };
}

export const needsInquiry = ({ node, isReady, isDeleting }: NodeFacts): boolean =>
  !isReady && !isDeleting && !isOptedOut(node);

const newInquiry = (): Inquiry => ({
  isAsking: false,
  askedAt: -Infinity,
  restUntil: -Infinity,
  failures: 0,
  evidence: undefined,
  absence: undefined,
  isHeardFrom: false,
  hold: undefined,
  order: undefined,
});

/** An event costs O(1), and a pass walks only the Nodes that are not Ready. */
export class MonitoredNodes implements Cache<StoredNode> {
  readonly byName = new Map<string, MonitoredNode>();
  readonly underInquiry = new Map<MonitoredNode, Inquiry>();

  constructor(
    private readonly annotationNames: readonly string[] | undefined,
    private readonly clock: Clock,
    private readonly wake: (name: string) => void,
  ) {}

  put(name: string, stored: StoredNode): void {
    const facts = factsOf(stored, this.annotationNames);
    const { uid, providerID } = facts.node;
    let monitored = this.byName.get(name);
    // Evidence is about one Node on one machine.
    if (monitored?.facts.node.uid !== uid || monitored.facts.node.providerID !== providerID) {
      this.remove(name);
      monitored = { facts, inquiry: undefined, readyUntil: -Infinity, writeAt: -Infinity, writeFailures: 0 };
      this.byName.set(name, monitored);
    }
    const { facts: old, inquiry } = monitored;
    monitored.facts = facts;
    if (old.isReady && !facts.isReady) monitored.readyUntil = this.clock.now();
    if (old.isReady !== facts.isReady || old.hasShutdownTaint !== facts.hasShutdownTaint)
      Object.assign(monitored, { writeAt: -Infinity, writeFailures: 0 });
    if (inquiry?.evidence && old.heartbeat !== facts.heartbeat) {
      Object.assign(inquiry, { isHeardFrom: true, absence: undefined });
      if (inquiry.order?.kind === 'delete' && inquiry.order.evidence === 'not-found')
        inquiry.order = undefined;
    }
    this.setInquiry(monitored, needsInquiry(facts) ? (inquiry ?? newInquiry()) : undefined);
    if (facts.hasShutdownTaint || inquiry?.order) this.wake(name);
  }

  remove(name: string): void {
    const monitored = this.byName.get(name);
    if (monitored) this.setInquiry(monitored, undefined);
    this.byName.delete(name);
  }

  retainOnly(names: ReadonlySet<string>): void {
    for (const name of this.byName.keys()) if (!names.has(name)) this.remove(name);
  }

  private setInquiry(monitored: MonitoredNode, inquiry: Inquiry | undefined): void {
    monitored.inquiry = inquiry;
    if (inquiry) this.underInquiry.set(monitored, inquiry);
    else this.underInquiry.delete(monitored);
  }
}
