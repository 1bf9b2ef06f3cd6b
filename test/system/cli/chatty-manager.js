// A binary that logs far more than a pipe holds.
import { runCloudControllerManager } from 'kube-ccm/cli';
import { FakeCloudProvider } from 'kube-ccm/testing';

await runCloudControllerManager({
  name: 'chatty',
  createProvider({ log }) {
    setInterval(() => log.info('x'.repeat(200_000)), 20);
    return new FakeCloudProvider();
  },
});
