import { once } from 'node:events';
import { cpSync, rmSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { CloudControllerManager, loadKubeConfig, RetryAfterError } from '../../../src/index.js';
import { FakeCloudProvider } from '../../../src/testing/index.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { waitFor } from '../../support/processes.js';
import { startHttpProxy } from '../../support/proxies.js';
import { recordingLog } from '../../support/recording-log.js';
import { useCluster } from '../../support/use-cluster.js';
import { node, NODES, service, SERVICES } from '../../upstream/objects.js';

const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
const servicesIn = (namespace: string) => `/api/v1/namespaces/${namespace}/services`;
const base64 = (text: string) => Buffer.from(text).toString('base64');

describe.skipIf(await lacksControlPlane())('what real clusters do', () => {
  const { plane, cluster, serve, addressOf, conditionOf } = useCluster();

  async function start({
    path = plane.kubeconfig,
    provider = new FakeCloudProvider({ serviceFeatures: [] }),
    ...options
  }: any = {}) {
    const log = recordingLog();
    const stop = new AbortController();
    const kubeConfig = await loadKubeConfig({ path });
    const manager = new CloudControllerManager({
      kubeConfig,
      cloud: { loadBalancers: provider },
      clusterName: 'test',
      log,
      ...options,
    });
    const ended = manager.run({ signal: stop.signal }).catch((error) => error);
    onTestFinished(async () => void (stop.abort(), await ended));
    const logs = (words: string) => waitFor(() => log.text().includes(words), { what: words });
    return { provider: provider as FakeCloudProvider, log, logs, stop: () => (stop.abort(), ended) };
  }

  /** Sees each write to a Service's status in that namespace, and gives a JSON patch for it. */
  async function addWebhook(namespace: string, admit: (object: any) => Promise<object[]>) {
    let isInForce = false;
    const server = createServer(
      plane.authority.issue('webhook', { hosts: ['127.0.0.1'] }),
      async (request, response) => {
        const { uid, dryRun, object } = ((await json(request)) as any).request;
        isInForce = true;
        const patch = dryRun
          ? {}
          : { patchType: 'JSONPatch', patch: base64(JSON.stringify(await admit(object))) };
        const review = {
          apiVersion: 'admission.k8s.io/v1',
          kind: 'AdmissionReview',
          response: { uid, allowed: true, ...patch },
        };
        response.setHeader('content-type', 'application/json').end(JSON.stringify(review));
      },
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    await cluster.create('/api/v1/namespaces', { metadata: { name: namespace } });
    await cluster.create(servicesIn(namespace), service('probe', { type: 'ClusterIP' }));
    const webhook = {
      name: 'test.example.com',
      clientConfig: {
        url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
        caBundle: base64(plane.authority.cert),
      },
      rules: [
        { apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['services/status'] },
      ],
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      ...{ admissionReviewVersions: ['v1'], sideEffects: 'None', timeoutSeconds: 30 },
    };
    await cluster.create(WEBHOOKS, { metadata: { name: namespace }, webhooks: [webhook] });
    await waitFor(() =>
      cluster.patch(`${servicesIn(namespace)}/probe/status?dryRun=All`, {}).then(() => isInForce),
    );
    onTestFinished(async () => {
      await cluster.delete(`${WEBHOOKS}/${namespace}`);
      server.close().closeAllConnections();
    });
  }

  async function empty(namespace: string) {
    for (const { metadata } of (await cluster.find(servicesIn(namespace))).items) {
      await cluster.patch(`${servicesIn(namespace)}/${metadata.name}`, { metadata: { finalizers: null } });
      await cluster.delete(`${servicesIn(namespace)}/${metadata.name}`);
    }
  }

  it('takes the stamp that a webhook puts on its write for no edit', async () => {
    let stamps = 0;
    await addWebhook('stamped', async ({ metadata }) => [
      { op: 'add', path: '/metadata/annotations', value: { ...metadata.annotations, stamp: `${++stamps}` } },
    ]);
    const provider = new FakeCloudProvider();
    const ensure = provider.ensureLoadBalancer.bind(provider);
    let calls = 0;
    provider.ensureLoadBalancer = async (request) => {
      if (request.service.metadata.namespace === 'default') return ensure(request);
      throw new RetryAfterError(`request ${++calls} is pending`, { afterMs: 60_000 });
    };
    const { stop } = await start({ provider });
    await cluster.create(servicesIn('stamped'), service('web'));
    await waitFor(() => stamps >= 2);
    for (const name of ['first', 'second']) await serve(name);
    expect([calls, stamps]).toEqual([1, 2]);
    await cluster.patch(`${servicesIn('stamped')}/web`, { metadata: { labels: { edited: 'yes' } } });
    await waitFor(() => calls === 2);
    await stop();
    await empty('stamped');
  });

  it('serves other namespaces while a webhook hangs for one with 48 Services', async () => {
    let hanging = 0;
    let release!: () => void;
    const released = new Promise<object[]>((resolve) => (release = () => resolve([])));
    await addWebhook('hung', () => (hanging++, released));
    for (let index = 0; index < 48; index++) await cluster.create(servicesIn('hung'), service(`s${index}`));
    const { provider, log, stop } = await start();
    await waitFor(() => hanging >= 16);
    await serve('web');
    // No write has had to time out for that.
    expect(log.lines.filter(({ level }) => level >= 40)).toEqual([]);
    release();
    await waitFor(() => provider.balancers.size === 49);
    await stop();
    await empty('hung');
  });

  it('ends a deletion once the namespace that was force-finalized around it is back', async () => {
    const namespace = '/api/v1/namespaces/forced';
    const web = `${servicesIn('forced')}/web`;
    await cluster.create('/api/v1/namespaces', { metadata: { name: 'forced' } });
    const { provider, logs } = await start({ minBackoffMs: 100, maxBackoffMs: 200 });
    await cluster.create(servicesIn('forced'), service('web'));
    await waitFor(async () => (await cluster.find(web)).status.loadBalancer.ingress);
    await plane.request('PUT', `${namespace}/finalize`, {
      ...(await cluster.delete(namespace)),
      spec: { finalizers: [] },
    });
    await waitFor(() =>
      cluster.patch(`${web}/status?dryRun=All`, {}).then(
        () => false,
        ({ status }) => status === 404,
      ),
    );
    await cluster.delete(web);
    await logs('Error deleting load balancer');
    await cluster.create('/api/v1/namespaces', { metadata: { name: 'forced' } });
    await waitFor(async () => !(await cluster.find(web)));
    expect(provider.balancers.size).toBe(0);
  });

  it('serves and deletes a Service whose annotations are at the size limit', async () => {
    const { provider } = await start();
    await serve('full', {}, { annotations: { a: 'x'.repeat(256 * 1024 - 1) } });
    await cluster.delete(`${SERVICES}/full`);
    await waitFor(async () => !(await cluster.find(`${SERVICES}/full`)));
    expect(provider.calls.map(({ operation }) => operation)).toEqual(['ensure', 'delete']);
  });

  it('keeps LoadBalancerReady the first condition while the second comes and goes', async () => {
    await cluster.create(NODES, node('a', '10.0.0.1'));
    await start();
    await serve('web');
    const types = async () =>
      (await cluster.find(`${SERVICES}/web`)).status.conditions.map(({ type }: any) => type);
    await cluster.delete(`${NODES}/a`);
    await waitFor(async () => (await types()).length === 2);
    expect(await types()).toEqual(['LoadBalancerReady', 'LoadBalancerDegraded']);
    await cluster.create(NODES, node('a', '10.0.0.1'));
    await waitFor(async () => (await types()).length === 1);
    expect((await conditionOf('web')).reason).toBe('Ready');
  });

  it("makes no load balancer for a Service that was deleted while the standby's watch lagged", async () => {
    const leader = await start({ leaderElection: true });
    await serve('web');
    const proxy = await startHttpProxy(plane);
    const stalled: ServerResponse[] = [];
    proxy.intercept = ({ url }, response) =>
      /services\?.*watch=true/.test(url!) && stalled.length === 0 && stalled.push(response);
    const standby = await start({
      leaderElection: true,
      path: plane.writeKubeconfig({}, { server: proxy.url, 'certificate-authority-data': undefined }),
    });
    await standby.logs('Standing by');
    await cluster.delete(`${SERVICES}/web`);
    await waitFor(async () => !(await cluster.find(`${SERVICES}/web`)));
    await leader.stop();
    await serve('new');
    expect([stalled.length, standby.provider.calls]).toMatchObject([1, [{ name: 'new' }]]);
  });

  it('serves again after etcd is restored without a revision bump, as a lone manager and as a standby', async () => {
    const snapshot = `${plane.directory}/snapshot`;
    async function whileDown(act: () => void) {
      await plane.stopApiServer();
      await plane.stopEtcd();
      act();
      await plane.startEtcd();
      await plane.startApiServer();
    }
    await whileDown(() => cpSync(plane.etcdDirectory, snapshot, { recursive: true }));
    const classed = { claimUnclassed: false, loadBalancerClasses: ['example.com/a'] };
    const elected = {
      ...classed,
      leaderElection: { leaseDurationMs: 2000, renewDeadlineMs: 1500, retryPeriodMs: 200 },
    };
    const lone = await start();
    await (await start(elected)).logs('Became the leader');
    await (await start(elected)).logs('Standing by');
    await serve('lost');
    const lost = await cluster.find(`${SERVICES}/lost`);
    for (let index = 0; index < 200; index++)
      await cluster.patch(`${SERVICES}/lost`, { metadata: { labels: { index: `${index}` } } });
    await whileDown(() => {
      rmSync(plane.etcdDirectory, { recursive: true });
      cpSync(snapshot, plane.etcdDirectory, { recursive: true });
    });
    await cluster.create(SERVICES, service('new'));
    await cluster.create(SERVICES, service('classed', { loadBalancerClass: 'example.com/a' }));
    for (const name of ['new', 'classed']) await addressOf(name, 30_000);
    await lone.logs('went back in time');
    await lone.logs(lost.metadata.uid);
    expect([...lone.provider.balancers.values()]).toMatchObject([{ name: 'lost' }, { name: 'new' }]);
  });
});
