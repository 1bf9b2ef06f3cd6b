import { runCloudControllerManager } from 'kube-ccm/cli';
import { CloudClient } from './cloud-client.js';
import { createRestCloudProvider } from './provider.js';

await runCloudControllerManager({
  name: 'rest-cloud-ccm',
  version: '1.0.0',
  flags: { 'cloud-url': { type: 'string', description: "The address of the cloud's API." } },
  createProvider({ flags }) {
    // From the environment, because any user of the host can read a flag.
    const token = process.env.CLOUD_TOKEN?.trim();
    if (!flags['cloud-url'] || !token) throw new Error('--cloud-url and $CLOUD_TOKEN are required');
    return createRestCloudProvider(new CloudClient(flags['cloud-url'], token));
  },
});
