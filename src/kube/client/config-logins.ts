import { messageOf } from '../../util/error-text.js';
import { readTextFile } from '../../util/text-file.js';
import { authProviderLogins } from './client-node.js';
import { execInfo, ExecPlugin } from './exec-plugin.js';
import type { Cluster, ResolvedConfig, User } from './kube-config-schema.js';
import { basic, bearer, type Header, type Login, type LoginSource, serverUrl } from './login.js';

async function readNamedFile(key: string, path: string): Promise<string> {
  try {
    return await readTextFile(path);
  } catch (error) {
    // eslint-disable-next-line preserve-caught-error -- its cause would say the same again
    throw new Error(`${key} ${path}: ${messageOf(error)}`);
  }
}

async function readPem(
  entry: Cluster & User,
  key: 'certificate-authority' | 'client-certificate' | 'client-key',
): Promise<string | undefined> {
  const [path, data = ''] = [entry[key], entry[`${key}-data`]];
  const pem = path ? await readNamedFile(key, path) : Buffer.from(data, 'base64').toString();
  if (pem === '' && data === '') return undefined;
  const [what, label] =
    key === 'client-key' ? ['private key', 'PRIVATE KEY'] : ['certificate', 'CERTIFICATE'];
  if (pem.includes(`${label}-----`)) return pem;
  throw new Error(
    path
      ? `${key} ${path}: it holds no ${what} in PEM form`
      : `${key}-data is not the base64 of a ${what} in PEM form`,
  );
}

/** The file outranks the token, which stands in while the file cannot be read. */
async function readToken({ token, tokenFile }: User): Promise<string | undefined> {
  if (!tokenFile) return token;
  try {
    const text = await readNamedFile('tokenFile', tokenFile);
    if (text.trim() === '') throw new Error(`tokenFile ${tokenFile}: it is empty`);
    return text;
  } catch (error) {
    if (token) return token;
    throw error;
  }
}

function impersonation(user: User): Header[] {
  const each = (name: string, values: (string | undefined)[] = []): Header[] =>
    values.filter((value) => value !== undefined).map((value) => [`impersonate-${name}`, value]);
  const inHeaderName = (key: string): string =>
    encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
  const extras = Object.entries(user['as-user-extra'] ?? {});
  return [
    ...each('user', [user.as]),
    ...each('uid', [user['as-uid']]),
    ...each('group', user['as-groups']),
    ...extras.flatMap(([key, values]) => each(`extra-${inHeaderName(key)}`, values)),
  ];
}

/** Reads the credentials of a kubeconfig as client-go does. Files are read anew each time. */
export class ConfigLogins implements LoginSource {
  readonly server: URL;
  readonly proxyUrl: string | undefined;
  private plugin: ExecPlugin | undefined;
  private authProvider: Promise<LoginSource> | undefined;

  constructor(readonly config: ResolvedConfig) {
    this.server = serverUrl(config.cluster.server);
    this.proxyUrl = config.cluster['proxy-url'];
  }

  async read(): Promise<Login> {
    const { cluster, user } = this.config;
    const ca = await readPem(cluster, 'certificate-authority');
    const cert = await readPem(user, 'client-certificate');
    const key = cert && (await readPem(user, 'client-key'));
    const insecure = cluster['insecure-skip-tls-verify'];
    const tls = { ca, cert, key, insecure, serverName: cluster['tls-server-name'] };
    const headers = impersonation(user);
    const token = await readToken(user);
    if (token) return { tls, headers: [...headers, bearer(token)] };
    if (user.username)
      return { tls, headers: [...headers, basic(`${user.username}:${user.password ?? ''}`)] };
    if (user['auth-provider']) {
      const login = await (await (this.authProvider ??= authProviderLogins(this.config))).read();
      return { ...login, tls, headers: [...headers, ...login.headers] };
    }
    if (cert || !user.exec) return { tls, headers };

    const plugin = (this.plugin ??= new ExecPlugin(user.exec));
    const credential = await plugin.get(execInfo(user.exec, cluster, ca));
    return {
      tls: { ...tls, cert: credential.cert, key: credential.key },
      headers: credential.token ? [...headers, bearer(credential.token)] : headers,
      expiresAt: credential.expiresAt,
      onRefused: () => plugin.forget(credential),
    };
  }
}
