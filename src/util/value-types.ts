import { isIP } from 'node:net';

/** The values that a setting can have, whether they come as the text of a flag or from a program. */
export interface ValueType<Value> {
  /** Shown in --help. */
  readonly label: string;
  /** Completes "… is not". */
  readonly expected: string;
  /** In place of `expected`, where a program gives the value in another form. */
  readonly expectedInCode?: string;
  /** Stands in when the flag is given bare. Such a flag never takes the next argument. */
  readonly bare?: string;
  /** Of a list, so that an error can name the item at fault. */
  readonly item?: ValueType<string>;
  /** Turns a flag's text into what a program would give. `earlier` is from an earlier use of the flag. */
  fromText(text: string, earlier?: Value): unknown;
  /** Gives undefined for a bad value. */
  check(value: unknown): Value | undefined;
}

export function text(
  expected: string,
  normalize: (text: string) => string | undefined,
  label = 'string',
): ValueType<string> {
  return {
    label,
    expected,
    fromText: (typed) => typed,
    check: (value) => (typeof value === 'string' ? normalize(value.trim()) : undefined),
  };
}

export const matching = (pattern: RegExp, expected: string): ValueType<string> =>
  text(expected, (value) => (pattern.test(value) ? value : undefined));

export const string = text('text', String);
export const file = text('a path', String, 'file');
export const ipAddress = text('an IP address', (value) => (isIP(value) ? value : undefined), 'ip');

export function oneOf<const Word extends string>(...words: Word[]): ValueType<Word> {
  const find = (typed: string): Word | undefined =>
    words.find((word) => word.toLowerCase() === typed.toLowerCase());
  return text(`one of ${words.filter(Boolean).join(', ')}`, find) as ValueType<Word>;
}

export const boolean: ValueType<boolean> = {
  label: '',
  expected: 'a boolean; write true or false',
  bare: 'true',
  fromText(typed) {
    if (/^(1|t|true)$/i.test(typed)) return true;
    return /^(0|f|false)$/i.test(typed) ? false : undefined;
  },
  check: (value) => (typeof value === 'boolean' ? value : undefined),
};

const between = (value: unknown, min: number, max: number): number | undefined =>
  typeof value === 'number' && Number.isFinite(value) && value >= min && value <= max ? value : undefined;

export function integer(min = -Infinity, max = Infinity): ValueType<number> {
  const lower = min === -Infinity ? '' : ` of at least ${min}`;
  return {
    label: 'int',
    expected: `a whole number${max === Infinity ? lower : ` from ${min} to ${max}`}`,
    fromText: (typed) => (/^[+-]?\d+$/.test(typed) ? Number(typed) : undefined),
    check: (value) => (Number.isSafeInteger(value) ? between(value, min, max) : undefined),
  };
}

export const float: ValueType<number> = {
  label: 'float',
  expected: 'a number',
  fromText: (typed) => (typed === '' ? undefined : Number(typed)),
  check: (value) => between(value, -Infinity, Infinity),
};

const UNIT_MS = { ns: 1e-6, us: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

type DurationUnit = keyof typeof UNIT_MS;

const PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|ms|s|m|h)/gy;

/** Reads a duration as Go writes it, such as 1m30s, in lower case and without a sign. Gives milliseconds. */
export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  let total = 0;
  let length = 0;
  for (const [part, amount, unit] of text.matchAll(PART)) {
    total += Number(amount) * UNIT_MS[unit as DurationUnit];
    length += part.length;
  }
  return length > 0 && length === text.length && Number.isFinite(total) ? total : undefined;
}

/** Gives milliseconds. */
export function duration(minMs = 0, maxHours = Infinity): ValueType<number> {
  const range = maxHours === Infinity ? '' : ` from ${minMs}ms to ${maxHours}h`;
  return {
    label: 'duration',
    expected: `a duration${range}; write it like 500ms, 15s or 1m30s`,
    expectedInCode: `a number of milliseconds${range}`,
    fromText: (typed) => parseDuration(typed.toLowerCase().replace(/^\+/, '').replace(/[µμ]/g, 'u')),
    check: (value) => between(value, minMs, maxHours * 3_600_000),
  };
}

/** Separated by commas. A repeated flag adds to the list. */
export function listOf(item: ValueType<string>): ValueType<readonly string[]> {
  return {
    label: 'list',
    item,
    expected: `a list in which each item is ${item.expected}`,
    fromText: (typed, earlier = []) => [
      ...earlier,
      ...typed
        .split(',')
        .map((part) => part.trim().replace(/^"(.*)"$/, '$1'))
        .filter((part) => part !== ''),
    ],
    check(value) {
      const items = Array.isArray(value) ? value.map((each) => item.check(each)) : undefined;
      return items?.every((each) => each !== undefined) ? items : undefined;
    },
  };
}

export const list = listOf(string);
