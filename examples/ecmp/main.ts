import { runCloudControllerManager } from 'kube-ccm/cli';
import { createCloud } from './provider.js';

await runCloudControllerManager({
  name: 'ecmp',
  flags: { addresses: { type: 'list', default: [], description: 'The IPv4 addresses to give to Services.' } },
  createCloud: ({ flags }) => createCloud(flags.addresses),
});
