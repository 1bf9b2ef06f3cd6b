import { type History, isClaimed, type Trigger } from './history.js';
import { OTHER_FINALIZER, SHARED_FINALIZER } from './objects.js';
import type { Side } from './side.js';

/** What is compared, flat, by keys such as `web ingress` and `web node n1`. UIDs are left out. */
export type Facts = Map<string, string>;

export interface Difference {
  key: string;
  go: string | undefined;
  ours: string | undefined;
}

export async function observe(side: Side): Promise<Facts> {
  const facts: Facts = new Map();
  const uids = new Set<string>();
  for (const { metadata, status } of await side.cluster.services()) {
    uids.add(metadata.uid);
    facts.set(`${metadata.name} finalizers`, (metadata.finalizers ?? []).toSorted().join());
    const { ingress } = status.loadBalancer;
    if (ingress) facts.set(`${metadata.name} ingress`, JSON.stringify(ingress));
  }
  for (const { name, uid, ports, nodes } of side.cloud.balancers.values()) {
    const owner = uids.has(uid) ? name : `leaked-${name}`;
    facts.set(`${owner} ports`, ports.join());
    for (const node of nodes) facts.set(`${owner} node ${node.name}`, node.address);
  }
  return facts;
}

const keysOf = (a: Facts, b: Facts) => [...new Set([...a.keys(), ...b.keys()])];
const nodeOf = (key: string) => /^\S+ node (\S+)$/.exec(key)?.[1];

export function differences(go: Facts, ours: Facts): Difference[] {
  return keysOf(go, ours)
    .map((key) => ({ key, go: go.get(key), ours: ours.get(key) }))
    .filter((difference) => difference.go !== difference.ours);
}

/** Where our side is not what the history asks for. Without this, two idle controllers would agree. */
export function faults(history: History, ours: Facts): string[] {
  const wanted: Facts = new Map();
  for (const state of history.services.values()) {
    const { name } = state;
    const finalizers = [state.held && OTHER_FINALIZER, isClaimed(state) && SHARED_FINALIZER];
    wanted.set(`${name} finalizers`, finalizers.filter(Boolean).join());
    if (!isClaimed(state) || name === 'elsewhere') continue;
    // Go is the judge of what the ingress holds, and of whether a tainted node has left yet.
    wanted.set(`${name} ingress`, ours.get(`${name} ingress`) ?? 'an address');
    wanted.set(`${name} ports`, state.ports.join());
    for (const node of history.nodes.values()) {
      const key = `${name} node ${node.name}`;
      if (!node.excluded && (!node.tainted || ours.has(key))) wanted.set(key, node.address);
    }
  }
  return keysOf(wanted, ours)
    .filter((key) => wanted.get(key) !== ours.get(key))
    .map((key) => `${key}: wanted ${wanted.get(key)}, kube-ccm has ${ours.get(key)}`);
}

/** The very difference that the trigger's row describes. */
export function isDescribed(trigger: Trigger, { key, go, ours }: Difference): boolean {
  switch (trigger.row) {
    case 'Node address':
      return nodeOf(key) === trigger.node && go === trigger.formerAddress && ours !== undefined;
    case 'Taint removed':
      return nodeOf(key) === trigger.node && go === undefined;
    case 'Last node leaving':
      return false;
    case 'Status cleared':
      return key === `${trigger.service} ingress` && go === undefined;
  }
}

/** A tainted node serves while no other can. */
export function isLastResort(history: History, { key, ours }: Difference): boolean {
  const hasRelief = [...history.nodes.values()].some((node) => node.ready && !node.tainted && !node.excluded);
  return ours !== undefined && !hasRelief && history.nodes.get(nodeOf(key) ?? '')?.tainted === true;
}

/** In each row we make a sync that Go does not, and like any sync it leaves tainted nodes out. */
export function isSideEffect(history: History, { key, ours }: Difference): boolean {
  return ours === undefined && history.nodes.get(nodeOf(key) ?? '')?.tainted === true;
}
