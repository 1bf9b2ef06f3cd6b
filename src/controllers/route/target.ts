import type { CloudNode, Route } from '../../contract/cloud.js';
import { isSameJson } from '../../util/same-json.js';
import { isSameMachine } from '../instances/cloud-node.js';
import { canonicalAddress } from './ranges.js';

export const hasTarget = ({ providerID, nodeName, address }: Route): boolean =>
  Boolean(providerID || nodeName || address);

/** Whether the route has this Node as its target, even if it is a blackhole. */
export function names({ providerID, nodeName, address }: Route, node: CloudNode): boolean {
  if (providerID) return node.providerID !== '' && isSameMachine(providerID, node.providerID);
  if (nodeName) return nodeName === node.name;
  const hop = address && canonicalAddress(address);
  return Boolean(hop) && node.addresses.some((entry) => canonicalAddress(entry.address) === hop);
}

export const leadsTo = (route: Route, node: CloudNode): boolean => !route.blackhole && names(route, node);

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
