import { isIP } from 'node:net';
import { parseDuration } from '../../util/duration.js';

/** How the text of a flag becomes a value. */
export interface FlagType<Value> {
  /** Shown in --help. */
  readonly label: string;
  /** Completes "… is not". */
  readonly expected: string;
  /** Stands in when the flag is given bare. Such a flag never takes the next argument. */
  readonly bare?: string;
  /** Gives undefined for bad text. `earlier` is the value from an earlier use of the same flag. */
  read(text: string, earlier?: Value): Value | undefined;
}

export const string: FlagType<string> = { label: 'string', expected: 'text', read: (text) => text };

export const file: FlagType<string> = { ...string, label: 'file' };

export const boolean: FlagType<boolean> = {
  label: '',
  expected: 'a boolean; write true or false',
  bare: 'true',
  read(text) {
    if (/^(1|t|true)$/i.test(text)) return true;
    return /^(0|f|false)$/i.test(text) ? false : undefined;
  },
};

export function integer(min = -Infinity, max = Infinity): FlagType<number> {
  const lower = min === -Infinity ? '' : ` of at least ${min}`;
  return {
    label: 'int',
    expected: `a whole number${max === Infinity ? lower : ` from ${min} to ${max}`}`,
    read(text) {
      const value = /^[+-]?\d+$/.test(text) ? Number(text) : NaN;
      return Number.isSafeInteger(value) && value >= min && value <= max ? value : undefined;
    },
  };
}

export const float: FlagType<number> = {
  label: 'float',
  expected: 'a number',
  read: (text) => (text !== '' && Number.isFinite(Number(text)) ? Number(text) : undefined),
};

/** Gives milliseconds. */
export const duration: FlagType<number> = {
  label: 'duration',
  expected: 'a duration; write it like 500ms, 15s or 1m30s',
  read: (text) => parseDuration(text.toLowerCase().replace(/^\+/, '').replace(/[µμ]/g, 'u')),
};

/** Separated by commas. A repeated flag adds to the list. */
export const list: FlagType<readonly string[]> = {
  label: 'list',
  expected: 'a list',
  read: (text, earlier = []) => [
    ...earlier,
    ...text
      .split(',')
      .map((item) => item.trim().replace(/^"(.*)"$/, '$1'))
      .filter((item) => item !== ''),
  ],
};

export function oneOf<const Word extends string>(...words: Word[]): FlagType<Word> {
  return {
    label: 'string',
    expected: `one of ${words.filter((word) => word !== '').join(', ')}`,
    read: (text) => words.find((word) => word.toLowerCase() === text.toLowerCase()),
  };
}

export const ipAddress: FlagType<string> = {
  label: 'ip',
  expected: 'an IP address',
  read: (text) => (isIP(text) === 0 ? undefined : text),
};
