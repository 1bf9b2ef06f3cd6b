import { z } from 'zod';
import { boolean, integer, oneOf, parseDuration } from '../util/value-types.js';
import { type LabelTest, readLabelSelector } from './label-selector.js';

type TextSchema<Output> = z.ZodType<Output, string>;

/** Go accepts units below a millisecond, and forms such as `.5s` and `1.s`. An annotation may use neither. */
const TOO_FINE_OR_TERSE = /[nu]s|(?<!\d)\.|\.(?!\d)/;

/** `read` answers undefined for text that it does not accept. */
function fromText<Output>(complaint: string, read: (text: string) => Output | undefined): TextSchema<Output> {
  return z.string().transform((text, context) => {
    const value = read(text.trim());
    if (value !== undefined) return value;
    context.addIssue({ code: 'custom', message: complaint });
    return z.NEVER;
  });
}

function items(text: string): string[] {
  return text
    .split(/[,\n]/)
    .map((item) => item.trim())
    .filter((item) => item !== '');
}

function describeBounds(min: number | undefined, max: number | undefined, unit = ''): string {
  if (min !== undefined && max !== undefined) return ` from ${min}${unit} to ${max}${unit}`;
  if (min !== undefined) return ` of at least ${min}${unit}`;
  return max === undefined ? '' : ` of at most ${max}${unit}`;
}

function readDuration(text: string): number {
  return TOO_FINE_OR_TERSE.test(text) ? NaN : Math.round(parseDuration(text) ?? NaN);
}

function list(): TextSchema<string[]>;
function list<Item>(item: TextSchema<Item>): TextSchema<Item[]>;
function list(item: TextSchema<unknown> = z.string()): TextSchema<unknown[]> {
  return z.string().transform(items).pipe(z.array(item));
}

/** Zod schemas for what annotations hold. All ignore surrounding spaces; words match in any letter case. */
export const annotation = {
  /** As Go spells them: true, t, 1, false, f, 0. */
  boolean(): TextSchema<boolean> {
    return fromText('is not a boolean; write true or false', (text) => boolean.check(boolean.fromText(text)));
  },

  integer({ min, max }: { min?: number; max?: number } = {}): TextSchema<number> {
    const type = integer(min, max);
    return fromText(`is not a whole number${describeBounds(min, max)}`, (text) =>
      type.check(type.fromText(text)),
    );
  },

  /** Such as 500ms, 30s or 1h30m. Gives milliseconds. */
  duration({ minMs, maxMs }: { minMs?: number; maxMs?: number } = {}): TextSchema<number> {
    const [min, max] = [minMs, maxMs].map((bound) => (bound === undefined ? undefined : bound / 1000));
    return fromText(`is not a duration${describeBounds(min, max, 's')}; write it like 300s or 5m`, (text) =>
      integer(minMs, maxMs).check(
        readDuration(text.toLowerCase().replace(/\s+(?=[a-z])|(?<=[a-z])\s+/g, '')),
      ),
    );
  },

  /** Items separated by commas or line breaks, each read with `item` if one is given. */
  list,

  /** `k=v,k2`. A key alone has the empty value, and a value may hold further equals signs. */
  map(): TextSchema<Record<string, string>> {
    return fromText('is not a list of pairs; write it like key=value,other=value', (text) => {
      const pairs = items(text).map((item): [string, string] => {
        const [key = '', ...rest] = item.split('=');
        return [key.trim(), rest.join('=').trim()];
      });
      return pairs.some(([key]) => key === '') ? undefined : Object.fromEntries(pairs);
    });
  },

  /** As for `kubectl --selector`, such as `pool=edge,zone in (a,b)`. Gives a test for a set of labels. */
  labelSelector(): TextSchema<LabelTest> {
    return fromText('is not a label selector; write it like pool=edge,zone in (a,b)', readLabelSelector);
  },

  /** For a key with `{port}` in it. Gives the values by port number, for the ports that have one. */
  byPort<Item>(item: TextSchema<Item>): z.ZodType<Map<number, Item>> {
    return z.map(z.number(), item);
  },

  /** Gives the word as it is spelt in `words`. */
  enum<const Word extends string>(words: readonly Word[]): TextSchema<Word> {
    const type = oneOf(...words);
    return fromText(`is not one of ${words.join(', ')}`, (text) => type.check(text));
  },
};
