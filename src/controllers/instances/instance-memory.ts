import type { CloudNode } from '../../contract/cloud.js';
import type { Clock } from '../../util/clock.js';
import { type Answer, isMachine } from './answer.js';
import { type NodeFacts, type NodeView, OPT_OUT_LABEL } from './node-facts.js';

/** What the cloud has said so far about the machine of one Node. Times are on the clock. */
export interface History {
  readonly isUnmanaged: boolean;
  /** When it last showed the machine. */
  readonly foundAt: number | undefined;
  /** When it began to answer, without a break, that the machine is absent. */
  readonly absentSince: number | undefined;
}

interface Entry {
  /** The machine that the history is about. */
  providerID: string;
  history?: History;
  wasUnanswered?: boolean;
  pending?: Promise<Answer>;
}

const SAMPLE_SIZE = 5;

/** What the look-ups of all controllers have shown. It forgets a Node when that goes, or gets another machine. */
export class InstanceMemory {
  private readonly entries = new Map<string, Entry>();
  private readonly listeners: ((name: string) => void)[] = [];

  constructor(
    private readonly nodes: NodeView,
    private readonly clock: Clock,
  ) {
    nodes.follow(({ key, entry: facts }) => {
      if (!facts) this.entries.delete(key);
      else if (!this.entryOf(facts.node)) this.entries.set(key, { providerID: facts.node.providerID });
    });
  }

  /** Undefined until the cloud has answered for this Node. */
  historyOf(node: CloudNode): History | undefined {
    return this.entryOf(node)?.history;
  }

  isAbsent(node: CloudNode): boolean {
    return this.historyOf(node)?.absentSince !== undefined;
  }

  /** By its providerID. A machine that was found only by name may have been an earlier one of that name. */
  wasFound(node: CloudNode): boolean {
    return node.providerID !== '' && this.historyOf(node)?.foundAt !== undefined;
  }

  /** Why the controllers leave this Node alone, if they do. */
  whyExcluded({ node, isOptedOut }: NodeFacts): string | undefined {
    if (isOptedOut) return `it has the label ${OPT_OUT_LABEL}`;
    return this.historyOf(node)?.isUnmanaged ? "it is not this cloud's machine" : undefined;
  }

  /** The last look-up of this Node proved nothing. */
  wasUnanswered(node: CloudNode): boolean {
    return this.entryOf(node)?.wasUnanswered ?? false;
  }

  /**
   * A few of these Nodes, to test whether the cloud can see. They are spread evenly, because Nodes that joined
   * together often go together.
   */
  sampleOf(group: readonly NodeFacts[]): NodeFacts[] {
    const size = Math.min(SAMPLE_SIZE, group.length);
    const placeOf = (index: number): number => Math.floor(((index + 0.5) * group.length) / size);
    const sample = Array.from({ length: size }, (_, index) => group[placeOf(index)] as NodeFacts);
    // One more may show that the account is right, and is too few to outvote the others.
    const spare =
      sample.every(({ node }) => this.isAbsent(node)) && group.findLast(({ node }) => !this.isAbsent(node));
    return spare ? [...sample, spare] : sample;
  }

  /** Tells of a Node's first answer, and of each that changes whether its machine is unmanaged or absent. */
  onChange(listener: (name: string) => void): void {
    this.listeners.push(listener);
  }

  /** A look-up of this Node that some controller has under way. */
  pendingFor(node: CloudNode): Promise<Answer> | undefined {
    return this.entryOf(node)?.pending;
  }

  expect(node: CloudNode, answer: Promise<Answer>): void {
    const entry = this.entryOf(node);
    if (entry) entry.pending = answer;
  }

  record(node: CloudNode, answer: Answer): void {
    const entry = this.entryOf(node);
    if (!entry) return;
    entry.pending = undefined;
    entry.wasUnanswered = answer.state === 'unknown';
    // A late answer to a look-up by name may be about another machine than the Node has now.
    if (answer.state === 'unknown' || node.providerID !== this.nodes.get(node.name)?.node.providerID) return;
    const old = entry.history;
    const isUnmanaged = answer.state === 'unmanaged';
    const isFound = isMachine(answer);
    if (isFound && node.providerID === '') entry.providerID = answer.providerID;
    const absentSince = isFound || isUnmanaged ? undefined : (old?.absentSince ?? this.clock.now());
    entry.history = { isUnmanaged, foundAt: isFound ? this.clock.now() : old?.foundAt, absentSince };
    if (old?.isUnmanaged !== isUnmanaged || old.absentSince !== absentSince)
      for (const listener of this.listeners) listener(node.name);
  }

  private entryOf({ name, uid, providerID }: CloudNode): Entry | undefined {
    const entry = this.nodes.get(name)?.node.uid === uid ? this.entries.get(name) : undefined;
    // A Node without a providerID will soon get one, from the machine that was found under its name.
    return providerID === '' || providerID === entry?.providerID ? entry : undefined;
  }
}
