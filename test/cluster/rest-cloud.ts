import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import { startMockCloud } from '../../examples/rest-cloud/test/mock-cloud.js';
import { ip, NODES, ROUTER } from './network.js';

export type MockCloud = Awaited<ReturnType<typeof startMockCloud>>;

interface Address {
  readonly host: string;
  readonly port: number;
}

async function forward(from: Address, to: () => Address): Promise<number> {
  const server = createServer((client) => pipeline(client, connect(to()), client, () => {}));
  await once(server.listen(from).unref(), 'listening');
  return (server.address() as AddressInfo).port;
}

/** Gives the URL under which pods reach a server on the router's loopback. */
export async function exposeToPods(url: string): Promise<string> {
  const target = { host: '127.0.0.1', port: Number(new URL(url).port) };
  return `http://${ROUTER}:${await forward({ host: ROUTER, port: 0 }, () => target)}`;
}

/** Makes the cloud's routes and load balancers real, on the router. It only ever adds them. */
async function carryPackets({ routes, machines, balancers }: MockCloud): Promise<never> {
  const made = new Set<string>();
  const isNew = (key: string): boolean => !made.has(key) && Boolean(made.add(key));
  for (; ; await delay(200, undefined, { ref: false })) {
    for (const { id, cidr, machineID } of routes.values()) {
      // A test may add a machine that is not on the network.
      const node = NODES.find(({ name }) => name === machines.get(machineID)?.name);
      if (node && isNew(id)) await ip(`route replace ${cidr} via ${node.address}`);
    }
    for (const balancer of balancers.values()) {
      if (!balancer.ip || !isNew(balancer.id)) continue;
      let turn = 0;
      const nextTarget = (): string => balancer.targets[turn++ % balancer.targets.length]!.address;
      for (const { port, targetPort } of balancer.ports)
        await forward({ host: balancer.ip, port }, () => ({ host: nextTarget(), port: targetPort }));
    }
  }
}

/** The example's mock cloud, with the Nodes' machines in it. */
export async function startRestCloud(): Promise<MockCloud> {
  const cloud = await startMockCloud();
  for (const { name, address } of NODES) cloud.addMachine(name).ip = address;
  void carryPackets(cloud);
  return cloud;
}
