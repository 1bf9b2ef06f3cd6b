import type { LoadBalancer, SubnetMapping } from '@aws-sdk/client-elastic-load-balancing-v2';
import { InvalidServiceError } from '../../../index.js';
import { fixedAddresses, sameItems } from '../adoption/differences.js';
import type { PlanInput } from '../read/plan-input.js';
import { PREFIX } from '../spec/annotations.js';
import { type AwsStep, step } from './step.js';

const ADDRESS_NAMES = ['eip-allocations', 'private-ipv4-addresses'] as const;

export function immutable(what: string): Error {
  return new InvalidServiceError(
    `${what}. That would need a new load balancer with a new address, so nothing was changed; undo the edit, or create a second Service`,
  );
}

/** Pairs each subnet with the address at its place in the annotation. */
export function subnetMappings({ given, subnets, scheme }: PlanInput): SubnetMapping[] {
  const allowed = scheme === 'internal' ? 'private-ipv4-addresses' : 'eip-allocations';
  for (const name of ADDRESS_NAMES) {
    const count = given[name]?.length ?? 0;
    if (count > 0 && name !== allowed)
      throw new InvalidServiceError(`annotation ${PREFIX}${name} does not go with an ${scheme} NLB`);
    if (count > 0 && count !== subnets.length) {
      throw new InvalidServiceError(
        `annotation ${PREFIX}${name} has ${count} items, but needs one for each of ${subnets.length} subnets`,
      );
    }
  }
  return subnets.map(({ SubnetId }, index) => ({
    SubnetId,
    AllocationId: given['eip-allocations']?.[index],
    PrivateIPv4Address: given['private-ipv4-addresses']?.[index],
  }));
}

/** The zones that the NLB has, each with its address, as SetSubnets wants them repeated. */
export function presentMappings({ AvailabilityZones = [] }: LoadBalancer): SubnetMapping[] {
  return AvailabilityZones.map(({ SubnetId, LoadBalancerAddresses: [address] = [] }) => ({
    SubnetId,
    AllocationId: address?.AllocationId,
    PrivateIPv4Address: address?.PrivateIPv4Address,
  }));
}

function checkAddresses({ given, kept }: PlanInput, actual: LoadBalancer, added: SubnetMapping[]): void {
  for (const name of ADDRESS_NAMES) {
    // AWS may show private addresses that nobody asked for.
    if (kept.names.includes(name) || (name === 'private-ipv4-addresses' && !given[name])) continue;
    const field = name === 'eip-allocations' ? 'AllocationId' : 'PrivateIPv4Address';
    const all = [...fixedAddresses(actual, name), ...added.flatMap((mapping) => mapping[field] ?? [])];
    if (!sameItems(given[name] ?? [], all))
      throw immutable(`annotation ${PREFIX}${name} differs from the addresses that the NLB was created with`);
  }
}

/** The mappings of the subnets that the annotation adds. Removing one drops its connections, so that is refused. */
export function addedMappings(input: PlanInput, actual: LoadBalancer): SubnetMapping[] {
  const { given, subnets } = input;
  const present = presentMappings(actual).map(({ SubnetId }) => SubnetId);
  const asked = given.subnets?.length ? subnets.map(({ SubnetId }) => SubnetId) : present;
  const removed = present.find((id) => !asked.includes(id));
  if (removed)
    throw new InvalidServiceError(
      `annotation ${PREFIX}subnets lacks ${removed}, which the NLB is in. Removing a zone drops its connections, so nothing was changed; undo the edit, or first remove the zone with: aws elbv2 set-subnets`,
    );
  const isAdding = asked.length > present.length;
  const addresses = given['eip-allocations'] ?? given['private-ipv4-addresses'];
  const hasAddresses = addresses !== undefined || fixedAddresses(actual, 'eip-allocations').length > 0;
  if (isAdding && hasAddresses && addresses?.length !== asked.length)
    throw new InvalidServiceError(
      `annotation ${PREFIX}subnets adds a zone to an NLB with fixed addresses; give it an address too, at the same place in its list`,
    );
  const added = isAdding ? subnetMappings(input).filter(({ SubnetId }) => !present.includes(SubnetId)) : [];
  checkAddresses(input, actual, added);
  return added;
}

export function setSubnetsStep(
  says: string,
  { LoadBalancerArn }: LoadBalancer,
  SubnetMappings: SubnetMapping[],
  more: { IpAddressType?: 'ipv4' | 'dualstack'; EnablePrefixForIpv6SourceNat?: 'on' | 'off' } = {},
): AwsStep {
  return step(says, (aws) => aws.elb('setSubnets', { LoadBalancerArn, SubnetMappings, ...more }));
}
