#!/usr/bin/env node
import { cloudOf, runCommand } from '../cli/command.js';
import type { ManagerOptions } from '../cli/options.js';
import { UsageError } from '../cli/usage-error.js';
import { quote } from '../contract/text.js';

// Each is loaded only when chosen.
const PROVIDERS: Record<string, ManagerOptions['createProvider']> = {
  aws: async (context) => (await import('../providers/aws/index.js')).createAwsProvider(context),
  haproxy: async ({ cloudConfig, log, registry, dryRun, clusterName }) =>
    (await import('../providers/haproxy/index.js')).createHaproxyProvider({
      cloudConfig,
      log,
      registry,
      dryRun,
      clusterName,
    }),
  fake: async ({ cloudConfig }) => (await import('./fake.js')).createFakeProvider(cloudConfig),
};

const providerNames = Object.keys(PROVIDERS);

const [command, ...args] = process.argv.slice(2);
if (command === 'init') process.exit((await import('./init.js')).init(args));

await runCommand({
  name: 'kube-ccm',
  otherUsage: 'kube-ccm init NAME   (writes a package for a provider of your own)',
  providerNames,
  servicesOnly: true,
  chooseCloud(typed) {
    const name = providerNames.find((known) => known === typed.toLowerCase());
    const createProvider = name && PROVIDERS[name];
    if (createProvider) return cloudOf(createProvider);
    const problem =
      typed === '' ? '--cloud-provider is required' : `--cloud-provider: ${quote(typed)} is unknown`;
    throw new UsageError(`${problem}; choose one of ${providerNames.join(', ')}`);
  },
});
