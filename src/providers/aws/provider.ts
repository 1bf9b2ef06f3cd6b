import { type CloudProvider, ImplementedElsewhereError, type Logger, type Service } from '../../index.js';
import { Account, REGION_ANNOTATION } from './account.js';
import { isImplementedElsewhere, peek } from './annotations.js';
import { PATIENCE, type Patience } from './aws-api.js';
import { labelFilter } from './backends.js';
import { parseConfig } from './config.js';
import { createMetrics } from './metrics.js';
import { Reconciler } from './reconciler.js';
import { loadSdk } from './sdk.js';

function refuseIfElsewhere(service: Service): void {
  if (isImplementedElsewhere(service))
    throw new ImplementedElsewhereError('its type belongs to the AWS Load Balancer Controller');
}

export async function buildProvider(
  {
    cloudConfig,
    log,
    registry,
  }: { cloudConfig?: string; log?: Logger; registry?: Parameters<typeof createMetrics>[0] },
  patience: Patience = PATIENCE,
): Promise<CloudProvider> {
  const config = parseConfig(cloudConfig, log);
  const account = new Account(config, await loadSdk(config), createMetrics(registry), patience);
  const reconciler = new Reconciler(config, account);
  return {
    name: 'aws',
    async initialize(context) {
      reconciler.nodeRules.context = reconciler.secondLooks.context = context;
    },
    async ensureLoadBalancer(request) {
      refuseIfElsewhere(request.service);
      return { ingress: [{ hostname: await reconciler.ensure(request) }] };
    },
    updateLoadBalancer: (request) => reconciler.update(request),
    async ensureLoadBalancerDeleted(request) {
      const { service } = request;
      // Its type may have been ours once, so look for an NLB all the same, unless none can have been made.
      const isRegionKnown =
        account.configuredRegion ?? account.learntRegion ?? service.metadata.annotations?.[REGION_ANNOTATION];
      if (isRegionKnown || !isImplementedElsewhere(service)) await reconciler.delete(request);
      refuseIfElsewhere(service);
    },
    async planLoadBalancer(request) {
      refuseIfElsewhere(request.service);
      return reconciler.preview(request);
    },
    nodeFilter: (service) => labelFilter(service, peek(service, 'nlb-target-type')),
    wantsEndpointSlices: (service) => peek(service, 'nlb-target-type') === 'ip',
    async close() {
      reconciler.secondLooks.close();
      account.close();
    },
  };
}
