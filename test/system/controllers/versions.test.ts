import { describe, expect, it, onTestFinished } from 'vitest';
import { CloudControllerManager, loadKubeConfig } from '../../../src/index.js';
import { buildNode, FakeCloud } from '../../../src/testing/index.js';
import { condaProgram, lacksControlPlane } from '../../support/binaries.js';
import { lacks } from '../../support/prerequisite.js';
import { waitFor } from '../../support/processes.js';
import { recordingLog } from '../../support/recording-log.js';
import { useCluster } from '../../support/use-cluster.js';
import { NODES, SERVICES } from '../../upstream/objects.js';

// The oldest that conda-forge has. Every other system test runs on its newest.
const OLDEST = '1.17.2';
const CIDR = '10.244.1.0/24';

const isUnfit = await lacksControlPlane();
const apiServer = isUnfit ? undefined : await condaProgram('kube-apiserver', [`kubernetes-server=${OLDEST}`]);

describe.skipIf(
  isUnfit || lacks(apiServer, `kube-apiserver ${OLDEST}`, 'install micromamba, mamba or conda'),
)(`on Kubernetes ${OLDEST}`, () => {
  // It would open a second port, without TLS or credentials.
  const { plane, cluster, serve, holder } = useCluster({
    binaries: { apiServer },
    apiServerFlags: ['--insecure-port=0'],
  });

  it('leads, and takes a Node and a Service through their lives', async () => {
    expect((await plane.request('GET', '/version')).minor).toMatch(/^17/);
    const [cloud, log, stop] = [new FakeCloud(), recordingLog(), new AbortController()];
    const { balancers } = cloud.loadBalancers;
    const machine = cloud.addMachine('a');
    const running = new CloudControllerManager({
      kubeConfig: await loadKubeConfig({ path: plane.kubeconfig }),
      cloud,
      clusterName: 'test',
      clusterCIDRs: ['10.244.0.0/16'],
      leaderElection: true,
      log,
    }).run(stop);
    onTestFinished(async () => void (stop.abort(), await running));

    await cluster.create(NODES, buildNode({ name: 'a', podCIDRs: [CIDR], uninitialized: true }));
    await waitFor(() => cloud.routeTable.size === 1);
    expect(await serve('web')).toMatchObject([{ ip: '198.18.0.1' }]);
    await waitFor(() => [...balancers.values()][0]?.nodes.join() === 'a');
    expect(await holder()).toBeTruthy();

    machine.state = 'terminated';
    await plane.request('PATCH', `${NODES}/a/status`, {
      status: { conditions: [{ type: 'Ready', status: 'Unknown' }] },
    });
    await waitFor(async () => cloud.routeTable.size === 0 && !(await cluster.find(`${NODES}/a`)));
    await cluster.delete(`${SERVICES}/web`);
    await waitFor(async () => balancers.size === 0 && !(await cluster.find(`${SERVICES}/web`)));
  });
});
