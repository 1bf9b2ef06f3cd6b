import { runCloudControllerManager } from 'kube-ccm/cli';
import { TcpProxyProvider } from './provider.js';

await runCloudControllerManager({ name: 'tcp-proxy', createProvider: () => new TcpProxyProvider() });
