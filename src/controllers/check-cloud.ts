import { z } from 'zod';
import type { Cloud } from '../contract/cloud.js';
import type { CloudProvider } from '../contract/contract.js';
import { describeIssues } from '../util/validation.js';
import { canonicalName, CLOUD_CONTROLLERS } from './names.js';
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

const watchSchema = z.strictObject({
  apiVersion: z.string().regex(/^([a-z\d.-]+\/)?v[a-z\d]+$/, 'expected one such as v1 or example.com/v1'),
  resource: z.string().regex(/^[a-z\d-]+$/, 'expected a plural in lower case, such as services'),
  namespace: z.string().min(1).optional(),
  keys: method.optional(),
});

const controllersSchema = z
  .record(
    z.string(),
    z.object({
      watches: z.record(z.string(), watchSchema),
      reconcile: method,
      preview: method.optional(),
      concurrency: count,
      periodMs: count,
      offByDefault: z.boolean().optional(),
    }),
  )
  .refine(
    (controllers) =>
      !Object.keys(controllers).some((name) => CLOUD_CONTROLLERS.includes(canonicalName(name))),
    'give each a name that no built-in controller has',
  );

const cloudSchema = z
  .object({
    loadBalancers: checkedProvider.optional(),
    inventory: z.object({ list: method, ensureDeleted: method.optional() }).optional(),
    instances: z
      .object({
        describe: method,
        batchSize: count,
        nodeAnnotations: names,
        ignoresCase: z.boolean().optional(),
      })
      .optional(),
    routes: z.object({ list: method, ensure: method, ensureDeleted: method, concurrency: count }).optional(),
    controllers: controllersSchema.optional(),
    close: method.optional(),
  })
  .refine(
    (cloud) =>
      Boolean(cloud.loadBalancers ?? cloud.inventory ?? cloud.instances ?? cloud.routes ?? cloud.controllers),
    'it has none of loadBalancers, inventory, instances, routes and controllers; a provider goes in { loadBalancers }',
  );

function check<Checked>(what: string, schema: z.ZodType, value: Checked): Checked {
  const result = schema.safeParse(value);
  if (!result.success) throw new TypeError(`bad ${what}: ${describeIssues(result.error)}`);
  return value;
}

export const checkProvider = (provider: CloudProvider): CloudProvider =>
  check('provider', checkedProvider, provider);

export const checkCloud = (cloud: Cloud): Cloud => check('cloud', cloudSchema, cloud);
