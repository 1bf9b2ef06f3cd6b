import type { Cache } from '../../kube/informer.js';
import type { StoredNode } from '../../kube/node.js';
import type { Kernel } from '../../kernel/controller.js';
import type { CloudNode } from '../../contract/cloud.js';
import type { Clock } from '../../util/clock.js';
import { type Answer, isMachine } from './answer.js';

/** What the cloud has said so far about the machine of one Node. */
export interface History {
  readonly isUnmanaged: boolean;
  /** When, on the clock, it last showed the machine. */
  readonly foundAt: number | undefined;
  /** When the cloud began to answer, without a break, that the machine is absent. A time on the clock. */
  readonly absentSince: number | undefined;
}

interface Entry {
  readonly uid: string;
  /** The machine that the history is about. */
  providerID: string;
  /** The Node itself has that providerID. */
  isBound: boolean;
  history?: History;
  wasUnanswered?: boolean;
  pending?: Promise<Answer>;
}

const memories = new WeakMap<Kernel, InstanceMemory>();

/** The one memory of that manager. Call it in a controller's constructor, before subscribing to Nodes. */
export function instanceMemoryOf(kernel: Kernel): InstanceMemory {
  let memory = memories.get(kernel);
  if (!memory) {
    memories.set(kernel, (memory = new InstanceMemory(kernel.clock)));
    kernel.nodes.subscribe(memory);
  }
  return memory;
}

/** What the look-ups of all controllers have shown. It forgets a Node when that goes, or gets another machine. */
export class InstanceMemory implements Cache<StoredNode> {
  private readonly entries = new Map<string, Entry>();
  private readonly listeners: ((name: string) => void)[] = [];

  constructor(private readonly clock: Clock) {}

  /** Undefined until the cloud has answered for this Node. */
  historyOf(node: CloudNode): History | undefined {
    return this.entryOf(node)?.history;
  }

  /** Undefined until the cloud has answered for this Node. It does not look at the opt-out label. */
  isUnmanaged(node: CloudNode): boolean | undefined {
    return this.historyOf(node)?.isUnmanaged;
  }

  /** The last look-up of this Node proved nothing. */
  wasUnanswered(node: CloudNode): boolean {
    return this.entryOf(node)?.wasUnanswered ?? false;
  }

  /** Tells whenever an answer changes what `isUnmanaged` gives for that Node. */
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
    if (answer.state === 'unknown' || (entry.isBound && node.providerID === '')) return;
    const old = entry.history;
    const isUnmanaged = answer.state === 'unmanaged';
    const isFound = isMachine(answer);
    if (isFound && node.providerID === '') entry.providerID = answer.providerID;
    entry.history = {
      isUnmanaged,
      foundAt: isFound ? this.clock.now() : old?.foundAt,
      absentSince: isFound || isUnmanaged ? undefined : (old?.absentSince ?? this.clock.now()),
    };
    if (old?.isUnmanaged !== isUnmanaged) for (const listener of this.listeners) listener(node.name);
  }

  put(name: string, { metadata: { uid }, spec }: StoredNode): void {
    const providerID = spec?.providerID ?? '';
    const isBound = providerID !== '';
    const entry = this.entryOf({ name, uid, providerID });
    if (entry) entry.isBound = isBound;
    else this.entries.set(name, { uid, providerID, isBound });
  }

  remove(name: string): void {
    this.entries.delete(name);
  }

  retainOnly(names: ReadonlySet<string>): void {
    for (const name of this.entries.keys()) if (!names.has(name)) this.remove(name);
  }

  private entryOf({
    name,
    uid,
    providerID,
  }: Pick<CloudNode, 'name' | 'uid' | 'providerID'>): Entry | undefined {
    const entry = this.entries.get(name);
    // A Node without a providerID will soon get one, from the machine that was found under its name.
    return entry?.uid === uid && (providerID === '' || providerID === entry.providerID) ? entry : undefined;
  }
}
