import { CORE_SCHEMA, loadAll, types, YAMLException } from 'js-yaml';
import type { z } from 'zod';
import { describeIssues } from './validation.js';

const SCHEMA = CORE_SCHEMA.extend({ implicit: [types.merge] });

// About the bytes of memory that the values would take if each alias were a copy.
const MAX_EXPANDED_SIZE = 8 * 1024 * 1024;
const SIZE_OF_A_VALUE = 32;

/** An alias costs the parser nothing, but whoever walks the result pays for each use, and a cycle never ends. */
function loadWithinBounds(text: string, lastKeyWins: boolean): unknown[] {
  let size = 0;
  let hasAlias = false;
  const measure = (root: unknown): void => {
    for (const pending = [root]; pending.length > 0;) {
      const value = pending.pop();
      if (typeof value === 'string') size += value.length;
      else if (typeof value === 'object' && value !== null) {
        for (const [key, member] of Object.entries(value)) {
          size += SIZE_OF_A_VALUE + key.length;
          pending.push(member);
        }
      }
      if (size > MAX_EXPANDED_SIZE) throw new Error('its YAML aliases expand too far; write the values out');
    }
  };
  const documents = loadAll(text, null, {
    schema: SCHEMA,
    json: lastKeyWins,
    // Only an alias has a result and no kind. It is measured at once, because the parser copies one in a key.
    listener(event, { kind, result }) {
      if (event !== 'close' || kind !== null || result === null) return;
      hasAlias = true;
      measure(result);
    },
  });
  // A cycle closes only after its alias was read.
  if (hasAlias) measure(documents);
  return documents.filter((document) => document != null);
}

/**
 * Reads one YAML or JSON document. An error is one line and quotes no source text, which may be secret.
 * With `likeKubectl`, the last of two equal keys wins and further documents are ignored.
 */
export function parseDocument<Output>(
  text: string,
  schema: z.ZodType<Output>,
  { likeKubectl = false } = {},
): Output {
  let documents: unknown[];
  try {
    documents = loadWithinBounds(text, likeKubectl);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const reason = error.reason.replace(/\s*["!:].*/s, '');
    // eslint-disable-next-line preserve-caught-error -- the cause holds the text of the file
    throw new Error(`line ${error.mark.line + 1} is not valid YAML: ${reason}`);
  }
  if (documents.length > 1 && !likeKubectl)
    throw new Error(`it holds ${documents.length} YAML documents; give one`);
  const result = schema.safeParse(documents[0] ?? {});
  if (!result.success) throw new Error(describeIssues(result.error).slice(0, 500));
  return result.data;
}
