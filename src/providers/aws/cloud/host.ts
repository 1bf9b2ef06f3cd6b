import { z } from 'zod';
import type { Logger } from '../../../index.js';
import { type Account, cannotTell } from '../account.js';
import { findInstances } from '../api/find-instances.js';
import type { Config } from '../config/config.js';
import { overrideFor } from '../config/overrides.js';
import { clusterIdsIn, fromList, LEGACY_CLUSTER_TAG } from '../stored/tags.js';

const METADATA_URLS = { ipv4: 'http://169.254.169.254', ipv6: 'http://[fd00:ec2::254]' };
const METADATA_TIMEOUT_MS = 3000;
const identitySchema = z.object({ instanceId: z.string(), region: z.string() });

/** Where the instance metadata service is, by the SDK's variables. Undefined if it is switched off. */
export function metadataUrl({ overrides }: Config, env: NodeJS.ProcessEnv): string | undefined {
  if (env.AWS_EC2_METADATA_DISABLED && env.AWS_EC2_METADATA_DISABLED.toLowerCase() !== 'false')
    return undefined;
  const family = env.AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE?.toLowerCase() === 'ipv6' ? 'ipv6' : 'ipv4';
  return (
    overrideFor(overrides, 'metadata')?.URL ??
    (env.AWS_EC2_METADATA_SERVICE_ENDPOINT || METADATA_URLS[family])
  );
}

async function readIdentity(url: string): Promise<z.output<typeof identitySchema>> {
  const signal = AbortSignal.timeout(METADATA_TIMEOUT_MS);
  const ask = async (method: string, path: string, headers: Record<string, string>): Promise<Response> => {
    const response = await fetch(new URL(path, url), { method, headers, signal, redirect: 'error' });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return response;
  };
  const token = await ask('PUT', '/latest/api/token', { 'x-aws-ec2-metadata-token-ttl-seconds': '60' });
  const document = await ask('GET', '/latest/dynamic/instance-identity/document', {
    'x-aws-ec2-metadata-token': await token.text(),
  });
  return identitySchema.parse(await document.json());
}

/**
 * Fills in the region, the VPC and the cluster ID from the instance that the manager runs on, as
 * cloud-provider-aws does. The Nodes of a new cluster show none of them until they have been initialised.
 */
export async function completeFromHost(
  config: Config,
  account: Account,
  url: string | undefined,
  log?: Logger,
): Promise<Config> {
  if (!url || (account.region && account.vpcId && account.clusterId)) return config;
  // The cause is left out, because it may quote the token.
  const host = await readIdentity(url).catch(() => undefined);
  if (!host) {
    const problem = 'the instance metadata service gave no usable answer';
    if (!account.region) throw cannotTell('AWS region', 'Region', problem);
    log?.warn(`The VPC and the cluster ID come from the configuration or from the Nodes: ${problem}`);
    return config;
  }
  const Region = account.region ?? host.region;
  const aws = account.apiIn(Region, new AbortController().signal);
  const [instance] = await findInstances(aws, 'instance-id', [host.instanceId]);
  const tags = fromList(instance?.Tags);
  const clusters = clusterIdsIn(tags);
  const clusterId = account.clusterId ?? (clusters.length === 1 ? clusters[0] : undefined);
  // A host that is not of this cluster, such as a bastion, says nothing about the cluster's VPC.
  const VPC =
    config.VPC ?? (clusters.includes(clusterId ?? '') && !config.SubnetID ? instance?.VpcId : undefined);
  log?.info(
    { region: Region, vpc: VPC, clusterId },
    `Completed the cloud configuration from ${host.instanceId}`,
  );
  const isLearnt = clusterId !== account.clusterId;
  const KubernetesClusterTag = isLearnt ? tags[LEGACY_CLUSTER_TAG] : config.KubernetesClusterTag;
  return { ...config, Region, VPC, KubernetesClusterID: clusterId, KubernetesClusterTag };
}
