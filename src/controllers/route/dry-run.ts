import type { DryRunSection } from '../../kernel/controller.js';
import type { Route } from '../../contract/cloud.js';
import { formatTable } from '../../util/table.js';
import { type Facts, type Need, needOf } from './need.js';
import { factsOf, type Survey } from './survey.js';
import { describeRoute } from './target.js';

interface Entry {
  readonly cidr: string;
  readonly action: 'none' | 'create' | 'move' | 'delete' | 'leave' | 'blocked';
  readonly node?: string;
  readonly reason: string;
}

const describeAll = (routes: readonly Route[]): string => routes.map(describeRoute).join(' and ');

function describe(need: Need): Omit<Entry, 'cidr'> {
  switch (need.kind) {
    case 'keep':
      return { action: 'none', node: need.owner.name, reason: 'the route is right' };
    case 'ensure':
      return need.wrong.length === 0
        ? { action: 'create', node: need.owner.name, reason: 'there is no route' }
        : { action: 'move', node: need.owner.name, reason: `it is routed to ${describeAll(need.wrong)}` };
    case 'blocked':
      return { action: 'blocked', node: need.owner.name, reason: need.why };
    case 'delete':
      return {
        action: 'delete',
        reason: `no Node has this range; it is routed to ${describeAll(need.routes)}`,
      };
    default:
      return {
        action: 'leave',
        reason: need.kind === 'leave' ? need.why : 'the cloud was not asked in time',
      };
  }
}

function entriesOf(cidr: string, facts: Facts): Entry[] {
  const need = needOf(facts);
  const owner = 'owner' in need ? need.owner : undefined;
  const rivals = facts.claimants.filter(
    (node) => owner && node !== owner && facts.ownershipOf(node) === 'managed',
  );
  const reason = `the Node ${owner?.name} has the same pod range`;
  return [
    { cidr, ...describe(need) },
    ...rivals.map(({ name }): Entry => ({ cidr, action: 'blocked', node: name, reason })),
  ];
}

function format(entries: readonly Entry[]): string {
  const rows = entries
    .filter(({ action }) => action !== 'none')
    .map(({ cidr, action, node = '', reason }) => [cidr, action, node, reason]);
  const summary = `Routes: ${entries.length - rows.length} right as they are.\n`;
  return rows.length > 0
    ? `${summary}\n${formatTable([['ROUTE', 'ACTION', 'NODE', 'DETAILS'], ...rows])}`
    : summary;
}

export async function dryRun(
  survey: Survey,
  listed: ReadonlyMap<string, readonly Route[]>,
): Promise<DryRunSection> {
  const { nodes, ownerships } = survey;
  await Promise.all(
    nodes
      .all()
      .filter((node) => ownerships.of(node) === 'unasked')
      .map((node) => ownerships.ask(node)),
  );
  const cidrs = new Set([...listed.keys(), ...nodes.all().flatMap((node) => node.cidrs)]);
  const routes = [...cidrs]
    .sort(new Intl.Collator('en', { numeric: true }).compare)
    .flatMap((cidr) => entriesOf(cidr, factsOf(survey, cidr, listed.get(cidr) ?? [])));
  return { data: { routes }, text: format(routes) };
}
