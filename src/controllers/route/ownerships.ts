import type { Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Instances } from '../../contract/cloud.js';
import { whenAborted } from '../../util/clock.js';
import { KeyedTimers } from '../../util/keyed-timers.js';
import { isOptedOut } from '../instances/cloud-node.js';
import { instanceMemoryOf } from '../instances/instance-memory.js';
import { Lookups } from '../instances/lookups.js';
import { retryDelayMs } from '../instances/retry.js';
import type { Ownership } from './need.js';
import type { NodeCache, RoutedNode } from './node-cache.js';
import type { Settings } from '../settings.js';

export interface OwnershipParts {
  readonly instances: Instances | undefined;
  readonly nodes: NodeCache;
  readonly leader: LeaderContext;
  readonly kernel: Kernel;
  readonly settings: Settings;
  onChange(node: RoutedNode): void;
}

/** Which Nodes are this cloud's. It asks only about those that no other controller has asked about. */
export class Ownerships {
  private readonly lookups: Lookups | undefined;
  /** By UID. */
  private readonly asking = new Map<string, Promise<void>>();
  private readonly failures = new Map<string, number>();
  private readonly retries: KeyedTimers;

  constructor(private readonly parts: OwnershipParts) {
    const { instances, nodes, leader, kernel } = parts;
    this.lookups = instances && new Lookups({ instances, leader, kernel });
    const ifPresent = (act: (node: RoutedNode) => unknown) => (name: string) => {
      const node = nodes.get(name);
      if (node && !leader.stopping.aborted) act(node);
    };
    this.retries = new KeyedTimers(
      kernel.clock,
      ifPresent((node) => this.of(node) === 'unknown' && this.ask(node)),
    );
    whenAborted(leader.stopping, () => this.retries.clear());
    if (instances) instanceMemoryOf(kernel).onChange(ifPresent((node) => parts.onChange(node)));
  }

  of(node: RoutedNode): Ownership {
    if (isOptedOut(node)) return 'excluded';
    const isUnmanaged = this.lookups ? instanceMemoryOf(this.parts.kernel).isUnmanaged(node) : false;
    if (isUnmanaged !== undefined) return isUnmanaged ? 'excluded' : 'managed';
    return this.failures.has(node.uid) ? 'unknown' : 'unasked';
  }

  ask(node: RoutedNode): Promise<void> {
    const asking = this.asking.get(node.uid) ?? this.lookUp(node);
    this.asking.set(node.uid, asking);
    return asking;
  }

  forget({ uid }: RoutedNode): void {
    this.failures.delete(uid);
  }

  busyWith(): string[] {
    return this.lookups?.busyWith() ?? [];
  }

  private async lookUp({ name, uid, cloudNode }: RoutedNode): Promise<void> {
    const { parts } = this;
    const answer = await this.lookups?.ask(cloudNode);
    this.asking.delete(uid);
    const node = parts.nodes.get(name);
    if (node?.uid !== uid || parts.leader.stopping.aborted) return;
    if (answer?.state === 'unknown') {
      const failures = (this.failures.get(uid) ?? 0) + 1;
      this.failures.set(uid, failures);
      const policy = { initialMs: parts.settings.minBackoffMs, maxMs: parts.settings.maxBackoffMs };
      const waitMs = answer.retryAfterMs ?? retryDelayMs(policy, failures);
      this.retries.set(name, parts.kernel.clock.now() + waitMs);
    } else this.forget(node);
    parts.onChange(node);
  }
}
