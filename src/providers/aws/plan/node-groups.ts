import type { SecurityGroup } from '@aws-sdk/client-ec2';
import type { Instance } from '../api/instance-cache.js';
import { clusterIdsIn, fromList } from '../stored/tags.js';
import { listSome } from './step.js';

export interface NodeGroups {
  /** The IDs of the groups with the cluster's tag. */
  readonly tagged: ReadonlySet<string | undefined>;
  /** The IDs of the groups to open. */
  readonly inUse: ReadonlySet<string | undefined>;
  /** A Warning, if some instance has no clear group. */
  readonly unclear: string | undefined;
}

/** Pure. An instance is reached through its one group with the cluster's tag, else through its only group. */
export function nodeGroupsOf(
  all: readonly SecurityGroup[],
  instances: readonly Instance[],
  clusterId = '',
): NodeGroups {
  const tagged = new Set(
    all.filter(({ Tags }) => clusterIdsIn(fromList(Tags)).includes(clusterId)).map(({ GroupId }) => GroupId),
  );
  const groupOf = ({ groupIds }: Instance): string | undefined => {
    const ours = groupIds.filter((id) => tagged.has(id));
    const candidates = ours.length > 0 ? ours : groupIds;
    return candidates.length === 1 ? candidates[0] : undefined;
  };
  const ids = instances.filter((instance) => !groupOf(instance)).map(({ id }) => id);
  const warning = `cannot tell which security group to open for ${listSome(ids)}; give exactly one group of each the tag of cluster ${clusterId}`;
  return {
    tagged,
    inUse: new Set(instances.flatMap((instance) => groupOf(instance) ?? [])),
    unclear: ids.length > 0 ? warning : undefined,
  };
}
