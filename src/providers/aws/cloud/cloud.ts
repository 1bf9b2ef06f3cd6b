import type { Cloud } from '../../../index.js';
import { Account } from '../account.js';
import { DEFAULT_TUNING, type Tuning } from '../api/aws-api.js';
import { createMetrics } from '../api/metrics.js';
import { loadSdk } from '../api/sdk.js';
import { parseConfig } from '../config/config.js';
import { type buildProvider, checkRoleAtStart, loadBalancerProvider } from '../provider.js';
import { taggingController } from '../tagging/controller.js';
import { readTaggingSettings } from '../tagging/settings.js';
import { completeFromHost, metadataUrl } from './host.js';
import { AwsInstances } from './instances.js';
import { AwsInventory } from './inventory.js';
import { AwsRoutes } from './routes.js';
import { readSettings } from './settings.js';

export async function buildCloud(
  { cloudConfig, log, registry, flags }: Parameters<typeof buildProvider>[0] & { flags?: object },
  tuning: Tuning = DEFAULT_TUNING,
): Promise<Required<Cloud>> {
  const typed = parseConfig(cloudConfig, log);
  const settings = readSettings(typed, log);
  const tagging = readTaggingSettings(flags);
  const [connect, metrics] = [await loadSdk(typed), createMetrics(registry)];
  const asTyped = new Account(typed, connect, metrics, tuning);
  const config = await completeFromHost(typed, asTyped, metadataUrl(typed, process.env), log).finally(() =>
    asTyped.close(),
  );
  const account = new Account(config, connect, metrics, tuning);
  // The service controller may be switched off, so it is left to that one to stop the manager.
  await checkRoleAtStart(account).catch((error: Error) =>
    log?.warn(`The service controller cannot run: ${error.message}`),
  );
  const loadBalancers = loadBalancerProvider(config, account);
  return {
    loadBalancers,
    inventory: new AwsInventory(account, loadBalancers),
    instances: new AwsInstances(account, settings),
    routes: new AwsRoutes(account, settings.routeTableId),
    controllers: { tagging: taggingController(account, tagging) },
    close: async () => account.close(),
  };
}
