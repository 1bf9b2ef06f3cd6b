import type { Occurrence } from '../../kube/events.js';
import type { Kernel } from '../../kernel/controller.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { CloudNode } from '../../contract/cloud.js';

/** Why a Node is not as it should be. */
export interface Problem<Cause extends string = string> {
  /** A value of a metric's label. */
  readonly cause: Cause;
  readonly message: string;
}

/** The server drops an Event after an hour. */
const REPEAT_MS = 30 * 60_000;
/** A cloud's error may read differently each time, as with a request ID. */
const REWORD_MS = 60_000;

/** Says what happens to a Node, in an Event and in the log. */
export class NodeReporter {
  private readonly warned = new WeakMap<object, Problem & { readonly at: number }>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly kernel: Kernel,
  ) {}

  record({ name, uid }: CloudNode, occurrence: Occurrence, logFields?: object): void {
    const { type, reason, message } = occurrence;
    this.kernel.log[type === 'Warning' ? 'warn' : 'info']({ node: name, reason, ...logFields }, message);
    this.leader.events.record({ apiVersion: 'v1', kind: 'Node', name, uid }, occurrence);
  }

  /** For a problem that each retry meets again. `episode` is any object that lives as long as those retries. */
  warn(node: CloudNode, episode: object, reason: string, { cause, message }: Problem): void {
    const now = this.kernel.clock.now();
    const last = this.warned.get(episode);
    const isRepeat =
      last?.cause === cause && now - last.at < (last.message === message ? REPEAT_MS : REWORD_MS);
    if (isRepeat || this.leader.stopping.aborted) return;
    this.warned.set(episode, { cause, message, at: now });
    this.record(node, { type: 'Warning', reason, message });
  }
}
