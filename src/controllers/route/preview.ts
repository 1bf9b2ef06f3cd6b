import type { Route } from '../../contract/cloud.js';
import { type DryRunSection, type PreviewRow, previewSection } from '../../kernel/preview.js';
import type { RouteObservation } from './observation.js';
import type { RoutePlan } from './plan.js';
import { describeRoute } from './target.js';

interface Planned {
  readonly cidr: string;
  readonly observed: RouteObservation;
  readonly planned: RoutePlan;
}

const describeAll = (routes: readonly Route[]): string => routes.map(describeRoute).join(' and ');

function describe({ desired, call, hold }: RoutePlan): PreviewRow {
  switch (desired.kind) {
    case 'keep':
      return { action: 'none', reason: 'the route is right' };
    case 'ensure':
      if (desired.wrong.length === 0) return { action: 'create', reason: 'there is no route' };
      return { action: 'move', reason: `it is routed to ${describeAll(desired.wrong)}` };
    case 'unclaimed': {
      const reason = `no Node has this range; it is routed to ${describeAll(call?.routes ?? desired.routes)}`;
      if (call) return { action: 'delete', reason };
      if (hold) return { action: hold.cause === 'cloud_error' ? 'error' : 'hold', reason: hold.message };
      return { action: 'delete', reason: `${reason}, and goes if that machine stays absent` };
    }
    case 'blocked':
    case 'leave':
      return { action: desired.kind, reason: desired.why };
    default:
      return { action: 'error', reason: 'the cloud has not said whether a Node is its own' };
  }
}

export function previewRoutes(destinations: readonly Planned[]): DryRunSection {
  const { compare } = new Intl.Collator('en', { numeric: true });
  const rows = destinations
    .toSorted((first, second) => compare(first.cidr, second.cidr))
    .flatMap(({ cidr, observed, planned }) => {
      const owner = 'owner' in planned.desired ? planned.desired.owner : undefined;
      const rivals = observed.claimants.filter(
        (facts) => owner && facts !== owner && observed.ownershipOf(facts) !== 'excluded',
      );
      const reason = `the Node ${owner?.node.name} has the same pod range`;
      return [
        { cidr, ...(owner && { node: owner.node.name }), ...describe(planned) },
        ...rivals.map(({ node }) => ({ cidr, node: node.name, action: 'blocked', reason })),
      ];
    });
  const summary = (settled: number): string =>
    `Routes: ${settled} right as they are.${settled < rows.length ? '\n' : ''}`;
  return previewSection(
    { key: 'routes', summary, columns: { ROUTE: 'cidr', ACTION: 'action', NODE: 'node', DETAILS: 'reason' } },
    rows,
  );
}
