import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { connect } from '../../../src/cli/connections.js';
import { readCommandLine } from '../../../src/cli/flags/command-line.js';
import { loadKubeConfig, ServiceController } from '../../../src/index.js';
import { HttpApi } from '../../../src/kube/client/http-api.js';
import { FakeCloudProvider } from '../../../src/testing/index.js';
import { findProgram, lacksControlPlane } from '../../support/binaries.js';
import { startControlPlane } from '../../support/control-plane.js';
import { listen, startForwardProxies } from '../../support/forward-proxies.js';
import { COMMAND } from '../../support/managers.js';
import { lacks } from '../../support/prerequisite.js';
import { run, temporaryDirectory, tryRun } from '../../support/processes.js';
import {
  asAdmin,
  HIDDEN_HOST,
  named,
  plugin,
  type Setting,
  type Stage,
  TABLE,
  V1,
} from './kubeconfig-table.js';

const REVIEWS = { group: 'authentication.k8s.io', version: 'v1', plural: 'selfsubjectreviews' };
const REVIEW = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
const PROXY_VARIABLES = ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].flatMap((name) => [
  name,
  name.toLowerCase(),
]);

/** A root, an intermediate, and a certificate for chained.test. */
async function makeChain(cwd: string) {
  const issue = (name: string, signer: string, extension: string) => {
    const signing = signer && `-CA ${signer}.crt -CAkey ${signer}.key`;
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const line = `req -x509 -config /dev/null -subj /CN=${name} ${key} -out ${name}.crt -addext ${extension} ${signing}`;
    return run('openssl', line.trim().split(' '), { cwd });
  };
  await issue('root', '', 'basicConstraints=critical,CA:true');
  await issue('intermediate', 'root', 'basicConstraints=critical,CA:true');
  await issue('server', 'intermediate', 'subjectAltName=DNS:chained.test');
}

const cannotRun =
  (await lacksControlPlane()) || lacks(findProgram('openssl'), 'openssl', 'install OpenSSL 3');

describe.skipIf(cannotRun)('kubeconfigs, played to kubectl and to us', () => {
  let stage: Stage;
  let proxies: Awaited<ReturnType<typeof startForwardProxies>>;
  const plain = createServer(({ url, headers }, response) => {
    const userInfo = { username: headers.authorization ?? 'nobody' };
    response.writeHead(url!.startsWith('/unconfigured') ? 400 : 201, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ ...REVIEW, status: { userInfo } }));
  });

  beforeAll(async () => {
    const chain = temporaryDirectory('chain');
    await makeChain(chain.path);
    const plane = await startControlPlane({
      apiServerFlags: [`--tls-sni-cert-key=${chain.path}/server.crt,${chain.path}/server.key`],
    });
    proxies = await startForwardProxies(plane);
    const write = (name: string, text: string) => {
      const path = join(plane.directory, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text, { mode: 0o700 });
      return path;
    };
    const at = { ...proxies, plain: await listen(plain) };
    stage = { plane, at, write, intermediate: join(chain.path, 'intermediate.crt') };
    return chain.remove;
  });
  afterAll(() => (proxies.close(), plain.close(), stage.plane.stop()));
  afterEach(() => void vi.unstubAllEnvs());

  function setEnvironment({ env }: Setting) {
    for (const name of [...PROXY_VARIABLES, 'KUBECONFIG', 'KUBERNETES_SERVICE_HOST'])
      vi.stubEnv(name, undefined);
    for (const [name, value] of Object.entries(env ?? {})) vi.stubEnv(name, value);
  }

  const flagsFor = ({ path, master }: Setting, masterFlag = 'master') =>
    [path && `--kubeconfig=${path}`, master && `--${masterFlag}=${master}`].filter(Boolean) as string[];

  async function whoAmI(api: HttpApi) {
    onTestFinished(() => api.close());
    return ((await api.request({ verb: 'create', resource: REVIEWS, body: REVIEW })) as any).status.userInfo;
  }

  const readers = {
    async kubectl(setting: Setting) {
      const args = ['auth', 'whoami', '--output=json', ...flagsFor(setting, 'server')];
      // Without a server in its kubeconfig, kubectl would try localhost:8080.
      const env = { HOME: stage.plane.directory, KUBERNETES_MASTER: `http://${stage.at.plain}/unconfigured` };
      return JSON.parse(await run(stage.plane.binaries.kubectl, args, { env })).status.userInfo;
    },
    flags: async (setting: Setting) => whoAmI((await connect(readCommandLine(flagsFor(setting)).flags)).api),
    loadKubeConfig: async ({ path, master }: Setting) =>
      whoAmI(new HttpApi({ kubeConfig: await loadKubeConfig({ path, master }) })),
  };

  it.each(TABLE)('%s', async (_, arrange, expected) => {
    const setting = arrange(stage);
    setEnvironment(setting);
    const outcomes = [];
    for (const read of Object.values(readers)) {
      proxies.tunnels.length = 0;
      outcomes.push(await read(setting).then((user) => ({ user, via: proxies.tunnels[0] }), String));
    }
    const [ofKubectl, ...ours] = outcomes;
    if (expected instanceof RegExp) {
      expect(ofKubectl).toMatch(/ended with 1/);
      expect(ours).toEqual(Array(2).fill(expect.stringMatching(expected)));
    } else {
      expect(ofKubectl).toMatchObject({ via: undefined, ...expected });
      // The ID of a credential is in `extra`, so the two must have presented the same one.
      expect(ours).toEqual([ofKubectl, ofKubectl]);
    }
  });

  it.each([true, false])(
    'tells a plugin what kubectl does, with provideClusterInfo: %s',
    async (provideClusterInfo) => {
      const told = stage.write('told', '');
      const args = ['-c', `printf '%s\\n' "$KUBERNETES_EXEC_INFO" | grep . >> ${told}; echo "$ANSWER"`];
      const path = stage.plane.writeKubeconfig(plugin(stage, { command: 'sh', args, provideClusterInfo }), {
        ...named(stage, HIDDEN_HOST),
        'certificate-authority-data': undefined,
        'certificate-authority': 'ca.crt',
        'proxy-url': `http://${stage.at.http}`,
        extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: ['a'] } }],
      });
      for (const read of Object.values(readers)) await read({ path });
      const [ofKubectl, ...ours] = readFileSync(told, 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      expect([ofKubectl.apiVersion, 'cluster' in ofKubectl.spec]).toEqual([V1, provideClusterInfo]);
      expect(ours).toEqual([ofKubectl, ofKubectl]);
    },
  );

  describe('with a proxy, a plugin and impersonation, whose rights come from a group', () => {
    function arrange() {
      const user = { ...plugin(stage), token: undefined, as: 'ada', 'as-groups': ['system:masters'] };
      const { path } = asAdmin(stage, named(stage, HIDDEN_HOST), user);
      setEnvironment({
        env: { KUBECONFIG: `${path}:${stage.plane.kubeconfig}`, HTTPS_PROXY: stage.at.http! },
      });
    }

    it('the command lists, and does not load client-node', async () => {
      arrange();
      const hook = `export const resolve = (name, context, next) =>
        name.includes('client-node') && !name.startsWith('.') ? Promise.reject(new Error(name)) : next(name, context);`;
      const node = ['--no-warnings', `--loader=${stage.write('hook.mjs', hook)}`];
      const { code, output } = await tryRun(process.execPath, [
        ...node,
        COMMAND,
        '--cloud-provider=fake',
        '--dry-run',
      ]);
      expect([code, output]).toEqual([0, expect.stringContaining('Nodes: 0 in use')]);
    });

    it('an embedded controller serves', async () => {
      arrange();
      const [stop, provider] = [new AbortController(), new FakeCloudProvider()];
      const kubeConfig = await loadKubeConfig();
      const running = new ServiceController({ kubeConfig, provider, clusterName: 'test' }).run(stop);
      onTestFinished(() => (stop.abort(), running));
      await stage.plane.kubectl(['create', 'service', 'loadbalancer', 'web', '--tcp=80']);
      await stage.plane.kubectl(['wait', '--for=condition=LoadBalancerReady', 'service/web']);
      expect(provider.calls).toHaveLength(1);
    });
  });
});
