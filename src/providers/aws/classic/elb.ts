import type { LoadBalancerDescription } from '@aws-sdk/client-elastic-load-balancing';
import { defaultLoadBalancerName, type Service } from '../../../index.js';
import { allPages, type AwsApi, inBatches } from '../api/aws-api.js';
import { ignoreNotFound } from '../api/aws-error.js';
import { checkOwner } from '../read/resources.js';
import { fromList, type Tags } from '../stored/tags.js';

export type Elb = LoadBalancerDescription;
export type TaggedElb = Elb & { readonly tags: Tags };

const NAMES_PER_REQUEST = 20;

export const hostnameOf = ({ status }: Service): string =>
  status?.loadBalancer?.ingress?.[0]?.hostname?.toLowerCase() ?? '';

/** The region comes before `elb` in a Classic ELB's host name, and after it in an NLB's. */
export function hasElbAddress(service: Service): boolean {
  const hostname = hostnameOf(service);
  return (
    hostname.includes(defaultLoadBalancerName(service)) && /\.elb\.amazonaws\.com(\.cn)?$/.test(hostname)
  );
}

export async function findElb(aws: AwsApi, name: string): Promise<Elb | undefined> {
  const answer = await aws
    .classic('describeLoadBalancers', { LoadBalancerNames: [name] })
    .catch(ignoreNotFound);
  return answer?.LoadBalancerDescriptions?.[0];
}

/** Of the whole region. */
export async function listElbs(aws: AwsApi): Promise<Elb[]> {
  const pages = await allPages((Marker) => aws.classic('describeLoadBalancers', { PageSize: 400, Marker }));
  return pages.flatMap((page) => page.LoadBalancerDescriptions ?? []);
}

/** By name. One that has just been deleted fails its whole batch, and those are left out. */
export async function readElbTags(
  aws: AwsApi,
  names: readonly string[],
): Promise<Map<string | undefined, Tags>> {
  const found = new Map<string | undefined, Tags>();
  for (const LoadBalancerNames of inBatches(names, NAMES_PER_REQUEST)) {
    const answer = await aws.classic('describeTags', { LoadBalancerNames }).catch(ignoreNotFound);
    for (const { LoadBalancerName, Tags } of answer?.TagDescriptions ?? [])
      found.set(LoadBalancerName, fromList(Tags));
  }
  return found;
}

/** Throws ForeignBalancerError for another cluster's. */
export async function withTags(aws: AwsApi, elb: Elb, clusterId: string | undefined): Promise<TaggedElb> {
  const name = elb.LoadBalancerName ?? '';
  const tags = (await readElbTags(aws, [name])).get(name);
  checkOwner(`the Classic ELB ${name}`, tags, clusterId);
  return { ...elb, tags: tags ?? {} };
}
