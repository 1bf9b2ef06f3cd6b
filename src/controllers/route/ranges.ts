import ipaddr from 'ipaddr.js';
import { canonicalIP } from '../../contract/helpers.js';

/** Whether all of `inner` lies in `outer`. Both are canonical. */
export function contains(outer: string, inner: string): boolean {
  const [network, bits] = ipaddr.parseCIDR(outer);
  const [address, innerBits] = ipaddr.parseCIDR(inner);
  return address.kind() === network.kind() && innerBits >= bits && address.match(network, bits);
}

/** An IPv6 address has many spellings. Anything else is left as it is. */
export function canonicalAddress(address: string): string {
  return canonicalIP(address) ?? address;
}
