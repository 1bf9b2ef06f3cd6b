import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, it } from 'vitest';
import { addressOf, TcpProxyProvider } from '../../../examples/tcp-proxy/provider.js';
import type { Service } from '../../../src/index.js';
import { conformanceCases } from '../../../src/testing/index.js';
import { lacks } from '../../support/prerequisite.js';

async function accepts(host: string, port: number) {
  const socket = connect(port, host);
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

const exists = async (service: Service) =>
  (await accepts(addressOf(service), 18_080)) || accepts(addressOf(service), 18_443);

describe.skipIf(lacks(process.platform === 'linux', 'all of 127.0.0.0/8', 'run on Linux'))(
  'the tcp-proxy example',
  () => {
    let provider: TcpProxyProvider;
    function inspect({ metadata }: Service) {
      const balancer = provider.balancers.get(metadata.uid);
      return (
        balancer && {
          ports: [...balancer.servers.keys()],
          targetPorts: [...balancer.nodePorts.values()],
          nodes: balancer.nodes,
        }
      );
    }
    const createProvider = () => (provider = new TcpProxyProvider());
    for (const { name, run } of conformanceCases({ createProvider, exists, inspect })) it(name, run);
  },
);
