import { realpathSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { createRequire } from 'node:module';
import type { KubeConfig } from '@kubernetes/client-node';
import { execInfo } from './exec-plugin.js';
import type { ResolvedConfig } from './kube-config-schema.js';
import { basic, type Header, type Login, type LoginSource, serverUrl } from './login.js';

/** The part of a KubeConfig that is used, so that one from client-node 1.x or 2.x fits. */
export interface KubeConfigLike {
  getCurrentCluster(): { readonly server: string; readonly proxyUrl?: string } | null;
  applyToHTTPSOptions(options: object): Promise<void>;
}

export interface ClientNode {
  readonly KubeConfig: new () => KubeConfig;
}

/**
 * The copy of client-node that the running program would import, if it has one. The clients of one major version
 * do not work with a KubeConfig of another, and npm may have given us a copy of our own.
 */
export function programsClientNode(): ClientNode | undefined {
  let path: string;
  try {
    path = createRequire(realpathSync(process.argv[1] ?? '')).resolve('@kubernetes/client-node');
  } catch {
    return undefined;
  }
  return createRequire(path)(path) as ClientNode;
}

/** For each KubeConfig that we filled: our own reading of its file, or undefined once its owner has changed it. */
const ownReadings = new WeakMap<KubeConfigLike, () => LoginSource | undefined>();

/**
 * client-node reads some users differently from kubectl. This corrects that for the clients that an author
 * makes.
 */
function userForClientNode({ cluster, user: { tokenFile, exec, ...user } }: ResolvedConfig): object {
  if (tokenFile) {
    const authProvider = { name: 'tokenFile', config: { tokenFile } };
    return { ...user, token: undefined, 'token-file': undefined, 'auth-provider': authProvider };
  }
  if (!exec) return user;
  const ca = Buffer.from(cluster['certificate-authority-data'] ?? '', 'base64').toString() || undefined;
  const info = { name: 'KUBERNETES_EXEC_INFO', value: execInfo(exec, cluster, ca) };
  return { ...user, exec: { ...exec, env: [...(exec.env ?? []), info] } };
}

/** A KubeConfig cannot hold all that a file says. So a manager that is given this one uses `logins` instead. */
export function fillKubeConfig(
  kubeConfig: KubeConfig,
  config: ResolvedConfig,
  logins?: LoginSource,
): KubeConfig {
  const { context, cluster } = config;
  const name = config.name || 'context';
  const names = { cluster: context.cluster || 'cluster', user: context.user || 'user' };
  // client-node speaks plain HTTP only with this setting.
  const plainHttp = cluster.server.startsWith('http:') && { 'insecure-skip-tls-verify': true };
  const document = {
    'current-context': name,
    contexts: [{ name, context: { ...context, ...names } }],
    clusters: [{ name: names.cluster, cluster: { ...cluster, ...plainHttp } }],
    users: [{ name: names.user, user: userForClientNode(config) }],
  };
  kubeConfig.loadFromString(JSON.stringify(document));
  const state = (): string =>
    JSON.stringify([
      kubeConfig.getCurrentCluster(),
      kubeConfig.getCurrentUser(),
      Object.keys(kubeConfig),
      (kubeConfig as unknown as { custom_authenticators?: unknown[] }).custom_authenticators?.length,
    ]);
  const filled = state();
  ownReadings.set(kubeConfig, () => (state() === filled ? logins : undefined));
  return kubeConfig;
}

/** client-node keeps exec credentials until they expire and file tokens for a minute, even after a 401. */
function forgetCachedTokens(kubeConfig: KubeConfigLike): void {
  for (const authenticator of (kubeConfig as { authenticators?: object[] }).authenticators ?? []) {
    if ('tokenCache' in authenticator) authenticator.tokenCache = {};
    if ('lastRead' in authenticator) authenticator.lastRead = null;
  }
}

async function askClientNode(kubeConfig: KubeConfigLike): Promise<Login> {
  const options: RequestOptions = {};
  try {
    await kubeConfig.applyToHTTPSOptions(options);
  } catch (error) {
    // JSON.parse quotes its input, which here may be a token.
    throw error instanceof SyntaxError ? new Error('the exec plugin did not print JSON') : error;
  }
  const { auth, ca, cert, key, rejectUnauthorized, servername } = options;
  const headers = Object.entries(options.headers ?? {}).map(([name, value]): Header => {
    // Token files tend to end in a line break.
    const text = String(value).replace(/^Bearer\s+/, 'Bearer ');
    return [name.toLowerCase(), text.trim()];
  });
  return {
    headers: [...new Map([...(auth ? [basic(auth)] : []), ...headers])],
    tls: { ca, cert, key, insecure: rejectUnauthorized === false, serverName: servername },
    onRefused: () => forgetCachedTokens(kubeConfig),
  };
}

/** A KubeConfig that its owner has made or changed is read by client-node's rules. */
export function loginSourceOf(kubeConfig: KubeConfigLike): LoginSource {
  const cluster = kubeConfig.getCurrentCluster();
  if (!cluster) throw new TypeError('the kubeconfig has no current cluster; load a file into it first');
  return {
    server: serverUrl(cluster.server),
    proxyUrl: cluster.proxyUrl,
    read: () => ownReadings.get(kubeConfig)?.()?.read() ?? askClientNode(kubeConfig),
  };
}

/** The one kind of credential that we leave to client-node: OIDC and the other old providers. */
export async function authProviderLogins(config: ResolvedConfig): Promise<LoginSource> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const user = { 'auth-provider': config.user['auth-provider'] };
  return loginSourceOf(fillKubeConfig(new KubeConfig(), { ...config, user }));
}
