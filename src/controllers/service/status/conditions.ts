import type { V1LoadBalancerIngress } from '@kubernetes/client-node';
import type { Verdict } from '../../../util/verdict.js';
import type { StoredCondition, StoredService } from '../cache/stored.js';

export const READY_CONDITION = 'LoadBalancerReady';
export const DEGRADED_CONDITION = 'LoadBalancerDegraded';
export const READY_REASONS = ['Ready', 'Updating', 'Provisioning', 'Invalid', 'Failed'] as const;
export const STALE_BACKENDS = 'StaleBackends';
export const NO_NODES = 'NoNodes';

export interface Readiness {
  readonly reason: (typeof READY_REASONS)[number];
  readonly message: string;
}

/** Something that was asked for and is not so. */
export interface Degradation {
  readonly reason: string;
  readonly message: string;
}

/** What we want a Service's status to say. What is undefined is left as it is; null takes a condition off. */
export interface DesiredStatus {
  readonly ingress?: readonly V1LoadBalancerIngress[] | undefined;
  readonly readiness?: Readiness | null | undefined;
  readonly degradation?: Degradation | null | undefined;
}

export const PROVISIONING: Readiness = {
  reason: 'Provisioning',
  message: 'The load balancer is being created',
};
const READY: Readiness = { reason: 'Ready', message: 'The load balancer is ready' };
const NO_ADDRESS: Readiness = { reason: 'Provisioning', message: 'The provider has given no address yet' };

/** Whether LoadBalancerReady is True with this reason. */
export const isUp = ({ reason }: { readonly reason: string }): boolean =>
  reason === 'Ready' || reason === 'Updating';

export function conditionOf(service: StoredService, type: string): StoredCondition | undefined {
  return service.status?.conditions?.find((condition) => condition.type === type);
}

export const readyCondition = (service: StoredService): StoredCondition | undefined =>
  conditionOf(service, READY_CONDITION);

/** What the status should say after a call. A failure never takes a working address away. */
export function statusAfter(
  old: DesiredStatus,
  isForUser: boolean,
  verdict: Verdict,
  ingress: DesiredStatus['ingress'],
): DesiredStatus {
  switch (verdict.outcome) {
    case 'done': {
      const current = ingress ?? old.ingress;
      return { ingress: current, readiness: current?.length ? READY : NO_ADDRESS };
    }
    case 'elsewhere':
      return { readiness: null };
    case 'pending':
      // Being rate limited says nothing against a load balancer that was ready and has not been edited.
      if (!isForUser && (old.readiness ?? READY).reason === 'Ready') return old;
      return { ...old, readiness: { reason: 'Provisioning', message: verdict.message } };
    default:
      return {
        ...old,
        readiness: { reason: verdict.outcome === 'invalid' ? 'Invalid' : 'Failed', message: verdict.message },
      };
  }
}
