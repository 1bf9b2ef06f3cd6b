import type { Problem } from '../../kernel/reporter.js';
import { keyOf } from '../../kube/informer.js';
import type { Caches } from './cache/caches.js';
import type { StoredService } from './cache/stored.js';
import { conditionOf, DEGRADED_CONDITION, NO_NODES, readyCondition } from './status/conditions.js';
import { hasAddress, type Tracked } from './tracked.js';

export const LEAVING_NODES: Problem = {
  cause: 'no_other_node',
  message:
    'Nodes that are leaving stay in the load balancer until another is initialized, Ready and has an address',
};

export const orphanHold = ({ metadata }: StoredService): Problem => ({
  cause: 'orphaned',
  message:
    `The LoadBalancer Service ${keyOf(metadata)} with the UID ${metadata.uid} was lost, as in a restore of etcd. Nobody ` +
    'was seen to delete it, so its load balancer is kept. Delete that by hand; this hold ends with the next restart',
});

/** An empty list of Nodes must not empty a load balancer that has some. */
export function emptyListHold(tracked: Tracked, { nodes, backends }: Caches): Problem | undefined {
  const { service } = tracked.facts;
  if (!nodes.isBlind || !hasAddress(tracked) || !backends.usesNodes(service)) return undefined;
  const { applied, sent } = tracked.progress.backends;
  const showsNodes = readyCondition(service) && conditionOf(service, DEGRADED_CONDITION)?.reason !== NO_NODES;
  if (!sent?.nodes.length && !(applied ? applied.nodes.length : showsNodes)) return undefined;
  return {
    cause: 'no_node_listed',
    message: 'The load balancer stays as it is until the API server lists a Node',
  };
}
