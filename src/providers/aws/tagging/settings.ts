import { z } from 'zod';
import type { Limit } from '../api/pacer.js';
import type { Tags } from '../stored/tags.js';

export interface TaggingSettings {
  readonly tags: Tags;
  readonly concurrency: number;
  readonly limit: Limit | undefined;
}

/** The list was split at every comma, and a value may hold one. */
function joinValues(items: string[]): string[] {
  return items.length > 0 ? items.join().split(/,(?=[^,]*=)/) : [];
}

const pair = z
  .string()
  .regex(/^[^=,]+=/, 'must be a list of key=value')
  .transform((text) => [text.slice(0, text.indexOf('=')), text.slice(text.indexOf('=') + 1)] as const);
const notNegative = z.coerce.number('must be a number').min(0, 'must not be negative').default(0);

const schema = z.object({
  tags: z.array(z.string()).default([]).transform(joinValues).pipe(z.array(pair)),
  resources: z.array(z.literal('instance', 'must be instance')).optional(),
  'tagging-controller-concurrent-node-syncs': z.number().min(1, 'must be at least 1').default(1),
  'tagging-controller-rate-limit': notNegative,
  'tagging-controller-burst-limit': notNegative,
});

export function readTaggingSettings(flags: object = {}): TaggingSettings {
  const { data, error } = schema.safeParse(flags);
  if (error)
    throw new Error(error.issues.map(({ path, message }) => `--${String(path[0])} ${message}`).join('; '));
  const [perSecond, size] = [data['tagging-controller-rate-limit'], data['tagging-controller-burst-limit']];
  return {
    tags: Object.fromEntries(data.tags),
    concurrency: data['tagging-controller-concurrent-node-syncs'],
    limit: perSecond > 0 && size > 0 ? { name: 'tagging', size, perSecond } : undefined,
  };
}
