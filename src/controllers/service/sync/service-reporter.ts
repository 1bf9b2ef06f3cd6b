import type { Occurrence } from '../../../kube/events.js';
import type { Logger } from '../../../contract/contract.js';
import type { Parts } from '../parts.js';
import type { Tracked } from '../tracked.js';
import type { Operation } from './attempt.js';

type Words = readonly [reason: string, message: string];

/** The reasons are Go's. */
export const EVENTS: Record<Operation, { started?: Words; done: Words; failed: Words }> = {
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

/** Tells of one Service, in its Events and in the log. */
export class ServiceReporter {
  readonly log: Logger;

  constructor(
    private readonly parts: Pick<Parts, 'leader' | 'log'>,
    private readonly tracked: Tracked,
  ) {
    this.log = parts.log.child({ service: tracked.key });
  }

  record(occurrence: Occurrence): void {
    const { namespace, name, uid } = this.tracked.facts.service.metadata;
    this.parts.leader.events.record({ apiVersion: 'v1', kind: 'Service', namespace, name, uid }, occurrence);
  }

  warn(reason: string, message: string, onlyIfNew = false): void {
    this.log.warn(message);
    this.record({ type: 'Warning', reason, message, onlyIfNew });
  }

  failed(operation: Operation, error: string, details?: object): void {
    const [reason, message] = EVENTS[operation].failed;
    this.log.warn({ error, ...details }, message);
    this.record({ type: 'Warning', reason, message: `${message}: ${error}` });
  }
}
