import { createRequire } from 'node:module';
import type { KubeConfig } from '@kubernetes/client-node';
import { type ClientNode, fillKubeConfig, programsClientNode } from '../kube/client/client-node.js';
import { ConfigLogins } from '../kube/client/config-logins.js';
import { Credentials } from '../kube/client/credentials.js';
import { HttpApi } from '../kube/client/http-api.js';
import { resolveKubeConfig } from '../kube/client/kube-config.js';
import { ServiceAccountConnections } from '../kube/client/service-account.js';
import { messageOf } from '../util/error-text.js';
import type { Flags } from './flags/flags.js';
import { UsageError } from './usage-error.js';

export interface Connections {
  /** Loads client-node when it is first called. */
  readonly kubeConfig: () => KubeConfig;
  readonly api: HttpApi;
  /** With --use-service-account-credentials, for the writes of the controller that has this account. */
  readonly apiAs: ((serviceAccount: string) => HttpApi) | undefined;
  readonly authentication: HttpApi;
  readonly authorization: HttpApi;
}

/** As in Go. Default clusters already give the accounts there their rights. */
const ACCOUNT_NAMESPACE = 'kube-system';

async function load(flag: string, path: string, master?: string): Promise<ConfigLogins> {
  try {
    const logins = new ConfigLogins(await resolveKubeConfig({ path, master }));
    // A missing token or certificate file should show now. A failing exec plugin may work later.
    if (!logins.config.user.exec) await new Credentials(logins).get();
    return logins;
  } catch (error) {
    throw new UsageError(path ? messageOf(error).replace(/^kubeconfig /, `--${flag} `) : messageOf(error));
  }
}

/** It serves a getter, which cannot await an import. */
function onDemand(logins: ConfigLogins): Connections['kubeConfig'] {
  const clientNode = (): ClientNode =>
    programsClientNode() ?? (createRequire(import.meta.url)('@kubernetes/client-node') as ClientNode);
  let kubeConfig: KubeConfig | undefined;
  return () => (kubeConfig ??= fillKubeConfig(new (clientNode().KubeConfig)(), logins.config, logins));
}

/** Opens no connection yet. */
export async function connect(flags: Flags): Promise<Connections> {
  const kubeConfig = await load('kubeconfig', flags.kubeconfig, flags.master || undefined);
  const limits = { qps: flags['kube-api-qps'], burst: flags['kube-api-burst'] };
  const api = new HttpApi({ kubeConfig, ...limits });
  // Reviews have connections of their own and no rate limit, so a scrape never waits behind a sync.
  const reviewer = async (flag: 'authentication-kubeconfig' | 'authorization-kubeconfig'): Promise<HttpApi> =>
    new HttpApi({ kubeConfig: flags[flag] ? await load(flag, flags[flag]) : kubeConfig });
  const asServiceAccounts = (): Connections['apiAs'] => {
    const anonymous = new Credentials(new ConfigLogins({ ...kubeConfig.config, user: {} }));
    const issuer = new HttpApi({ kubeConfig });
    return (name) => {
      const account = { namespace: ACCOUNT_NAMESPACE, name };
      const connections = new ServiceAccountConnections(issuer, anonymous, account);
      return new HttpApi({ kubeConfig, connections, ...limits });
    };
  };
  return {
    kubeConfig: onDemand(kubeConfig),
    api,
    apiAs: flags['use-service-account-credentials'] ? asServiceAccounts() : undefined,
    authentication: await reviewer('authentication-kubeconfig'),
    authorization: await reviewer('authorization-kubeconfig'),
  };
}
