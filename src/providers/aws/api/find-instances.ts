import type { Instance } from '@aws-sdk/client-ec2';
import { allPages, type AwsApi, inBatches } from './aws-api.js';

/** The most that EC2 takes in one request. */
export const FILTER_VALUES = 200;

/** By a filter, because one unknown ID among InstanceIds fails the whole request. */
export async function findInstances(
  aws: AwsApi,
  filter: 'instance-id' | 'private-dns-name' | 'instance.group-id',
  values: readonly string[],
): Promise<Instance[]> {
  const found: Instance[] = [];
  for (const Values of inBatches([...new Set(values)], FILTER_VALUES)) {
    const pages = await allPages((NextToken) =>
      aws.ec2('describeInstances', { Filters: [{ Name: filter, Values }], MaxResults: 1000, NextToken }),
    );
    const reservations = pages.flatMap((page) => page.Reservations ?? []);
    found.push(...reservations.flatMap((reservation) => reservation.Instances ?? []));
  }
  return found;
}
