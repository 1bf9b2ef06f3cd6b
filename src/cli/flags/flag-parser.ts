import { nearestName, quote } from '../../contract/text.js';
import type { SettingTable } from '../../util/settings.js';
import { UsageError } from '../usage-error.js';

function splitFlag(argument: string): { name: string; text: string | undefined } {
  const level = /^-v(\d+)$/.exec(argument)?.[1];
  if (level !== undefined) return { name: 'v', text: level };
  const [typed = '', ...rest] = argument.replace(/^--?/, '').split('=');
  // Go managers read an underscore in a flag's name as a hyphen.
  const name = typed === 'h' ? 'help' : typed.replaceAll('_', '-');
  return { name, text: rest.length > 0 ? rest.join('=') : undefined };
}

function unknownFlag(name: string, table: SettingTable): UsageError {
  const [first = '', ...rest] = name.slice(0, 100).split(/\s+/);
  const hint =
    rest.length > 0 && Object.hasOwn(table, first)
      ? `write --${first}=VALUE, or give the value as an argument of its own`
      : `the nearest known flag is --${nearestName(first, Object.keys(table))}`;
  return new UsageError(`unknown flag ${quote(`--${name}`)}; ${hint}`);
}

/** Unlike pflag, it never takes what may be the next flag, which would be dropped in silence. */
function takeValue(name: string, remaining: string[]): string {
  const next = remaining.shift();
  if (next === undefined) throw new UsageError(`--${name} needs a value`);
  // In --controllers a dash leaves a controller out, and a name that is none is refused later.
  if (!(name === 'controllers' ? /^--/ : /^\p{Pd}[^\d.]/u).test(next)) return next;
  throw new UsageError(`--${name} needs a value; if ${quote(next)} is that value, join the two with =`);
}

/** Reads arguments in the syntax of Go's pflag. Gives the flags that were given, without defaults. */
export function parseFlags(table: SettingTable, args: readonly string[]): Map<string, unknown> {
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
    const text = attached ?? type.bare ?? takeValue(name, remaining);
    // A missing value or a stray quote must not turn a dry run into a live one.
    if (/(^|\s)\p{Pd}+dry[-_]run\b/iu.test(text))
      throw new UsageError(`--${name}: ${quote(text)} holds --dry-run; give that as an argument of its own`);
    const typed = type.fromText(text.trim(), given.get(name));
    const { item } = type;
    const badItem = item && (typed as string[]).find((each) => item.check(each) === undefined);
    if (badItem) throw new UsageError(`--${name}: ${quote(badItem)} is not ${item.expected}`);
    const value = type.check(typed);
    if (value === undefined) throw new UsageError(`--${name}: ${quote(text)} is not ${type.expected}`);
    given.set(name, value);
  }
  return given;
}
