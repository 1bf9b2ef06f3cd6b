import { z } from 'zod';
import { LEASE_SETTINGS } from '../kube/lease/settings.js';
import { canonicalName } from '../controllers/names.js';
import { parseDocument } from '../util/yaml.js';

export interface MigrationConfig {
  readonly leaderName: string;
  readonly controllerLeaders: readonly { readonly name: string; readonly component: string }[];
}

export const DEFAULT_MIGRATION: MigrationConfig = {
  leaderName: 'cloud-provider-extraction-migration',
  controllerLeaders: ['route', 'service', 'cloud-node-lifecycle'].map((name) => ({ name, component: '*' })),
};

const leaseName = LEASE_SETTINGS.name.type;
const word = z.string().trim().toLowerCase().min(1);
const versions = ['v1', 'v1beta1', 'v1alpha1'].map((version) => `controllermanager.config.k8s.io/${version}`);

const schema = z.strictObject({
  apiVersion: z.string().trim().pipe(z.enum(versions)),
  kind: word.refine(
    (kind) => kind === 'leadermigrationconfiguration',
    'expected LeaderMigrationConfiguration',
  ),
  leaderName: z
    .string()
    .trim()
    .refine((name) => leaseName.check(name), `expected ${leaseName.expected}`),
  resourceLock: word.refine((lock) => lock === 'leases', 'only leases is supported').nullish(),
  controllerLeaders: z
    .array(z.strictObject({ name: word, component: word }))
    .min(1)
    .max(100, { abort: true })
    .superRefine((leaders, context) => {
      // Listing one controller under two of its names is how one file serves old and new managers.
      for (const [index, { name, component }] of leaders.entries()) {
        const first = leaders.find((other) => canonicalName(other.name) === canonicalName(name));
        if (first?.component === component) continue;
        const message = `${name} is given to both ${first?.component} and ${component}`;
        context.addIssue({ code: 'custom', path: [index], message });
      }
    }),
});

export function parseMigrationConfig(text: string): MigrationConfig {
  // The sample in KEP-2436 leaves the star unquoted, which YAML reads as a broken alias.
  const quoted = text.replace(/(\bcomponent[ \t]*:[ \t]+)\*(?=[\s,}]|$)/g, '$1"*"');
  const { leaderName, controllerLeaders } = parseDocument(quoted, schema);
  return { leaderName, controllerLeaders };
}
