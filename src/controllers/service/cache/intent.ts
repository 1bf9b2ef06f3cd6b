import { z } from 'zod';
import { isSameJson } from '../../../util/same-json.js';
import { describeIssues } from '../../../util/validation.js';
import { CLAIM_ANNOTATION } from './ownership.js';
import type { StoredService } from './stored.js';

/** All that a user says through a Service. Status and finalizers are not part of it. */
export interface Intent {
  readonly spec: StoredService['spec'];
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
  readonly isDeleted: boolean;
}

export function intentOf({ spec, metadata }: StoredService): Intent {
  const annotations: Record<string, string> = {};
  for (const name in metadata.annotations)
    if (name !== CLAIM_ANNOTATION) annotations[name] = metadata.annotations[name] ?? '';
  return {
    spec,
    labels: metadata.labels ?? {},
    annotations,
    isDeleted: metadata.deletionTimestamp !== undefined,
  };
}

export function isSameIntent(first: Intent, second: Intent): boolean {
  return isSameJson(first, second);
}

/** The Service as it would be if it said this. */
export function withIntent(service: StoredService, { spec, labels, annotations }: Intent): StoredService {
  return { ...service, metadata: { ...service.metadata, labels, annotations }, spec };
}

/** The annotations after a provider's patch, in which null removes. */
export function annotated(
  annotations: Intent['annotations'] | undefined,
  patch: Readonly<Record<string, string | null>>,
): Record<string, string> {
  const entries = Object.entries({ ...annotations, ...patch }).filter(([, value]) => value !== null);
  return Object.fromEntries(entries) as Record<string, string>;
}

const patchSchema = z
  .record(z.string(), z.string('expected a string, or null to remove the annotation').nullable())
  // A key that starts with $ would be read as a directive of the patch.
  .refine((patch) => !Object.keys(patch).some((key) => key.startsWith('$')), 'a name may not start with $')
  .refine((patch) => !(CLAIM_ANNOTATION in patch), `${CLAIM_ANNOTATION} belongs to the controller`);

/** Checks the argument of a provider's `annotate`. */
export function checkAnnotationPatch(patch: unknown): Record<string, string | null> {
  const result = patchSchema.safeParse(patch);
  if (!result.success) throw new TypeError(`annotate: ${describeIssues(result.error)}`);
  return result.data;
}
