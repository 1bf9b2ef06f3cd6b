import type { Difference, Facts } from '../facts.js';
import { NODES } from '../objects.js';
import type { Side } from '../side.js';
import { networkOf, SHUTDOWN_TAINT, UNINITIALIZED } from './fleet.js';
import { isDoomed, type NodeHistory, TYPE_LABEL } from './history.js';

/** By keys such as `n1 addresses` and `route 10.244.1.0/24`. */
export async function observe({ cluster, cloud }: Side): Promise<Facts> {
  const facts: Facts = new Map();
  for (const node of (await cluster.find(NODES)).items) {
    const { metadata, spec, status } = node;
    const set = (what: string, value?: string) =>
      value === undefined || facts.set(`${metadata.name} ${what}`, value);
    set('exists', 'yes');
    set('providerID', spec.providerID);
    set('addresses', status.addresses.map(({ type, address }: any) => `${type} ${address}`).join());
    set('network', networkOf(node));
    for (const [key, value] of Object.entries<string>(metadata.labels ?? {})) set(`label ${key}`, value);
    for (const { key, value = '', effect } of spec.taints ?? []) set(`taint ${key}`, `${value}:${effect}`);
  }
  for (const { cidr, nodeName, blackhole } of cloud.machines.routes.values())
    facts.set(`route ${cidr}`, blackhole ? 'a blackhole' : nodeName);
  return facts;
}

/** Where our side is not what the history asks for. Without this, two idle controllers would agree. */
export function faults({ nodes }: NodeHistory, ours: Facts): string[] {
  const found: string[] = [];
  const want = (key: string, value: string | undefined) =>
    ours.get(key) === value || found.push(`${key}: wanted ${value}, kube-ccm has ${ours.get(key)}`);
  const states = [...nodes.values()];
  for (const { name, machine, ranges, isInitialized, isShutDown, instanceType } of states) {
    want(`${name} exists`, 'yes');
    want(`${name} taint ${UNINITIALIZED.key}`, isInitialized ? undefined : 'true:NoSchedule');
    want(`${name} taint ${SHUTDOWN_TAINT}`, isShutDown ? ':NoSchedule' : undefined);
    if (!isInitialized) continue;
    want(`${name} label ${TYPE_LABEL}`, instanceType);
    // A Node whose machine is gone takes no route from another target.
    for (const cidr of ranges) if (machine || !ours.has(`route ${cidr}`)) want(`route ${cidr}`, name);
    if (machine && ranges.length > 0) want(`${name} network`, 'False RouteCreated');
    // Go is the judge of their order, and of which InternalIPs stay beside the kubelet's own.
    const missing = machine?.addresses.find(
      ({ type, address }, index) =>
        (index === 0 || type !== 'InternalIP') &&
        !ours.get(`${name} addresses`)?.includes(`${type} ${address}`),
    );
    if (missing) found.push(`${name} lacks the address ${missing.address}`);
  }
  for (const [key, target] of ours) {
    const isWanted = states.some(({ ranges }) => ranges.some((cidr) => key === `route ${cidr}`));
    if (key.startsWith('route ') && !isWanted && target === 'a blackhole') want(key, undefined);
  }
  return found;
}

/** The row of docs/differences.md that describes this very difference, if there is one. */
export function rowOf({ nodes }: NodeHistory, { key, go, ours }: Difference): string | undefined {
  const [subject = '', detail = ''] = key.split(' ');
  const isRoute = subject === 'route';
  const node = isRoute
    ? [...nodes.values()].find(({ ranges }) => ranges.includes(detail))
    : nodes.get(subject);
  if (node && isDoomed(node) && go === undefined) return 'Machine gone';
  const isRouting = isRoute ? go === node?.name : detail === 'network' && go === 'False RouteCreated';
  if (node && !node.isInitialized && isRouting) return 'Not initialised';
  if (node && !node.machine && isRouting) return 'Range of a lost machine';
  if (isRoute && !node && go === undefined && ours !== 'a blackhole') return 'Route without a Node';
  const isMarked = detail === 'network' && node?.ranges.length === 0 && go === 'True NoRouteCreated' && !ours;
  return isMarked ? 'Node without a range' : undefined;
}
