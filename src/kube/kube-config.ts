import { dirname, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { z } from 'zod';
import { messageOf } from '../runtime/error-text.js';
import { readTextFile } from '../runtime/text-file.js';
import { parseDocument } from '../runtime/yaml.js';

const text = z.string().trim().nullish();
const name = z.union([z.string(), z.number()]).transform(String);

const userSchema = z.looseObject({
  token: text,
  tokenFile: text,
  exec: z
    .looseObject({
      command: z.string(),
      apiVersion: text,
      env: z.array(z.looseObject({ name: z.string() })).nullish(),
    })
    .nullish(),
});

const schema = z.looseObject({
  'current-context': name.nullish(),
  contexts: z
    .array(z.looseObject({ name, context: z.looseObject({ cluster: name.nullish(), user: name.nullish() }) }))
    .nullish(),
  clusters: z.array(z.looseObject({ name, cluster: z.looseObject({ server: text }) })).nullish(),
  users: z.array(z.looseObject({ name, user: userSchema.nullish() })).nullish(),
});

type Document = z.output<typeof schema>;
type User = z.output<typeof userSchema>;

/** Mends where client-node reads a user otherwise than kubectl does. */
function asKubectlReadsIt(user: User, directory: string): object {
  if (user.tokenFile) {
    const config = { tokenFile: resolve(directory, user.tokenFile) };
    return { ...user, token: undefined, 'auth-provider': { name: 'tokenFile', config } };
  }
  if (!user.exec) return user;
  const { command, apiVersion, env } = user.exec;
  const info = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec: { interactive: false } });
  const exec = {
    ...user.exec,
    command: command.includes('/') ? resolve(directory, command) : command,
    env: [...(env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: info }],
  };
  return { ...user, exec };
}

function withScheme(server: string): string {
  return server.includes('://') ? server : `https://${server}`;
}

/** A kubeconfig with the current context alone, so that a broken entry elsewhere does no harm. */
function currentOnly(document: Document, directory: string, master: string | undefined): object {
  const current = document['current-context'] ?? '';
  const context = document.contexts?.find((entry) => entry.name === current)?.context;
  if (!context && !master) {
    throw new Error(current === '' ? 'it sets no current-context' : `it has no context named "${current}"`);
  }
  const cluster = document.clusters?.find((entry) => entry.name === context?.cluster)?.cluster;
  const server = master || cluster?.server;
  if (!server) throw new Error(`the cluster of context "${current}" is missing, or has no server`);
  const user = document.users?.find((entry) => entry.name === context?.user);
  if (context?.user && !user) throw new Error(`it has no user named "${context.user}"`);
  // client-node speaks plain HTTP only with this setting.
  const plain = server.startsWith('http:') && { 'insecure-skip-tls-verify': true };
  const names = { cluster: context?.cluster || 'cluster', user: context?.user || 'anonymous' };
  return {
    'current-context': current || 'context',
    contexts: [{ name: current || 'context', context: { ...context, ...names } }],
    clusters: [{ name: names.cluster, cluster: { ...cluster, ...plain, server: withScheme(server) } }],
    users: [{ name: names.user, user: asKubectlReadsIt(user?.user ?? {}, directory) }],
  };
}

/**
 * Reads a kubeconfig file as kubectl does, `tokenFile` included, which client-node ignores. With no path it
 * uses the pod's service account, or outside a pod the file in $KUBECONFIG. `master` overrides the server.
 */
export async function loadKubeConfig(
  options: { readonly path?: string; readonly master?: string } = {},
): Promise<KubeConfig> {
  const { master } = options;
  const isInPod = Boolean(process.env.KUBERNETES_SERVICE_HOST);
  const path = options.path || (isInPod || master ? undefined : process.env.KUBECONFIG);
  if (!path && !master && !isInPod) {
    throw new Error(
      'this is not a pod, so a kubeconfig is needed; name one with --kubeconfig or $KUBECONFIG',
    );
  }
  const directory = resolve(dirname(path ?? '.'));
  let config: object | undefined;
  try {
    if (path) config = currentOnly(parseDocument(await readTextFile(path), schema), directory, master);
    else if (master) config = currentOnly({}, directory, master);
  } catch (error) {
    throw new Error(`kubeconfig ${path}: ${messageOf(error)}`, { cause: error });
  }
  // Imported only now: it takes most of a second, which an author's unit tests need not pay.
  const kubeConfig = new (await import('@kubernetes/client-node')).KubeConfig();
  if (config) {
    kubeConfig.loadFromString(JSON.stringify(config));
    kubeConfig.makePathsAbsolute(directory);
  } else kubeConfig.loadFromCluster();
  return kubeConfig;
}
