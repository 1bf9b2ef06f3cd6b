import { z } from 'zod';
import type { Cloud } from '../contract/cloud.js';
import type { CloudProvider } from '../contract/contract.js';
import { describeIssues } from '../util/validation.js';
import { SERVICE_FEATURES } from './service/sync/features.js';

// These checks are for authors who write JavaScript. A missing method should fail at the start, not at its
// first use.

const method = z.custom((value) => typeof value === 'function', 'expected a function');
const names = z.array(z.string().min(1)).optional();
const count = z.int().min(1).optional();

const providerSchema = z.object({
  name: z.string().min(1),
  ensureLoadBalancer: method,
  ensureLoadBalancerDeleted: method,
  updateLoadBalancer: method.optional(),
  initialize: method.optional(),
  close: method.optional(),
  nodeFilter: method.optional(),
  wantsEndpointSlices: method.optional(),
  planLoadBalancer: method.optional(),
  lockKeys: method.optional(),
  updatesDuringFailure: z.boolean().optional(),
  nodeAnnotations: names,
  serviceFeatures: z.array(z.enum(SERVICE_FEATURES)).optional(),
});

const checkedProvider = providerSchema.refine(
  (provider) => !provider.updatesDuringFailure || provider.updateLoadBalancer !== undefined,
  { path: ['updatesDuringFailure'], message: 'needs updateLoadBalancer' },
);

const cloudSchema = z
  .object({
    loadBalancers: checkedProvider.optional(),
    inventory: z.object({ list: method, ensureDeleted: method.optional() }).optional(),
    instances: z.object({ describe: method, batchSize: count, nodeAnnotations: names }).optional(),
    routes: z.object({ list: method, ensure: method, ensureDeleted: method, concurrency: count }).optional(),
    close: method.optional(),
  })
  .refine(
    (cloud) => Boolean(cloud.loadBalancers ?? cloud.inventory ?? cloud.instances ?? cloud.routes),
    'it has none of loadBalancers, inventory, instances and routes; a provider goes in { loadBalancers }',
  );

function check<Checked>(what: string, schema: z.ZodType, value: Checked): Checked {
  const result = schema.safeParse(value);
  if (!result.success) throw new TypeError(`bad ${what}: ${describeIssues(result.error)}`);
  return value;
}

export const checkProvider = (provider: CloudProvider): CloudProvider =>
  check('provider', checkedProvider, provider);

export const checkCloud = (cloud: Cloud): Cloud => check('cloud', cloudSchema, cloud);
