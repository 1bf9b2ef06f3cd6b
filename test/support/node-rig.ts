import { onTestFinished } from 'vitest';
import { buildNode, FakeCloud, startHarness } from '../../src/testing/index.js';
import { recordingLog } from './recording-log.js';

export const SECOND = 1000;
export const MINUTE = 60_000;
export const UNINITIALIZED = 'node.cloudprovider.kubernetes.io/uninitialized';
export const SHUTDOWN = 'node.cloudprovider.kubernetes.io/shutdown';

export const names = (count: number, prefix = 'n') =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);

/** The two Node controllers in the harness. A test may put its own `describe` in front of the fake's. */
export async function nodeRig({ batchSize, nodeAnnotations, ignoresCase, ...options }: any = {}) {
  const cloud = new FakeCloud();
  const log = recordingLog();
  const hooks = { describe: (request: any): any => cloud.instances.describe(request) };
  const instances = {
    batchSize,
    nodeAnnotations,
    ignoresCase,
    describe: (request: any) => hooks.describe(request),
  };
  const harness = await startHarness({ cloud: { instances }, log, settleTimeoutMs: 20_000, ...options });
  onTestFinished(() => harness.stop());
  let renewals = 0;
  const given = new Map<string, object>();
  const apply = (name: string, changes: object = {}) => {
    given.set(name, { ...given.get(name), ...changes });
    harness.apply(buildNode({ name, ...given.get(name) }));
  };
  return {
    ...harness,
    cloud,
    hooks,
    log,
    /** Creates the Node, or changes some of the options that it was built with. */
    set: apply,
    /** Lets time pass while the Node's kubelet renews its Lease. */
    async renewLease(name: string, ms: number) {
      for (let passed = 0; passed < ms; passed += 10 * SECOND) {
        const spec = { renewTime: new Date(++renewals).toISOString(), leaseDurationSeconds: 40 };
        harness.apply({ kind: 'Lease', metadata: { namespace: 'kube-node-lease', name }, spec } as any);
        await harness.advance(10 * SECOND);
      }
    },
    /** Ready Nodes whose machines the cloud has shown. */
    async join(nodes: string[], nodeOptions: object = {}) {
      for (const name of nodes) {
        cloud.addMachine(name);
        apply(name, nodeOptions);
      }
      await harness.settle();
    },
    taints: (name: string) => harness.node(name)?.spec?.taints?.map(({ key }) => key) ?? [],
    addresses: (name: string) =>
      harness.node(name)?.status?.addresses?.map(({ type, address }) => `${type} ${address}`),
    reasons: (name?: string) => harness.nodeEvents(name).map(({ reason }) => reason),
    lastMessage: (name: string) => harness.nodeEvents(name).at(-1)?.message,
    existing: (nodes: string[]) => nodes.filter((name) => harness.node(name)),
  };
}
