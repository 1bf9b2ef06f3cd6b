import { formatTable } from '../../util/table.js';
import type { DryRunReport } from './dry-run.js';

export function formatDryRun({ services, nodes }: DryRunReport): string {
  const serviceRows = services.flatMap(({ namespace, name, action, reason, changes }) => [
    [`${namespace}/${name}`, action, reason],
    ...changes.map((change) => ['', '', `- ${change}`]),
  ]);
  const nodeRows = nodes.leftOut.map(({ name, reason }) => [name, reason]);
  return [
    services.length > 0
      ? formatTable([['SERVICE', 'ACTION', 'DETAILS'], ...serviceRows])
      : 'No Service needs this controller.\n',
    `Nodes: ${nodes.included.length} in use, ${nodeRows.length} left out.\n`,
    ...(nodeRows.length > 0 ? [formatTable([['LEFT OUT', 'WHY'], ...nodeRows])] : []),
  ].join('\n');
}
