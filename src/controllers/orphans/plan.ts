import type { Inventory } from '../../contract/cloud.js';
import type { Settings } from '../settings.js';

export type Listed = Awaited<ReturnType<Inventory['list']>>[number];

/** What one look at the cloud and the cluster found. */
export interface Survey {
  /** Their Service does not exist, and nothing points at them. */
  readonly orphans: readonly Listed[];
  /** Their Service does not exist, but another Service names them. They are reported and never deleted. */
  readonly adopted: readonly (Listed & { readonly by: string })[];
  /** How many load balancers belong to a Service that exists. */
  readonly wanted: number;
}

export interface Policy extends Pick<Settings, 'orphanPolicy' | 'orphanGracePeriodMs'> {
  readonly clusterName: string;
  readonly canDelete: boolean;
}

const DEFAULT_CLUSTER_NAME = 'kubernetes';

export const identityOf = ({ id, serviceUID }: Listed): string => JSON.stringify([id, serviceUID]);

/** Why nothing may be deleted, although the policy asks for it. */
export function refusalOf({ orphans, adopted, wanted }: Survey, policy: Policy): string | undefined {
  if (policy.orphanPolicy !== 'delete') return undefined;
  if (policy.clusterName.toLowerCase() === DEFAULT_CLUSTER_NAME)
    return `the cluster has the default name ${DEFAULT_CLUSTER_NAME}, which another cluster in this account may have too; give it its own with --cluster-name`;
  if (!policy.canDelete) return "the cloud's inventory has no ensureDeleted";
  // Adopted ones count too. Many of them mean that a backup is being restored, and more Services may follow.
  const unowned = orphans.length + adopted.length;
  if (unowned <= 1 || unowned < wanted) return undefined;
  return (
    `${unowned} of ${unowned + wanted} load balancers have no Service, which is implausible. ` +
    'Another cluster may have the same name, the kubeconfig may lead to the wrong cluster, or the Services may ' +
    'have come back from a backup with new UIDs. Delete those that are really unused by hand'
  );
}

/** When each orphan's grace period ends. It starts afresh unless every look since has agreed. */
export function graceEnds(
  earlier: ReadonlyMap<string, number>,
  survey: Survey,
  policy: Policy,
  now: number,
): Map<string, number> {
  if (policy.orphanPolicy !== 'delete' || refusalOf(survey, policy)) return new Map();
  const identities = survey.orphans.map(identityOf);
  return new Map(
    identities.map((identity) => [identity, earlier.get(identity) ?? now + policy.orphanGracePeriodMs]),
  );
}
