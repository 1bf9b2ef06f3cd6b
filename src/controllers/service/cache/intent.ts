import { isSameJson } from '../../../util/same-json.js';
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
