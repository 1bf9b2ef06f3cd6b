import type { Instance as Ec2Instance } from '@aws-sdk/client-ec2';
import { type LoadBalancerNode, unlessAborted } from '../../../index.js';
import { type AwsApi, inBatches } from './aws-api.js';
import { FILTER_VALUES, findInstances } from './find-instances.js';
import { parseProviderID } from './provider-id.js';
import { clusterIdsIn, fromList, LEGACY_CLUSTER_TAG } from '../stored/tags.js';

export interface Instance {
  readonly id: string;
  readonly type: string;
  readonly state: string;
  readonly vpcId: string | undefined;
  readonly zone: string | undefined;
  readonly groupIds: readonly string[];
  readonly clusterIds: readonly string[];
  readonly legacyClusterId: string | undefined;
}

interface Entry {
  readonly lookup: Promise<Map<string, Instance>>;
  expiresAt: number;
}

const KEEP_RUNNING_MS = 60_000;
const KEEP_OTHERS_MS = 5000;

/** Host names play no part, so DHCP options cannot matter. */
export function instanceIdOf({ providerID }: LoadBalancerNode): string | undefined {
  const id = parseProviderID(providerID)?.id;
  return id?.startsWith('i-') ? id : undefined;
}

export function instanceIdsOf(nodes: readonly LoadBalancerNode[]): string[] {
  return nodes.flatMap((node) => instanceIdOf(node) ?? []);
}

const summarise = (instance: Ec2Instance): Instance => ({
  id: instance.InstanceId ?? '',
  type: instance.InstanceType ?? '',
  state: instance.State?.Name ?? '',
  vpcId: instance.VpcId,
  zone: instance.Placement?.AvailabilityZone,
  groupIds: (instance.SecurityGroups ?? []).flatMap((group) => group.GroupId ?? []).sort(),
  clusterIds: clusterIdsIn(fromList(instance.Tags)),
  legacyClusterId: fromList(instance.Tags)[LEGACY_CLUSTER_TAG],
});

async function describe(aws: AwsApi, ids: string[]): Promise<Map<string, Instance>> {
  const found = (await findInstances(aws, 'instance-id', ids)).map(summarise);
  return new Map(found.map((instance) => [instance.id, instance]));
}

/** Instance look-ups, shared by all Services: a new node is described once, however many NLBs it joins. */
export class InstanceCache {
  private readonly entries = new Map<string, Entry>();

  /** Lacks the instances that EC2 does not know. */
  async of(aws: AwsApi, nodes: readonly LoadBalancerNode[]): Promise<Map<string, Instance>> {
    aws.signal.throwIfAborted();
    const now = performance.now();
    for (const [id, { expiresAt }] of this.entries) if (expiresAt < now) this.entries.delete(id);
    const ids = [...new Set(instanceIdsOf(nodes))];
    for (const batch of inBatches(
      ids.filter((id) => !this.entries.has(id)),
      FILTER_VALUES,
    ))
      this.lookUp(aws, batch);
    const lookups = ids.map(async (id) => (await this.entries.get(id)?.lookup)?.get(id) ?? []);
    const found = (await unlessAborted(Promise.all(lookups), aws.signal)).flat();
    return new Map(found.map((instance) => [instance.id, instance]));
  }

  private lookUp(aws: AwsApi, ids: string[]): void {
    // Others may be waiting for it, so it must outlive the call that happened to start it.
    const lookup = describe(aws.withSignal(new AbortController().signal), ids);
    const entries = ids.map((id): [string, Entry] => [id, { lookup, expiresAt: Infinity }]);
    for (const [id, entry] of entries) this.entries.set(id, entry);
    const keep = (lifetimeMs: (id: string) => number): void => {
      for (const [id, entry] of entries) entry.expiresAt = performance.now() + lifetimeMs(id);
    };
    lookup.then(
      (found) => keep((id) => (found.get(id)?.state === 'running' ? KEEP_RUNNING_MS : KEEP_OTHERS_MS)),
      () => keep(() => -Infinity),
    );
  }
}
