import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createHaproxyProvider } from '../../../../src/providers/haproxy/index.js';
import { buildRequest, conformanceCases } from '../../../../src/testing/index.js';
import { lacksHaproxy } from '../../../support/haproxy/prerequisite.js';
import { knock, listening, node, NODES, open, startStage } from '../../../support/haproxy/stage.js';
import { serversOf, stateDirectory } from '../../../support/haproxy/state-directory.js';
import { waitFor } from '../../../support/processes.js';

describe.skipIf(lacksHaproxy)('the HAProxy provider', () => {
  it('carries traffic with ipMode Proxy, and stops when the Service goes', async () => {
    const { apply, service, harness, prefix, port, answeringNodes } = await startStage();
    await apply(service());
    expect(harness.ingress('web')).toEqual([{ ip: `${prefix}.1`, ipMode: 'Proxy' }]);
    expect(await answeringNodes()).toBe('a,b');
    harness.delete(service());
    await harness.settle();
    expect(await knock(`${prefix}.1`, port)).toBe('ECONNREFUSED');
  });

  it('serves IPv6 from a range', async () => {
    const { apply, service, harness, port } = await startStage((prefix) => ({
      addressPools: [`${prefix}.5 - ${prefix}.6`, '::1'],
    }));
    await apply(service('web', { ipFamilies: ['IPv4', 'IPv6'], ipFamilyPolicy: 'RequireDualStack' }));
    expect(harness.ingress('web')).toMatchObject([{ ip: expect.stringMatching(/\.5$/) }, { ip: '::1' }]);
    expect(await (await open('::1', port)).ask()).toMatch(/^[ab] \?$/);
  });

  it('says why a Service cannot be served, and serves it when an address comes free', async () => {
    const { apply, service, harness, prefix, until, address } = await startStage((start) => ({
      addressPools: [`${start}.0/30`],
    }));
    await apply(service('asks', { loadBalancerIP: `${prefix}.1` }), service('second'));
    expect([address('asks'), address('second')]).toEqual([`${prefix}.1`, `${prefix}.2`]);
    const refused = {
      exhausted: service('third'),
      'already taken by Service default/asks': service('rival', {}, { addresses: `${prefix}.1` }),
      'not in any address pool': service('outside', { loadBalancerIP: '192.0.2.1' }),
      'uses UDP': service('udp', { ports: [{ port: 53, protocol: 'UDP' }] }),
      'uses SCTP': service('sctp', { ports: [{ port: 53, protocol: 'SCTP' }] }),
    };
    await apply(...Object.values(refused));
    for (const [cause, object] of Object.entries(refused))
      expect(harness.condition(object)).toMatchObject({
        status: 'False',
        message: expect.stringContaining(cause),
      });
    harness.delete(service('second'));
    await until(() => address('third'));
    expect(address('third')).toBe(`${prefix}.2`);
  });

  it.each([
    ['kept', () => {}],
    ['lost', (path: string) => rmSync(path)],
    ['damaged', (path: string) => writeFileSync(path, '{"version":1,')],
  ])('moves no address and drops no Service across a restart with the state file %s', async (_, spoil) => {
    const { apply, service, harness, directory, restart, address, ask, until, reloads, prefix } =
      await startStage();
    for (const name of ['z', 'y']) await apply(service(name));
    const pid = directory.pid();
    await restart(() => spoil(directory.file('state.json')));
    expect([await reloads(), directory.pid()]).toEqual([0, pid]);
    await restart(() => (spoil(directory.file('state.json')), harness.apply(service('a'))));
    await until(() => address('a'));
    expect(['z', 'y', 'a'].map(address)).toEqual([1, 2, 3].map((host) => `${prefix}.${host}`));
    for (const name of 'zya') expect(await ask(name)).toMatch(/^[ab] /);
  });

  it("refuses a state file of a later format or another cluster's", async () => {
    const { apply, service, directory, restart } = await startStage();
    await apply(service());
    const provider = createHaproxyProvider({
      addressPools: ['127.0.77.0/28'],
      stateDirectory: directory.path,
    });
    const context = { ...buildRequest({ clusterName: 'other' }), services: () => [], resync: () => {} };
    await expect(provider.initialize!(context)).rejects.toThrow('belongs to cluster "kubernetes"');
    const state = readFileSync(directory.file('state.json'), 'utf8');
    writeFileSync(directory.file('state.json'), state.replace('"version":1', '"version":2'));
    await expect(provider.initialize!(context)).rejects.toThrow('format version 2');
    await restart(() => writeFileSync(directory.file('state.json'), state));
  });

  it('enforces source ranges', async () => {
    const { apply, service, ask } = await startStage();
    await apply(service('web', { loadBalancerSourceRanges: [' 127.0.0.40/30', '::/0'] }));
    expect(await ask('web', '127.0.0.41')).toMatch(/^[ab] /);
    await expect(ask('web', '127.0.0.50')).rejects.toThrow();
  });

  it('keeps a client on one node with ClientIP affinity', async () => {
    const { apply, service, answeringNodes } = await startStage();
    await apply(service('web', { sessionAffinity: 'ClientIP' }));
    const chosen = await Promise.all(
      Array.from({ length: 20 }, (_, index) => answeringNodes('web', `127.0.0.${100 + index}`)),
    );
    expect(new Set(chosen)).toEqual(new Set(['a', 'b']));
  });

  it('checks health by the traffic policy', async () => {
    const { apply, service, answeringNodes, unhealthy, localHealthPort } = await startStage();
    await apply(
      service(),
      service('local', { externalTrafficPolicy: 'Local', healthCheckNodePort: localHealthPort }),
    );
    unhealthy.add('a Cluster').add('b Local');
    await expect
      .poll(async () => [await answeringNodes(), await answeringNodes('local')], { timeout: 10_000 })
      .toEqual(['b', 'a']);
  });

  it('takes the PROXY protocol, the algorithm and timeouts from annotations', async () => {
    const { apply, service, ask, address, port, directory } = await startStage();
    await apply(
      service(
        'web',
        {},
        {
          'proxy-protocol': ' V1 ',
          algorithm: 'LeastConn',
          'idle-timeout': '300ms',
          'connect-timeout': '3s',
        },
      ),
    );
    expect(await ask('web', '127.0.0.41')).toContain(`PROXY TCP4 127.0.0.41 ${address()}`);
    expect(readFileSync(directory.file('haproxy.cfg'), 'utf8')).toMatch(
      /balance leastconn\n {2}timeout connect 3000ms\n {2}timeout client 300ms/,
    );
    await apply(service('web', {}, { 'proxy-protocol': 'v2' }));
    expect(await (await open(address(), port)).ask()).toContain('\r\nQUIT\n');
  });

  it('lets no text of a Service or a Node into the configuration as a line', async () => {
    const { apply, service, harness, directory, ask } = await startStage();
    const line = '\n  smuggled';
    const annotated = ['algorithm', 'proxy-protocol', 'idle-timeout', 'addresses'].map((name) =>
      service(name, {}, { [name]: `source${line}` }),
    );
    const odd = [
      { ...node('a'), metadata: { name: `n${line}` } },
      { ...node('b'), status: { addresses: [{ type: 'InternalIP', address: `127.0.0.1${line}` }] } },
    ];
    await apply(
      ...odd,
      ...annotated,
      service('ranges', { loadBalancerSourceRanges: [`10.0.0.0/8${line}`] }),
      service(`web${line}`),
    );
    expect(annotated.map((object) => harness.condition(object)!.reason)).toEqual(Array(4).fill('Invalid'));
    expect(readFileSync(directory.file('haproxy.cfg'), 'utf8')).not.toMatch(/^\s*smuggled/m);
    expect(await ask(`web${line}`)).toBe('a ?');
  });

  it('serves the TCP ports of a Service that has others too, and names the rest', async () => {
    const { apply, service, harness, port, nodePort, ask, degraded } = await startStage();
    const ports = [
      { name: 'udp', port, protocol: 'UDP' },
      { name: 'tcp', port, nodePort },
      { name: 'sctp', port: 9, protocol: 'SCTP' },
    ];
    await apply(service('web', { ports }));
    expect(await ask()).toMatch(/^[ab] /);
    expect(harness.condition('web')!.status).toBe('True');
    const named = expect.stringContaining(`port ${port} uses UDP, port 9 uses SCTP`);
    expect(degraded()).toMatchObject({ reason: 'PortsNotServed', message: named });
    await apply(node('c'));
    expect(degraded()).toMatchObject({ reason: 'PortsNotServed', message: named });
    await apply(service());
    expect(degraded()).toBeUndefined();
  });

  it('brings back an HAProxy that died, and leaves one running when it stops', async () => {
    const { apply, service, harness, directory, ask } = await startStage();
    await apply(service());
    const pid = directory.pid();
    process.kill(pid, 'SIGKILL');
    await waitFor(() => directory.pid() !== pid && ask());
    await harness.stop();
    expect(await ask()).toMatch(/^[ab] /);
  });

  it('makes a handful of reloads for 200 Services, and none for a node that they all lose', async () => {
    const { apply, service, harness, reloads, address, until, answeringNodes } = await startStage();
    const names = Array.from({ length: 200 }, (_, index) => `s${index}`);
    await apply(...names.map((name) => service(name)));
    expect(new Set(names.map(address)).size).toBe(200);
    const afterCreation = await reloads();
    expect(afterCreation).toBeLessThanOrEqual(6);
    harness.delete(node('b'));
    await until(async () => (await answeringNodes('s199')) === 'a');
    expect(await reloads()).toBe(afterCreation);
  });

  it('fails only the Service whose port is taken, and does not reload for it', async () => {
    const { apply, service, harness, prefix, port, reloads, ask, until } = await startStage();
    await apply(service());
    const squatter = createServer();
    await listening(squatter, port, `${prefix}.9`);
    const before = await reloads();
    await apply(service('blocked', { loadBalancerIP: `${prefix}.9` }));
    expect(harness.condition('blocked')!.message).toBe(
      `cannot bind ${prefix}.9:${port}: the port is already in use by another program`,
    );
    expect([await reloads(), await ask()]).toEqual([before, expect.stringMatching(/^[ab] /)]);
    squatter.close();
    await until(() => harness.condition('blocked')!.status === 'True');
  });

  it('plans from the state file, and writes nothing', async () => {
    const { apply, service, harness, directory, prefix, port, nodePort } = await startStage(() => ({
      nodeHealthPort: undefined,
    }));
    await apply(service());
    const state = readFileSync(directory.file('state.json'), 'utf8');
    const { planLoadBalancer } = createHaproxyProvider({
      addressPools: [`${prefix}.0/24`],
      stateDirectory: directory.path,
    });
    expect(
      await planLoadBalancer!(buildRequest({ service: harness.service('web'), nodes: [node('a')] })),
    ).toEqual(['remove node b (127.0.0.22)']);
    expect(await planLoadBalancer!(buildRequest({ service: service('new'), nodes: [] }))).toEqual([
      `add listener ${prefix}.2:${port} to node port ${nodePort}`,
    ]);
    expect(readFileSync(directory.file('state.json'), 'utf8')).toBe(state);
  });

  const conformance = {
    nodes: [node('a'), node('b'), node('c')],
    loadBalancerIP: '127.0.78.14',
  } as const;
  const unused = { createProvider: expect.unreachable, exists: () => false, inspect: () => undefined };
  it.each(conformanceCases({ ...conformance, ...unused }).map(({ name }) => name))(
    'conforms: %s',
    async (name) => {
      const directory = stateDirectory();
      onTestFinished(directory.remove);
      const createProvider = () =>
        createHaproxyProvider({ addressPools: ['127.0.78.0/28', '::1'], stateDirectory: directory.path });
      async function inspect({ metadata }: any) {
        const { balancers } = JSON.parse(readFileSync(directory.file('state.json'), 'utf8'));
        const { addresses } = balancers.find(({ uid }: any) => uid === metadata.uid) ?? {};
        if (!addresses) return undefined;
        const prefix = `${metadata.namespace}.${metadata.name}_${addresses[0]}:`;
        const servers = (await serversOf(directory)).filter(({ backend }) => backend.startsWith(prefix));
        const sections = readFileSync(directory.file('haproxy.cfg'), 'utf8').split('\n\n');
        const section = sections.find((text) => text.startsWith(`listen ${prefix}`))!;
        return {
          ports: servers.map(({ backend }) => Number(backend.slice(prefix.length))),
          targetPorts: servers.map(({ port }) => Number(port)),
          nodes: Object.entries(NODES)
            .filter(([, address]) => servers.some((server) => server.isEnabled && server.address === address))
            .map(([nodeName]) => nodeName),
          sourceRanges: section.match(/(?<=admitted src ).+/g) ?? [],
          protocols: ['TCP'],
          healthCheckPort: Number(/track health_(\d+)/.exec(section)![1]),
          clientIPAffinity: section.includes('balance source'),
        };
      }
      const exists = async (service: any) => (await inspect(service)) !== undefined;
      await conformanceCases({ ...conformance, createProvider, exists, inspect })
        .find((entry) => entry.name === name)!
        .run();
      expect(readFileSync(directory.file('haproxy.cfg'), 'utf8')).not.toContain('bind');
    },
  );
});
