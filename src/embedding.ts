import type { Cloud } from './contract/cloud.js';
import type { CloudProvider, Logger } from './contract/contract.js';
import { assembleManager } from './controllers/assemble.js';
import { checkProvider } from './controllers/check-cloud.js';
import { type CloudTuning, type ControllerTuning, parseSettings } from './controllers/settings.js';
import type { Manager } from './kernel/manager.js';
import type { RegistryLike } from './kernel/metrics.js';
import type { KubeConfigLike } from './kube/client/client-node.js';
import { HttpApi } from './kube/client/http-api.js';
import { type LeaseSettings, parseLeaseSettings } from './kube/lease/settings.js';
import { createLogger } from './util/log.js';
import { badOption } from './util/settings.js';

interface SharedOptions extends ControllerTuning {
  readonly kubeConfig: KubeConfigLike;
  /** Passed to the cloud, so that it can tell clusters apart. */
  readonly clusterName: string;
  /** A pino logger, or one like it. Default: warnings and errors, as JSON on standard error. */
  readonly log?: Logger;
  /** A prom-client Registry. Default: the metrics are registered nowhere. */
  readonly registry?: RegistryLike;
  /** Work only while holding a Lease. `true` takes the one that Go managers use. Default: no election. */
  readonly leaderElection?: boolean | Partial<LeaseSettings>;
}

export interface CloudControllerManagerOptions extends SharedOptions, CloudTuning {
  readonly cloud: Cloud;
}

export interface ServiceControllerOptions extends SharedOptions {
  readonly provider: CloudProvider;
}

const defaultLog = (): Logger =>
  createLogger(process.stderr, { format: 'json', level: 'warn' }).child({ name: 'kube-ccm' });

/** Runs every controller that the cloud has a part for. The constructor throws on a bad option. */
export class CloudControllerManager {
  readonly #api: HttpApi;
  readonly #manager: Manager;
  #hasRun = false;

  constructor(options: CloudControllerManagerOptions) {
    const { cloud, kubeConfig, registry, leaderElection = false, log = defaultLog(), ...tuning } = options;
    // Unlike the flag, the option has no default.
    const settings = parseSettings({ ...tuning, clusterName: tuning.clusterName ?? '' });
    if (typeof leaderElection !== 'boolean' && typeof leaderElection !== 'object')
      throw badOption('leaderElection: expected true, false or an object');
    const lease =
      leaderElection === false
        ? undefined
        : parseLeaseSettings(leaderElection === true ? {} : leaderElection);
    if (typeof kubeConfig?.applyToHTTPSOptions !== 'function')
      throw badOption('kubeConfig: expected a KubeConfig, as from await loadKubeConfig()');
    this.#api = new HttpApi({ kubeConfig });
    this.#manager = assembleManager({ api: this.#api, cloud, settings, lease, log, registry });
  }

  /**
   * Works until the signal aborts, and resolves once all calls have returned and the cloud is closed. Rejects
   * when a controller fails or the Lease is lost. A manager runs once.
   */
  async run({
    signal = new AbortController().signal,
  }: { readonly signal?: AbortSignal } = {}): Promise<void> {
    if (this.#hasRun) throw new Error(`this ${this.constructor.name} has already been run; make a new one`);
    this.#hasRun = true;
    try {
      await this.#manager.run({ signal });
    } finally {
      this.#api.close();
    }
  }
}

/** A manager for a cloud that has only load balancers. */
export class ServiceController extends CloudControllerManager {
  constructor({ provider, ...shared }: ServiceControllerOptions) {
    super({ ...shared, cloud: { loadBalancers: checkProvider(provider) } });
  }
}
