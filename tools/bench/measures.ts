export interface Measure {
  readonly label: string;
  readonly unit: 's' | 'ms' | 'kB' | 'MB' | '';
  /** It helps to find a cause, and is left out of docs/performance.md. */
  readonly detail?: true;
  /** Shows that work was done. Less of it is not better. */
  readonly neutral?: true;
}

export const JOINING_NODES = 100;
export const JOIN_SECONDS = 10;
export const NOT_READY_SECONDS = 30;
export const LEAVING_NODES = 30;

const JOINING = `${JOINING_NODES} Nodes join over ${JOIN_SECONDS} s`;

const measures = {
  startSeconds: { label: 'Start: time until every Service has its address', unit: 's' },
  nodesSeconds: { label: 'Start: time until all are untainted, addressed and routed', unit: 's' },
  startCpu: { label: 'Start: CPU', unit: 's' },
  startMemory: { label: 'Start: peak memory', unit: 'MB' },
  apiServerCpu: { label: "Start: the API server's CPU", unit: 's' },
  lookUps: { label: 'Start: instance look-ups', unit: '' },
  startCalls: { label: 'Start: cloud calls', unit: '', detail: true },
  startEvents: { label: 'Start: Events stored', unit: '', neutral: true, detail: true },
  nodeSeconds: { label: 'One new Node reaches every load balancer', unit: 's' },
  joinSeconds: { label: `${JOINING}: time until all are in use`, unit: 's' },
  joinCalls: { label: `${JOINING}: cloud calls`, unit: '' },
  joinCpu: { label: `${JOINING}: CPU`, unit: 's' },
  joinMemory: { label: `${JOINING}: peak memory`, unit: 'MB', detail: true },
  restartSeconds: { label: 'A Service created just after a restart gets its address', unit: 's' },
  restartTotalSeconds: { label: 'That address, counted from the process start', unit: 's', detail: true },
  statusCpu: { label: 'CPU while each Node posts its status once', unit: 's' },
  notReadyLookUps: { label: `Look-ups in ${NOT_READY_SECONDS} s while a tenth are NotReady`, unit: '' },
  listedBytes: { label: `${LEAVING_NODES} Nodes are deleted: Nodes listed from the API server`, unit: 'kB' },
  renewalGap: { label: 'Longest time between Lease renewals', unit: 's', neutral: true, detail: true },
  loopP99: { label: 'Event-loop delay, 99th percentile', unit: 'ms', detail: true },
  loopMax: { label: 'Event-loop delay, longest', unit: 'ms', detail: true },
  heap: { label: 'Heap after a full collection', unit: 'MB', detail: true },
} as const;

export type MeasureName = keyof typeof measures;
export const MEASURES: Record<MeasureName, Measure> = measures;
export const MEASURE_NAMES = Object.keys(MEASURES) as MeasureName[];

export type Sample = Partial<Record<MeasureName, number>>;

export const valuesOf = (runs: readonly Sample[], name: MeasureName) =>
  runs.flatMap((run) => run[name] ?? []).toSorted((a, b) => a - b);

/** NaN if there are no values. */
export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return sorted.length === 0 ? NaN : (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

export const medianOf = (runs: readonly Sample[], name: MeasureName) => median(valuesOf(runs, name));

export function digits(value: number, unit: Measure['unit'] = ''): string {
  const decimals = unit !== 's' ? 0 : value < 10 ? 2 : 1;
  return value.toLocaleString('en-US', { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

export const amount = (value: number, unit: Measure['unit']) => `${digits(value, unit)} ${unit}`.trim();

/** Rounded down, so that a miss never prints as its target. */
export function factor(ratio: number): string {
  const scale = ratio < 10 ? 100 : 10;
  return Number.isFinite(ratio)
    ? `${(Math.floor(ratio * scale + 1e-9) / scale).toFixed(ratio < 10 ? 2 : 1)}×`
    : '';
}
