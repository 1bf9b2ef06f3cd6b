import { z } from 'zod';

const EXEC_V1 = 'client.authentication.k8s.io/v1';

/** Go cannot tell an empty value from a missing one, so neither may we. */
const optional = <Output>(schema: z.ZodType<Output>): z.ZodType<Output | undefined> =>
  z.preprocess((value) => (value === '' || value === null ? undefined : value), schema.optional());

const text = optional(z.string().trim());
const verbatim = optional(z.string());
const texts = optional(z.array(z.string()));
const name = optional(z.union([z.string(), z.number()]).transform(String)).transform((given) => given ?? '');
// kubectl reads YAML 1.1, where these words are booleans.
const boolean = optional(
  z.union([z.boolean(), z.stringbool({ truthy: ['y', 'yes', 'on'], falsy: ['n', 'no', 'off'] })], {
    error: 'expected true or false, without quotes',
  }),
);

const cluster = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': boolean,
  'tls-server-name': text,
  'proxy-url': text,
  'disable-compression': boolean,
  extensions: optional(z.array(z.object({ name, extension: z.unknown().optional() }))),
});

const exec = z.looseObject({
  apiVersion: text,
  command: text,
  args: texts,
  env: optional(z.array(z.object({ name: verbatim, value: verbatim }))),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: boolean,
});

const user = z.object({
  token: text,
  tokenFile: text,
  // client-node's spelling.
  'token-file': text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  username: verbatim,
  password: verbatim,
  exec: optional(exec),
  'auth-provider': optional(z.looseObject({ name: text })),
  as: verbatim,
  'as-uid': verbatim,
  'as-groups': texts,
  'as-user-extra': optional(z.record(z.string(), texts)),
});

const context = z.object({ cluster: name, user: name, namespace: name });

function namedList<Entry extends { name: string }>(entry: z.ZodType<Entry>): z.ZodType<Entry[] | undefined> {
  const hasNoTwins = (entries: Entry[]): boolean =>
    new Set(entries.map((each) => each.name)).size === entries.length;
  return optional(z.array(entry).refine(hasNoTwins, 'two entries have the same name'));
}

/** What is wrong with a file whichever context is used. Unknown keys are ignored, as by client-go. */
export const kubeConfigSchema = z.object({
  apiVersion: optional(z.literal('v1')),
  kind: optional(z.literal('Config')),
  'current-context': name,
  contexts: namedList(z.object({ name, context: optional(context) })),
  clusters: namedList(z.object({ name, cluster: optional(cluster) })),
  users: namedList(z.object({ name, user: optional(user) })),
});

export type KubeConfigFile = z.output<typeof kubeConfigSchema>;
export type Cluster = Partial<z.output<typeof cluster>>;
export type User = Partial<z.output<typeof user>>;
export type Exec = z.output<typeof exec>;

/** The current context alone, in the file's own spelling but with absolute paths. */
export interface ResolvedConfig {
  readonly name: string;
  readonly context: Partial<z.output<typeof context>>;
  readonly cluster: Cluster & { readonly server: string };
  readonly user: User;
}

type Rule = readonly [isBroken: unknown, complaint: string];

const notBoth = (entry: Record<string, unknown>, key: string): Rule => [
  entry[key] && entry[`${key}-data`],
  `give ${key} or ${key}-data, not both`,
];

function clusterRules(cluster: Cluster, isSecure: boolean): Rule[] {
  const proxy = cluster['proxy-url'];
  const hasAuthority = cluster['certificate-authority'] || cluster['certificate-authority-data'];
  return [
    notBoth(cluster, 'certificate-authority'),
    [
      isSecure && hasAuthority && cluster['insecure-skip-tls-verify'],
      'give a certificate authority or insecure-skip-tls-verify, not both',
    ],
    [
      proxy && !(/^(https?|socks5h?):\/\//i.test(proxy) && URL.canParse(proxy)),
      'proxy-url is not a URL that starts with http://, https:// or socks5://',
    ],
  ];
}

function execRules({ command, apiVersion = '', env = [], interactiveMode }: Exec): Rule[] {
  const mode = interactiveMode ?? (apiVersion === EXEC_V1 ? '' : 'IfAvailable');
  return [
    [!command, 'exec has no command'],
    [
      ![EXEC_V1, `${EXEC_V1}beta1`].includes(apiVersion),
      `exec.apiVersion must be ${EXEC_V1}, or its v1beta1`,
    ],
    [env.some(({ name }) => !name), 'an entry of exec.env has no name'],
    [
      !['Never', 'IfAvailable'].includes(mode),
      'exec.interactiveMode must be Never or IfAvailable, because a manager has no terminal',
    ],
  ];
}

function userRules(user: User): Rule[] {
  const hasCertificate = user['client-certificate'] || user['client-certificate-data'];
  const refinesAs =
    user['as-uid'] || user['as-groups']?.length || Object.keys(user['as-user-extra'] ?? {}).length;
  return [
    notBoth(user, 'client-certificate'),
    ...(hasCertificate ? [notBoth(user, 'client-key')] : []),
    [
      hasCertificate && !user['client-key'] && !user['client-key-data'],
      'the client certificate needs client-key or client-key-data',
    ],
    [
      (user.token || user.tokenFile) && (user.username || user.password),
      'give a token or a username and password, not both',
    ],
    [refinesAs && !user.as, 'as-uid, as-groups and as-user-extra need a user in "as"'],
    [user.exec && user['auth-provider'], 'give exec or auth-provider, not both'],
    ...(user.exec ? execRules(user.exec) : []),
  ];
}

/** What client-go refuses in the current context. A broken entry elsewhere in the file does no harm. */
export function complaintsAbout(cluster: Cluster, user: User, isSecure: boolean): string[] {
  return [...clusterRules(cluster, isSecure), ...userRules(user)]
    .filter(([isBroken]) => isBroken)
    .map(([, complaint]) => complaint);
}
