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

function describeIssue({ path, message }: Issue, prefix: string, values: Map<string, string>): string {
  const [name, index] = path;
  if (typeof name !== 'string') return `annotations ${prefix}*: ${message}`;
  const value = values.get(name);
  if (value === undefined) return `annotation ${prefix}${name} is required`;
  const subject = typeof index === 'number' ? `item ${index + 1} of ${quote(value)}` : quote(value);
  const predicate = message.startsWith('is ') ? message : `is not allowed: ${message}`;
  return `annotation ${prefix}${name}: ${subject} ${predicate}`;
}

/**
 * Reads the annotations that start with `prefix`; the schema's keys are the rest of their names.
 * Throws InvalidServiceError for bad values. Given `events`, it warns of names that the schema lacks.
 */
export function parseAnnotations<Output>(
  { service, events }: { readonly service: Service; readonly events?: ServiceRequest['events'] },
  { prefix, schema }: { readonly prefix: string; readonly schema: AnnotationsSchema<Output> },
): Output {
  const known = Object.keys(schema.shape);
  const values = new Map<string, string>();
  const { annotations = {} } = service.metadata;
  for (const [key, value] of Object.entries(annotations)) {
    if (!key.toLowerCase().startsWith(prefix.toLowerCase())) continue;
    const typed = key.slice(prefix.length);
    const name = known.find((candidate) => candidate.toLowerCase() === typed.toLowerCase());
    if (name === undefined) {
      const nearest = nearestName(typed, known);
      const hint = nearest === undefined ? '' : `; the nearest known name is ${prefix}${nearest}`;
      events?.warning('UnknownAnnotation', `annotation ${key} is unknown and has no effect${hint}`);
    } else if (value.length > VALUE_LIMIT) {
      throw new InvalidServiceError(`annotation ${key} is longer than ${VALUE_LIMIT} characters`);
    } else values.set(name, value.trim());
  }
  // The exact spelling outranks others. The conformance cases also learn the names from these reads.
  for (const name of known) {
    const exact = annotations[prefix + name];
    if (typeof exact === 'string') values.set(name, exact.trim());
  }
  const result = schema.safeParse(Object.fromEntries(values));
  if (result.success) return result.data;
  const problems = result.error.issues.slice(0, 5).map((issue) => describeIssue(issue, prefix, values));
  throw new InvalidServiceError(problems.join('; '));
}
