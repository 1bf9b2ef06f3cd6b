import type { Service, ServiceRequest } from './contract.js';
import { InvalidServiceError } from './errors.js';
import { nearestName, quote } from './text.js';

interface Issue {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

/** The part of `z.object({ … })` that is used, so that the author's own copy of zod fits. */
interface AnnotationsSchema<Output> {
  readonly shape: object;
  safeParse(
    input: unknown,
  ): { success: true; data: Output } | { success: false; error: { issues: readonly Issue[] } };
}

const VALUE_LIMIT = 16_384;
const PORT = '{port}';
/** More unknown names than this get one Warning between them. */
const NAMED_UNKNOWNS = 3;

const withPort = (key: string, port: PropertyKey): string => key.replace(PORT, String(port));

function describeIssue({ path, message }: Issue, prefix: string, values: Map<string, string>): string {
  const [key, ...inner] = path;
  if (typeof key !== 'string') return `annotations ${prefix}*: ${message}`;
  const name = key.includes(PORT) ? withPort(key, inner.shift() ?? PORT) : key;
  const [index] = inner;
  const value = values.get(name);
  if (value === undefined) return `annotation ${prefix}${name} is required`;
  const subject = typeof index === 'number' ? `item ${index + 1} of ${quote(value)}` : quote(value);
  const predicate = message.startsWith('is ') ? message : `is not allowed: ${message}`;
  return `annotation ${prefix}${name}: ${subject} ${predicate}`;
}

/** The port in a name that fits one of the keys. */
function portIn(typed: string, keys: readonly string[]): string | undefined {
  const fits = (port: string): boolean =>
    keys.some((key) => withPort(key, port).toLowerCase() === typed.toLowerCase());
  return typed.match(/\d+/g)?.find(fits);
}

function unknownWarnings(unknown: readonly string[], hintFor: (key: string) => string): string[] {
  if (unknown.length <= NAMED_UNKNOWNS)
    return unknown.map((key) => `annotation ${key} is unknown and has no effect${hintFor(key)}`);
  const first = unknown.toSorted().slice(0, NAMED_UNKNOWNS).join(', ');
  return [
    `${unknown.length} annotations are unknown and have no effect: ${first} and ${unknown.length - NAMED_UNKNOWNS} more`,
  ];
}

/**
 * Reads the annotations that start with `prefix`; the schema's keys are the rest of their names.
 * A key with `{port}` in it stands for one name for each port of the Service; give it `annotation.byPort`.
 * Throws InvalidServiceError for bad values. Given `events`, it warns of names that the schema lacks.
 */
export function parseAnnotations<Output>(
  { service, events }: { readonly service: Service; readonly events?: ServiceRequest['events'] },
  { prefix, schema }: { readonly prefix: string; readonly schema: AnnotationsSchema<Output> },
): Output {
  const keys = Object.keys(schema.shape);
  const ports = service.spec?.ports?.map(({ port }) => port) ?? [];
  const known = keys.flatMap((key) => (key.includes(PORT) ? ports.map((port) => withPort(key, port)) : key));
  const spellings = new Map(known.toReversed().map((name) => [name.toLowerCase(), name]));
  const values = new Map<string, string>();
  const unknown: string[] = [];
  const { annotations = {} } = service.metadata;
  for (const [key, value] of Object.entries(annotations)) {
    if (!key.toLowerCase().startsWith(prefix.toLowerCase())) continue;
    const name = spellings.get(key.slice(prefix.length).toLowerCase());
    if (name === undefined) unknown.push(key);
    else if (value.length > VALUE_LIMIT)
      throw new InvalidServiceError(`annotation ${key} is longer than ${VALUE_LIMIT} characters`);
    else values.set(name, value.trim());
  }
  // The exact spelling outranks others. The conformance cases also learn the names from these reads.
  for (const name of known) {
    const exact = annotations[prefix + name];
    if (typeof exact === 'string') values.set(name, exact.trim());
  }

  function hintFor(key: string): string {
    const typed = key.slice(prefix.length);
    const port = portIn(typed, keys);
    if (port !== undefined) return `; the Service has no port ${port}`;
    const nearest = nearestName(typed, known);
    return nearest === undefined ? '' : `; the nearest known name is ${prefix}${nearest}`;
  }
  if (events) for (const text of unknownWarnings(unknown, hintFor)) events.warning('UnknownAnnotation', text);

  function inputFor(key: string): unknown {
    if (!key.includes(PORT)) return values.get(key);
    const byPort = ports.map((port) => [port, values.get(withPort(key, port))] as const);
    return new Map(byPort.filter(([, value]) => value !== undefined));
  }
  const input = keys.map((key) => [key, inputFor(key)]).filter(([, value]) => value !== undefined);
  const result = schema.safeParse(Object.fromEntries(input));
  if (result.success) return result.data;
  const problems = result.error.issues.slice(0, 5).map((issue) => describeIssue(issue, prefix, values));
  throw new InvalidServiceError(problems.join('; '));
}
