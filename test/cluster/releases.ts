import type { V1Pod } from '@kubernetes/client-node';
import type { ControlPlane } from '../support/control-plane.js';
import { CHART, helm } from '../support/deploy/helm.js';
import { waitFor } from '../support/processes.js';
import { PATIENTLY } from './cluster.js';

const PODS = '/api/v1/namespaces/kube-system/pods';

/** With the chart's own values, an emulated manager starves beside the kubelet and loses its Lease. */
const FOR_EMULATION = {
  resources: { requests: { cpu: '250m' } },
  args: [
    '--leader-elect-lease-duration=180s',
    '--leader-elect-renew-deadline=150s',
    '--leader-elect-retry-period=10s',
  ],
};

export interface Values {
  readonly args?: readonly string[];
  readonly [name: string]: unknown;
}

export const isReady = ({ status }: V1Pod): boolean => status?.containerStatuses?.[0]?.ready === true;
export const restartsOf = ({ status }: V1Pod): number => status?.containerStatuses?.[0]?.restartCount ?? 0;

/** A release of the chart in kube-system. */
export function release(plane: ControlPlane, name: string) {
  const kubectl = (...args: string[]) => plane.kubectl(['--namespace=kube-system', ...args]);
  const pods = async (): Promise<V1Pod[]> =>
    (await plane.request('GET', `${PODS}?labelSelector=app.kubernetes.io/name=${name}`)).items;

  return {
    kubectl,
    pods,
    async install(image: string, values: Values): Promise<void> {
      const args = [...FOR_EMULATION.args, ...(values.args ?? [])];
      await helm(
        ['upgrade', '--install', name, CHART, '--namespace=kube-system'],
        { ...FOR_EMULATION, image: { repository: image, pullPolicy: 'Never' }, ...values, args },
        plane.kubeconfig,
      );
    },
    /** Gives the pods, once they meet the condition. */
    until: (condition: (pods: V1Pod[]) => boolean): Promise<V1Pod[]> =>
      waitFor(
        async () => {
          const found = await pods();
          return condition(found) && found;
        },
        { ...PATIENTLY, what: `the pods of ${name}: ${condition}` },
      ),
    logOf: ({ metadata }: V1Pod): Promise<string> => kubectl('logs', metadata!.name!),
  };
}
