import { z } from 'zod';
import { describeIssues } from '../../../util/validation.js';
import { CLAIM_ANNOTATION } from '../cache/ownership.js';

const schema = z
  .record(z.string(), z.string('expected a string, or null to remove the annotation').nullable())
  // A key that starts with $ would be read as a directive of the patch.
  .refine((patch) => !Object.keys(patch).some((key) => key.startsWith('$')), 'a name may not start with $')
  .refine((patch) => !(CLAIM_ANNOTATION in patch), `${CLAIM_ANNOTATION} belongs to the controller`);

/** Checks the argument of a provider's `annotate`. */
export function checkAnnotationPatch(patch: unknown): Record<string, string | null> {
  const result = schema.safeParse(patch);
  if (!result.success) throw new TypeError(`annotate: ${describeIssues(result.error)}`);
  return result.data;
}
