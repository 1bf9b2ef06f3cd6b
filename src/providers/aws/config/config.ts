import { z } from 'zod';
import { annotation, type Logger, quote } from '../../../index.js';
import { type IniEntry, parseIni } from './ini.js';
import { type Override, overrideSchema, unusedPartOf } from './overrides.js';

const SIZE_LIMIT = 1 << 20;
const REGION = /^[a-z]{2,4}(?:-[a-z]+)+-\d+/;

/** Also for local and wavelength zones, such as us-west-2-lax-1a. */
export const regionOfZone = (zone: string): string | undefined => REGION.exec(zone)?.[0];

const like = (pattern: RegExp, example: string): z.ZodOptional<z.ZodString> =>
  z.string().max(2048, { abort: true }).toLowerCase().regex(pattern, `must look like ${example}`).optional();
const arn = z.string().regex(/^arn:[!-~]+$/, 'must be an ARN');
const boolean = z
  .string()
  .transform((text) => text.replace(/^(yes|on)$/i, 'true').replace(/^(no|off)$/i, 'false'))
  .pipe(annotation.boolean());

const globalSchema = z.object({
  Zone: like(REGION, 'us-east-1a'),
  Region: like(new RegExp(`${REGION.source}$`), 'us-east-1'),
  VPC: like(/^vpc-\w+$/, 'vpc-0123abcd'),
  SubnetID: like(/^subnet-\w+$/, 'subnet-0123abcd'),
  RoleARN: arn.optional(),
  SourceARN: z.string().optional(),
  KubernetesClusterID: z.string().max(106).optional(),
  KubernetesClusterTag: z.string().max(106).optional(),
  DisableSecurityGroupIngress: boolean.default(false),
  ElbSecurityGroup: z.string().toLowerCase().optional(),
  ClusterServiceLoadBalancerHealthProbeMode: annotation
    .enum(['ServiceNodePort', 'Shared'])
    .default('ServiceNodePort'),
  ClusterServiceSharedLoadBalancerHealthProbePort: annotation
    .integer({ min: 0, max: 65_535 })
    .default(0)
    // Tools that print Go's struct write 0 for a port that is not set.
    .transform((port) => port || 10_256),
  ClusterServiceSharedLoadBalancerHealthProbePath: z.string().startsWith('/').default('/healthz'),
  NLBSecurityGroupMode: annotation.enum(['Managed']).optional(),
  // The whole manager checks these. A mistake in one must not stop a manager that serves only Services.
  RouteTableID: z.string().toLowerCase().optional(),
  SupportedTopologyInstanceTypePattern: z.string().optional(),
});

/** Keys of cloud-provider-aws that it no longer uses itself. */
const UNUSED_KEYS = ['disablestrictzonecheck', 'signingmethod'];
/** The one key that may be repeated. */
const FAMILIES_KEY = 'nodeipfamilies';

export type Config = z.output<typeof globalSchema> & {
  /** As typed. */
  readonly NodeIPFamilies: readonly string[];
  readonly overrides: readonly Override[];
};

function readSection<Schema extends z.ZodObject>(
  heading: string,
  entries: IniEntry[],
  schema: Schema,
  log?: Logger,
): z.output<Schema> {
  const values: Record<string, string | undefined> = {};
  for (const { key, value, line } of entries) {
    const known = Object.keys(schema.shape).find((name) => name.toLowerCase() === key);
    if (known) values[known] = value || undefined;
    else if (![...UNUSED_KEYS, FAMILIES_KEY].includes(key))
      log?.warn(`The key on line ${line} of the cloud configuration is unknown, and has no effect`);
  }
  const result = schema.safeParse(values);
  if (result.success) return result.data;
  throw new Error(
    result.error.issues.map(({ path, message }) => `${heading} ${path.join('.')} ${message}`).join('; '),
  );
}

function readConfig(text: string, log: Logger | undefined): Config {
  if (text.length > SIZE_LIMIT) throw new Error('it is larger than 1 MiB');
  const sections = new Map<string, IniEntry[]>();
  for (const entry of parseIni(text)) {
    if (entry.section !== 'global' && entry.section !== 'serviceoverride') {
      throw new Error(
        `line ${entry.line} is in an unknown section; the sections are [Global] and [ServiceOverride "name"]`,
      );
    }
    const heading = entry.section === 'global' ? '[Global]' : `[ServiceOverride ${quote(entry.subsection)}]`;
    if (!sections.get(heading)?.push(entry)) sections.set(heading, [entry]);
  }
  const globalEntries = sections.get('[Global]') ?? [];
  const global = readSection('[Global]', globalEntries, globalSchema, log);
  const { KubernetesClusterID: id, KubernetesClusterTag: tag, RoleARN, SourceARN } = global;
  if (id && tag && id !== tag) throw new Error('KubernetesClusterID and KubernetesClusterTag differ');
  if (RoleARN && SourceARN && !arn.safeParse(SourceARN).success)
    throw new Error('[Global] SourceARN must be an ARN');
  if (SourceARN && !RoleARN) log?.warn('SourceARN in the cloud configuration has no effect without RoleARN');
  sections.delete('[Global]');
  const overrides = [...sections].map(([heading, entries]) => {
    const override = readSection(heading, entries, overrideSchema, log);
    const unused = unusedPartOf(override);
    if (unused) log?.warn(`${heading} of the cloud configuration ${unused}`);
    return override;
  });
  if (new Set(overrides.map(({ Service, Region }) => `${Service} ${Region}`)).size < overrides.length) {
    throw new Error('two ServiceOverride sections have the same Service and Region');
  }
  const NodeIPFamilies = globalEntries.flatMap(({ key, value }) => (key === FAMILIES_KEY && value) || []);
  return { ...global, NodeIPFamilies, overrides };
}

export const badConfig = (problem: string, cause?: unknown): Error =>
  new Error(`bad AWS cloud configuration: ${problem}`, { cause });

/** Reads the INI file of cloud-provider-aws. */
export function parseConfig(text = '', log?: Logger): Config {
  try {
    return readConfig(text, log);
  } catch (cause) {
    throw badConfig((cause as Error).message, cause);
  }
}
