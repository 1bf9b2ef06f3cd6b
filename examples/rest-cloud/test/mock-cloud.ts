import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Resources } from '../src/cloud-client.js';

type Item = { id: string } & Record<string, unknown>;

/** The cloud on loopback. A load balancer gets its address when it is first searched for by its Service. */
export async function startMockCloud() {
  const balancers = new Map<string, Resources['balancers']>();
  const machines = new Map<string, Resources['machines']>();
  const routes = new Map<string, Resources['routes']>();
  const firewalls = new Map<string, Resources['firewalls']>();
  const collections = { balancers, machines, routes, firewalls } as Record<string, unknown>;
  let created = 0;

  function answer(method: string, { pathname, searchParams }: URL, fields: object): object | undefined {
    const [, kind, id] = pathname.split('/');
    const items = collections[kind] as Map<string, Item> | undefined;
    if (!items) return kind === 'account' ? { name: 'mock' } : undefined;
    if (method === 'GET') {
      const found = [...items.values()].filter((item) =>
        [...searchParams].every(([key, value]) => item[key] === value),
      );
      if (searchParams.has('serviceUID')) for (const item of found) item.ip ??= `192.0.2.${item.id}`;
      return found;
    }
    if (method === 'POST')
      return items.set(String(++created), { ...fields, id: String(created) }).get(String(created));
    const item = items.get(id);
    if (method === 'DELETE') items.delete(id);
    return item && Object.assign(item, fields);
  }

  const server = createServer(async (request, response) => {
    const { method = '', url = '', headers } = request;
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    if (headers.authorization !== `Bearer ${mock.token}`)
      return void response.writeHead(401).end('wrong token');
    if (mock.throttled-- > 0) return void response.writeHead(429, { 'retry-after': '30' }).end();
    const result = answer(method, new URL(url, mock.url), JSON.parse(body || '{}'));
    response.writeHead(result ? 200 : 404).end(JSON.stringify(result));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const mock = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    token: 'mock-token',
    balancers,
    machines,
    routes,
    firewalls,
    /** How many of the next requests get 429. */
    throttled: 0,
    addMachine(name: string): Resources['machines'] {
      const id = String(++created);
      const machine = { id, name, isRunning: true, ip: `10.0.0.${id}`, size: 'small', zone: 'north-1' };
      machines.set(id, machine);
      return machine;
    },
    close: () => server.close().closeAllConnections(),
  };
  return mock;
}
