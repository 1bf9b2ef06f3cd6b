import { CORE_SCHEMA, loadAll, types, YAMLException } from 'js-yaml';
import type { z } from 'zod';
import { describeIssues } from './validation.js';

const SCHEMA = CORE_SCHEMA.extend({ implicit: [types.merge] });

/** Reads one YAML or JSON document. An error is one line and quotes no source text, which may be secret. */
export function parseDocument<Output>(text: string, schema: z.ZodType<Output>): Output {
  let documents: unknown[];
  try {
    documents = loadAll(text, null, { schema: SCHEMA }).filter((document) => document != null);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const reason = error.reason.replace(/\s*["!:].*/s, '');
    // eslint-disable-next-line preserve-caught-error -- the cause holds the text of the file
    throw new Error(`line ${error.mark.line + 1} is not valid YAML: ${reason}`);
  }
  if (documents.length > 1) throw new Error(`it holds ${documents.length} YAML documents; give one`);
  const result = schema.safeParse(documents[0] ?? {});
  if (!result.success) throw new Error(describeIssues(result.error).slice(0, 500));
  return result.data;
}
