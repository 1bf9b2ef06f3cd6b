import type { DryRunSection } from '../../kernel/controller.js';
import { publishable } from '../../util/error-text.js';
import { formatTable } from '../../util/table.js';

/** What a controller would do with one Node. */
export interface NodePlan<Action extends string = string> {
  readonly name: string;
  readonly action: Action;
  readonly reason: string;
}

/** The JSON has every plan. The text leaves out those with the action `none`, which are most. */
export function nodeSection(key: string, title: string, plans: readonly NodePlan[]): DryRunSection {
  const sorted = plans
    .map((plan) => ({ ...plan, reason: publishable(plan.reason) }))
    .sort((first, second) => (first.name < second.name ? -1 : 1));
  const rows = sorted
    .filter(({ action }) => action !== 'none')
    .map(({ name, action, reason }) => [name, action, reason]);
  const table = rows.length > 0 ? formatTable([['NODE', 'ACTION', 'DETAILS'], ...rows]) : '';
  return {
    data: { [key]: sorted },
    text: `${title}: ${plans.length - rows.length} of ${plans.length} Nodes need nothing.\n${table}`,
  };
}
