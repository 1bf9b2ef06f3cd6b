import { type CloudProvider, ImplementedElsewhereError, type Logger, type Service } from '../../index.js';
import { Account } from './account.js';
import { isBad, isImplementedElsewhere, peek } from './spec/annotations.js';
import { DEFAULT_TIMEOUTS, type Timeouts } from './api/aws-api.js';
import { nodeFilter } from './read/backends.js';
import { type Config, parseConfig } from './config/config.js';
import { createMetrics } from './api/metrics.js';
import { Reconciler } from './apply/reconciler.js';
import { loadSdk } from './api/sdk.js';

function refuseIfElsewhere(service: Service): void {
  if (isImplementedElsewhere(service))
    throw new ImplementedElsewhereError('its type belongs to the AWS Load Balancer Controller');
}

/** Its close leaves the account open, which other parts of a cloud may share. */
export function nlbProvider(config: Config, account: Account): CloudProvider {
  const reconciler = new Reconciler(config, account);
  return {
    name: 'aws',
    async initialize(context) {
      reconciler.initialize(context);
    },
    async ensureLoadBalancer(request) {
      refuseIfElsewhere(request.service);
      return { ingress: [{ hostname: await reconciler.ensure(request) }] };
    },
    async updateLoadBalancer(request) {
      if (!isImplementedElsewhere(request.service)) await reconciler.update(request);
    },
    updatesDuringFailure: true,
    // What an NLB cannot do depends on its annotations, so ensure gives the reason.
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
    async ensureLoadBalancerDeleted(request) {
      // Its type may have been ours once, so look for an NLB all the same.
      await reconciler.delete(request);
      refuseIfElsewhere(request.service);
    },
    async planLoadBalancer(request) {
      refuseIfElsewhere(request.service);
      return reconciler.preview(request);
    },
    nodeFilter,
    // With a bad value, the NLB may still have pods to follow.
    wantsEndpointSlices: (service) =>
      peek(service, 'nlb-target-type') === 'ip' || isBad(service, 'nlb-target-type'),
    async close() {
      reconciler.close();
    },
  };
}

export async function buildProvider(
  {
    cloudConfig,
    log,
    registry,
  }: { cloudConfig?: string; log?: Logger; registry?: Parameters<typeof createMetrics>[0] },
  timeouts: Timeouts = DEFAULT_TIMEOUTS,
): Promise<CloudProvider> {
  const config = parseConfig(cloudConfig, log);
  const account = new Account(config, await loadSdk(config), createMetrics(registry), timeouts);
  const provider = nlbProvider(config, account);
  return {
    ...provider,
    async close() {
      await provider.close?.();
      account.close();
    },
  };
}
