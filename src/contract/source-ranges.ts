import { isIP } from 'node:net';
import { ipaddr } from '../util/commonjs.cjs';
import type { Service } from './contract.js';
import { InvalidServiceError } from './errors.js';
import { quote } from './text.js';

const ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

/** The range without host bits, in one spelling. Undefined if it is no range. */
export function canonicalRange(range: string): string | undefined {
  const [, typed = '', length = ''] = /^([\da-f.:]{2,60})\/(\d{1,3})$/i.exec(range) ?? [];
  // Kubernetes reads 010.0.0.0 as decimal, where most parsers would read octal.
  const address = typed.includes(':') ? typed : typed.replace(/\b0+(?=\d)/g, '');
  const version = isIP(address);
  const bits = Number(length);
  if (version === 0 || bits > (version === 4 ? 32 : 128)) return undefined;
  const family = version === 4 ? ipaddr.IPv4 : ipaddr.IPv6;
  return `${family.networkAddressFromCIDR(`${address}/${bits}`).toString()}/${bits}`;
}

/**
 * The client ranges that the Service admits: canonical, sorted and without repeats. The field outranks the
 * annotation. With neither, it is the whole of each of the Service's IP families.
 */
export function sourceRanges(service: Service): string[] {
  const field = service.spec.loadBalancerSourceRanges ?? [];
  const origin = field.length > 0 ? 'spec.loadBalancerSourceRanges' : `annotation ${ANNOTATION}`;
  const annotated = service.metadata.annotations?.[ANNOTATION]?.split(/[,\n]/) ?? [];
  const typed = field.length > 0 ? field : annotated.filter((range) => range.trim() !== '');
  if (typed.length === 0) {
    return (service.spec.ipFamilies ?? ['IPv4'])
      .map((family) => (family === 'IPv6' ? '::/0' : '0.0.0.0/0'))
      .sort();
  }
  const ranges = typed.map((range) => {
    const canonical = canonicalRange(range.trim());
    if (canonical !== undefined) return canonical;
    throw new InvalidServiceError(
      `${origin}: ${quote(range.trim())} is not a CIDR range; write it like 10.0.0.0/8 or 2001:db8::/32`,
    );
  });
  return [...new Set(ranges)].sort();
}
