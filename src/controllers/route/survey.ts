import type { Route } from '../../contract/cloud.js';
import type { Facts } from './need.js';
import type { NodeCache } from './node-cache.js';
import type { Ownerships } from './ownerships.js';
import { contains } from './ranges.js';

export interface Survey {
  readonly nodes: NodeCache;
  readonly ownerships: Ownerships;
  readonly clusterCIDRs: readonly string[];
}

export function factsOf(survey: Survey, cidr: string, routes: readonly Route[], routedUid?: string): Facts {
  const { nodes, ownerships, clusterCIDRs } = survey;
  return {
    claimants: nodes.withRange(cidr),
    routes,
    routedUid,
    scope: () => {
      if (clusterCIDRs.length === 0) return 'unbounded';
      return clusterCIDRs.some((outer) => contains(outer, cidr)) ? 'inside' : 'outside';
    },
    nodesAt: (route) => nodes.at(route),
    ownershipOf: (node) => ownerships.of(node),
  };
}
