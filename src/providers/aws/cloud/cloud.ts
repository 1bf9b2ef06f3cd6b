import type { Cloud } from '../../../index.js';
import { Account } from '../account.js';
import { DEFAULT_TIMEOUTS, type Timeouts } from '../api/aws-api.js';
import { createMetrics } from '../api/metrics.js';
import { loadSdk } from '../api/sdk.js';
import { parseConfig } from '../config/config.js';
import { type buildProvider, nlbProvider } from '../provider.js';
import { completeFromHost, metadataUrl } from './host.js';
import { AwsInstances } from './instances.js';
import { AwsInventory } from './inventory.js';
import { AwsRoutes } from './routes.js';
import { readSettings } from './settings.js';

export async function buildCloud(
  { cloudConfig, log, registry }: Parameters<typeof buildProvider>[0],
  timeouts: Timeouts = DEFAULT_TIMEOUTS,
): Promise<Required<Omit<Cloud, 'controllers'>>> {
  const typed = parseConfig(cloudConfig, log);
  const settings = readSettings(typed, log);
  const [connect, metrics] = [await loadSdk(typed), createMetrics(registry)];
  const asTyped = new Account(typed, connect, metrics, timeouts);
  const config = await completeFromHost(typed, asTyped, metadataUrl(typed, process.env), log).finally(() =>
    asTyped.close(),
  );
  const account = new Account(config, connect, metrics, timeouts);
  const loadBalancers = nlbProvider(config, account);
  return {
    loadBalancers,
    inventory: new AwsInventory(account, loadBalancers),
    instances: new AwsInstances(account, settings),
    routes: new AwsRoutes(account, settings.routeTableId),
    close: async () => account.close(),
  };
}
