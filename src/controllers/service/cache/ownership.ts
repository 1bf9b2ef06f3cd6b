import { createHash } from 'node:crypto';
import type { Settings } from '../../settings.js';
import { conditionOf, DEGRADED_CONDITION, READY_CONDITION } from '../status/conditions.js';
import type { StoredService } from './stored.js';

/** The Go controller's finalizer, which other controllers put on their classes too. */
export const SHARED_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

/**
 * Says that the shared finalizer is ours, even if the Service has since taken another class. It holds the
 * UID, so a copied manifest claims nothing. Unlike a second finalizer, it does not block a roll-back.
 */
export const CLAIM_ANNOTATION = 'kube-ccm/claimed';

/** Stands in for the finalizer of a Service that has lost it, and still has our conditions. */
export const CONDITIONS_CLAIM = 'conditions';

const CLASS_PREFIX = 'kube-ccm/';

/** The hash keeps classes apart that the 63 characters of a finalizer's name cannot. */
export function classFinalizer(className: string): string {
  const hash = createHash('sha256').update(className).digest('hex').slice(0, 8);
  return `${CLASS_PREFIX}${className.replace('/', '_').slice(0, 54)}-${hash}`;
}

export function hasFinalizer(service: StoredService, finalizer: string): boolean {
  return service.metadata.finalizers?.includes(finalizer) ?? false;
}

export function hasClaimRecord(service: StoredService): boolean {
  return service.metadata.annotations?.[CLAIM_ANNOTATION] === service.metadata.uid;
}

/** Go's, or that of any manager's class. */
export const hasCleanupFinalizer = ({ metadata: { finalizers = [] } }: StoredService): boolean =>
  finalizers.some((name) => name === SHARED_FINALIZER || name.startsWith(CLASS_PREFIX));

/**
 * `kubectl replace` can change the type and strip the finalizer at once, but it leaves the conditions. On a
 * LoadBalancer Service, or beside a finalizer, they may be another manager's.
 */
function hasOnlyConditionsLeft(service: StoredService): boolean {
  return (
    service.spec.type !== 'LoadBalancer' &&
    [READY_CONDITION, DEGRADED_CONDITION].some((type) => conditionOf(service, type)) &&
    !hasCleanupFinalizer(service)
  );
}

/** Which Services are this controller's. */
export class Ownership {
  private readonly finalizerByClass = new Map<string | undefined, string>();

  constructor({ loadBalancerClasses, claimUnclassed }: Settings) {
    for (const name of loadBalancerClasses) this.finalizerByClass.set(name, classFinalizer(name));
    if (claimUnclassed) this.finalizerByClass.set(undefined, SHARED_FINALIZER);
  }

  /** Our finalizer for a LoadBalancer Service of a class that we serve, even if it is being deleted. */
  finalizerFor({ spec }: StoredService): string | undefined {
    return spec.type === 'LoadBalancer' ? this.finalizerByClass.get(spec.loadBalancerClass) : undefined;
  }

  /** The finalizers under which we, or a Go controller before us, may have made a balancer for it. */
  claimsOn(service: StoredService, wasOfAnotherClass: boolean): string[] {
    const claims = [...this.finalizerByClass.values()].filter((finalizer) => {
      if (finalizer !== SHARED_FINALIZER) return hasFinalizer(service, finalizer);
      const isUnclassed = service.spec.loadBalancerClass === undefined && !wasOfAnotherClass;
      return hasClaimRecord(service) || (isUnclassed && hasFinalizer(service, finalizer));
    });
    return claims.length === 0 && hasOnlyConditionsLeft(service) ? [CONDITIONS_CLAIM] : claims;
  }
}
