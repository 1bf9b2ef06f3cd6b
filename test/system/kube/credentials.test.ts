import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { connect } from '../../../src/cli/connections.js';
import { readCommandLine } from '../../../src/cli/flags/command-line.js';
import { loadKubeConfig, ServiceController } from '../../../src/index.js';
import { NODES, SERVICES } from '../../../src/kube/api.js';
import { HttpApi } from '../../../src/kube/client/http-api.js';
import { FakeCloudProvider } from '../../../src/testing/index.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { startForwardProxies } from '../../support/forward-proxies.js';
import { waitFor } from '../../support/processes.js';
import { recordingLog } from '../../support/recording-log.js';
import { useControlPlane } from '../../support/use-control-plane.js';

const apiVersion = 'client.authentication.k8s.io/v1beta1';

describe.skipIf(await lacksControlPlane())('credentials', () => {
  const plane = useControlPlane();
  const write = (name: string, text: string) => (
    writeFileSync(join(plane.directory, name), text, { mode: 0o700 }),
    join(plane.directory, name)
  );
  const read = (name: string) => readFileSync(join(plane.directory, name), 'utf8');
  beforeAll(() => plane.grant('reader', [{ apiGroups: [''], resources: ['nodes'], verbs: ['list'] }]));

  async function lister(source: string | KubeConfig) {
    const api = new HttpApi({
      kubeConfig: typeof source === 'string' ? await loadKubeConfig({ path: source }) : source,
    });
    onTestFinished(() => api.close());
    return async () => ((await api.request({ verb: 'list', resource: NODES })) as any).kind;
  }

  it('takes a relative tokenFile that ends in a line break, and follows its rotation', async () => {
    write('token', 'expired-token\n');
    const list = await lister(plane.writeKubeconfig({ tokenFile: 'token' }));
    const error = await list().catch((failure) => failure);
    expect(error.message).toBe('cannot list nodes: the API server does not accept the credentials (401)');
    write('token', `${plane.adminToken}\r\n`);
    expect(await waitFor(list, { timeoutMs: 5000 })).toBe('NodeList');
  });

  it('runs an exec plugin once for concurrent requests, and again after a 401', async () => {
    const credential = { apiVersion, status: { token: '%s', expirationTimestamp: '2099-01-01T00:00:00Z' } };
    write(
      'plugin',
      `#!/bin/sh\ncd "$(dirname "$0")"\necho "$KUBERNETES_EXEC_INFO" >> runs\nprintf '${JSON.stringify(credential)}' "$(cat next)"\necho ${plane.adminToken} > next\n`,
    );
    write('next', 'revoked');
    const list = await lister(plane.writeKubeconfig({ exec: { apiVersion, command: './plugin' } }));
    expect(await Promise.all(Array.from({ length: 10 }, list))).toEqual(Array(10).fill('NodeList'));
    expect(
      read('runs')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).kind),
    ).toEqual(['ExecCredential', 'ExecCredential']);
  });

  it.each([
    ['does not expire', undefined, 1],
    ['lasts an hour', 3_600_000, 2],
  ])(
    'runs a plugin once for all its connections while a credential that %s is valid',
    async (_, lifetime, runs) => {
      vi.useFakeTimers({ toFake: ['Date', 'performance'] });
      onTestFinished(() => void vi.useRealTimers());
      const expirationTimestamp = lifetime && new Date(Date.now() + lifetime).toISOString();
      const answer = JSON.stringify({ apiVersion, status: { token: plane.adminToken, expirationTimestamp } });
      const args = ['-c', `printf x >> ${write('count', '')}; echo '${answer}'`];
      const path = plane.writeKubeconfig({ exec: { apiVersion, command: 'sh', args } });
      const { api, authentication, authorization } = await connect(
        readCommandLine(['--kubeconfig', path]).flags,
      );
      const apis = [api, authentication, authorization];
      onTestFinished(() => apis.forEach((each) => each.close()));
      for (let minute = 0; minute < 50; minute += 10) {
        await Promise.all(apis.map((each) => each.request({ verb: 'list', resource: NODES })));
        vi.advanceTimersByTime(600_000);
      }
      expect(read('count')).toHaveLength(1);
      vi.advanceTimersByTime(900_000);
      await api.request({ verb: 'list', resource: NODES });
      expect(read('count')).toHaveLength(runs);
    },
  );

  it('obeys a KubeConfig that its owner has changed', async () => {
    const kubeConfig = await loadKubeConfig({ path: plane.writeKubeconfig({ token: 'revoked' }) });
    kubeConfig.users = [{ ...kubeConfig.users[0]!, token: plane.adminToken }];
    expect(await (await lister(kubeConfig))()).toBe('NodeList');
  });

  it('leaves an auth-provider to client-node', async () => {
    const provider = {
      name: 'gcp',
      config: { 'access-token': plane.adminToken, expiry: '2099-01-01T00:00:00Z' },
    };
    expect(await (await lister(plane.writeKubeconfig({ 'auth-provider': provider })))()).toBe('NodeList');
  });

  it.each(['http', 'socks'] as const)('keeps its tunnel through a proxy: %s', async (kind) => {
    const proxies = await startForwardProxies(plane);
    onTestFinished(proxies.close);
    const cluster = { 'proxy-url': `${kind === 'http' ? 'http' : 'socks5'}://${proxies[kind]}` };
    const list = await lister(plane.writeKubeconfig({ token: plane.adminToken }, cluster));
    expect([await list(), await list()]).toEqual(['NodeList', 'NodeList']);
    expect(proxies.tunnels).toEqual([`${kind} 127.0.0.1`]);
  });

  it('deletes only the object that a precondition names', async () => {
    const api = new HttpApi({ kubeConfig: await loadKubeConfig({ path: plane.kubeconfig }) });
    onTestFinished(() => api.close());
    const { metadata } = await plane.request('POST', '/api/v1/nodes', { metadata: { name: 'a' } });
    const remove = (uid: string) =>
      api.request({ verb: 'delete', resource: NODES, name: 'a', body: { preconditions: { uid } } });
    await expect(remove('a-namesake')).rejects.toMatchObject({ status: 409 });
    await remove(metadata.uid);
    await expect(remove(metadata.uid)).rejects.toMatchObject({ status: 404 });
  });

  it("gives a policy's denial in the policy's words", async () => {
    const message = 'User "system:anonymous" cannot create resource "services" in API group "" on Fridays';
    const rule = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['services'] };
    const policies = '/apis/admissionregistration.k8s.io/v1/validatingadmission';
    await plane.request('POST', `${policies}policies`, {
      metadata: { name: 'fridays' },
      spec: {
        matchConstraints: { resourceRules: [rule] },
        validations: [{ expression: 'object.metadata.name != "friday"', reason: 'Forbidden', message }],
      },
    });
    await plane.request('POST', `${policies}policybindings`, {
      metadata: { name: 'fridays' },
      spec: { policyName: 'fridays', validationActions: ['Deny'] },
    });
    const api = new HttpApi({ kubeConfig: await loadKubeConfig({ path: plane.kubeconfig }) });
    onTestFinished(() => api.close());
    const body = { metadata: { name: 'friday' }, spec: { ports: [{ port: 80 }] } };
    const create = {
      verb: 'create',
      resource: SERVICES,
      namespace: 'default',
      query: { dryRun: 'All' },
      body,
    } as const;
    const denial = await waitFor(() => api.request(create).then(() => false, String));
    expect(denial).toMatch(/^ApiError: cannot create services: the API server answered 403: .* on Fridays$/);
  });

  it('shows no credential that is malformed', async () => {
    const exec = { apiVersion, command: write('chatty', '#!/bin/sh\necho s3cret\n') };
    for (const user of [{ exec }, { tokenFile: write('two-lines', 's3cret\ns3cret') }]) {
      const error = await (await lister(plane.writeKubeconfig(user)))().catch((failure) => failure);
      expect(error.message).toMatch(/^cannot get credentials/);
      expect(error.stack).not.toContain('s3cret');
    }
  });

  it('explains a tokenFile that client-node has dropped', async () => {
    const kubeConfig = new KubeConfig();
    kubeConfig.loadFromFile(plane.writeKubeconfig({ tokenFile: write('dropped', plane.adminToken) }));
    await expect((await lister(kubeConfig))()).rejects.toThrow('use loadKubeConfig()');
  });

  it('names the verb and the resource of a missing right, and goes on when it is granted', async () => {
    const [log, provider, stop] = [recordingLog(), new FakeCloudProvider(), new AbortController()];
    const kubeConfig = await loadKubeConfig({ path: plane.userKubeconfig('reader') });
    const running = new ServiceController({ kubeConfig, provider, clusterName: 'test', log }).run(stop);
    await plane.kubectl(['create', 'service', 'loadbalancer', 'web', '--tcp=80']);
    const logged = (text: string) =>
      waitFor(() => log.text().includes(`missing the right to ${text};`), { what: text });
    await logged('list services');
    await logged('watch nodes');
    await plane.grant('reader', [
      { apiGroups: [''], resources: ['nodes', 'services'], verbs: ['list', 'watch'] },
    ]);
    await logged('patch services/status');
    await logged('create events');
    stop.abort();
    await running;
    expect(provider.calls).toEqual([]);
  });
});
