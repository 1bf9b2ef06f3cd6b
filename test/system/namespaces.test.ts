import { describe, expect, it } from 'vitest';
import { lacksMoto } from '../support/aws/guard.js';
import { lacksHaproxy } from '../support/haproxy/prerequisite.js';
import { condaProgram, findProgram, kubernetesProgram, lacksControlPlane } from '../support/binaries.js';
import { fromRoot } from '../support/managers.js';
import { lacks } from '../support/prerequisite.js';
import { tryRun } from '../support/processes.js';

const TIMEOUT_MS = 900_000;
const CONDA = 'install micromamba, mamba or conda';
const canIsolate = (await tryRun('unshare', ['--net', 'ip', 'link', 'set', 'lo', 'up'])).code === 0;
const isUnfit =
  lacks(canIsolate, 'network namespaces', 'run as root on Linux, with iproute2') ||
  (await lacksControlPlane());

async function passesInNamespace(file: string) {
  const vitest = [
    fromRoot('node_modules/vitest/vitest.mjs'),
    'run',
    '--config',
    'test/system/namespaces/vitest.config.ts',
    file,
  ];
  const { code, output } = await tryRun('unshare', ['--net', process.execPath, ...vitest], {
    cwd: fromRoot(''),
    env: { NO_COLOR: '1' },
    timeoutMs: TIMEOUT_MS,
  });
  expect(code, output).toBe(0);
  expect(output).toMatch(/Tests +(\d+) passed \(\1\)/);
  console.log(output.match(/^ *✓.*$/gm)!.join('\n'));
}

describe.skipIf(isUnfit)('in network namespaces', { timeout: TIMEOUT_MS }, async () => {
  const oldManager = isUnfit || (await condaProgram('kube-controller-manager', ['kubernetes-server=1.25.3']));
  it.skipIf(lacksMoto || lacks(oldManager, 'kube-controller-manager 1.25.3', CONDA))(
    'NLBs migrate from kube-controller-manager, and back',
    () => passesInNamespace('aws-migration'),
  );

  it('pods reach each other over the routes of the route controller', () => passesInNamespace('pod-routes'));

  it('the ECMP example keeps the routes that its Services need', () => passesInNamespace('ecmp'));

  const kubeProxy = isUnfit || (await kubernetesProgram('kube-proxy'));
  const lacksDataPath =
    lacksHaproxy ||
    lacks(kubeProxy, 'kube-proxy', CONDA) ||
    lacks(findProgram('nft'), 'nft', 'install the package nftables');
  it.skipIf(lacksDataPath)('real packets take the paths that ipMode and the node set promise', () =>
    passesInNamespace('packets'),
  );
});
