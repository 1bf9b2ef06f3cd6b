import { randomUUID } from 'node:crypto';
import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { describe, expect, it, onTestFinished } from 'vitest';
import { lacksControlPlane } from '../../support/binaries.js';
import { COMMAND, fromRoot, httpsGet, startManager } from '../../support/managers.js';
import { freePort, run, startProcess, waitFor } from '../../support/processes.js';
import { startTcpProxy } from '../../support/proxies.js';
import { useCluster } from '../../support/use-cluster.js';
import { LEASES } from '../../upstream/objects.js';

describe.skipIf(await lacksControlPlane())('a manager under pressure', () => {
  const { plane, cluster, holder, serve } = useCluster();
  const OFTEN = '--leader-elect-retry-period=200ms';

  async function renewsItsLease() {
    const renewTime = async () => (await cluster.find(`${LEASES}/cloud-controller-manager`)).spec.renewTime;
    const before = await renewTime();
    await waitFor(async () => (await renewTime()) !== before, { what: 'a renewal' });
  }

  /** Gives all that came back. Node.js itself drops a connection on which too many answers wait. */
  function pipeline(port: number, requests: number): Promise<string> {
    const socket = connect({ host: '127.0.0.1', port, rejectUnauthorized: false });
    const request = (last: boolean) =>
      `GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${randomUUID()}\r\n${last ? 'Connection: close\r\n' : ''}\r\n`;
    socket.write(Array.from({ length: requests }, (_, n) => request(n === requests - 1)).join(''));
    let answers = '';
    socket.on('data', (chunk) => (answers += chunk)).on('error', () => {});
    return new Promise((resolve) => socket.on('close', () => resolve(answers)));
  }

  it('reviews few of 1,500 pipelined scrapes with distinct tokens, and keeps its Lease', async () => {
    const [proxy, port] = [await startTcpProxy(plane), await freePort()];
    const flags = [
      `--kubeconfig=${plane.kubeconfig}`,
      `--master=${proxy.url}`,
      `--secure-port=${port}`,
      OFTEN,
    ];
    const manager = startManager(COMMAND, ['--cloud-provider=fake', ...flags]);
    const leader = await waitFor(holder);
    const scrape = async () => (await httpsGet(port, '/metrics', { token: plane.adminToken })).status;
    expect(await scrape()).toBe(200);

    await pipeline(port, 1500);
    const flood = Promise.all(Array.from({ length: 30 }, () => pipeline(port, 50)));
    const [answers, scraped] = await Promise.all([flood, scrape()]);
    const count = (status: number) => answers.join().split(`HTTP/1.1 ${status} `).length - 1;
    expect(proxy.connections).toBeLessThan(25);
    expect([count(401) + count(429), scraped]).toEqual([1500, 200]);
    expect(count(401)).toBeLessThan(300);
    await renewsItsLease();
    expect(await holder()).toBe(leader);
    expect(manager.stderr()).not.toMatch(/WARN|ERROR/);
  });

  /** Both of its outputs go to a pipe that is open, and that nobody reads. */
  async function startUnheard() {
    const pipe = join(plane.directory, `pipe-${await freePort()}`);
    await run('mkfifo', [pipe]);
    const descriptor = openSync(pipe, 'r+');
    const program = [process.execPath, fromRoot('test/system/cli/chatty-manager.js')];
    const flags = [`--kubeconfig=${plane.kubeconfig}`, '--secure-port=0', OFTEN];
    const manager = startProcess('sh', ['-c', 'exec "$@" >"$0" 2>&1', pipe, ...program, ...flags]);
    onTestFinished(async () => (await manager.stop('SIGKILL'), closeSync(descriptor)));
    await waitFor(holder);
    await renewsItsLease();
    return manager;
  }

  it('works while its log is a full pipe, and ends on SIGTERM', async () => {
    const manager = await startUnheard();
    expect(await serve('web')).toHaveLength(1);
    expect(await manager.stop('SIGTERM', 10_000)).toEqual({ code: 0, signal: null });
    expect(await holder()).toBeFalsy();
  });

  it('ends when it loses its Lease while its log is a full pipe', async () => {
    const manager = await startUnheard();
    await plane.kubectl([
      'patch',
      '--namespace=kube-system',
      'lease/cloud-controller-manager',
      '--patch={"spec":{"holderIdentity":"rival"}}',
    ]);
    await waitFor(() => !manager.isRunning(), { timeoutMs: 15_000 });
    expect(await manager.exited).toMatchObject({ code: 1 });
  });
});
