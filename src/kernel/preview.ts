import { publishable } from '../util/error-text.js';
import { formatTable } from '../util/table.js';

/** One controller's part of what `--dry-run` prints. */
export interface DryRunSection {
  /** Its keys join those of the other sections in the JSON output. */
  readonly data: Readonly<Record<string, unknown>>;
  readonly text: string;
  /** Something could not be judged, so the dry run exits with an error. */
  readonly isIncomplete?: boolean;
}

/** What a controller would do with one thing. The action `error` means that it could not be judged. */
export interface PreviewRow {
  readonly action: string;
  readonly reason: string;
}

export interface PreviewTable<Row> {
  /** Of the rows, in the JSON output. */
  readonly key: string;
  /** Is given the number of rows that need nothing. */
  readonly summary: (settled: number) => string;
  /** The field that each column shows, by its heading. */
  readonly columns: Readonly<Record<string, keyof Row>>;
}

/** The JSON has every row. The text leaves out those with the action `none`, which are most. */
export function previewSection<Row extends PreviewRow>(
  { key, summary, columns }: PreviewTable<Row>,
  rows: readonly Row[],
): DryRunSection {
  const fields = Object.values(columns);
  const lines = rows
    .filter(({ action }) => action !== 'none')
    .map((row) => fields.map((field) => publishable(String(row[field] ?? ''))));
  const table = lines.length > 0 ? formatTable([Object.keys(columns), ...lines]) : '';
  return {
    data: { [key]: rows.map((row) => ({ ...row, reason: publishable(row.reason) })) },
    text: `${summary(rows.length - lines.length)}\n${table}`,
    isIncomplete: rows.some(({ action }) => action === 'error'),
  };
}

export const failedSection = (controller: string, error: string): DryRunSection => ({
  data: { [`${controller}Error`]: error },
  text: `Cannot preview ${controller}: ${error}\n`,
  isIncomplete: true,
});
