import { inspect } from 'node:util';
import type { ValueType } from './value-types.js';

/** One thing that can be tuned. In a table, its key is the name that programs use. */
export interface Setting<Value = unknown> {
  /** Its name on the command line, if that is not the key. */
  readonly flag?: string;
  readonly type: ValueType<Value>;
  /** As it would be typed on the command line. */
  readonly default: string;
  readonly help: string;
}

export type SettingTable = Readonly<Record<string, Setting>>;

export type ValuesOf<Table extends SettingTable> = {
  readonly [Name in keyof Table]: Table[Name] extends Setting<infer Value> ? Value : never;
};

/** Says which settings contradict each other, if any do. `nameOf` gives the names that the user knows. */
export type ConflictCheck<Values> = (
  values: Values,
  nameOf: (key: keyof Values) => string,
) => string | undefined;

export const badOption = (problem: string): TypeError => new TypeError(`bad controller option: ${problem}`);

export const defaultOf = ({ type, default: text }: Setting): unknown => type.check(type.fromText(text));

/** Checks the options that a program gives, and fills in the defaults. */
export function readOptions<Table extends SettingTable>(
  table: Table,
  conflictIn: ConflictCheck<ValuesOf<Table>>,
  options: object,
  prefix = '',
): ValuesOf<Table> {
  const given = new Map<string, unknown>(Object.entries(options));
  const stranger = [...given.keys()].find((key) => !Object.hasOwn(table, key));
  if (stranger !== undefined) throw badOption(`${prefix}${stranger}: there is no such option`);
  const entries = Object.entries(table).map(([key, setting]) => {
    const { type } = setting;
    const value = given.get(key) === undefined ? defaultOf(setting) : type.check(given.get(key));
    if (value !== undefined) return [key, value];
    const got = inspect(given.get(key), { breakLength: Infinity, maxStringLength: 100 });
    throw badOption(`${prefix}${key}: expected ${type.expectedInCode ?? type.expected}, but got ${got}`);
  });
  const values = Object.fromEntries(entries) as ValuesOf<Table>;
  const conflict = conflictIn(values, String);
  if (conflict !== undefined) throw badOption(prefix + conflict);
  return values;
}
