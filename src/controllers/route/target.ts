import type { CloudNode, Route } from '../../contract/cloud.js';
import { canonicalIP } from '../../contract/helpers.js';
import { Index } from '../../kernel/view.js';
import { isSameJson } from '../../util/same-json.js';
import { isSameMachine, type NodeFacts } from '../instances/node-facts.js';

const canonicalAddress = (address: string): string => canonicalIP(address) ?? address;

/** It leads to a gateway, or to something else that is no machine. */
export const isForeign = ({ blackhole, providerID, nodeName, address }: Route): boolean =>
  !blackhole && !providerID && !nodeName && !address;

/** Whether the route has this Node as its target, even if it is a blackhole. */
function names({ providerID, nodeName, address }: Route, node: CloudNode, ignoresCase?: boolean): boolean {
  if (providerID) return node.providerID !== '' && isSameMachine(providerID, node.providerID, ignoresCase);
  if (nodeName) return nodeName === node.name;
  const hop = address && canonicalAddress(address);
  return Boolean(hop) && node.addresses.some((entry) => canonicalAddress(entry.address) === hop);
}

export const leadsTo = (route: Route, node: CloudNode, ignoresCase?: boolean): boolean =>
  !route.blackhole && names(route, node, ignoresCase);

/** The Node lacks what the route names its target by, so the route may be right. */
export function cannotCompare(route: Route, node: CloudNode): boolean {
  if (route.blackhole) return false;
  return route.providerID ? !node.providerID : !route.nodeName && node.addresses.length === 0;
}

/** Whether any route that is right for the one is right for the other. */
export function isSameTarget(first: CloudNode, second: CloudNode): boolean {
  return (
    first.uid === second.uid &&
    first.providerID === second.providerID &&
    isSameJson(first.addresses, second.addresses)
  );
}

export function describeRoute({ blackhole, providerID, nodeName, address }: Route): string {
  if (blackhole) return 'a blackhole';
  return providerID || (nodeName && `the Node ${nodeName}`) || address || 'a target that is no Node';
}

/** All spellings of a providerID end alike. */
const lastPartOf = (providerID: string): string =>
  providerID.slice(providerID.lastIndexOf('/') + 1).toLowerCase();

/** Finds Nodes by pod range, and by what a route can point at. */
export class NodeIndex<Entry extends NodeFacts> {
  private readonly index = new Index();

  constructor(
    private readonly entries: { get(name: string): Entry | undefined },
    private readonly ignoresCase: boolean | undefined,
  ) {}

  /** Call it when that Node has come or gone, or has another range or target. */
  update(name: string): void {
    const { node, cidrs = [] } = this.entries.get(name) ?? {};
    const addresses = node?.addresses.map(({ address }) => canonicalAddress(address)) ?? [];
    this.index.set(name, cidrs.concat(addresses, node?.providerID ? lastPartOf(node.providerID) : []));
  }

  withRange(cidr: string): Entry[] {
    return this.named(this.index.find(cidr)).filter(({ cidrs }) => cidrs.includes(cidr));
  }

  at(route: Route): Entry[] {
    const { providerID, nodeName, address = '' } = route;
    const term = providerID ? lastPartOf(providerID) : canonicalAddress(address);
    const candidates = !providerID && nodeName ? [nodeName] : this.index.find(term);
    return this.named(candidates).filter(({ node }) => names(route, node, this.ignoresCase));
  }

  private named(names: readonly string[]): Entry[] {
    return names.flatMap((name) => this.entries.get(name) ?? []);
  }
}
