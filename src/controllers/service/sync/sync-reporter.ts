import type { Logger, ServiceRequest } from '../../../contract/contract.js';
import type { LeaderContext } from '../../../kernel/leader-context.js';
import type { ObjectReference, Occurrence } from '../../../kube/events.js';
import { messageOf, publishable } from '../../../util/error-text.js';
import type { Verdict } from '../../../util/verdict.js';
import type { StoredCondition } from '../cache/stored.js';
import type { Selection } from '../nodes/backends.js';
import { countNodes } from '../nodes/node-summaries.js';
import type { Parts } from '../parts.js';
import { type Degradation, readyCondition } from '../status/conditions.js';
import type { Tracked } from '../tracked.js';
import type { Call, Operation } from './attempt.js';

type Words = readonly [reason: string, message: string];

/** The reasons are Go's. */
const EVENTS: Record<Operation, { started?: Words; done: Words; failed: Words }> = {
  ensure: {
    started: ['EnsuringLoadBalancer', 'Ensuring load balancer'],
    done: ['EnsuredLoadBalancer', 'Ensured load balancer'],
    failed: ['SyncLoadBalancerFailed', 'Error syncing load balancer'],
  },
  update: {
    done: ['UpdatedLoadBalancer', 'Updated load balancer with new hosts'],
    failed: ['UpdateLoadBalancerFailed', 'Error updating load balancer'],
  },
  delete: {
    started: ['DeletingLoadBalancer', 'Deleting load balancer'],
    done: ['DeletedLoadBalancer', 'Deleted load balancer'],
    failed: ['DeleteLoadBalancerFailed', 'Error deleting load balancer'],
  },
};

/** More would not fit in the condition's message. */
const MAX_WARNINGS = 20;
/** What the API server takes as a condition's reason. */
const CONDITION_REASON = /^[a-z](?:[\w,:]{0,126}\w)?$/i;

export function referenceTo({ facts }: Tracked): ObjectReference {
  const { namespace, name, uid } = facts.service.metadata;
  return { apiVersion: 'v1', kind: 'Service', namespace, name, uid };
}

export function warn({ reporter }: LeaderContext, tracked: Tracked, reason: string, message: string): void {
  reporter.record(referenceTo(tracked), { type: 'Warning', reason, message, onlyIfNew: true });
}

export function reportFailure(
  { reporter }: LeaderContext,
  tracked: Tracked,
  operation: Operation,
  error: string,
  details?: object,
): void {
  const [reason, words] = EVENTS[operation].failed;
  reporter.record(referenceTo(tracked), { type: 'Warning', reason, message: `${words}: ${error}` }, details);
}

/** Tells the story of one sync in Events and the log. A re-check that finds nothing new records no Event. */
export class SyncReporter {
  readonly log: Logger;
  /** Those that the provider has recorded so far. */
  readonly warnings: Degradation[] = [];
  private readonly isRoutine: boolean;
  private readonly before: StoredCondition | undefined;
  private backendNews: string | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly tracked: Tracked,
    private readonly call: Call,
  ) {
    this.log = parts.log.child({ service: tracked.key });
    this.isRoutine = call.cause === 'recheck';
    this.before = readyCondition(tracked.facts.service);
  }

  get providerEvents(): ServiceRequest['events'] {
    const onlyIfNew = this.isRoutine;
    return {
      normal: (reason, message) => this.record({ type: 'Normal', reason, message, onlyIfNew }),
      warning: (reason, message) => {
        this.record({ type: 'Warning', reason, message, onlyIfNew });
        if (this.warnings.length >= MAX_WARNINGS) return;
        const word = messageOf(reason);
        this.warnings.push({
          reason: CONDITION_REASON.test(word) ? word : 'ProviderWarning',
          message: publishable(messageOf(message)),
        });
      },
    };
  }

  started(selection?: Selection): void {
    const { kind, isRetry } = this.call;
    if (selection) this.backendNews = this.describeBackends(selection);
    // The last failure's Event has said that there would be a retry.
    if (this.isRoutine || isRetry) return;
    const [reason, message = ''] = EVENTS[kind].started ?? [];
    if (reason) this.record({ type: 'Normal', reason, message, isProgress: true });
    if (selection?.nodes.length === 0 && !selection.slices) {
      const text = 'There are no available nodes for LoadBalancer';
      this.record({ type: 'Warning', reason: 'UnAvailableLoadBalancer', message: text });
    }
  }

  ended(verdict: Verdict): void {
    const { log, parts, tracked } = this;
    if (verdict.outcome === 'done') return this.succeeded();
    const { outcome, message: cause } = verdict;
    if (outcome !== 'elsewhere') this.tellNamesake(cause);
    if (verdict.outcome === 'pending')
      return log.debug({ cause, retryInMs: verdict.afterMs }, 'The provider asks to wait');
    if (outcome === 'elsewhere') return log.debug({ cause }, 'Another controller serves this Service');
    const isKnown = this.isRoutine && outcome === 'invalid' && this.before?.message === cause;
    if (!isKnown) reportFailure(parts.leader, tracked, this.call.kind, cause, verdict.details);
  }

  private record(occurrence: Occurrence, about = this.tracked): void {
    this.parts.leader.events.record(referenceTo(about), occurrence);
  }

  private succeeded(): void {
    const backends = this.backendNews;
    const hasRecovered =
      this.before?.status === 'False' && this.tracked.progress.status?.readiness?.reason === 'Ready';
    const isNews = !this.isRoutine || hasRecovered;
    const [reason, words] = EVENTS[this.call.kind].done;
    const message = backends ? `${words} (${backends})` : words;
    // One node change updates every load balancer, so the log has a line for the change instead.
    this.log[isNews && this.call.cause !== 'backends' ? 'info' : 'debug']({ backends }, words);
    if (isNews) this.record({ type: 'Normal', reason, message });
  }

  private describeBackends({ nodes, slices }: Selection): string | undefined {
    if (slices) return undefined;
    const before = this.tracked.progress.backends.applied?.nodes ?? nodes;
    const change = this.parts.caches.summaries.change(before, nodes);
    return `${countNodes(nodes.length)}${change && `; ${change}`}`;
  }

  /** Tells a new Service why nothing happens to it. */
  private tellNamesake(cause: string): void {
    const namesake = this.parts.caches.services.newest(this.tracked.key);
    if (!namesake || namesake === this.tracked) return;
    const message = `Waiting for the load balancer of an earlier Service of this name to be deleted: ${cause}`;
    this.record({ type: 'Warning', reason: EVENTS.ensure.failed[0], message }, namesake);
  }
}
