import type { CloudProvider, Logger } from '../../index.js';
import { parseConfig, parseConfigText } from './config/settings.js';
import { createMetrics, type MetricsRegistry } from './metrics.js';
import { DryRun } from './plan.js';
import { checkVersion } from './process/executable.js';
import { Supervisor } from './process/supervisor.js';
import { RunningProvider } from './running-provider.js';
import { keepStoredState } from './upkeep/stored-state-keeper.js';

const TAKE_BACK_CHECK_MS = 1000;

/** The keys of haproxy.yaml. */
interface Settings {
  /** CIDRs, ranges such as `192.0.2.10-192.0.2.20`, or single addresses. They must be local to this host. */
  readonly addressPools: readonly string[];
  /** Holds the record of addresses, and HAProxy's configuration, sockets, log and pid file. */
  readonly stateDirectory: string;
  /** Default `haproxy`, looked for on PATH and in the sbin directories. */
  readonly executable?: string;
  /** Where nodes answer `/healthz` for Services of the Cluster policy. Default 10256, kube-proxy's. */
  readonly nodeHealthPort?: number;
  /** Default `2s`. */
  readonly healthCheckInterval?: string;
  /** How long a connection may outlive a reload, such as `1h`. Default `0`: until it ends or idles out. */
  readonly drainTimeout?: string;
  /** For the workers that keep connections from before a reload, such as `512Mi`. Default: a quarter of the memory. */
  readonly oldWorkerMemory?: string;
  /** The most such workers. Default 150, which is also the most that counts. */
  readonly maxOldWorkers?: number;
}

/** The settings themselves, or the text of a YAML file that holds them. */
export type HaproxyProviderOptions = (Settings | { readonly cloudConfig: string | undefined }) & {
  /** For what happens between calls. Default: the controller's logger. */
  readonly log?: Logger;
  readonly registry?: MetricsRegistry;
  /**
   * Pass these two and `log` on from the context of `createProvider`. The stored load balancers are then served
   * at once, before the API server answers, unless this is a dry run.
   */
  readonly dryRun?: boolean;
  readonly clusterName?: string;
};

/** Serves LoadBalancer Services from an HAProxy on this host. Throws if the settings are not valid. */
export function createHaproxyProvider({
  log,
  registry,
  dryRun,
  clusterName,
  ...source
}: HaproxyProviderOptions): CloudProvider {
  const config = 'cloudConfig' in source ? parseConfigText(source.cloudConfig) : parseConfig(source);
  const planner = new DryRun(config);
  let running: RunningProvider | undefined;
  const metrics = createMetrics(registry, () => running?.book.freeAddresses() ?? []);
  // Only an explicit false will do: a program that does not pass the option may be in a dry run.
  let supervisor =
    dryRun === false && clusterName !== undefined && log
      ? keepStoredState(config, clusterName, log, metrics)
      : undefined;
  const started = (): RunningProvider => {
    if (running) return running;
    throw new Error('the HAProxy provider is not running; call initialize first');
  };

  return {
    name: 'haproxy',
    updatesDuringFailure: true,
    // UDP and SCTP are here so that the TCP ports beside them are served. Ensure tells of the others.
    serviceFeatures: [
      'sourceRanges',
      'loadBalancerIP',
      'localTrafficPolicy',
      'clientIPAffinity',
      'udp',
      'sctp',
      'mixedProtocols',
      'ipv6',
    ],
    async initialize(context) {
      const surroundings = { config, context, log: log ?? context.log, metrics };
      await supervisor?.stop();
      await checkVersion(config.executable);
      running = await RunningProvider.start(surroundings);
      supervisor = new Supervisor(surroundings.log, context.signal);
      supervisor.repeat('take the state directory back', TAKE_BACK_CHECK_MS, async () => {
        if (!(await running?.isAbandoned())) return;
        surroundings.log.warn('another manager used the state directory and has stopped; taking it back');
        // The other may have changed anything, so all is read again.
        await running?.close();
        running = await RunningProvider.start(surroundings);
        context.resync();
      });
    },
    async ensureLoadBalancer(request) {
      const addresses = await started().ensure(request);
      return { ingress: addresses.map((ip) => ({ ip, ipMode: 'Proxy' })) };
    },
    updateLoadBalancer: async (request) => started().update(request),
    ensureLoadBalancerDeleted: async (request) => started().delete(request),
    planLoadBalancer: async (request) => (running ?? planner).plan(request),
    async close() {
      await supervisor?.stop();
      await running?.close();
      running = undefined;
    },
  };
}
