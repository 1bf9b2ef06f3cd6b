import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { condaProgram } from '../binaries.js';
import type { ControlPlane } from '../control-plane.js';
import { fromRoot } from '../managers.js';
import { lacks } from '../prerequisite.js';
import { run } from '../processes.js';

const HELM = await condaProgram('helm', ['kubernetes-helm']);
export const hasNoHelm = lacks(HELM, 'helm', 'install micromamba, mamba or conda');
export const CHART = fromRoot('examples/chart');

export const helm = (args: readonly string[], values: object = {}, kubeconfig = '/dev/null') =>
  run(HELM!, [...args, `--kubeconfig=${kubeconfig}`, '--values=-'], { input: JSON.stringify(values) });

/** Installs or upgrades a release in kube-system, and gives the spec of its pods. */
export async function install(plane: ControlPlane, name: string, values: object, ...flags: string[]) {
  await helm(
    ['upgrade', '--install', name, CHART, '--namespace=kube-system', ...flags],
    { image: { repository: 'example.com/manager' }, ...values },
    plane.kubeconfig,
  );
  const path = `/apis/apps/v1/namespaces/kube-system/deployments/${name}`;
  // Its pods would keep the host's port from those of a later test.
  onTestFinished(() => plane.request('PATCH', path, { spec: { replicas: 0 } }));
  return (await plane.request('GET', path)).spec.template.spec;
}

export async function readSecret(plane: ControlPlane, name: string): Promise<Record<string, string>> {
  const { data = {} } = await plane.request('GET', `/api/v1/namespaces/kube-system/secrets/${name}`);
  return Object.fromEntries(Object.entries<string>(data).map(([key, value]) => [key, atob(value)]));
}

/** What a kubelet would give the pod's container. Each of `mounts` has been written below `root`. */
export async function prepareContainer(plane: ControlPlane, pod: any) {
  const [{ args, env = [], envFrom = [], volumeMounts = [] }] = pod.containers;
  const root = join(plane.directory, pod.serviceAccountName);
  const token = await plane.serviceAccountToken('kube-system', pod.serviceAccountName);
  const volumes: Record<string, Record<string, string>> = {
    '/var/run/secrets/kubernetes.io/serviceaccount': { token, 'ca.crt': plane.authority.cert },
  };
  for (const { name, mountPath } of volumeMounts) {
    const { secret } = pod.volumes.find((volume: any) => volume.name === name);
    volumes[mountPath] = await readSecret(plane, secret.secretName);
  }
  for (const [mountPath, files] of Object.entries(volumes)) {
    mkdirSync(join(root, mountPath), { recursive: true });
    for (const [file, text] of Object.entries(files)) writeFileSync(join(root, mountPath, file), text);
  }

  const variables: Record<string, string> = {
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: String(plane.port),
  };
  for (const { secretRef } of envFrom) Object.assign(variables, await readSecret(plane, secretRef.name));
  for (const { name, value } of env) variables[name] = value;
  return { args: args as string[], env: variables, root, mounts: Object.keys(volumes), token };
}
