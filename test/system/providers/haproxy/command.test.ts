import { writeFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { lacksHaproxy } from '../../../support/haproxy/prerequisite.js';
import { knock, loopbackPrefix, NODES as ADDRESSES, startNodes } from '../../../support/haproxy/stage.js';
import { stateDirectory } from '../../../support/haproxy/state-directory.js';
import { lacksControlPlane } from '../../../support/binaries.js';
import { COMMAND, startManager } from '../../../support/managers.js';
import { freePort, waitFor } from '../../../support/processes.js';
import { useCluster } from '../../../support/use-cluster.js';
import { node, NODES, SERVICES } from '../../../upstream/objects.js';

describe.skipIf(lacksHaproxy || (await lacksControlPlane()))('kube-ccm --cloud-provider=haproxy', () => {
  const { plane, cluster, serve } = useCluster();

  async function edge() {
    const nodePort = 32_000 + ((await freePort()) % 700);
    const { nodeHealthPort } = await startNodes({ nodePort });
    const directory = stateDirectory();
    onTestFinished(directory.remove);
    writeFileSync(
      directory.file('haproxy.yaml'),
      `addressPools: [${loopbackPrefix()}.0/28]\nstateDirectory: ${directory.path}\nnodeHealthPort: ${nodeHealthPort}\n`,
    );
    await cluster.create(NODES, {
      ...node('a', ADDRESSES.a),
      status: { addresses: [{ type: 'InternalIP', address: ADDRESSES.a }] },
    });
    const port = await freePort();
    const start = (...flags: string[]) =>
      startManager(COMMAND, [
        '--cloud-provider=haproxy',
        `--cloud-config=${directory.file('haproxy.yaml')}`,
        `--kubeconfig=${plane.kubeconfig}`,
        '--leader-elect=false',
        ...flags,
      ]);
    const ports = [{ port, nodePort }];
    return {
      directory,
      port,
      ports,
      start,
      answers: (ip: string) => waitFor(async () => (await knock(ip, port)) === 'a ?'),
    };
  }

  it('serves the stored state after a reboot while the API server is away, but not in a dry run', async () => {
    const { directory, ports, start, answers } = await edge();
    const first = start();
    const [{ ip }] = await serve('web', { ports });
    await first.stop('SIGKILL');
    await directory.stopHaproxy();
    await start('--dry-run').exited;
    expect(directory.masters()).toEqual([]);

    start(`--master=https://127.0.0.1:${await freePort()}`);
    await answers(ip);
    await directory.stopHaproxy();
    await answers(ip);
  });

  it('keeps the balancer of a live Service when the class flags change, and drops that of one that is gone', async () => {
    const { port, ports, start, answers } = await edge();
    const otherPorts = async (offset: number) => [
      { port, nodePort: (await startNodes({ nodePort: ports[0]!.nodePort + offset })).nodePort },
    ];
    const first = start('--load-balancer-class=example.com/a');
    const [{ ip: live }] = await serve('live', { ports, loadBalancerClass: 'example.com/a' });
    const [{ ip: gone }] = await serve('gone', { ports: await otherPorts(1) });
    const [{ ip: unclassed }] = await serve('unclassed', { ports: await otherPorts(2) });
    await first.stop();
    await cluster.forceDelete('gone');

    start('--load-balancer-class=example.com/b', '--claim-unclassed=false');
    await waitFor(async () => (await knock(gone, port)) === 'ECONNREFUSED');
    for (const ip of [live, unclassed]) await answers(ip);
    expect((await cluster.find(`${SERVICES}/live`)).status.loadBalancer.ingress).toMatchObject([
      { ip: live },
    ]);
  });

  it('works again after a second manager was killed', async () => {
    const { ports, start, answers } = await edge();
    const first = start();
    await first.waitForOutput(/controller is running/);
    const second = start();
    await second.waitForOutput(/controller is running/);
    await second.stop('SIGKILL');
    const [{ ip }] = await serve('web', { ports });
    await answers(ip);
  });
});
