import type { Instance, InstanceNetworkInterface, NetworkInterface } from '@aws-sdk/client-ec2';
import { canonicalIP, type CloudNode } from '../../../index.js';
import type { Family } from './settings.js';

type Address = CloudNode['addresses'][number];

const typed = (type: string, ...addresses: (string | undefined)[]): Address[] =>
  addresses.flatMap((address) => (address ? { type, address } : []));

/** EC2 does not always write an IPv6 address in its shortest form. */
function firstIpv6({ Ipv6Addresses }: InstanceNetworkInterface | NetworkInterface): string | undefined {
  const address = Ipv6Addresses?.[0]?.Ipv6Address;
  return address && canonicalIP(address);
}

/** Each network card has a device 0. */
const cardOf = ({ Attachment }: InstanceNetworkInterface): number => Attachment?.NetworkCardIndex ?? 0;

/** The primary one first. EC2 lists them in any order. */
export function byDeviceIndex(interfaces: readonly InstanceNetworkInterface[]): InstanceNetworkInterface[] {
  const deviceOf = ({ Attachment }: InstanceNetworkInterface): number =>
    Attachment ? (Attachment.DeviceIndex ?? 0) : Number.MAX_SAFE_INTEGER;
  return interfaces.toSorted(
    (first, second) => deviceOf(first) - deviceOf(second) || cardOf(first) - cardOf(second),
  );
}

/** In the order of cloud-provider-aws, because the first address of a type is the one that gets used. */
export function instanceAddresses(instance: Instance, families: readonly Family[]): Address[] {
  const inUse = instance.NetworkInterfaces?.filter(({ Status }) => Status === 'in-use') ?? [];
  const sorted = byDeviceIndex(inUse);
  const byCard = inUse.toSorted((first, second) => cardOf(first) - cardOf(second));
  const privateIps = sorted.flatMap(({ PrivateIpAddresses = [] }) => PrivateIpAddresses);
  const ofFamily = {
    ipv4: [
      ...typed('InternalIP', ...privateIps.map(({ PrivateIpAddress }) => PrivateIpAddress)),
      ...typed('ExternalIP', instance.PublicIpAddress),
      ...typed('InternalDNS', instance.PrivateDnsName),
      ...typed('Hostname', instance.PrivateDnsName),
      ...typed('ExternalDNS', instance.PublicDnsName),
    ],
    // Go sorts by device only when it reaches IPv4. Doing so sooner could change a Node's address at a hand-over.
    ipv6: typed('InternalIP', ...(families[0] === 'ipv4' ? sorted : byCard).map(firstIpv6)),
  };
  return families.flatMap((family) => ofFamily[family]);
}

export function fargateAddresses(eni: NetworkInterface, families: readonly Family[]): Address[] {
  return families.flatMap((family) => {
    const ip = family === 'ipv4' ? eni.PrivateIpAddress : firstIpv6(eni);
    return ip ? [...typed('InternalIP', ip), ...typed('InternalDNS', eni.PrivateDnsName)] : [];
  });
}
