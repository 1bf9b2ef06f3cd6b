// A binary with flags and controllers of its author's own.
import { once } from 'node:events';
import { runCloudControllerManager } from 'kube-ccm/cli';
import { FakeCloudProvider } from 'kube-ccm/testing';

const controller =
  (name) =>
  async ({ flags, signal }) => {
    console.log(`${name} runs with ${flags.patience}`);
    await once(signal, 'abort');
  };

await runCloudControllerManager({
  name: 'author',
  flags: { patience: { type: 'duration', description: 'How long to wait.' } },
  controllers: Object.fromEntries(['route', 'volumes', 'dns'].map((name) => [name, controller(name)])),
  createProvider({ kubeConfig }) {
    console.error(`The provider reaches ${kubeConfig.getCurrentCluster().server}`);
    return new FakeCloudProvider();
  },
});
