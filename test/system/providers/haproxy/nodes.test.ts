import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { describe, expect, it } from 'vitest';
import { buildNode } from '../../../../src/testing/index.js';
import { lacksHaproxy } from '../../../support/haproxy/prerequisite.js';
import { listening, node, NODES, open, startStage } from '../../../support/haproxy/stage.js';
import { serversOf } from '../../../support/haproxy/state-directory.js';
import { waitFor } from '../../../support/processes.js';

const PATIENTLY = { timeout: 20_000 };

describe.skipIf(lacksHaproxy)('HAProxy and its nodes', () => {
  it('drains a node that is removed, even when another takes its place', async () => {
    const { apply, service, harness, address, port, answeringNodes, reloads } = await startStage();
    await apply(service());
    const before = await reloads();
    const connections = [await open(address(), port), await open(address(), port)];
    const nodesOf = async () =>
      (await Promise.all(connections.map(async ({ ask }) => (await ask())[0]))).sort().join();
    expect(await nodesOf()).toBe('a,b');
    harness.delete(node('b'));
    await harness.settle();
    expect(await answeringNodes()).toBe('a');
    await apply(node('c'));
    await expect.poll(() => answeringNodes(), PATIENTLY).toBe('a,c');
    expect([await nodesOf(), await reloads()]).toEqual(['a,b', before]);
  });

  it('runs after changes of nodes what it would run if started from the file', async () => {
    const { apply, service, harness, directory, unhealthy, localHealthPort, answeringNodes, reloads, ask } =
      await startStage();
    await apply(
      service(),
      service('local', { externalTrafficPolicy: 'Local', healthCheckNodePort: localHealthPort }),
      service('sticky', { sessionAffinity: 'ClientIP' }, { 'proxy-protocol': 'v1' }),
    );
    const before = await reloads();
    unhealthy.add('d Local');
    const moved = buildNode({ name: 'b', address: NODES.c });
    for (const change of [
      () => harness.apply(node('d')),
      () => harness.delete(node('a')),
      () => harness.apply(moved),
      () => harness.apply(node('a')),
      () => harness.apply(buildNode({ name: 'e', address: '127.0.0.25' })),
      () => harness.delete(buildNode({ name: 'e' })),
    ]) {
      change();
      await harness.settle();
    }
    const nodesOfBoth = async () => [await answeringNodes(), await answeringNodes('local')];
    await expect.poll(nodesOfBoth, PATIENTLY).toEqual(['a,c,d', 'a,c']);
    expect(await reloads()).toBe(before);

    const picture = async () => ({
      file: readFileSync(directory.file('haproxy.cfg'), 'utf8'),
      servers: await serversOf(directory),
      sticky: await Promise.all(
        Array.from({ length: 20 }, async (_, index) =>
          (await ask('sticky', `127.0.0.${100 + index}`)).slice(0, 8),
        ),
      ),
    });
    const edited = await picture();
    await harness.stop();
    const [worker] = directory.workers();
    process.kill(directory.pid(), 'SIGUSR2');
    await waitFor(() => !directory.workers().includes(worker!));
    await expect.poll(picture, PATIENTLY).toEqual(edited);
  });

  it('gives a new node no traffic before it has passed a check', async () => {
    const { apply, service, unhealthy, answeringNodes } = await startStage(() => ({
      healthCheckInterval: '1m',
    }));
    await apply(service());
    unhealthy.add('c Cluster');
    await apply(node('c'));
    expect(await answeringNodes()).toBe('a,b');
  });

  it('adds an IPv6 node while it runs', async () => {
    const { apply, service, directory, reloads } = await startStage(() => ({ addressPools: ['::1'] }));
    await apply(service('web', { ipFamilies: ['IPv6'] }));
    const before = await reloads();
    await apply(buildNode({ name: 'six', address: '0:0:0:0:0:0:0:1' }));
    expect((await serversOf(directory)).flatMap(({ address }) => address ?? [])).toEqual([
      '::1',
      '::1',
      '::1',
    ]);
    expect(await reloads()).toBe(before);
  });

  it('reloads once when the spare servers run out', async () => {
    const { apply, service, directory, reloads, answeringNodes } = await startStage();
    await apply(service());
    const before = await reloads();
    for (let index = 0; index < 20; index++)
      await apply(buildNode({ name: `n${index}`, address: `127.0.1.${index + 1}` }));
    const checked = (await serversOf(directory)).filter(
      ({ backend, isEnabled }) => isEnabled && /^health/.test(backend),
    );
    expect([checked.length, await reloads()]).toEqual([22, before + 1]);
    await expect.poll(() => answeringNodes(), PATIENTLY).toBe('a,b');
  });

  it('keeps the nodes of an invalid Service up to date, and creates nothing for one', async () => {
    const { apply, service, harness, answeringNodes, restart, directory } = await startStage();
    await apply(service());
    await apply(service('web', {}, { algorithm: 'best' }), service('never', {}, { algorithm: 'best' }));
    await apply(node('c'));
    await expect.poll(() => answeringNodes(), PATIENTLY).toBe('a,b,c');
    await restart(() => harness.delete(node('a')));
    await expect.poll(() => answeringNodes(), PATIENTLY).toBe('b,c');
    expect(harness.condition('web')!.reason).toBe('Invalid');
    expect(readFileSync(directory.file('haproxy.cfg'), 'utf8')).not.toContain('never');
  });

  it('refuses a Service without node ports, and names the field', async () => {
    const { apply, service, port, harness } = await startStage();
    await apply(service('web', { allocateLoadBalancerNodePorts: false, ports: [{ port }] }));
    expect(harness.condition('web')).toMatchObject({
      reason: 'Invalid',
      message: expect.stringContaining('set spec.allocateLoadBalancerNodePorts to true'),
    });
  });

  it('fails open when every node fails its check, with or without a manager, and says so', async () => {
    const { apply, service, harness, unhealthy, answeringNodes, degraded, until, restart, directory } =
      await startStage();
    await apply(service());
    await harness.stop();
    unhealthy.add('a Cluster').add('b Cluster');
    await waitFor(async () =>
      (await serversOf(directory)).every(({ backend, state }) => !/^health/.test(backend) || state !== '2'),
    );
    expect(await answeringNodes()).toBe('a,b');

    await restart();
    await until(degraded);
    expect(degraded()).toMatchObject({
      reason: 'NoHealthyNodes',
      message: expect.stringContaining('fails open'),
    });
    expect(harness.events('web')).toContainEqual(
      expect.objectContaining({ type: 'Warning', reason: 'NoHealthyNodes' }),
    );
    expect(await harness.metric('kube_ccm_services_degraded', { reason: 'NoHealthyNodes' })).toBe(1);

    unhealthy.add('c Cluster');
    await apply(node('c'));
    expect([await answeringNodes(), degraded()?.reason]).toEqual(['a,b,c', 'NoHealthyNodes']);
    unhealthy.delete('b Cluster');
    await until(() => !degraded());
    expect(await answeringNodes()).toBe('b');
  });

  it('says so when healthy nodes refuse every connection', async () => {
    const { apply, service, nodePortServers, nodePort, ask, degraded, until } = await startStage();
    await apply(service());
    for (const server of nodePortServers) server.close();
    await until(async () => (await expect(ask()).rejects.toThrow(), degraded()));
    expect(degraded()).toMatchObject({
      reason: 'NodePortsUnreachable',
      message: expect.stringContaining(`${nodePort}`),
    });
    await listening(nodePortServers[0]!, nodePort, NODES.a);
    await until(async () => (await ask(), !degraded()));
  });

  it('fails no request, makes no reload and keeps its size through 100 node changes with 100 Services', async () => {
    const { apply, service, harness, directory, address, port, reloads } = await startStage();
    const names = Array.from({ length: 100 }, (_, index) => `s${index}`);
    await apply(...names.map((name) => service(name)));
    await waitFor(() => directory.workers().length === 1);
    const addresses = names.map(address);
    const totals = { answered: 0, failed: 0 };
    let isLoading = true;
    const request = (host: string) =>
      new Promise<boolean>((resolve) => {
        const socket = connect({ host, port });
        socket.on('error', () => {}).on('close', () => resolve(false));
        socket.on('data', () => (resolve(true), socket.destroy())).write('?');
      });
    const clients = [0, 25, 50, 75].map(async (turn) => {
      while (isLoading) totals[(await request(addresses[turn++ % 100]!)) ? 'answered' : 'failed']++;
    });
    await waitFor(() => totals.answered > 1000);
    const before = {
      reloads: await reloads(),
      workers: directory.workers(),
      megabytes: directory.megabytes(),
    };

    const present: (keyof typeof NODES)[] = ['a', 'b'];
    const absent: (keyof typeof NODES)[] = ['c', 'd'];
    const idle = [];
    for (let change = 0; change < 100; change++) {
      idle.push(await open(addresses[change]!, port));
      const [from, to] = change % 2 === 0 ? [absent, present] : [present, absent];
      to.push(from.shift()!);
      harness[to === present ? 'apply' : 'delete'](node(to.at(-1)!));
      await harness.settle();
      await waitFor(async () => {
        const servers = (await serversOf(directory)).filter(({ backend }) => /^unchecked/.test(backend));
        return servers.filter(({ isEnabled }) => isEnabled).length === 100 * present.length;
      });
    }
    isLoading = false;
    await Promise.all(clients);

    const megabytes = directory.megabytes();
    console.log(
      `${JSON.stringify(totals)}; HAProxy went from ${before.megabytes.toFixed(1)} to ${megabytes.toFixed(1)} MB`,
    );
    expect([totals.failed, await reloads(), directory.workers()]).toEqual([
      0,
      before.reloads,
      before.workers,
    ]);
    expect(megabytes).toBeLessThan(before.megabytes * 1.25);
    for (const { ask } of idle) expect(await ask()).toMatch(/^[a-d] /);
  }, 300_000);
});
