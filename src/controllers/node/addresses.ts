import { isIP } from 'node:net';
import { canonicalIP } from '../../contract/helpers.js';
import { quote } from '../../contract/text.js';
import { groupedByType, type NodeAddress } from '../../kube/node.js';
import { PROVIDED_IP_ANNOTATION } from '../instances/node-facts.js';

type Addresses = readonly Readonly<NodeAddress>[];

function withoutRepeats(addresses: Addresses): Addresses {
  return [...new Map(addresses.map((entry) => [`${entry.type} ${entry.address}`, entry])).values()];
}

export const formatAddresses = (addresses: Addresses): string =>
  addresses.map(({ type, address }) => `${type} ${address}`).join(', ') || 'no address';

function parseProvidedIPs(annotation: string): string[] | undefined {
  const ips = annotation.split(',').map((text) => canonicalIP(text.trim()) ?? '');
  const families = new Set(ips.map(isIP));
  return families.has(0) || families.size < ips.length ? undefined : ips;
}

export const hasIP = (addresses: Addresses): boolean => addresses.some(({ type }) => type.endsWith('IP'));

/** A Node cannot work without these, so one answer that lacks them takes nothing away. */
const KEPT_TYPES = ['InternalIP', 'Hostname'];

/**
 * The addresses that a Node should have. They are the cloud's, with the Node's own of a kept type that the cloud does
 * not give. The kubelet's IPs go first, and other addresses of their type are dropped.
 */
export function chooseAddresses(
  offered: Addresses,
  current: Addresses,
  providedIP: string | undefined,
): { addresses: Addresses } | { refusal: string } {
  const isKept = ({ type }: NodeAddress): boolean =>
    KEPT_TYPES.includes(type) && !offered.some((entry) => entry.type === type);
  const all = withoutRepeats([...offered, ...current.filter(isKept)]);
  if (providedIP === undefined) return { addresses: offered.length > 0 ? groupedByType(all) : current };
  const ips = parseProvidedIPs(providedIP);
  if (!ips) {
    const given = quote(providedIP);
    return {
      refusal: `annotation ${PROVIDED_IP_ANNOTATION}: ${given} is not one IP address, or one of each family`,
    };
  }
  const having = (addresses: Addresses, ip: string): Addresses =>
    addresses.filter(({ address }) => canonicalIP(address) === ip);
  const missing = ips.filter((ip) => having(offered, ip).length === 0).join(' and ');
  if (missing !== '') {
    return {
      refusal: `the kubelet wants the node IP ${missing}, but the cloud offers ${formatAddresses(offered)}; correct the kubelet's --node-ip`,
    };
  }
  const first = ips.flatMap((ip) => having(all, ip));
  return {
    addresses: groupedByType([
      ...first,
      ...all.filter(({ type }) => !first.some((entry) => entry.type === type)),
    ]),
  };
}
