import ipaddr from 'ipaddr.js';
import { canonicalIP } from '../../../index.js';

export type Family = 'IPv4' | 'IPv6';

/** Both ends are in the pool. */
export interface AddressPool {
  readonly family: Family;
  readonly first: bigint;
  readonly last: bigint;
}

export function familyOf(addressOrRange: string): Family {
  return addressOrRange.includes(':') ? 'IPv6' : 'IPv4';
}

export function hostAndPort(address: string, port: number): string {
  return familyOf(address) === 'IPv6' ? `[${address}]:${port}` : `${address}:${port}`;
}

function toNumber(address: string): bigint {
  return BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString('hex')}`);
}

function toAddress(value: bigint, family: Family): string {
  const hex = value.toString(16).padStart(family === 'IPv6' ? 32 : 8, '0');
  return ipaddr.fromByteArray([...Buffer.from(hex, 'hex')]).toString();
}

function cidrPool(address: string, prefixLength: number): AddressPool | string {
  const family = familyOf(address);
  const hostBits = (family === 'IPv6' ? 128 : 32) - prefixLength;
  if (hostBits < 0) return `has a prefix that is too long for ${family}`;
  const size = 1n << BigInt(hostBits);
  const start = toNumber(address);
  if (start % size !== 0n) {
    const network = `${toAddress(start - (start % size), family)}/${prefixLength}`;
    return `does not start at its network's first address; write ${network}, or a range`;
  }
  if (hostBits < 2) return { family, first: start, last: start + size - 1n };
  // Neighbours on the same link take these for the network's own address and its broadcast address.
  return { family, first: start + 1n, last: start + size - (family === 'IPv4' ? 2n : 1n) };
}

function readPool(text: string): AddressPool | string {
  const match = /^([\da-f.:]+)(?:\s*\/\s*(\d{1,3})|\s*[-–]\s*([\da-f.:]+))?$/i.exec(text.trim());
  const [, start = '', prefixLength, end = start] = match ?? [];
  const [first, last] = [canonicalIP(start), canonicalIP(end)];
  if (first === undefined || last === undefined) {
    return 'is not a pool; write it like 192.0.2.0/28, 192.0.2.10-192.0.2.20 or 2001:db8::/120';
  }
  if (prefixLength !== undefined) return cidrPool(first, Number(prefixLength));
  if (familyOf(first) !== familyOf(last)) return 'mixes IPv4 and IPv6';
  const pool = { family: familyOf(first), first: toNumber(first), last: toNumber(last) };
  return pool.first > pool.last ? 'ends before it starts' : pool;
}

/** Reads a CIDR, a range or one address. A string in answer says what is wrong with the text. */
export function parsePool(text: string): AddressPool | string {
  const pool = readPool(text);
  return typeof pool !== 'string' && pool.first === 0n
    ? 'holds the wildcard address, which would take its ports on every address of the host'
    : pool;
}

export function poolsContain(pools: readonly AddressPool[], address: string): boolean {
  const value = toNumber(address);
  return pools.some(
    ({ family, first, last }) => family === familyOf(address) && first <= value && value <= last,
  );
}

export function* addressesOf(pools: readonly AddressPool[], family: Family): Generator<string> {
  for (const pool of pools.filter((candidate) => candidate.family === family)) {
    for (let value = pool.first; value <= pool.last; value++) yield toAddress(value, family);
  }
}
