// A binary with a whole cloud. A Node's name says what has become of its machine.
import { runCloudControllerManager } from 'kube-ccm/cli';
import { FakeCloudProvider } from 'kube-ccm/testing';

const routes = new Map();

const machineOf = ({ name }) => ({
  state: ['stopped', 'terminated'].includes(name) ? name : 'running',
  providerID: `test://${name}`,
  addresses: [{ type: 'InternalIP', address: '10.0.0.9' }],
  zone: 'zone-a',
});

await runCloudControllerManager({
  name: 'whole',
  createCloud({ cloudConfig }) {
    console.log(`config: ${cloudConfig}, token: ${process.env.CLOUD_TOKEN}`);
    const loadBalancers = new FakeCloudProvider({ serviceFeatures: [] });
    if (process.env.POD_TARGETS) loadBalancers.wantsEndpointSlices = () => true;
    return {
      loadBalancers,
      inventory: { list: async () => [] },
      instances: {
        describe: async ({ nodes }) => new Map(nodes.map((node) => [node.name, machineOf(node)])),
      },
      routes: {
        list: async () => [...routes.values()],
        async ensure({ cidr, node }) {
          if (node.name === 'unroutable') throw new Error('the table is full');
          routes.set(cidr, { cidr, nodeName: node.name });
        },
        ensureDeleted: async ({ route }) => void routes.delete(route.cidr),
      },
    };
  },
});
