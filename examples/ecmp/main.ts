import { runCloudControllerManager } from 'kube-ccm/cli';
import { EcmpProvider } from './provider.js';

await runCloudControllerManager({
  name: 'ecmp',
  flags: { addresses: { type: 'list', default: [], description: 'The IPv4 addresses to give to Services.' } },
  createProvider: ({ flags }) => new EcmpProvider(flags.addresses),
});
