import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { delimiter, dirname, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from '../../util/error-text.js';
import { readTextFile } from '../../util/text-file.js';
import { parseDocument } from '../../util/yaml.js';
import { fillKubeConfig, programsClientNode } from './client-node.js';
import { ConfigLogins } from './config-logins.js';
import {
  type Cluster,
  complaintsAbout,
  type KubeConfigFile,
  kubeConfigSchema,
  type ResolvedConfig,
  type User,
} from './kube-config-schema.js';

const POD_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface KubeConfigSource {
  readonly path?: string;
  readonly master?: string;
}

function makePathsAbsolute({ clusters = [], users = [] }: KubeConfigFile, directory: string): void {
  const absolute = (path: string | undefined): string | undefined => path && resolve(directory, path);
  for (const { cluster } of clusters) {
    if (cluster) cluster['certificate-authority'] = absolute(cluster['certificate-authority']);
  }
  for (const { user = {} as User } of users) {
    user['client-certificate'] = absolute(user['client-certificate']);
    user['client-key'] = absolute(user['client-key']);
    user.tokenFile = absolute(user.tokenFile ?? user['token-file']);
    if (user.exec?.command?.includes('/')) user.exec.command = absolute(user.exec.command);
  }
}

async function blaming<Result>(path: string, work: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    throw new Error(`kubeconfig ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function readKubeConfigFile(path: string): Promise<KubeConfigFile> {
  return blaming(path, async () => {
    const file = parseDocument(await readTextFile(path), kubeConfigSchema, { likeKubectl: true });
    makePathsAbsolute(file, dirname(path));
    return file;
  });
}

/** A bare host:port is plain HTTP to client-go. Here it is HTTPS if there is a certificate or a secret to use. */
function withScheme(server: string, cluster: Cluster, user: User): string {
  if (server.includes('://')) return server.replace(/^\w+/, (scheme) => scheme.toLowerCase());
  const trust = [cluster['certificate-authority'], cluster['certificate-authority-data']];
  const needsTls = [...trust, cluster['insecure-skip-tls-verify'], ...Object.values(user)].some(Boolean);
  return `${needsTls ? 'https' : 'http'}://${server}`;
}

/** As in client-go, no credential goes over plain HTTP. */
function withoutSecrets(
  { server, 'proxy-url': proxy }: ResolvedConfig['cluster'],
  user: User,
): Pick<ResolvedConfig, 'cluster' | 'user'> {
  const impersonation = Object.entries(user).filter(([key]) => key === 'as' || key.startsWith('as-'));
  return { cluster: { server, 'proxy-url': proxy }, user: Object.fromEntries(impersonation) };
}

/** Among several files, the first that has a name, or a current-context, decides. */
function currentContext(files: readonly KubeConfigFile[], master: string | undefined): ResolvedConfig {
  const name = files.map((file) => file['current-context']).find(Boolean) ?? '';
  const context = files.flatMap((file) => file.contexts ?? []).find((entry) => entry.name === name)?.context;
  if (!context && (name !== '' || !master))
    throw new Error(name === '' ? 'it sets no current-context' : `it has no context named "${name}"`);
  const written = files
    .flatMap((file) => file.clusters ?? [])
    .find((entry) => entry.name === context?.cluster);
  const given = { ...written?.cluster, ...(master && { server: master, 'tls-server-name': undefined }) };
  if (!given.server) throw new Error(`the cluster of context "${name}" is missing, or has no server`);
  const account = files.flatMap((file) => file.users ?? []).find((entry) => entry.name === context?.user);
  const user = account?.user ?? {};
  const cluster = { ...given, server: withScheme(given.server, given, user) };
  const isSecure = !cluster.server.startsWith('http:');
  if (isSecure && context?.user && !account) throw new Error(`it has no user named "${context.user}"`);
  const complaints = complaintsAbout(cluster, user, isSecure);
  if (complaints.length > 0) throw new Error(complaints.join('; '));
  return { name, context: context ?? {}, ...(isSecure ? { cluster, user } : withoutSecrets(cluster, user)) };
}

function podConfig(host: string): ResolvedConfig {
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${process.env.KUBERNETES_SERVICE_PORT ?? 443}`;
  return {
    name: '',
    context: {},
    cluster: { server, 'certificate-authority': `${POD_ACCOUNT}/ca.crt` },
    user: { tokenFile: `${POD_ACCOUNT}/token` },
  };
}

/** kubectl skips the files that do not exist. If none does, reading the first says so. */
function filesListedIn(list: string): string[] {
  const paths = list.split(delimiter).filter((path) => path !== '');
  return paths.some(existsSync) ? paths.filter(existsSync) : paths.slice(0, 1);
}

export async function resolveKubeConfig({ path, master }: KubeConfigSource): Promise<ResolvedConfig> {
  const { KUBERNETES_SERVICE_HOST: podHost, KUBECONFIG: list = '' } = process.env;
  if (!path && master) return currentContext([], master);
  if (!path && podHost) return podConfig(podHost);
  const paths = path ? [path] : filesListedIn(list);
  if (paths.length === 0)
    throw new Error(
      'this is not a pod, so a kubeconfig is needed; name one with --kubeconfig or $KUBECONFIG',
    );
  const files = await Promise.all(paths.map(readKubeConfigFile));
  return blaming(paths.join(delimiter), () => currentContext(files, master));
}

/**
 * Reads a kubeconfig file as kubectl does, `tokenFile` included, which client-node ignores. With no path it
 * uses the pod's service account, or outside a pod the files in $KUBECONFIG. `master` overrides the server.
 */
export async function loadKubeConfig(source: KubeConfigSource = {}): Promise<KubeConfig> {
  const logins = new ConfigLogins(await resolveKubeConfig(source));
  // Imported only now: it takes a second, which an author's unit tests need not pay.
  const clientNode = programsClientNode() ?? (await import('@kubernetes/client-node'));
  return fillKubeConfig(new clientNode.KubeConfig(), logins.config, logins);
}
