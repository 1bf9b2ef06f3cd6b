import type { KubeConfig } from '@kubernetes/client-node';
import { Credentials } from '../kube/credentials.js';
import { HttpApi } from '../kube/http-api.js';
import { loadKubeConfig } from '../kube/kube-config.js';
import { ServiceAccountRoutes } from '../kube/service-account.js';
import { messageOf } from '../runtime/error-text.js';
import type { Flags } from './flags.js';
import { UsageError } from './usage-error.js';

export interface Connections {
  readonly kubeConfig: KubeConfig;
  readonly api: HttpApi;
  /** For the service controller's writes. */
  readonly writeApi: HttpApi;
  readonly authentication: HttpApi;
  readonly authorization: HttpApi;
}

async function load(flag: string, path: string, master?: string): Promise<KubeConfig> {
  try {
    const kubeConfig = await loadKubeConfig({ path, master });
    // A missing token or certificate file should show now. A failing exec plugin may work later.
    if (!kubeConfig.getCurrentUser()?.exec) await new Credentials(kubeConfig).get();
    return kubeConfig;
  } catch (error) {
    throw new UsageError(path ? messageOf(error).replace(/^kubeconfig /, `--${flag} `) : messageOf(error));
  }
}

/** As in Go, the account is `service-controller`, which default clusters already give the rights. */
function asServiceAccount(kubeConfig: KubeConfig, issuer: HttpApi): ServiceAccountRoutes {
  const anonymous = new Credentials({
    getCurrentCluster: () => kubeConfig.getCurrentCluster(),
    async applyToHTTPSOptions(options) {
      const bare = new (kubeConfig.constructor as new () => KubeConfig)();
      const cluster = kubeConfig.getCurrentCluster();
      if (cluster) bare.loadFromClusterAndUser(cluster, { name: 'anonymous' });
      await bare.applyToHTTPSOptions(options);
    },
  });
  return new ServiceAccountRoutes(issuer, anonymous, {
    namespace: 'kube-system',
    name: 'service-controller',
  });
}

/** Opens no connection yet. */
export async function connect(flags: Flags): Promise<Connections> {
  const kubeConfig = await load('kubeconfig', flags.kubeconfig, flags.master || undefined);
  const limits = { qps: flags['kube-api-qps'], burst: flags['kube-api-burst'] };
  const api = new HttpApi({ kubeConfig, ...limits });
  // Reviews have connections and no rate limit of their own, so a scrape never waits behind a sync.
  const reviewer = async (flag: 'authentication-kubeconfig' | 'authorization-kubeconfig'): Promise<HttpApi> =>
    new HttpApi({ kubeConfig: flags[flag] ? await load(flag, flags[flag]) : kubeConfig });
  const routes =
    flags['use-service-account-credentials'] && asServiceAccount(kubeConfig, new HttpApi({ kubeConfig }));
  return {
    kubeConfig,
    api,
    writeApi: routes ? new HttpApi({ kubeConfig, routes, ...limits }) : api,
    authentication: await reviewer('authentication-kubeconfig'),
    authorization: await reviewer('authorization-kubeconfig'),
  };
}
