import { z } from 'zod';

/** One line that names each bad field. */
export function describeIssues(error: z.ZodError): string {
  return error.issues
    .map(({ path, message }) => (path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message))
    .join('; ');
}

const LONGEST_MS = 7 * 24 * 3_600_000;

/** A setting that is a span of time, of at most a week. */
export const milliseconds = (min: number): z.ZodNumber => z.number().min(min).max(LONGEST_MS);
