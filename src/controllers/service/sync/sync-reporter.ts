import type { ServiceRequest } from '../../../contract/contract.js';
import { messageOf, publishable } from '../../../util/error-text.js';
import type { Verdict } from '../../../util/verdict.js';
import type { StoredCondition } from '../cache/stored.js';
import type { Selection } from '../nodes/backends.js';
import { countNodes } from '../nodes/node-summaries.js';
import type { Parts } from '../parts.js';
import { type Degradation, readyCondition } from '../status/conditions.js';
import type { Tracked } from '../tracked.js';
import type { Call, Operation } from './attempt.js';
import { EVENTS, ServiceReporter } from './service-reporter.js';

/** More would not fit in the condition's message. */
const MAX_WARNINGS = 20;
/** What the API server takes as a condition's reason. */
const CONDITION_REASON = /^[a-z](?:[\w,:]{0,126}\w)?$/i;

/** Tells the story of one sync in Events and the log. A re-check that finds nothing new records no Event. */
export class SyncReporter {
  readonly service: ServiceReporter;
  /** Those that the provider has recorded so far. */
  readonly warnings: Degradation[] = [];
  private readonly isRoutine: boolean;
  private readonly before: StoredCondition | undefined;
  private readonly kind: Operation;
  private backendNews: string | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly tracked: Tracked,
    private readonly call: Call,
  ) {
    this.service = new ServiceReporter(parts, tracked);
    this.kind = call.kind;
    this.isRoutine = call.cause === 'recheck';
    this.before = readyCondition(tracked.facts.service);
  }

  get providerEvents(): ServiceRequest['events'] {
    const { service, isRoutine: onlyIfNew } = this;
    return {
      normal: (reason, message) => service.record({ type: 'Normal', reason, message, onlyIfNew }),
      warning: (reason, message) => {
        service.record({ type: 'Warning', reason, message, onlyIfNew });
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
    const { kind } = this;
    const { last } = this.tracked.progress;
    if (selection) this.backendNews = this.describeBackends(selection);
    const isPoll = last?.outcome === 'pending' && last.operation === kind;
    if (this.isRoutine || isPoll) return;
    const [reason, message = ''] = EVENTS[kind].started ?? [];
    if (reason) this.service.record({ type: 'Normal', reason, message });
    if (selection?.nodes.length === 0 && !selection.slices) {
      const text = 'There are no available nodes for LoadBalancer';
      this.service.record({ type: 'Warning', reason: 'UnAvailableLoadBalancer', message: text });
    }
  }

  ended(verdict: Verdict): void {
    const { log } = this.service;
    if (verdict.outcome === 'done') return this.succeeded();
    const { outcome, message: cause } = verdict;
    if (outcome !== 'elsewhere') this.tellNamesake(cause);
    if (verdict.outcome === 'pending')
      return log.debug({ cause, retryInMs: verdict.afterMs }, 'The provider asks to wait');
    if (outcome === 'elsewhere') return log.debug({ cause }, 'Another controller serves this Service');
    const isKnown = this.isRoutine && outcome === 'invalid' && this.before?.message === cause;
    if (!isKnown) this.service.failed(this.kind, cause, verdict.details);
  }

  /** Both Services are told. */
  sharesAddress(endpoint: string, other: Tracked): void {
    const warn = (reporter: ServiceReporter, rival: Tracked): void =>
      reporter.warn(
        'DuplicateAddress',
        `The Service ${rival.key} also publishes ${endpoint}, so clients may reach either one`,
        true,
      );
    warn(this.service, other);
    warn(new ServiceReporter(this.parts, other), this.tracked);
  }

  private succeeded(): void {
    const { kind, backendNews: backends } = this;
    const hasRecovered =
      this.before?.status === 'False' && this.tracked.progress.status?.readiness?.reason === 'Ready';
    const isNews = !this.isRoutine || hasRecovered;
    const [reason, words] = EVENTS[kind].done;
    const message = backends ? `${words} (${backends})` : words;
    // One node change updates every load balancer, so the log has a line for the change instead.
    this.service.log[isNews && this.call.cause !== 'backends' ? 'info' : 'debug']({ backends }, words);
    if (isNews) this.service.record({ type: 'Normal', reason, message });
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
    new ServiceReporter(this.parts, namesake).record({
      type: 'Warning',
      reason: EVENTS.ensure.failed[0],
      message,
    });
  }
}
