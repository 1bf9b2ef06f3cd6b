import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer, type Server } from 'node:net';
import { Registry } from 'prom-client';
import { onTestFinished } from 'vitest';
import { createHaproxyProvider } from '../../../src/providers/haproxy/index.js';
import { buildNode, buildService, startHarness } from '../../../src/testing/index.js';
import { freePort, waitFor } from '../processes.js';
import { stateDirectory } from './state-directory.js';

export const NODES = { a: '127.0.0.21', b: '127.0.0.22', c: '127.0.0.23', d: '127.0.0.24' };
export const node = (name: keyof typeof NODES) => buildNode({ name, address: NODES[name] });

export async function listening(server: Server, port: number, host: string) {
  await once(server.listen(port, host), 'listening');
  onTestFinished(() => void server.close());
}

/** A connection on which each `ask` gives the node's name and all that it received. */
export async function open(host: string, port: number, localAddress?: string) {
  const socket = connect({ host, port, localAddress }).setEncoding('latin1');
  const closed = new Promise<never>((_, reject) =>
    socket.on('error', reject).on('close', () => reject(new Error('closed'))),
  );
  closed.catch(() => {});
  onTestFinished(() => void socket.destroy());
  return {
    ask: () => (
      socket.write('?'),
      Promise.race([closed, once(socket, 'data').then(([text]) => text as string)])
    ),
    close: () => socket.destroy(),
  };
}

/** Resolves to ECONNREFUSED once nothing listens there. */
export const knock = async (host: string, port: number) =>
  (await open(host, port)).ask().catch(({ code }) => code);

/** Stand-ins for NODES, each with a node port and the two kinds of health port. */
export async function startNodes(
  given: { nodePort?: number; nodeHealthPort?: number; localHealthPort?: number } = {},
) {
  const {
    nodePort = await freePort(),
    nodeHealthPort = await freePort(),
    localHealthPort = await freePort(),
  } = given;
  /** Such as `a Cluster`. */
  const unhealthy = new Set<string>();
  const nodePortServers: Server[] = [];
  for (const [name, address] of Object.entries(NODES)) {
    const server = createServer((socket) => {
      let received = '';
      socket
        .on('error', () => {})
        .on(
          'data',
          (data) =>
            (received += data.toString('latin1')).endsWith('?') && socket.write(`${name} ${received}`),
        );
    });
    nodePortServers.push(server);
    await listening(server, nodePort, address);
    for (const [policy, healthPort] of [
      ['Cluster', nodeHealthPort],
      ['Local', localHealthPort],
    ] as const) {
      await listening(
        createHttpServer((_, response) =>
          response.writeHead(unhealthy.has(`${name} ${policy}`) ? 503 : 200).end(),
        ),
        healthPort,
        address,
      );
    }
  }
  return { nodePort, nodeHealthPort, localHealthPort, unhealthy, nodePortServers };
}

export const loopbackPrefix = () => `127.${randomInt(100, 200)}.${randomInt(255)}`;

/** The real controller and a real HAProxy, in front of the stand-in nodes a and b. */
export async function startStage(
  settings: (prefix: string) => object = () => ({}),
  directory = stateDirectory(),
) {
  const prefix = loopbackPrefix();
  const port = await freePort();
  const nodes = await startNodes();
  const { nodePort, nodeHealthPort } = nodes;
  let registry!: Registry;
  const provider = (more: object = {}) =>
    createHaproxyProvider({
      addressPools: [`${prefix}.0/24`],
      stateDirectory: directory.path,
      nodeHealthPort,
      healthCheckInterval: '100ms',
      ...settings(prefix),
      registry: (registry = new Registry()),
      ...more,
    });
  const harness = await startHarness({ provider: provider(), settleTimeoutMs: 60_000 });
  onTestFinished(() => harness.stop().finally(directory.remove));
  harness.apply(node('a'), node('b'));

  /** Lets the controller's time pass along with HAProxy's, until the condition holds. */
  const until = (condition: () => unknown) =>
    waitFor(async () => (await harness.settle(), (await condition()) || void (await harness.advance(1000))), {
      intervalMs: 100,
      timeoutMs: 60_000,
    });
  const address = (name = 'web') => harness.ingress(name)[0]?.ip as string;
  async function ask(name = 'web', from?: string) {
    const connection = await open(address(name), port, from);
    return connection.ask().finally(connection.close);
  }
  return {
    ...{ ...nodes, prefix, port, directory, harness, provider, until, address, ask },
    degraded: (name = 'web') =>
      harness.service(name)?.status?.conditions?.find(({ type }) => type === 'LoadBalancerDegraded'),
    service: (name = 'web', spec = {}, annotations: Record<string, string> = {}) =>
      buildService({
        name,
        spec,
        ports: [{ port, nodePort }],
        annotations: Object.fromEntries(
          Object.entries(annotations).map(([key, value]) => [
            key.includes('/') ? key : `haproxy.kube-ccm/${key}`,
            value,
          ]),
        ),
      }),
    async apply(...objects: any[]) {
      harness.apply(...objects);
      const services = objects.filter(({ kind }) => kind === 'Service');
      await until(() => services.every((service) => harness.condition(service)?.reason !== 'Provisioning'));
    },
    restart: (whileDown?: () => void) => harness.restart({ provider: provider(), whileDown }),
    answeringNodes: async (name = 'web', from?: string) =>
      [...new Set(await Promise.all([1, 2, 3, 4, 5, 6].map(async () => (await ask(name, from))[0])))]
        .sort()
        .join(),
    reloads: async () =>
      (await registry.getSingleMetric('haproxy_provider_loads_total')!.get()).values
        .filter(({ labels }) => labels.kind === 'reload')
        .reduce((sum, { value }) => sum + value, 0),
  };
}
