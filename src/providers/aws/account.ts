import { type LoadBalancerNode, type LoadBalancerRequest, unlessAborted } from '../../index.js';
import { AwsApi, type Connection, type Tuning } from './api/aws-api.js';
import { type Config, regionOfZone } from './config/config.js';
import { InstanceCache } from './api/instance-cache.js';
import type { Metrics } from './api/metrics.js';
import { Pacer } from './api/pacer.js';
import { parseProviderID } from './api/provider-id.js';
import { checkRole } from './api/role-check.js';
import type { Clients } from './api/sdk.js';

// These keep what was learnt from the Nodes, for a deletion after the last Node has gone.
export const REGION_ANNOTATION = 'aws.kube-ccm/region';
export const CLUSTER_ANNOTATION = 'aws.kube-ccm/cluster-id';

export interface Identity {
  readonly vpcId: string;
  readonly clusterId: string;
  /** All that is made also gets the tag KubernetesCluster, which the role of kOps demands. */
  readonly usesLegacyTag: boolean;
}

export function regionOfNode({
  providerID,
  labels,
}: Pick<LoadBalancerNode, 'providerID' | 'labels'>): string | undefined {
  return parseProviderID(providerID)?.region ?? regionOfZone(labels['topology.kubernetes.io/region'] ?? '');
}

class UnknownSettingError extends Error {}

export const cannotTell = (what: string, key: string, problem: string): Error =>
  new UnknownSettingError(
    `cannot tell the ${what}: ${problem}; set ${key} under [Global] in the cloud configuration`,
  );

/** For `.catch`. */
export function ignoreUnknownSetting(error: unknown): undefined {
  if (!(error instanceof UnknownSettingError)) throw error;
}

/** One odd Node must not fail every Service, so only a tie is left undecided. */
export function mostFrequent(what: string, key: string, candidates: readonly (string | undefined)[]): string {
  const counts = new Map<string, number>();
  for (const candidate of candidates) if (candidate) counts.set(candidate, (counts.get(candidate) ?? 0) + 1);
  const most = Math.max(...counts.values());
  const [winner, ...tied] = [...counts.keys()].filter((candidate) => counts.get(candidate) === most);
  if (winner === undefined) throw cannotTell(what, key, 'no Node shows it');
  if (tied.length === 0) return winner;
  throw cannotTell(what, key, `the Nodes show ${[winner, ...tied].slice(0, 3).join(' and ')}`);
}

/** The region, the VPC and the cluster ID: from the configuration, else learnt once from the Nodes. */
export class Account {
  readonly instances = new InstanceCache();
  readonly configuredRegion: string | undefined;
  /** The region that the Nodes gave. */
  learntRegion: string | undefined;
  vpcId: string | undefined;
  clusterId: string | undefined;
  private usesLegacyTag: boolean;
  private roleCheck: Promise<void> | undefined;
  private readonly configuredClusterId: string | undefined;
  private readonly connections = new Map<string, Connection>();

  constructor(
    private readonly config: Config,
    private readonly connect: (region: string) => Clients,
    private readonly metrics: Metrics,
    private readonly tuning: Tuning,
  ) {
    const { AWS_REGION, AWS_DEFAULT_REGION } = process.env;
    this.configuredRegion = regionOfZone(
      config.Zone ?? config.Region ?? (AWS_REGION || AWS_DEFAULT_REGION || '').trim(),
    );
    this.vpcId = config.VPC;
    this.configuredClusterId = config.KubernetesClusterID ?? config.KubernetesClusterTag;
    this.clusterId = this.configuredClusterId;
    this.usesLegacyTag = config.KubernetesClusterTag !== undefined;
  }

  get region(): string | undefined {
    return this.configuredRegion ?? this.learntRegion;
  }

  /** Throws UnknownSettingError if neither the configuration nor the Nodes give the region. */
  api({ signal, nodes }: Pick<LoadBalancerRequest, 'signal' | 'nodes'>): AwsApi {
    const region =
      this.region ?? (this.learntRegion = mostFrequent('AWS region', 'Region', nodes.map(regionOfNode)));
    return this.apiIn(region, signal);
  }

  /** For calls that are about no Service. */
  homeApi(signal: AbortSignal): AwsApi {
    if (!this.region) throw cannotTell('AWS region', 'Region', 'no Service has been synced yet');
    return this.apiIn(this.region, signal);
  }

  apiIn(region: string, signal: AbortSignal): AwsApi {
    const connection = this.connections.get(region) ?? {
      clients: this.connect(region),
      pacer: new Pacer(this.tuning.secondMs),
      metrics: this.metrics,
    };
    this.connections.set(region, connection);
    return new AwsApi(connection, this.tuning, signal);
  }

  /** Throws RoleError. Once it has passed, it asks AWS no more. */
  async checkRole(request: Pick<LoadBalancerRequest, 'signal' | 'nodes'>): Promise<void> {
    if (!this.tuning.checksRole) return;
    // Others may be waiting for it, so it must outlive the call that happened to start it.
    const aws = this.api({ nodes: request.nodes, signal: new AbortController().signal });
    this.roleCheck ??= checkRole(aws, this.region ?? '').catch((error: unknown) => {
      this.roleCheck = undefined;
      throw error;
    });
    await unlessAborted(this.roleCheck, request.signal);
  }

  /** The VPC, as far as it can be told without Nodes. */
  async knownVpc(aws: AwsApi): Promise<string | undefined> {
    const { SubnetID } = this.config;
    if (SubnetID)
      this.vpcId ??= (await aws.ec2('describeSubnets', { SubnetIds: [SubnetID] })).Subnets?.[0]?.VpcId;
    return this.vpcId;
  }

  async identify(aws: AwsApi, nodes: readonly LoadBalancerNode[]): Promise<Identity> {
    await this.knownVpc(aws);
    if (this.vpcId === undefined || this.clusterId === undefined) {
      const instances = [...(await this.instances.of(aws, nodes)).values()];
      this.vpcId ??= mostFrequent(
        'VPC',
        'VPC',
        instances.map((instance) => instance.vpcId),
      );
      if (this.clusterId === undefined) {
        const ids = instances.flatMap((instance) => instance.clusterIds);
        this.clusterId = mostFrequent('cluster ID', 'KubernetesClusterID', ids);
        this.usesLegacyTag = instances.some(({ legacyClusterId }) => legacyClusterId === this.clusterId);
      }
    }
    return { vpcId: this.vpcId, clusterId: this.clusterId, usesLegacyTag: this.usesLegacyTag };
  }

  async noteWhatWasLearnt(request: LoadBalancerRequest): Promise<void> {
    const learnt = {
      [REGION_ANNOTATION]: this.learntRegion,
      [CLUSTER_ANNOTATION]: this.configuredClusterId ? undefined : this.clusterId,
    };
    const news = Object.entries(learnt).filter(
      ([name, value]) => value && request.service.metadata.annotations?.[name] !== value,
    );
    if (news.length > 0) await request.annotate(Object.fromEntries(news) as Record<string, string>);
  }

  close(): void {
    for (const { clients } of this.connections.values())
      for (const client of [clients.elb, clients.classic, clients.ec2]) client.destroy();
    this.connections.clear();
  }
}
