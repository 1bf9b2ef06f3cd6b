import { describe, expect, it, onTestFinished } from 'vitest';
import { startMockCloud } from '../../examples/rest-cloud/test/mock-cloud.js';
import { newAccount, prefixed } from '../support/aws/account.js';
import { useAws } from '../support/aws/guard.js';
import { hasNoHelm, install, prepareContainer } from '../support/deploy/helm.js';
import { findProgram, lacksControlPlane } from '../support/binaries.js';
import { httpsGet } from '../support/managers.js';
import { lacks } from '../support/prerequisite.js';
import { freePort, waitFor } from '../support/processes.js';
import { useCluster } from '../support/use-cluster.js';
import { NODES } from '../upstream/objects.js';
import { entryProcess, useBuildah } from './buildah.js';

const hasNoBuildah = lacks(
  findProgram('buildah') && process.getuid?.() === 0,
  'buildah and root',
  'install the package buildah, and run as root',
);

describe.skipIf(hasNoBuildah || hasNoHelm || (await lacksControlPlane()))('the images', () => {
  const { plane, cluster, serve, holder } = useCluster();
  const { buildAws, buildRestCloud, start } = useBuildah();
  const aws = useAws();

  /** Runs the image with the chart's arguments, files and service account, until it has done its work. */
  async function expectToWork(image: string, nodeName: string, values: any, annotations = {}) {
    const taints = [{ key: 'node.cloudprovider.kubernetes.io/uninitialized', effect: 'NoSchedule' }];
    await cluster.create(NODES, { metadata: { name: nodeName }, spec: { taints } });
    const port = await freePort();
    const args = ['--bind-address=127.0.0.1', ...(values.args ?? [])];
    const pod = await install(plane, image, { ...values, port, args });
    const container = await start(image, await prepareContainer(plane, pod));
    await container.waitForOutput(/Serving probes/, 120_000);

    await waitFor(async () => (await cluster.find(`${NODES}/${nodeName}`)).spec.providerID);
    expect(await serve('web', {}, { annotations })).toHaveLength(1);
    expect((await httpsGet(port, '/readyz')).status).toBe(200);
    expect(container.output()).not.toMatch(/missing the right/);

    const { pid, uid } = entryProcess(container.pid);
    expect(uid).toBe(65532);
    process.kill(pid, 'SIGTERM');
    expect(await container.exited).toEqual({ code: 0, signal: null });
    expect(await holder()).toBe('');
  }

  it('builds kube-ccm-aws, which initialises a Node and makes an NLB', async () => {
    await buildAws('kube-ccm-aws');
    const account = await newAccount(aws);
    const { spec } = await account.addNode('a');
    const variables = {
      AWS_ENDPOINT_URL: aws.url,
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: 'testing',
      AWS_SECRET_ACCESS_KEY: 'testing',
    };
    const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
    const values = { clusterName: 'demo', cloudConfig: account.config(), podTargets: true, env };
    await expectToWork('kube-ccm-aws', spec.providerID.split('/').at(-1), values, prefixed({ type: 'nlb' }));
  });

  it('builds the REST cloud example, which initialises a Node and makes a load balancer', async () => {
    await buildRestCloud('rest-cloud-ccm');
    const cloud = await startMockCloud();
    onTestFinished(cloud.close);
    cloud.addMachine('a');
    const secret = { metadata: { name: 'rest-cloud' }, stringData: { token: cloud.token } };
    await cluster.create('/api/v1/namespaces/kube-system/secrets', secret);
    await expectToWork('rest-cloud-ccm', 'a', {
      existingSecret: 'rest-cloud',
      args: [`--cloud-url=${cloud.url}`, '--cloud-token-file=/etc/kube-ccm/secret/token'],
    });
  });
});
