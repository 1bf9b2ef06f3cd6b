import { writeFileSync } from 'node:fs';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { linuxRoutes } from '../../../examples/linux-routes/routes.js';
import { CloudControllerManager, loadKubeConfig } from '../../../src/index.js';
import { buildNode, routesConformanceCases } from '../../../src/testing/index.js';
import { startControlPlane } from '../../support/control-plane.js';
import { run } from '../../support/processes.js';
import { Cluster } from '../../upstream/cluster.js';
import { addressList, NODES } from '../../upstream/objects.js';
import { buildTopology, POD_RANGE } from './topology.js';

const PATIENTLY = { timeout: 30_000, interval: 50 };
const RANGES = ['10.244.1.0/24', '10.244.2.0/24'] as const;

const [{ nodes, stop: stopHosts }, plane] = await Promise.all([buildTopology(), startControlPlane()]);
const [first, second] = nodes;
const cluster = new Cluster(plane);
afterAll(() => (stopHosts(), plane.stop()));

const ip = (words: string) => run('ip', words.split(' '));

// The topology's own routes to the pods go, so that packets can only take those of the controller.
for (const link of ['all', 'br0']) writeFileSync(`/proc/sys/net/ipv4/conf/${link}/send_redirects`, '0');
for (const range of RANGES) await ip(`route del ${range}`);
await first.host.sh(`ip route del ${RANGES[1]}`);
await second.host.sh(`ip route del ${RANGES[0]}`);

const answer = async () => (await first.pod.order('ask', second.podAddress, 8080, 1))[0];
const join = ({ name, address }: typeof first, range: string) =>
  cluster.create(NODES, buildNode({ name, address, podCIDRs: [range] }));

async function startController() {
  const stop = new AbortController();
  const running = new CloudControllerManager({
    kubeConfig: await loadKubeConfig({ path: plane.kubeconfig }),
    cloud: { routes: linuxRoutes },
    clusterName: 'kubernetes',
    clusterCIDRs: [POD_RANGE],
  }).run(stop);
  onTestFinished(() => (stop.abort(), running));
  return () => (stop.abort(), running);
}

it('carries packets from pod to pod for as long as both Nodes exist', async () => {
  await ip('route add 10.244.9.0/24 via 10.200.0.99');
  await join(first, RANGES[0]);
  await join(second, RANGES[1]);
  expect(await answer()).toEqual({ failed: true });
  const stop = await startController();
  await expect.poll(answer, PATIENTLY).toEqual({ pod: 'pod-2' });

  // Not one connection fails through a restart and a change of address.
  await first.pod.order('startLoad', second.podAddress, 8080);
  await stop();
  await startController();
  await second.host.sh('ip address add 10.200.0.22/24 dev eth0');
  await cluster.patch(`${NODES}/${second.name}/status`, {
    status: { addresses: addressList('10.200.0.22') },
  });
  await expect.poll(() => ip(`route show ${RANGES[1]}`), PATIENTLY).toContain('via 10.200.0.22');
  const { answered, failed } = await first.pod.order('stopLoad');
  expect([answered > 0, failed]).toEqual([true, 0]);

  await cluster.delete(`${NODES}/${second.name}`);
  // The route stays for 30 s, so that the Node can register again.
  await expect.poll(answer, { ...PATIENTLY, timeout: 60_000 }).toEqual({ failed: true });
  expect((await ip(`route show root ${POD_RANGE}`)).match(/^\S+/gm)).toEqual([RANGES[0], '10.244.9.0/24']);
});

describe('the Linux routes', async () => {
  await ip('address add fd00:200::1/64 dev br0 nodad');
  const dualStack = nodes.map(({ name, address }, index) => {
    const node = buildNode({ name, address });
    node.status!.addresses!.push(...addressList(`fd00:200::1${index}`));
    return node;
  });
  const options = {
    createRoutes: () => linuxRoutes,
    nodes: dualStack,
    ipv6Cidr: 'fd00:10:0:c9::/64',
    timeoutMs: 10_000,
  };
  for (const { name, run: runCase } of routesConformanceCases(options)) it(name, runCase);

  it("leave the host's own route to a pod range alone", async () => {
    await ip('route add 10.244.8.0/24 via 10.200.0.99');
    const node = { addresses: addressList(first.address) };
    await expect(linuxRoutes.ensure({ cidr: '10.244.8.0/24', node } as any)).rejects.toThrow(
      'a route of its own',
    );
  });
});
