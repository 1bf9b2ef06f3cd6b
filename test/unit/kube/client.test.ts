import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { SERVICES } from '../../../src/kube/api.js';
import { HttpApi } from '../../../src/kube/client/http-api.js';
import { proxyFromEnvironment } from '../../../src/kube/client/proxy-choice.js';
import { refusal } from '../../../src/kube/client/refusal.js';
import { listen } from '../../support/forward-proxies.js';

describe("the environment's proxy", () => {
  it.each([
    ['api.example.com', 'example.com', false],
    ['example.com', 'other, EXAMPLE.com ', false],
    ['badexample.com', 'example.com', true],
    ['api.example.com', '.example.com', false],
    ['api.example.com', '*.example.com', false],
    ['example.com', '.example.com', true],
    ['example.com', 'example.com:443', false],
    ['example.com:6443', 'example.com:443', true],
    ['example.com', '*', false],
    ['example.com.', ',,', true],
    ['10.96.0.1', '10.96.0.0/12', false],
    ['10.112.0.1', '10.96.0.0/12', true],
    ['10.96.0.1', '10.96.0.0/99,.0.1,fd00::/8', true],
    ['[fd00::1]', 'fd00::/108', false],
    ['[fd00::1]', 'fd00:0::1', false],
    ['[fd00::1]:6443', '[fd00::1]:6443', false],
    ['[fd00::1]:6443', '[fd00::1]:443', true],
    ['localhost', '', false],
    ['127.1.2.3', '', false],
    ['[::1]', '', false],
  ])('for %s with NO_PROXY=%s applies: %s', (host, list, applies) => {
    const proxy = proxyFromEnvironment(new URL(`https://${host}`), { HTTPS_PROXY: 'p:3128', no_proxy: list });
    expect(proxy?.href).toBe(applies ? 'http://p:3128/' : undefined);
  });

  it('is that of the scheme, and upper case comes first', () => {
    const env = { HTTPS_PROXY: 'a', https_proxy: 'b', HTTP_PROXY: '', http_proxy: 'c' };
    const hosts = ['https://x', 'http://x'].map((url) => proxyFromEnvironment(new URL(url), env)?.host);
    expect(hosts).toEqual(['a', 'c']);
  });
});

it('closes its connection to a proxy that never answers', async () => {
  const proxy = createServer();
  const proxyUrl = `http://${await listen(proxy)}`;
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void (vi.useRealTimers(), proxy.close()));
  const read = async () => ({ headers: [], tls: {} });
  const api = new HttpApi({ kubeConfig: { server: new URL('https://127.0.0.1:1'), proxyUrl, read } });
  const outcome = api.request({ verb: 'list', resource: SERVICES }).catch(String);
  const [, socket] = await once(proxy, 'connect');
  vi.advanceTimersByTime(30_000);
  await once(socket.resume(), 'end');
  socket.destroy();
  expect(await outcome).toMatch(/through the proxy 127.0.0.1:\d+: no connection in 10s$/);
});

it('gives a slow answer its whole time once the connection is made', async () => {
  const server = createServer();
  const url = new URL(`http://${await listen(server)}`);
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const api = new HttpApi({ kubeConfig: { server: url, read: async () => ({ headers: [], tls: {} }) } });
  onTestFinished(() => void (vi.useRealTimers(), api.close(), server.close()));
  const answer = api.request({ verb: 'list', resource: SERVICES, timeoutMs: 60_000 });
  const [, response] = await once(server, 'request');
  vi.advanceTimersByTime(59_000);
  response.end('{}');
  expect(await answer).toEqual({});
});

describe('a 403', () => {
  const explained = (message: string) =>
    refusal({ verb: 'patch', resource: SERVICES }, 403, { message }).message;
  const lack = 'User "ccm" cannot patch resource "services" in API group "" in the namespace "a"';

  it('from the authorizer is a missing right', () => {
    expect(explained(`services "web" is forbidden: ${lack}`)).toMatch(
      /^missing the right to patch services;/,
    );
  });

  it.each([
    'admission webhook "a.example.com" denied the request: you cannot do that',
    `admission webhook "a.example.com" denied the request: services "web" is forbidden: ${lack}`,
    'services "web" is forbidden: exceeded quota: "system:anonymous" cannot have more',
  ])('from anything else keeps its words: %s', (message) => {
    expect(explained(message)).toBe(`cannot patch services: the API server answered 403: ${message}`);
  });
});
