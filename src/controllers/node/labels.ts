import { isLabelKey, isLabelValue } from '../../util/names.js';
import type { Machine } from '../instances/answer.js';

type Labels = Readonly<Record<string, string>>;

const WELL_KNOWN = [
  {
    field: 'instanceType',
    key: 'node.kubernetes.io/instance-type',
    beta: 'beta.kubernetes.io/instance-type',
  },
  { field: 'zone', key: 'topology.kubernetes.io/zone', beta: 'failure-domain.beta.kubernetes.io/zone' },
  { field: 'region', key: 'topology.kubernetes.io/region', beta: 'failure-domain.beta.kubernetes.io/region' },
] as const;

const RESERVED = /^([^/]*\.)?(kubernetes|k8s)\.io\//;

export interface InitialLabels {
  readonly labels: Labels;
  /** Why each of the cloud's other labels is left out. */
  readonly leftOut: readonly string[];
}

/** The type, zone and region overwrite what the Node has. The cloud's other labels never do. */
export function initialLabels(machine: Machine, current: Labels): InitialLabels | { refusal: string } {
  const labels: Record<string, string> = {};
  const leftOut: string[] = [];
  for (const { field, key, beta } of WELL_KNOWN) {
    const value = machine[field];
    if (!value) continue;
    // Pods and volumes would be placed wrongly on a Node that lacks one of these.
    if (!isLabelValue(value))
      return { refusal: `the cloud's ${field} ${JSON.stringify(value)} is not a valid label value` };
    labels[key] = labels[beta] = value;
  }
  for (const [key, value] of Object.entries<string | undefined>(machine.labels ?? {})) {
    if (value === undefined || Object.hasOwn(current, key)) continue;
    if (RESERVED.test(key)) leftOut.push(`${key} is in a namespace that Kubernetes reserves`);
    else if (!isLabelKey(key) || !isLabelValue(value)) leftOut.push(`${key}=${value} is not a valid label`);
    else labels[key] = value;
  }
  return { labels, leftOut };
}

/** As in Go, each beta label is copied to its successor. Undefined when they agree. */
export function labelRepairs(current: Labels): Labels | undefined {
  let repairs: Labels | undefined;
  for (const { key, beta } of WELL_KNOWN) {
    const value = current[beta];
    if (value !== undefined && current[key] !== value) repairs = { ...repairs, [key]: value };
  }
  return repairs;
}

/** How the machine differs from the labels that its Node was given, as after a resize. */
export function staleLabels(machine: Machine, current: Labels): string[] {
  return WELL_KNOWN.filter(
    ({ field, key }) => machine[field] && current[key] && machine[field] !== current[key],
  ).map(({ field, key }) => `${key} is ${current[key]}, but the cloud now says ${machine[field]}`);
}
