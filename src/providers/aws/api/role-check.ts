import type { AwsApi } from './aws-api.js';
import { isDenied } from './aws-error.js';

/** The IAM role lacks an action without which a load balancer could be made, but never edited or deleted. */
export class RoleError extends Error {}

function partitionOf(region: string): string {
  if (region.startsWith('cn-')) return 'aws-cn';
  return region.startsWith('us-gov-') ? 'aws-us-gov' : 'aws';
}

/**
 * Tries each reading action that load balancers need. Those about one resource name one that does not exist,
 * which AWS says only to a role that may ask. ELB has no way to try a change without making it.
 */
export async function checkRole(aws: AwsApi, region: string): Promise<void> {
  const missing: string[] = [];
  // If this one fails for another reason, such as bad credentials, nothing can be told.
  const groups = await aws.ec2('describeSecurityGroups', { MaxResults: 5 }).catch((error: unknown) => {
    if (!isDenied(error)) throw error;
    missing.push('ec2:DescribeSecurityGroups');
  });
  const owner = groups?.SecurityGroups?.[0]?.OwnerId ?? '000000000000';
  const base = `arn:${partitionOf(region)}:elasticloadbalancing:${region}:${owner}`;
  const LoadBalancerArn = `${base}:loadbalancer/net/kube-ccm-role-check/0000000000000000`;
  const TargetGroupArn = `${base}:targetgroup/kube-ccm-role-check/0000000000000000`;
  const requests = {
    ec2: {
      DescribeAvailabilityZones: () => aws.ec2('describeAvailabilityZones', {}),
      DescribeInstances: () => aws.ec2('describeInstances', { MaxResults: 5 }),
      DescribeRouteTables: () => aws.ec2('describeRouteTables', { MaxResults: 5 }),
      DescribeSubnets: () => aws.ec2('describeSubnets', { MaxResults: 5 }),
    },
    elasticloadbalancing: {
      DescribeListeners: () => aws.elb('describeListeners', { LoadBalancerArn }),
      DescribeLoadBalancerAttributes: () => aws.elb('describeLoadBalancerAttributes', { LoadBalancerArn }),
      DescribeLoadBalancers: () => aws.elb('describeLoadBalancers', { PageSize: 1 }),
      DescribeTags: () => aws.elb('describeTags', { ResourceArns: [LoadBalancerArn] }),
      DescribeTargetGroupAttributes: () => aws.elb('describeTargetGroupAttributes', { TargetGroupArn }),
      DescribeTargetGroups: () => aws.elb('describeTargetGroups', { PageSize: 1 }),
      DescribeTargetHealth: () => aws.elb('describeTargetHealth', { TargetGroupArn }),
    },
  };
  for (const [service, actions] of Object.entries(requests)) {
    for (const [action, request] of Object.entries<() => Promise<unknown>>(actions))
      if (await request().then(() => false, isDenied)) missing.push(`${service}:${action}`);
  }
  aws.signal.throwIfAborted();
  if (missing.length > 0)
    throw new RoleError(
      `the IAM role does not allow ${missing.sort().join(', ')}, which load balancers need`,
    );
}
