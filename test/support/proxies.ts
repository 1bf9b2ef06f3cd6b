import { once } from 'node:events';
import { createServer as createHttpServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { request } from 'node:https';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import type { ControlPlane } from './control-plane.js';

/** Carries TCP to the API server, and can do to it what networks do. */
export async function startTcpProxy(plane: ControlPlane) {
  const pairs = new Set<[Socket, Socket]>();
  const server = createServer({ noDelay: true }, (near) => {
    proxy.connections++;
    const far = connect({ host: '127.0.0.1', port: plane.port, noDelay: true });
    pairs.add([near, far]);
    for (const socket of [near, far]) socket.on('error', () => {});
    if (!proxy.isCutOff) near.pipe(far).pipe(near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    connections: 0,
    /** New connections are silent too. */
    isCutOff: false,
    /** The open connections stay open, and carry nothing. */
    silence: () => pairs.forEach((pair) => pair.forEach((socket) => socket.unpipe().pause())),
    reset() {
      for (const socket of [...pairs].flat()) if (!socket.destroyed) socket.resetAndDestroy();
    },
  };
  onTestFinished(() => void (server.close(), proxy.reset()));
  return proxy;
}

/** Speaks plain HTTP in front of the API server. `intercept` answers true when it has dealt with a request. */
export async function startHttpProxy(plane: ControlPlane) {
  const server = createHttpServer((incoming, response) => {
    proxy.requests.push({ method: incoming.method!, url: incoming.url!, at: performance.now() });
    if (proxy.intercept(incoming, response)) return;
    const headers = { ...incoming.headers, host: '127.0.0.1', authorization: `Bearer ${plane.adminToken}` };
    const outgoing = request(
      plane.url + incoming.url,
      { method: incoming.method, headers, ca: plane.authority.cert },
      (answer) => {
        response.writeHead(answer.statusCode!, answer.headers).flushHeaders();
        answer.on('error', () => response.destroy()).pipe(response);
      },
    );
    incoming.pipe(outgoing.on('error', () => response.destroy()));
    response.on('close', () => response.writableFinished || outgoing.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [] as { method: string; url: string; at: number }[],
    intercept: (() => false) as (request: IncomingMessage, response: ServerResponse) => unknown,
    dropConnections: () => server.closeAllConnections(),
  };
  onTestFinished(() => server.close().closeAllConnections());
  return proxy;
}
