import { copyFileSync, cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAuthority } from '../../src/testing/control-plane/certificates.js';
import { condaPackages, CONTROL_PLANE_PACKAGES } from '../support/binaries.js';
import { type ControlPlane, startControlPlane } from '../support/control-plane.js';
import { fromRoot } from '../support/managers.js';
import { startProcess, temporaryDirectory, waitFor } from '../support/processes.js';
import { logTo } from './logs.js';
import { startMachine } from './machine.js';
import { buildRouter, NODES, POD_RANGE, ROUTER } from './network.js';

/** For waitFor. Under emulation on a busy host, anything can take minutes. */
export const PATIENTLY = { timeoutMs: 10 * 60_000, intervalMs: 1000 };

export interface ClusterOptions {
  /** From imageDrive. No other image can run. */
  readonly images: readonly string[];
  /** By the Node's name. */
  readonly kubeletFlags?: Readonly<Record<string, string>>;
}

function writeConfig(config: string, plane: ControlPlane, { kubeletFlags = {} }: ClusterOptions): void {
  copyFileSync(plane.userKubeconfig('system:kube-proxy'), join(config, 'kube-proxy.kubeconfig'));
  for (const { name, address } of NODES) {
    const directory = join(config, 'nodes', name);
    mkdirSync(directory, { recursive: true });
    copyFileSync(
      plane.userKubeconfig(`system:node:${name}`, ['system:nodes']),
      join(directory, 'kubeconfig'),
    );
    const variables = { ADDRESS: address, ROUTER, POD_RANGE, KUBELET_FLAGS: kubeletFlags[name] ?? '' };
    const lines = Object.entries(variables).map(([key, value]) => `${key}='${value}'\n`);
    writeFileSync(join(directory, 'variables'), lines.join(''));
    const kubelet = {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      authentication: { x509: { clientCAFile: '/config/clients.crt' } },
      cgroupRoot: `/${name}`,
      clusterDNS: [ROUTER],
      clusterDomain: 'cluster.local',
      // No image could be pulled again.
      imageGCHighThresholdPercent: 100,
      runtimeRequestTimeout: '10m',
    };
    writeFileSync(join(directory, 'kubelet.json'), JSON.stringify(kubelet));
  }
}

async function startControllers(plane: ControlPlane): Promise<void> {
  const programs = await condaPackages(CONTROL_PLANE_PACKAGES);
  const start = (name: string, ...flags: string[]) =>
    startProcess(
      join(programs, name),
      [`--kubeconfig=${plane.kubeconfig}`, '--leader-elect=false', '--secure-port=0', ...flags],
      { onOutput: logTo(name) },
    );
  start('kube-scheduler');
  start(
    'kube-controller-manager',
    '--cloud-provider=external',
    '--allocate-node-cidrs',
    `--cluster-cidr=${POD_RANGE}`,
    `--root-ca-file=${join(plane.directory, 'ca.crt')}`,
    `--flex-volume-plugin-dir=${join(plane.directory, 'volume-plugins')}`,
    '--node-monitor-grace-period=5m',
  );
}

/**
 * A control plane on the router, and two Nodes in a virtual machine. Resolves when both are Ready.
 * Call it under runIsolated, which also ends it.
 */
export async function startCluster(options: ClusterOptions): Promise<ControlPlane> {
  await buildRouter();
  const scratch = temporaryDirectory('machine').path;
  const config = join(scratch, 'config');
  cpSync(fromRoot('test/cluster/guest'), config, { recursive: true });

  // The API server is the kubelets' client for `kubectl exec` and `kubectl logs`.
  const clients = createAuthority();
  const { cert, key } = clients.issue('kube-apiserver', { groups: ['system:masters'] });
  writeFileSync(join(config, 'clients.crt'), clients.cert);
  writeFileSync(join(scratch, 'client.pem'), cert + key);
  const plane = await startControlPlane({
    bindAddress: ROUTER,
    apiServerFlags: [
      '--allow-privileged',
      '--authorization-mode=Node',
      '--enable-admission-plugins=NodeRestriction',
      '--endpoint-reconciler-type=lease',
      `--kubelet-client-certificate=${join(scratch, 'client.pem')}`,
      `--kubelet-client-key=${join(scratch, 'client.pem')}`,
      '--kubelet-preferred-address-types=InternalIP',
    ],
  });
  writeConfig(config, plane, options);

  const machine = await startMachine(config, options.images);
  await startControllers(plane);
  await machine.waitForOutput(/The images are imported/, PATIENTLY.timeoutMs);
  for (const { name } of NODES) {
    const isReady = async () => {
      const { status } = await plane.request('GET', `/api/v1/nodes/${name}`);
      return status.conditions.find(({ type }: { type: string }) => type === 'Ready').status === 'True';
    };
    await waitFor(isReady, { ...PATIENTLY, what: `Node ${name} to be Ready` });
  }
  return plane;
}
