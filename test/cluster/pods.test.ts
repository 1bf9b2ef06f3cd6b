import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { afterAll, afterEach, describe, expect, it } from 'vitest';
import { newAccount, prefixed } from '../support/aws/account.js';
import { useAws } from '../support/aws/guard.js';
import { waitFor } from '../support/processes.js';
import { Cluster } from '../upstream/cluster.js';
import { NODES as NODES_PATH, service, SERVICES } from '../upstream/objects.js';
import { PATIENTLY, startCluster } from './cluster.js';
import { logTo } from './logs.js';
import { AWS_IMAGE, REST_CLOUD_IMAGE } from './manager-images.js';
import { NODES, POD_RANGE } from './network.js';
import { isReady, release, restartsOf } from './releases.js';
import { exposeToPods, startRestCloud } from './rest-cloud.js';
import { PAUSE_IMAGE } from './stand-in-images.js';

const UNINITIALIZED = 'node.cloudprovider.kubernetes.io/uninitialized';
const TOKEN_DIRECTORY = '/var/run/secrets/kubernetes.io/serviceaccount';
const [first, second] = NODES;

const plane = await startCluster({
  images: process.env.CLUSTER_IMAGES!.split(':'),
  kubeletFlags: {
    [first.name]: '--cloud-provider=external',
    [second.name]: `--cloud-provider=external --node-ip=${second.address}`,
  },
});
const cluster = new Cluster(plane);
const cloud = await startRestCloud();
await cluster.create('/api/v1/namespaces/kube-system/secrets', {
  metadata: { name: 'cloud' },
  stringData: { token: cloud.token },
});
const restCloud = {
  existingSecret: 'cloud',
  args: [`--cloud-url=${await exposeToPods(cloud.url)}`, '--cloud-token-file=/etc/kube-ccm/secret/token'],
};

// The first release runs the Nodes. The second serves the Services, and is left alone until its token expires.
const onHostNetwork = release(plane, 'on-host-network');
const onPodNetwork = release(plane, 'on-pod-network');
// The example's own controller needs the rights of the service controller.
const nodesOnly = { service: false, route: true, extra: ['-firewall'] };
const hostValues = { ...restCloud, controllers: nodesOnly, clusterCIDR: POD_RANGE };
const servicesOnly = { cloudNode: false, cloudNodeLifecycle: false };
let firstToken: string;

const readNode = (name: string): Promise<V1Node> => cluster.find(`${NODES_PATH}/${name}`);
const taintsOf = async (name: string) => ((await readNode(name)).spec!.taints ?? []).map(({ key }) => key);
const uidOf = ({ metadata }: V1Pod): string => metadata!.uid!;
const isRolledOut = (round: string) => (pods: V1Pod[]) =>
  pods.length === 2 && pods.every((pod) => isReady(pod) && pod.metadata!.annotations?.round === round);

/** Makes a Service for the web pod, and gives a function that fetches its page. */
async function expose(name: string): Promise<() => Promise<string>> {
  await cluster.create(SERVICES, service(name, { selector: { run: 'web' }, ports: [{ port: 8080 }] }));
  const [{ ip }] = await waitFor(() => cluster.ingress(name), PATIENTLY);
  const options = () => ({ headers: { connection: 'close' }, signal: AbortSignal.timeout(30_000) });
  return async () => (await fetch(`http://${ip}:8080/hostname`, options())).text();
}

const log = logTo('pods');
afterEach(async ({ task }) => {
  log(
    `\n== After: ${task.name}\n${await plane.kubectl(['get', 'pods,events', '--all-namespaces', '-o=wide'])}`,
  );
  for (const pod of await plane
    .request('GET', '/api/v1/namespaces/kube-system/pods')
    .then(({ items }) => items))
    log(`== ${pod.metadata.name}\n${await onHostNetwork.logOf(pod).catch(String)}`);
});
afterAll(cloud.close);

it('starts on uninitialized Nodes, and initializes and routes both', async () => {
  for (const { name } of NODES) expect(await taintsOf(name)).toContain(UNINITIALIZED);
  await onHostNetwork.install(REST_CLOUD_IMAGE, { ...hostValues, podAnnotations: { round: '1' } });
  const pods = await onHostNetwork.until(isRolledOut('1'));
  expect(pods.map(restartsOf)).toEqual([0, 0]);

  for (const { name, address } of NODES) {
    const isRouted = async () =>
      (await readNode(name)).status!.conditions!.some(({ reason }) => reason === 'RouteCreated');
    await waitFor(async () => (await isRouted()) && (await taintsOf(name)).length === 0, PATIENTLY);
    const { spec, status } = await readNode(name);
    const route = [...cloud.routes.values()].find(({ cidr }) => cidr === spec!.podCIDR)!;
    expect(spec!.providerID).toBe(`rest-cloud://${route.machineID}`);
    expect(status!.addresses).toContainEqual({ type: 'InternalIP', address });
  }
  for (const pod of pods) expect(await onHostNetwork.logOf(pod)).not.toContain('missing the right');
});

it('serves a Service from the pod network, and its pod answers through both Nodes', async () => {
  await onPodNetwork.install(REST_CLOUD_IMAGE, {
    ...restCloud,
    controllers: servicesOnly,
    hostNetwork: false,
    leaseName: 'on-pod-network',
    replicas: 0,
  });
  // The usual token lasts an hour. Ten minutes is the least that Kubernetes allows.
  const sources = [
    { serviceAccountToken: { path: 'token', expirationSeconds: 600 } },
    { configMap: { name: 'kube-root-ca.crt' } },
  ];
  const spec = {
    volumes: [{ name: 'token', projected: { sources } }],
    containers: [{ name: 'manager', volumeMounts: [{ name: 'token', mountPath: TOKEN_DIRECTORY }] }],
  };
  const patch = JSON.stringify({ spec: { replicas: 1, template: { spec } } });
  await onPodNetwork.kubectl('patch', 'deployment/on-pod-network', `--patch=${patch}`);
  const server = ['httpd', '-f', '-p', '0.0.0.0:8080', '-h', '/etc'];
  await plane.kubectl(['run', 'web', `--image=${PAUSE_IMAGE}`, '--command', '--', ...server]);

  const [pod] = await onPodNetwork.until((pods) => pods.some(isReady));
  expect(pod!.status!.podIP).toMatch(/^10\.244\./);
  const printToken = ['sh', '-c', `read -r token <${TOKEN_DIRECTORY}/token; echo "$token"`];
  firstToken = (await onPodNetwork.kubectl('exec', pod!.metadata!.name!, '--', ...printToken)).trim();
  await plane.kubectl([`--token=${firstToken}`, 'get', 'services']);

  const fetchPage = await expose('web');
  const [balancer] = cloud.balancers.values();
  expect(balancer!.targets.map(({ address }) => address)).toEqual([first.address, second.address]);
  // The load balancer takes the Nodes in turn, and one of them needs the route to the other's pods.
  await expect
    .poll(async () => [await fetchPage(), await fetchPage()], {
      timeout: PATIENTLY.timeoutMs,
      interval: 1000,
    })
    .toEqual(['web\n', 'web\n']);
});

it('keeps a working manager through a rollout to an image that cannot start', async () => {
  const before = await onHostNetwork.pods();
  await onHostNetwork.install('localhost/no-such-image:1', hostValues);
  const cannotStart = ({ status }: V1Pod) =>
    status?.containerStatuses?.[0]?.state?.waiting?.reason === 'ErrImageNeverPull';
  const pods = await onHostNetwork.until((found) => found.some(cannotStart));
  const [survivor, ...others] = pods.filter((pod) => isReady(pod) && !pod.metadata!.deletionTimestamp);
  expect([before.map(uidOf).includes(uidOf(survivor!)), others]).toEqual([true, []]);

  await cluster.create(NODES_PATH, {
    metadata: { name: cloud.addMachine('late').name },
    spec: { taints: [{ key: UNINITIALIZED, effect: 'NoSchedule' }] },
  });
  await waitFor(async () => (await readNode('late')).spec!.providerID, PATIENTLY);
  await cluster.delete(`${NODES_PATH}/late`);
});

it('rolls to a good version, with a ready manager throughout', async () => {
  await onHostNetwork.install(REST_CLOUD_IMAGE, { ...hostValues, podAnnotations: { round: '2' } });
  let fewestReady = Infinity;
  const pods = await onHostNetwork.until((found) => {
    const working = found.filter((pod) => isReady(pod) && !pod.metadata!.deletionTimestamp);
    fewestReady = Math.min(fewestReady, working.length);
    return isRolledOut('2')(found);
  });
  expect([fewestReady, pods.map(restartsOf)]).toEqual([1, [0, 0]]);
});

it('ends with code 0 when its pod is deleted while it waits for the API server', async () => {
  const starting = release(plane, 'starting');
  await starting.install(REST_CLOUD_IMAGE, {
    ...restCloud,
    controllers: servicesOnly,
    hostNetwork: false,
    replicas: 1,
    // The switch has no such host.
    env: [{ name: 'KUBERNETES_SERVICE_HOST', value: '10.77.0.99' }],
  });
  const [pod] = await starting.until((pods) => pods.some(({ status }) => status?.phase === 'Running'));
  await waitFor(() => starting.logOf(pod!), PATIENTLY);

  // The finalizer keeps the pod's last status.
  const path = `/api/v1/namespaces/kube-system/pods/${pod!.metadata!.name}`;
  await cluster.patch(path, { metadata: { finalizers: ['kube-ccm.test/keep'] } });
  await starting.kubectl('scale', 'deployment/starting', '--replicas=0');
  const ending = async () => (await cluster.find(path)).status.containerStatuses[0].state.terminated;
  expect((await waitFor(ending, PATIENTLY)).exitCode).toBe(0);
});

it('goes on without a restart after its first token has expired', async () => {
  const isRefused = () =>
    plane.kubectl([`--token=${firstToken}`, 'get', 'services']).then(
      () => false,
      (error: Error) => /Unauthorized|must be logged in/.test(error.message),
    );
  await waitFor(isRefused, { timeoutMs: 15 * 60_000, intervalMs: 10_000 });
  const fetchPage = await expose('later');
  expect(await waitFor(fetchPage, PATIENTLY)).toBe('web\n');
  expect((await onPodNetwork.pods()).map(restartsOf)).toEqual([0]);
});

describe('kube-ccm-aws', () => {
  const aws = useAws();

  it('initializes a Node and makes an NLB in moto', async () => {
    for (const name of ['web', 'later']) await cluster.delete(`${SERVICES}/${name}`);
    await waitFor(async () => (await cluster.services()).length === 0, PATIENTLY);
    await onPodNetwork.kubectl('scale', 'deployment', '--all', '--replicas=0');
    for (const running of [onHostNetwork, onPodNetwork]) await running.until((pods) => pods.length === 0);

    // The real Nodes belong to the other cloud, so this one has no kubelet.
    const account = await newAccount(aws);
    const providerID = (await account.addNode('a')).spec!.providerID!;
    const name = providerID.split('/').at(-1)!;
    const taints = [{ key: UNINITIALIZED, effect: 'NoSchedule' }];
    await cluster.create(NODES_PATH, { metadata: { name }, spec: { taints } });
    const variables = {
      AWS_ENDPOINT_URL: await exposeToPods(aws.url),
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: 'testing',
      AWS_SECRET_ACCESS_KEY: 'testing',
    };
    const manager = release(plane, 'aws');
    await manager.install(AWS_IMAGE, {
      clusterName: 'demo',
      cloudConfig: account.config().replaceAll(aws.url, variables.AWS_ENDPOINT_URL),
      env: Object.entries(variables).map(([key, value]) => ({ name: key, value })),
      podTargets: true,
      replicas: 1,
    });

    await waitFor(async () => (await readNode(name)).spec!.providerID, PATIENTLY);
    expect((await readNode(name)).spec!.providerID).toBe(providerID);
    const annotations = prefixed({ type: 'nlb' });
    const created = await cluster.create(SERVICES, service('nlb', {}, { annotations }));
    const [{ hostname }] = await waitFor(() => cluster.ingress('nlb'), PATIENTLY);
    const { DNSName, ports } = await account.nlb(created);
    expect([DNSName, ports[80].targets]).toEqual([hostname, [`a:${created.spec.ports[0].nodePort}`]]);
    const [pod] = await manager.until((pods) => pods.some(isReady));
    expect(restartsOf(pod!)).toBe(0);
    expect(await manager.logOf(pod!)).not.toContain('missing the right');
  });
});
