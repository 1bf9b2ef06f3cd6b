import { totalmem } from 'node:os';
import { isAbsolute, resolve } from 'node:path';
import { z } from 'zod';
import { annotation, quote } from '../../../index.js';
import { parseDocument } from '../../../util/yaml.js';
import { parsePool } from '../addresses/address-pool.js';

const SIZE_LIMIT = 1 << 20;
// A socket's path holds 107 bytes, and the longest name in the directory takes 12 of them.
const DIRECTORY_LIMIT = 95;
export const LONGEST_TIMEOUT_MS = 24 * 24 * 3_600_000;
// HAProxy 2.6 stops listing its processes at about 200.
const MOST_OLD_WORKERS = 150;
const BYTES = { k: 1e3, m: 1e6, g: 1e9, ki: 2 ** 10, mi: 2 ** 20, gi: 2 ** 30 };

const EXAMPLE = '{ addressPools: [192.0.2.0/28], stateDirectory: /var/lib/kube-ccm }';

const expected = (what: string): { error: (issue: { input?: unknown }) => string } => ({
  error: ({ input }) => (input === undefined || input === null ? `is required: ${what}` : `must be ${what}`),
});

const pool = z.string(expected('a CIDR, a range or an address')).transform((text, context) => {
  const parsed = parsePool(text);
  if (typeof parsed !== 'string') return parsed;
  context.addIssue({ code: 'custom', message: `${quote(text)} ${parsed}` });
  return z.NEVER;
});

const asText = z.union([z.string(), z.number()], expected('a single value')).transform(String);

const size = asText.transform((text, context) => {
  const [, count, unit] = /^(\d+(?:\.\d+)?)\s*([kmg]i?)b?$/.exec(text.trim().toLowerCase()) ?? [];
  if (unit) return Number(count) * BYTES[unit as keyof typeof BYTES];
  context.addIssue({ code: 'custom', message: 'is not a size with a unit; write it like 512Mi or 2GB' });
  return z.NEVER;
});

/** A container's limit is 0 or huge where there is none. */
const usableMemory = (): number => Math.min(totalmem(), process.constrainedMemory() || Infinity);

const schema = z.strictObject({
  addressPools: z.preprocess(
    (value) => (typeof value === 'string' ? value.split(',') : value),
    z.array(pool, expected('a list such as [192.0.2.0/28]')).min(1, 'needs at least one pool'),
  ),
  stateDirectory: z
    .string(expected('the path of a directory'))
    .trim()
    .refine((path) => path !== '' && !path.startsWith('~'), 'must be a path, written without ~')
    .transform((path) => resolve(path))
    .refine(
      (path) => Buffer.byteLength(path) <= DIRECTORY_LIMIT,
      `is longer than ${DIRECTORY_LIMIT} bytes, which leaves no room for the sockets in it`,
    ),
  executable: z
    .string(expected('the name or path of a program'))
    .trim()
    .min(1, 'must not be empty')
    // HAProxy runs in the state directory, where a relative path would mean something else.
    .transform((path) => (path.includes('/') && !isAbsolute(path) ? resolve(path) : path))
    .default('haproxy'),
  nodeHealthPort: asText.pipe(annotation.integer({ min: 1, max: 65_535 })).optional(),
  healthCheckInterval: asText.pipe(annotation.duration({ minMs: 100, maxMs: 3_600_000 })).default(2000),
  drainTimeout: asText.pipe(annotation.duration({ maxMs: LONGEST_TIMEOUT_MS })).default(0),
  oldWorkerMemory: size.default(() => usableMemory() / 4),
  maxOldWorkers: asText
    .pipe(annotation.integer({ min: 1, max: 1000 }))
    .transform((count) => Math.min(count, MOST_OLD_WORKERS))
    .default(MOST_OLD_WORKERS),
});

/** Durations are in milliseconds, and sizes in bytes. */
export type Config = z.output<typeof schema>;

const KEYS = Object.keys(schema.shape);
const fold = (key: string): string => key.toLowerCase().replace(/[\s_-]/g, '');

function invalid(problem: string): Error {
  return new Error(`bad HAProxy provider configuration: ${problem}`);
}

function describeIssue(issue: z.core.$ZodIssue): string {
  return issue.code === 'unrecognized_keys'
    ? `unknown key ${issue.keys.slice(0, 5).join(', ')} (the keys are ${KEYS.join(', ')})`
    : `${z.core.toDotPath(issue.path)} ${issue.message}`;
}

/** Keys match in any letter case, and one without a value counts as absent. */
function withKnownKeys(input: object): Record<string, unknown> {
  const entries = new Map<string, unknown>();
  for (const [typed, value] of Object.entries(input)) {
    const key = KEYS.find((candidate) => fold(candidate) === fold(typed)) ?? typed;
    if (entries.has(key)) throw invalid(`${key} is given twice`);
    entries.set(key, value ?? undefined);
  }
  return Object.fromEntries(entries);
}

export function parseConfig(input: unknown): Config {
  if (
    typeof input !== 'object' ||
    input === null ||
    Array.isArray(input) ||
    Object.keys(input).length === 0
  ) {
    throw invalid(`--cloud-config must name a YAML file with at least ${EXAMPLE}`);
  }
  const result = schema.safeParse(withKnownKeys(input));
  if (!result.success) throw invalid(result.error.issues.slice(0, 5).map(describeIssue).join('; '));
  return result.data;
}

function readYaml(text: string): unknown {
  try {
    return parseDocument(text.replaceAll('\u00a0', ' '), z.unknown());
  } catch (error) {
    throw invalid((error as Error).message);
  }
}

export function parseConfigText(text = ''): Config {
  if (text.length > SIZE_LIMIT) throw invalid('the file is larger than 1 MiB');
  return parseConfig(readYaml(text));
}
