import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Balancer, BalancerSpec } from '../src/cloud-client.js';

/** The cloud on loopback. A balancer gets its address the second time that it is read. */
export async function startMockCloud() {
  const balancers = new Map<string, Balancer>();
  const reads = new Map<string, number>();
  let created = 0;

  function read(balancer: Balancer): Balancer {
    reads.set(balancer.id, (reads.get(balancer.id) ?? 0) + 1);
    if (reads.get(balancer.id) === 2) balancer.ip = `192.0.2.${balancer.id.slice(3)}`;
    return balancer;
  }

  function answer(method: string, url: URL, spec: BalancerSpec): object | undefined {
    const label = url.searchParams.get('label');
    if (label) return [...balancers.values()].filter((balancer) => balancer.spec.label === label).map(read);
    if (method === 'POST') {
      const id = `lb-${++created}`;
      return balancers.set(id, { id, spec }).get(id);
    }
    const balancer = balancers.get(url.pathname.split('/')[2]);
    if (balancer && method === 'PUT') balancer.spec = spec;
    if (balancer && method === 'DELETE') balancers.delete(balancer.id);
    return balancer && read(balancer);
  }

  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    if (mock.throttled-- > 0) return void response.writeHead(429, { 'retry-after': '30' }).end();
    const result = answer(
      request.method ?? '',
      new URL(request.url ?? '', 'http://cloud'),
      body && JSON.parse(body),
    );
    response.writeHead(result ? 200 : 404).end(JSON.stringify(result));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const mock = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    balancers,
    /** How many of the next requests get 429. */
    throttled: 0,
    close: () => server.close().closeAllConnections(),
  };
  return mock;
}
