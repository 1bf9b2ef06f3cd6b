import { judge } from '../../kernel/evidence.js';
import type { Problem } from '../../kernel/reporter.js';
import type { Settings } from '../settings.js';

export interface Listed {
  readonly id: string;
  readonly serviceUID: string;
}

/** A load balancer that no finalizer leads to. */
export interface Unowned extends Listed {
  /** Its Service, if that still exists. */
  readonly service: { readonly key: string; readonly type: string | undefined } | undefined;
  /** Another Service that names it. */
  readonly adopter: string | undefined;
}

/** What one look at the cloud and the cluster found. */
export interface Look {
  readonly unowned: readonly Unowned[];
  /** How many others there are. */
  readonly owned: number;
}

export interface Policy extends Pick<Settings, 'clusterName' | 'orphanPolicy' | 'orphanGracePeriodMs'> {
  readonly canDelete: boolean;
}

export interface Row extends Listed {
  /** `keep` is for one that is no orphan. */
  readonly action: 'keep' | 'report' | 'delete';
  readonly reason: string;
  /** Why it is only reported, although the policy is to delete. */
  readonly hold?: Problem;
  /** The end of its grace period. */
  readonly deleteAt?: number;
}

const DEFAULT_CLUSTER_NAME = 'kubernetes';

export const identityOf = ({ id, serviceUID }: Listed): string => JSON.stringify([id, serviceUID]);

/** Why nothing may be deleted, although the policy asks for it. */
export function refusalOf({ unowned, owned }: Look, policy: Policy): Problem | undefined {
  if (policy.orphanPolicy !== 'delete') return undefined;
  if (policy.clusterName.toLowerCase() === DEFAULT_CLUSTER_NAME) {
    const message = `the cluster has the default name ${DEFAULT_CLUSTER_NAME}, which another cluster in this account may have too; give it its own with --cluster-name`;
    return { cause: 'default_cluster_name', message };
  }
  if (!policy.canDelete)
    return { cause: 'cannot_delete', message: "the cloud's inventory has no ensureDeleted" };
  // Adopted ones count too. Many of them mean that a backup is being restored, and more Services may follow.
  const lost = unowned.filter(({ service }) => !service).length;
  const all = owned + unowned.length;
  if (lost <= 1 || 2 * lost < all) return undefined;
  const message =
    `${lost} of ${all} load balancers have no Service, which is implausible. Another cluster may have the same ` +
    'name, the kubeconfig may lead to the wrong cluster, or the Services may have come back from a backup with ' +
    'new UIDs. Delete those that are really unused by hand';
  return { cause: 'too_many_orphans', message };
}

/** `earlier` is the last plan. A grace period starts afresh unless every look since has agreed. */
export function plan(look: Look, policy: Policy, earlier: ReadonlyMap<string, Row>, now: number): Row[] {
  const blindness = refusalOf(look, policy);
  return look.unowned.map(({ service, adopter, ...listed }): Row => {
    if (adopter) return { ...listed, action: 'keep', reason: `the Service ${adopter} names it` };
    if (service?.type === 'LoadBalancer')
      return { ...listed, action: 'keep', reason: `another controller may serve its Service ${service.key}` };
    const reason = service
      ? `its Service ${service.key} is of type ${service.type}`
      : 'its Service does not exist';
    if (policy.orphanPolicy !== 'delete') return { ...listed, action: 'report', reason };
    const deleteAt = earlier.get(identityOf(listed))?.deleteAt ?? now + policy.orphanGracePeriodMs;
    const life = service && {
      cause: 'service_exists',
      message: 'another controller may want it; if none does, delete it by hand',
    };
    const ruling = judge({ blindness, life, remainingMs: deleteAt - now });
    if (ruling.kind !== 'hold')
      return {
        ...listed,
        action: 'delete',
        reason: `${reason}, so it goes after the grace period`,
        deleteAt,
      };
    const message = `${reason}; it is kept because ${ruling.hold.message}`;
    return { ...listed, action: 'report', reason: message, hold: { ...ruling.hold, message } };
  });
}
