import { describe, expect, it } from 'vitest';
import { NODES } from '../../../src/kube/api.js';
import { HttpApi } from '../../../src/kube/client/http-api.js';
import { loadKubeConfig } from '../../../src/kube/client/kube-config.js';
import { NodeCache } from '../../../src/controllers/service/nodes/node-cache.js';
import { readNodeList } from '../../../src/kube/node-protobuf.js';
import { silentLog } from '../../../src/testing/silent-log.js';
import { bigNode } from '../../../tools/bench/big-node.js';
import { realBackend } from '../../support/scenarios/real-backend.js';
import { Rig } from '../../support/scenarios/rig.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { waitFor } from '../../support/processes.js';
import { startHttpProxy, startTcpProxy } from '../../support/proxies.js';
import { useControlPlane } from '../../support/use-control-plane.js';

describe.skipIf(await lacksControlPlane())('the connection to a real API server', () => {
  const plane = useControlPlane();
  const through = (server: string) => plane.writeKubeconfig({ token: plane.adminToken }, { server });
  const rigThrough = async (server: string) => new Rig(await realBackend(plane, through(server)));

  async function servesAnother(rig: Rig, timeoutMs = 15_000) {
    await rig.addService('another');
    expect(await waitFor(() => rig.ingress('another'), { timeoutMs })).toHaveLength(1);
  }

  it('keeps its connections', async () => {
    const proxy = await startTcpProxy(plane);
    const rig = await rigThrough(proxy.url);
    await rig.serveWeb();
    for (let port = 81; port < 101; port++) {
      await rig.editWeb(({ spec }) => (spec.ports[0].port = port));
      await rig.settle();
    }
    expect(rig.writes.length).toBeGreaterThan(20);
    expect(proxy.connections).toBeLessThan(8);
  });

  it('serves a new Service within 20 seconds of going silent', async () => {
    const proxy = await startTcpProxy(plane);
    const rig = await rigThrough(proxy.url);
    await rig.serveWeb();
    proxy.silence();
    await servesAnother(rig, 20_000);
  });

  it('recovers from resets', async () => {
    const proxy = await startTcpProxy(plane);
    const rig = await rigThrough(proxy.url);
    await rig.serveWeb();
    proxy.reset();
    await servesAnother(rig);
    expect(await rig.metric('kube_ccm_watch_restarts_total')).toBeGreaterThan(0);
  });

  it('recovers from a restart of the server, and ensures nothing twice', async () => {
    const rig = await rigThrough(plane.url);
    await rig.serveWeb();
    await plane.stopApiServer();
    await plane.startApiServer();
    await servesAnother(rig);
    expect(rig.cloud.calls.map(({ name }) => name)).toEqual(['another']);
  });

  it.each([
    ['a 410', 410, { message: 'too old' }],
    ['a 410 in the stream', 200, { type: 'ERROR', object: { code: 410, message: 'too old' } }],
    ['a 500 in the stream', 200, { type: 'ERROR', object: { code: 500, message: 'broken' } }],
    ["a gateway's 502", 502, '<html>'],
  ])('tells a replaced Service from an edited one after %s', async (_, status, body) => {
    const proxy = await startHttpProxy(plane);
    const rig = await rigThrough(proxy.url);
    await rig.serveWeb();
    const [old] = rig.cloud.balancers.keys();
    proxy.intercept = ({ url }, response) =>
      url!.includes('watch=true')
        ? response.writeHead(status).end(`${JSON.stringify(body)}\n`)
        : // After a broken watch, a list of one object checks the version before the next.
          !url!.endsWith('limit=1') && response.writeHead(503).end();
    proxy.dropConnections();
    await rig.until(() => proxy.requests.filter(({ url }) => url.includes('/services?watch')).length > 1);
    await rig.deleteWeb();
    await rig.stripFinalizers();
    const { metadata } = await rig.addService();
    proxy.intercept = () => false;
    await rig.until(() => rig.ingress());
    // Only after a 502 does the watch go on and show the deletion. A list cannot tell it from a restore.
    expect([...rig.cloud.balancers.keys()]).toEqual(status === 502 ? [metadata.uid] : [old, metadata.uid]);
    if (status !== 502)
      await rig.until(() =>
        rig.log.lines.some((line) => line.level === 40 && JSON.stringify(line).includes(old!)),
      );
  });

  it.each(['GET', 'PATCH'])('waits for as long as a 429 to a %s asks', async (verb) => {
    const proxy = await startHttpProxy(plane);
    const rig = await rigThrough(proxy.url);
    const isWatched = ({ method, url }: any) => method === verb && url.includes('/services');
    let refusals = 1;
    proxy.intercept = (request, response) =>
      isWatched(request) &&
      refusals-- > 0 &&
      response.writeHead(429, { 'retry-after': '2' }).end('slow down');
    await rig.serveWeb();
    const [first, second] = proxy.requests.filter(isWatched);
    expect(second!.at - first!.at).toBeGreaterThan(1990);
    expect(await rig.reasons()).not.toContain('SyncLoadBalancerFailed');
  });

  it("does not take a gateway's 404 to mean that its finalizer is off", async () => {
    const proxy = await startHttpProxy(plane);
    const rig = await rigThrough(proxy.url);
    await rig.serveWeb();
    let refusals = 1;
    proxy.intercept = ({ url }, response) =>
      url!.endsWith('/status') && refusals-- > 0 && response.writeHead(404).end('no route');
    await rig.deleteWeb();
    await rig.until(async () => !(await rig.service()));
    expect(rig.operations()).toEqual(['delete', 'delete']);
  });

  it('lists in pages', async () => {
    const proxy = await startHttpProxy(plane);
    const rig = await rigThrough(proxy.url);
    await rig.addNodes(...Array.from({ length: 260 }, (_, index) => `n${index}`));
    await rig.start();
    await rig.addService();
    await rig.until(() => rig.ingress());
    await plane.request('DELETE', '/api/v1/nodes');
    expect(rig.cloud.calls[0]!.nodes).toHaveLength(260);
    expect(proxy.requests.filter(({ url }) => url.includes('continue='))).toHaveLength(1);
  });

  it('reads the same of a Node from protobuf as from JSON', async () => {
    const { cluster } = await rigThrough(plane.url);
    const big: any = bigNode('big', 1);
    const taints = [
      { key: 'a', effect: 'NoSchedule' },
      { key: 'b', value: 'c', effect: 'NoExecute' },
    ];
    const metadata = {
      ...big.metadata,
      finalizers: ['example.com/hold'],
      annotations: { note: 'grüße', empty: '' },
    };
    await cluster.create(NODES, { ...big, metadata, spec: { ...big.spec, unschedulable: true, taints } });
    await cluster.delete(NODES, 'big');
    await cluster.create(NODES, { metadata: { name: 'bare' } });
    async function seenWith(readProtobuf?: typeof readNodeList) {
      const seen: object[] = [];
      const cache = new NodeCache({
        predicates: [(node) => seen.push(node) > 0],
        log: silentLog,
        onChange: () => {},
      });
      const { items }: any = await cluster.api.request({ verb: 'list', resource: NODES, readProtobuf });
      for (const item of items) cache.put(item.metadata.name, item);
      return { seen, hasImages: 'images' in items[1].status };
    }
    const json = await seenWith();
    expect(json).toMatchObject({
      hasImages: true,
      seen: [{ name: 'bare' }, { deleting: true, ready: true, unschedulable: true }],
    });
    expect(await seenWith(readNodeList)).toEqual({ ...json, hasImages: false });
  });

  it('ends a request that gets no answer', async () => {
    const proxy = await startHttpProxy(plane);
    proxy.intercept = () => true;
    const api = new HttpApi({ kubeConfig: await loadKubeConfig({ path: through(proxy.url) }) });
    await expect(api.request({ verb: 'list', resource: NODES, timeoutMs: 50 })).rejects.toThrow(
      /^cannot list nodes at .* no answer in 0.05s$/,
    );
  });

  it('holds requests to the rate limit, but not a Lease renewal', async () => {
    const api = new HttpApi({
      kubeConfig: await loadKubeConfig({ path: plane.kubeconfig }),
      qps: 0.01,
      burst: 1,
    });
    const stop = new AbortController();
    const list = (urgent = false) =>
      api.request({ verb: 'list', resource: NODES, urgent, signal: stop.signal });
    await list();
    const limited = list();
    await list(true);
    await list(true);
    stop.abort(new Error('it was still waiting'));
    await expect(limited).rejects.toThrow('it was still waiting');
    api.close();
  });
});
