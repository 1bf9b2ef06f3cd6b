import type { CloudNode, Route } from '../../contract/cloud.js';
import { canonicalIP } from '../../contract/helpers.js';
import { canonicalRange } from '../../contract/source-ranges.js';
import { isSameJson } from '../../util/same-json.js';
import { isSameMachine } from '../instances/node-facts.js';

export const canonicalAddress = (address: string): string => canonicalIP(address) ?? address;

/** In canonical form. Undefined if it is no range. */
export const destinationOf = ({ cidr }: Route): string | undefined => canonicalRange(cidr.trim());

/** It leads to a gateway, or to something else that is no machine. */
export const isForeign = ({ blackhole, providerID, nodeName, address }: Route): boolean =>
  !blackhole && !providerID && !nodeName && !address;

/** Whether the route has this Node as its target, even if it is a blackhole. */
export function names(
  { providerID, nodeName, address }: Route,
  node: CloudNode,
  ignoresCase?: boolean,
): boolean {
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
