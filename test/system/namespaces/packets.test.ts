import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Registry } from 'prom-client';
import { afterAll, afterEach, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { EcmpProvider } from '../../../examples/ecmp/provider.js';
import { type CloudProvider, loadKubeConfig, nodeIsReady, ServiceController } from '../../../src/index.js';
import { createHaproxyProvider } from '../../../src/providers/haproxy/index.js';
import { buildEndpointSlice } from '../../../src/testing/index.js';
import { stateDirectory } from '../../support/haproxy/state-directory.js';
import { kubernetesProgram } from '../../support/binaries.js';
import { startControlPlane } from '../../support/control-plane.js';
import { COMMAND, startManager } from '../../support/managers.js';
import { run, startProcess, waitFor } from '../../support/processes.js';
import { Cluster } from '../../upstream/cluster.js';
import { AUTOSCALER_TAINT, EXCLUDE_LABEL, node, NODES, service, SERVICES } from '../../upstream/objects.js';
import { buildTopology, EDGE, HAPROXY_POOL, type Host, OUTSIDE, POD_RANGE } from './topology.js';

const SLICES = '/apis/discovery.k8s.io/v1/namespaces/default/endpointslices';
const PATIENTLY = { timeout: 30_000, interval: 200 };
const PROXY_PROTOCOL = { annotations: { 'haproxy.kube-ccm/proxy-protocol': 'v2' } };

const { nodes, outside, stop: stopHosts } = await buildTopology();
const [first, second] = nodes;
const plane = await startControlPlane({ bindAddress: EDGE });
const cluster = new Cluster(plane);
for (const { name, address } of nodes) await cluster.create(NODES, node(name, address));
const kubeProxy = (await kubernetesProgram('kube-proxy'))!;
const proxies = nodes.map(({ name, host: { prefix } }) =>
  startProcess(prefix[0]!, [
    prefix[1]!,
    kubeProxy,
    `--kubeconfig=${plane.kubeconfig}`,
    `--hostname-override=${name}`,
    '--proxy-mode=nftables',
    '--conntrack-max-per-core=0',
    `--cluster-cidr=${POD_RANGE}`,
  ]),
);

const setReady = (name: string, status: string) =>
  cluster.patch(`${NODES}/${name}/status`, { status: { conditions: [{ type: 'Ready', status }] } });
const setTaints = (name: string, taints: object[]) => cluster.patch(`${NODES}/${name}`, { spec: { taints } });

let directory: ReturnType<typeof stateDirectory>;
beforeEach(async ({ onTestFinished: afterwards }) => {
  for (const { metadata } of await cluster.services()) await cluster.forceDelete(metadata.name);
  await cluster.delete(SLICES);
  await Promise.all([setReady(second.name, 'True'), setTaints(second.name, [])]);
  directory = stateDirectory();
  afterwards(directory.remove);
});
afterEach(() =>
  expect(proxies.filter((proxy) => !proxy.isRunning()).map((proxy) => proxy.output())).toEqual([]),
);
afterAll(async () => {
  await Promise.all([plane.stop(), ...proxies.map((proxy) => proxy.stop('SIGKILL'))]);
  stopHosts();
});

const haproxy = () =>
  createHaproxyProvider({
    addressPools: [HAPROXY_POOL],
    stateDirectory: directory.path,
    healthCheckInterval: '200ms',
  });

/** Gives a function that reads load_balancer_sync_count. */
async function startController(provider: CloudProvider, tuning = {}) {
  const [registry, stop] = [new Registry(), new AbortController()];
  const kubeConfig = await loadKubeConfig({ path: plane.kubeconfig });
  const running = new ServiceController({
    kubeConfig,
    provider,
    clusterName: 'kubernetes',
    registry,
    ...tuning,
  }).run(stop);
  onTestFinished(() => (stop.abort(), running));
  return async () => (await registry.getSingleMetric('load_balancer_sync_count')!.get()).values[0]!.value;
}

/** A Service with the pods of these nodes behind it. Gives its ingress. */
async function serve(name: string, backends: readonly (typeof first)[], spec = {}, metadata = {}) {
  const created = await cluster.create(
    SERVICES,
    service(name, { ports: [{ port: 80, targetPort: 8080 }], ...spec }, metadata),
  );
  const endpoints = backends.map((backend) => ({
    addresses: [backend.podAddress],
    nodeName: backend.name,
    conditions: { ready: true },
  }));
  await cluster.create(SLICES, { ...buildEndpointSlice({ service: created, addresses: [] }), endpoints });
  return (await waitFor(() => cluster.ingress(name)))[0];
}

/** The different answers to that many new connections. */
async function answers(client: Host, ip: string, count = 10) {
  const all: object[] = await client.order('ask', ip, 80, count);
  return [
    ...new Set(all.map((answer) => Object.values(answer).join(' for ').replace('true', 'failed'))),
  ].sort();
}

describe('ipMode (KEP-1860)', () => {
  it('Proxy sends a client on a node through HAProxy', async () => {
    await startController(haproxy());
    const { ip, ipMode } = await serve('web', [second], {}, PROXY_PROTOCOL);
    expect(ipMode).toBe('Proxy');
    await expect.poll(() => answers(outside, ip), PATIENTLY).toEqual([`pod-2 for ${OUTSIDE}`]);
    expect(await answers(first.host, ip)).toEqual([`pod-2 for ${first.address}`]);
    expect(await answers(first.pod, ip)).toEqual([`pod-2 for ${first.podAddress}`]);
    expect(await first.host.sh('nft list ruleset')).not.toContain(ip);
  });

  it('VIP lets it bypass HAProxy', async () => {
    const provider = haproxy();
    const ensureLoadBalancer = async (request: any) => ({
      ingress: [{ ...(await provider.ensureLoadBalancer(request)).ingress![0], ipMode: 'VIP' }],
    });
    await startController({ ...provider, ensureLoadBalancer });
    const { ip } = await serve('web', [second], {}, PROXY_PROTOCOL);
    await expect.poll(() => answers(outside, ip), PATIENTLY).toEqual([`pod-2 for ${OUTSIDE}`]);
    await expect.poll(() => answers(first.host, ip), PATIENTLY).toEqual(['pod-2']);
    expect(await answers(first.pod, ip)).toEqual(['pod-2']);
  });
});

describe('the stable node set (KEP-3458), behind ECMP', () => {
  const hops = async (ip: string) => (await run('ip', ['route', 'show', ip])).match(/(?<=via )\S+/g);
  const failures = async () => (await outside.order('askHeld')).filter(({ failed }: any) => failed).length;

  /** The pod is on the first node, so only connections that the route sent to the second depend on that one. */
  async function holdConnections(tuning = {}) {
    const syncs = await startController(new EcmpProvider(['10.203.0.1', '10.203.0.2']), tuning);
    const { ip, ipMode } = await serve('web', [first]);
    expect([ipMode, await hops(ip)]).toEqual(['VIP', [first.address, second.address]]);
    await expect.poll(() => answers(outside, ip, 40), PATIENTLY).toEqual(['pod-1']);
    await outside.order('hold', ip, 80, 40);
    expect(await failures()).toBe(0);
    return { ip, syncs };
  }

  it('keeps connections open when their node goes NotReady and is tainted', async () => {
    const { ip, syncs } = await holdConnections();
    await setReady(second.name, 'False');
    await setTaints(second.name, [AUTOSCALER_TAINT]);
    // kube-proxy's answer shows that the taint has gone round.
    await expect
      .poll(async () => (await fetch(`http://${second.address}:10256/healthz`)).status, PATIENTLY)
      .toBe(503);
    // A new Service that lacks the node shows that the controller has seen it too.
    expect(await hops((await serve('marker', [first])).ip)).toEqual([first.address]);
    expect([await failures(), await hops(ip), await syncs()]).toEqual([
      0,
      [first.address, second.address],
      2,
    ]);
  });

  it('breaks them when the readiness predicate is on', async () => {
    const { ip, syncs } = await holdConnections({ nodePredicates: [nodeIsReady] });
    await setReady(second.name, 'False');
    await expect.poll(() => hops(ip), PATIENTLY).toEqual([first.address]);
    expect(await syncs()).toBe(2);
    expect(await failures()).toBeGreaterThan(5);
  });
});

describe('HAProxy in front of kube-proxy', () => {
  it('sends Local traffic only to the node with a pod', async () => {
    await startController(haproxy());
    const { ip } = await serve('web', [second], { externalTrafficPolicy: 'Local' });
    await expect.poll(() => answers(outside, ip), PATIENTLY).toEqual(['pod-2']);
    const sessions = async () => {
      const stats = await run(process.execPath, [
        '-e',
        "net.connect(process.argv[1]).end('show stat\\n').pipe(process.stdout)",
        directory.file('admin.sock'),
      ]);
      const config = readFileSync(directory.file('haproxy.cfg'), 'utf8');
      return nodes.map(({ name }) => {
        const server = new RegExp(`server (\\w+) .* # ${name}$`, 'm').exec(config)![1];
        return Number(new RegExp(`^default.web.*?,${server},.*`, 'm').exec(stats)![0].split(',')[7]);
      });
    };
    await expect
      .poll(async () => {
        const before = await sessions();
        expect(await answers(outside, ip, 20)).toEqual(['pod-2']);
        return (await sessions()).map((count, index) => count - before[index]!);
      }, PATIENTLY)
      .toEqual([0, 20]);
  });

  it('refuses a client outside the source ranges', async () => {
    await startController(haproxy());
    const { ip } = await serve('web', [second], { loadBalancerSourceRanges: ['10.200.0.0/24'] });
    await expect.poll(() => answers(first.host, ip), PATIENTLY).toEqual(['pod-2']);
    expect(await answers(outside, ip)).toEqual(['failed']);
  });

  it('fails no request while Services and nodes change and the controller is killed', async () => {
    const config = join(plane.directory, 'haproxy.yaml');
    writeFileSync(config, `addressPools: [${HAPROXY_POOL}]\nstateDirectory: ${directory.path}\n`);
    const start = () =>
      startManager(COMMAND, [
        '--cloud-provider=haproxy',
        `--cloud-config=${config}`,
        `--kubeconfig=${plane.kubeconfig}`,
        '--leader-elect=false',
      ]);
    const hasSecondNode = () => readFileSync(directory.file('haproxy.cfg'), 'utf8').includes(second.name);
    let manager = start();
    const { ip } = await serve('web', nodes);
    await expect.poll(() => answers(outside, ip, 40), PATIENTLY).toEqual(['pod-1', 'pod-2']);
    const pid = directory.pid();
    await outside.order('hold', ip, 80, 10);
    await outside.order('startLoad', ip, 80);

    for (const round of [1, 2, 3]) {
      await serve(`extra-${round}`, nodes);
      for (const value of ['', null]) {
        await cluster.patch(`${NODES}/${second.name}`, { metadata: { labels: { [EXCLUDE_LABEL]: value } } });
        await waitFor(() => hasSecondNode() === (value === null));
      }
      await cluster.delete(`${SERVICES}/extra-${round}`);
      await manager.stop('SIGKILL');
      manager = start();
      await waitFor(async () => !(await cluster.find(`${SERVICES}/extra-${round}`)));
    }

    const totals = await outside.order('stopLoad');
    console.log(`Under load: ${JSON.stringify(totals)}`);
    expect(totals.answered).toBeGreaterThan(500);
    expect([totals.failed, directory.pid()]).toEqual([0, pid]);
    expect(await outside.order('askHeld')).not.toContainEqual({ failed: true });
  });
});
