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
