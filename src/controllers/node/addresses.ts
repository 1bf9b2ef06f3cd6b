import { isIP } from 'node:net';
import { canonicalIP } from '../../contract/helpers.js';
import { quote } from '../../contract/text.js';
import { groupedByType, type NodeAddress } from '../../kube/node.js';

/** The kubelet puts its `--node-ip` here. */
export const PROVIDED_IP_ANNOTATION = 'alpha.kubernetes.io/provided-node-ip';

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

/**
 * The addresses that a Node should have, as Go makes them. They are the cloud's, with the Node's own Hostname if the
 * cloud has none. The kubelet's IPs go first, and other addresses of their type are dropped.
 */
export function chooseAddresses(
  offered: Addresses,
  current: Addresses,
  providedIP: string | undefined,
): { addresses: Addresses } | { refusal: string } {
  const isHostname = ({ type }: NodeAddress): boolean => type === 'Hostname';
  const all = withoutRepeats(
    offered.some(isHostname) ? offered : [...offered, ...current.filter(isHostname)],
  );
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
