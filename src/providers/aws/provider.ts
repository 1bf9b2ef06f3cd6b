import {
  type CloudProvider,
  ImplementedElsewhereError,
  type LoadBalancerNode,
  type Logger,
  RetryAfterError,
  type Service,
} from '../../index.js';
import { Account } from './account.js';
import { isBad, isImplementedElsewhere, peek } from './spec/annotations.js';
import { DEFAULT_TUNING, type Tuning } from './api/aws-api.js';
import { nodeFilter } from './read/backends.js';
import { type Config, parseConfig } from './config/config.js';
import { createMetrics } from './api/metrics.js';
import { Reconciler } from './apply/reconciler.js';
import { RoleError } from './api/role-check.js';
import { loadSdk } from './api/sdk.js';

function refuseIfElsewhere(service: Service): void {
  if (isImplementedElsewhere(service))
    throw new ImplementedElsewhereError('its type belongs to the AWS Load Balancer Controller');
}

const START_CHECK_MS = 10_000;

/** Throws only RoleError. If AWS gives no verdict now, it is asked again before anything is made. */
export async function checkRoleAtStart(
  account: Account,
  nodes: readonly LoadBalancerNode[] = [],
): Promise<void> {
  await account.checkRole({ nodes, signal: AbortSignal.timeout(START_CHECK_MS) }).catch((error: unknown) => {
    if (error instanceof RoleError) throw error;
  });
}

/** A dry run has no later try, so a Service that throttling kept from being judged is a failure. */
function failIfThrottled(error: unknown): never {
  throw error instanceof RetryAfterError ? new Error(error.message) : error;
}

/** Its close leaves the account open, which other parts of a cloud may share. */
export function loadBalancerProvider(config: Config, account: Account): CloudProvider {
  const reconciler = new Reconciler(config, account);
  return {
    name: 'aws',
    async initialize(context) {
      reconciler.initialize(context);
      await checkRoleAtStart(account, context.nodes());
    },
    async ensureLoadBalancer(request) {
      refuseIfElsewhere(request.service);
      return { ingress: [{ hostname: await reconciler.ensure(request) }] };
    },
    async updateLoadBalancer(request) {
      if (!isImplementedElsewhere(request.service)) await reconciler.update(request);
    },
    updatesDuringFailure: true,
    // What a load balancer cannot do depends on its annotations, so ensure gives the reason.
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
      // Its type may have been ours once, so look for a load balancer all the same.
      await reconciler.delete(request);
      refuseIfElsewhere(request.service);
    },
    async planLoadBalancer(request) {
      refuseIfElsewhere(request.service);
      return reconciler.preview(request).catch(failIfThrottled);
    },
    nodeFilter,
    // Only AWS shows whether there are pods to follow: Go ignores the annotation, and a bad value may be new.
    wantsEndpointSlices: (service) =>
      (peek(service, 'nlb-target-type') === 'ip' || isBad(service, 'nlb-target-type')) && 'optional',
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
  tuning: Tuning = DEFAULT_TUNING,
): Promise<CloudProvider> {
  const config = parseConfig(cloudConfig, log);
  const account = new Account(config, await loadSdk(config), createMetrics(registry), tuning);
  await checkRoleAtStart(account).catch((error: unknown) => {
    account.close();
    throw error;
  });
  const provider = loadBalancerProvider(config, account);
  return {
    ...provider,
    async close() {
      await provider.close?.();
      account.close();
    },
  };
}
