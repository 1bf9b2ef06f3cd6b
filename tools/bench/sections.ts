import { digits, type MeasureName } from './measures.js';
import type { Size } from './stage.js';

/** What can follow the start, in this order. The last three are for the sections of Nodes. */
export const PHASES = ['node', 'join', 'restart', 'status', 'not-ready', 'leave'] as const;
export type Phase = (typeof PHASES)[number];

export const CONTENDERS = ['go', 'ours', 'floor'] as const;
export type Who = (typeof CONTENDERS)[number];

export interface Section {
  readonly name: string;
  readonly size: Size;
  readonly flags: readonly string[];
  readonly phases: readonly Phase[];
  readonly runs: number;
  /** Default: Go and kube-ccm. */
  readonly contenders?: readonly Who[];
  /** What Go's figure over ours must reach. */
  readonly targets?: Partial<Record<MeasureName, number>>;
  /** It runs only when it is named, prints every measure, and has no table in docs/performance.md. */
  readonly extra?: true;
  /** All four controllers run, on uninitialised Nodes. */
  readonly ofNodes?: true;
  /** kube-ccm runs with test/upstream/probe.js loaded. */
  readonly probed?: true;
  /** The Services come after the start, which spares Go its backlog of Nodes. The start is not measured. */
  readonly steady?: true;
}

const RATE = ['--kube-api-qps=1000', '--kube-api-burst=2000'];
const POD_RANGE = '--cluster-cidr=100.64.0.0/10';
const flags = ['--concurrent-service-syncs=32', ...RATE];
const phases = ['node', 'join', 'restart'] as const;
const small = { nodes: 500, services: 100 };
const large = { nodes: 5000, services: 1000 };

/** Those of Services share one cluster, so they go from the smallest to the largest. */
export const SECTIONS: readonly Section[] = [
  {
    name: 'small',
    size: small,
    flags,
    phases,
    runs: 3,
    targets: { startSeconds: 1.2, startCpu: 1, startMemory: 1, nodeSeconds: 1 },
  },
  { name: 'defaults', size: small, flags: [], phases: ['node', 'restart'], runs: 1 },
  {
    name: 'large',
    size: large,
    flags,
    phases,
    runs: 3,
    targets: {
      ...{ startSeconds: 7, startCpu: 18, startMemory: 4, apiServerCpu: 1.1 },
      ...{ nodeSeconds: 1.2, joinCalls: 1.6, joinSeconds: 1, joinCpu: 6, restartSeconds: 5 },
    },
  },
  { name: 'steady', size: large, flags, phases: ['node', 'join'], runs: 1, steady: true, extra: true },
  {
    name: 'event-loop',
    size: large,
    flags,
    phases,
    runs: 1,
    contenders: ['ours'],
    probed: true,
    extra: true,
  },
  {
    name: 'cluster-ip',
    size: { ...large, clusterIPServices: 10_000 },
    flags,
    phases: [],
    runs: 1,
    extra: true,
  },
  {
    name: 'nodes',
    ofNodes: true,
    size: { nodes: 2000, services: 0 },
    flags: [POD_RANGE, '--concurrent-node-syncs=32', ...RATE],
    phases: ['status', 'not-ready'],
    runs: 3,
    contenders: CONTENDERS,
    targets: {
      nodesSeconds: 1.6,
      startCpu: 1.5,
      startMemory: 2.2,
      lookUps: 20,
      statusCpu: 0.8,
      notReadyLookUps: 10,
    },
  },
  {
    name: 'scale-down',
    ofNodes: true,
    size: { nodes: 3000, services: 0 },
    flags: [POD_RANGE, '--concurrent-node-syncs=32', ...RATE],
    phases: ['leave'],
    runs: 1,
    contenders: ['ours'],
    extra: true,
  },
  {
    name: 'nodes-defaults',
    ofNodes: true,
    size: { nodes: 500, services: 0 },
    flags: [POD_RANGE],
    phases: [],
    runs: 1,
  },
];

export function describeSize({ size: { nodes, services, clusterIPServices }, ofNodes }: Section): string {
  if (ofNodes) return `${digits(nodes)} uninitialised Nodes`;
  const beside = clusterIPServices ? `, beside ${digits(clusterIPServices)} ClusterIP Services` : '';
  return `${digits(nodes)} Nodes and ${digits(services)} Services${beside}`;
}
