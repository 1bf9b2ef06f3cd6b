import type { CloudTuning } from '../controllers/cloud-settings.js';
import type { ControllerTuning } from '../controllers/service/settings.js';
import type { KubeConfigLike } from '../kube/client/credentials.js';
import type { LeaderElectionOptions } from '../kube/lease/settings.js';
import type { RegistryLike } from '../kernel/metrics.js';
import type { Cloud } from '../contract/cloud.js';
import type { CloudProvider, Logger } from '../contract/contract.js';

export interface ServiceControllerOptions extends ControllerTuning {
  readonly kubeConfig: KubeConfigLike;
  readonly provider: CloudProvider;
  /** Passed to the provider, so that it can tell clusters apart. */
  readonly clusterName: string;
  /** A pino logger. Default: warnings and errors, as JSON on standard error. */
  readonly log?: Logger;
  /** A prom-client Registry. Default: the metrics are registered nowhere. */
  readonly registry?: RegistryLike;
  /** Work only while holding a Lease. `true` takes the one that Go managers use. Default: no election. */
  readonly leaderElection?: boolean | LeaderElectionOptions;
}

export type SharedOptions = Omit<ServiceControllerOptions, 'provider'>;

export interface CloudControllerManagerOptions extends SharedOptions, CloudTuning {
  readonly cloud: Cloud;
}
