import type { Cloud, CloudProvider, Logger } from '../../index.js';
import { buildCloud } from './cloud/cloud.js';
import { buildProvider } from './provider.js';

export interface AwsProviderOptions {
  /** The text of cloud-provider-aws's INI file. */
  readonly cloudConfig?: string;
  /** For warnings about that text. */
  readonly log?: Logger;
  /** A prom-client Registry, for the metrics of AWS requests. */
  readonly registry?: { registerMetric(metric: never): void };
}

/** Serves Services with NLBs and Classic ELBs. Rejects a bad configuration, a missing AWS SDK and too small a role. */
export function createAwsProvider(options: AwsProviderOptions = {}): Promise<CloudProvider> {
  return buildProvider(options);
}

/**
 * The whole cloud: EC2 instances, VPC routes, and load balancers with their inventory. Where the
 * configuration lacks the region, the VPC or the cluster ID, it asks the instance that it runs on.
 */
export function createAwsCloud(
  options: AwsProviderOptions = {},
): Promise<Required<Omit<Cloud, 'controllers'>>> {
  return buildCloud(options);
}
