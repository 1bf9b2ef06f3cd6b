import { nearestName, quote } from '../../contract/text.js';
import type { FlagType } from './flag-types.js';
import { UsageError } from '../usage-error.js';

export interface Flag<Value = unknown> {
  readonly type: FlagType<Value>;
  /** As a user would type it. */
  readonly default?: string;
  readonly help: string;
}

export type FlagTable = Readonly<Record<string, Flag>>;

export type ValuesOf<Table extends FlagTable> = {
  readonly [Name in keyof Table]: Table[Name] extends Flag<infer Value>
    ? Value | (Table[Name] extends { default: string } ? never : undefined)
    : never;
};

function splitFlag(argument: string): { name: string; text: string | undefined } {
  const level = /^-v(\d+)$/.exec(argument)?.[1];
  if (level !== undefined) return { name: 'v', text: level };
  const [typed = '', ...rest] = argument.replace(/^--?/, '').split('=');
  // Go managers read an underscore in a flag's name as a hyphen.
  const name = typed === 'h' ? 'help' : typed.replaceAll('_', '-');
  return { name, text: rest.length > 0 ? rest.join('=') : undefined };
}

function unknownFlag(name: string, table: FlagTable): UsageError {
  const [first = '', ...rest] = name.slice(0, 100).split(/\s+/);
  const hint =
    rest.length > 0 && Object.hasOwn(table, first)
      ? `write --${first}=VALUE, or give the value as an argument of its own`
      : `the nearest known flag is --${nearestName(first, Object.keys(table))}`;
  return new UsageError(`unknown flag ${quote(`--${name}`)}; ${hint}`);
}

/** Reads arguments in the syntax of Go's pflag. Gives the flags that were given, without defaults. */
export function parseFlags(table: FlagTable, args: readonly string[]): Map<string, unknown> {
  const given = new Map<string, unknown>();
  const remaining = args.map((argument) => argument.trim());
  let bareFlag: string | undefined;
  for (let argument = remaining.shift(); argument !== undefined; argument = remaining.shift()) {
    // Templates leave empty arguments behind, and Go managers allow them.
    if (argument === '' || argument === '--') continue;
    if (!argument.startsWith('-')) {
      const hint =
        bareFlag === undefined ? 'only flags are accepted' : `write --${bareFlag}=VALUE to set that flag`;
      throw new UsageError(`unexpected argument ${quote(argument)}; ${hint}`);
    }
    const { name, text: attached } = splitFlag(argument);
    const type = Object.hasOwn(table, name) ? table[name]?.type : undefined;
    if (!type) throw unknownFlag(name, table);
    bareFlag = attached === undefined && type.bare !== undefined ? name : undefined;
    // Taking the next flag as the value would silently drop it, and it may be --dry-run.
    const text = attached ?? type.bare ?? (remaining[0]?.startsWith('--') ? undefined : remaining.shift());
    if (text === undefined) throw new UsageError(`--${name} needs a value`);
    const value = type.read(text.trim(), given.get(name));
    if (value === undefined) throw new UsageError(`--${name}: ${quote(text)} is not ${type.expected}`);
    given.set(name, value);
  }
  return given;
}

export function withDefaults<Table extends FlagTable>(
  table: Table,
  given: ReadonlyMap<string, unknown>,
): ValuesOf<Table> {
  const entries = Object.entries(table).map(([name, flag]) => [
    name,
    given.get(name) ?? (flag.default === undefined ? undefined : flag.type.read(flag.default)),
  ]);
  return Object.fromEntries(entries) as ValuesOf<Table>;
}
