import type { Cloud, CloudProvider, Logger } from '../../index.js';
import { buildCloud } from './cloud/cloud.js';
import { buildProvider } from './provider.js';

export { awsFlags } from './tagging/flags.js';

export interface AwsProviderOptions {
  /** The text of cloud-provider-aws's INI file. */
  readonly cloudConfig?: string;
  /** For warnings about that text. */
  readonly log?: Logger;
  /** A prom-client Registry, for the metrics of AWS requests. */
  readonly registry?: { registerMetric(metric: never): void };
  /** The values of `awsFlags`. Only the whole cloud reads them. */
  readonly flags?: object;
}

/** Serves Services with NLBs and Classic ELBs. Rejects a bad configuration, a missing AWS SDK and too small a role. */
export function createAwsProvider(options: AwsProviderOptions = {}): Promise<CloudProvider> {
  return buildProvider(options);
}

/**
 * The whole cloud: EC2 instances, VPC routes, the tagging controller, and load balancers with their inventory. Where the
 * configuration lacks the region, the VPC or the cluster ID, it asks the instance that it runs on.
 */
export function createAwsCloud(options: AwsProviderOptions = {}): Promise<Required<Cloud>> {
  return buildCloud(options);
}
