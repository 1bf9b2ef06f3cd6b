import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { kubernetesProgram } from '../binaries.js';
import type { ControlPlane } from '../control-plane.js';
import { lacks } from '../prerequisite.js';
import { type RunningProcess, startProcess, waitFor } from '../processes.js';

const PODS = '/api/v1/namespaces/kube-system/pods';
const scheduler = await kubernetesProgram('kube-scheduler');
const controllerManager = await kubernetesProgram('kube-controller-manager');
export const hasNoScheduler = lacks(scheduler, 'kube-scheduler', 'install micromamba, mamba or conda');

/** The real scheduler and controllers. No kubelet runs: `pods()` reports for one. */
export function useWorkloads(plane: ControlPlane) {
  const servers: RunningProcess[] = [];
  beforeAll(() => {
    const flags = [`--kubeconfig=${plane.kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
    servers.push(
      startProcess(scheduler!, flags),
      startProcess(controllerManager!, [
        ...flags,
        '--controllers=deployment,replicaset,disruption,serviceaccount-token',
        `--service-account-private-key-file=${join(plane.directory, 'service-accounts.key')}`,
        '--kube-api-qps=500',
      ]),
    );
  });
  afterAll(() => Promise.all(servers.map((server) => server.stop('SIGKILL'))));

  const logs = () => servers.map((server) => server.output().slice(-1500)).join('\n');

  /** Starts the pods that have a Node, and ends those that are deleted. An image tagged `broken` never gets ready. */
  async function pods(): Promise<string[]> {
    const states = [];
    for (const { metadata, spec, status } of (await plane.request('GET', PODS)).items) {
      const path = `${PODS}/${metadata.name}`;
      const tag = spec.containers[0].image.split(':')[1];
      if (metadata.deletionTimestamp) await plane.request('DELETE', `${path}?gracePeriodSeconds=0`);
      else if (spec.nodeName && status.phase === 'Pending') {
        const conditions = [{ type: 'Ready', status: tag === 'broken' ? 'False' : 'True' }];
        await plane.request('PATCH', `${path}/status`, { status: { phase: 'Running', conditions } });
      }
      states.push(`${tag} ${metadata.deletionTimestamp ? 'Terminating' : status.phase}`);
    }
    return states.sort();
  }

  return {
    /** A Node as it joins a new cluster, before any manager has seen it. */
    addNode(name: string) {
      const taints = [
        'node.cloudprovider.kubernetes.io/uninitialized',
        'node-role.kubernetes.io/control-plane',
        'node.kubernetes.io/not-ready',
        'node.kubernetes.io/network-unavailable',
      ].map((key) => ({ key, effect: 'NoSchedule' }));
      const status = { allocatable: { cpu: '2', memory: '4Gi', pods: '110' } };
      return plane.request('POST', '/api/v1/nodes', { metadata: { name }, spec: { taints }, status });
    },
    /** Each is an image's tag and a phase, in alphabetical order. */
    untilPodsAre: (...wanted: string[]) =>
      waitFor(
        async () => {
          const states = await pods();
          if (states.join() !== wanted.join()) throw new Error(`they are [${states}]\n${logs()}`);
          return true;
        },
        { what: `the pods to be [${wanted}]` },
      ),
  };
}
