import { isDeepStrictEqual } from 'node:util';
import { addressList, NODES } from '../../test/upstream/objects.js';
import { UNINITIALIZED } from '../bench/big-node.js';
import type { Churn } from './churn.js';
import type { FlakyCloud } from './flaky-cloud.js';
import { type Fleet, type Member, ownerOf, providerIDOf } from './fleet.js';

const SHUTDOWN = 'node.cloudprovider.kubernetes.io/shutdown';

const listed = (nodes: readonly { name: string; address: string }[]) =>
  nodes
    .map(({ name, address }) => `${name}=${address}`)
    .sort()
    .join();

function faultsOf({ spec, status }: any, { name, address, state, isReady }: Member): string[] {
  const has = (taint: string) => spec.taints?.some(({ key }: any) => key === taint);
  const network = status.conditions.find(({ type }: any) => type === 'NetworkUnavailable');
  return Object.entries({
    'not initialised': has(UNINITIALIZED) || spec.providerID !== providerIDOf(name),
    'stale addresses': !isDeepStrictEqual(status.addresses, addressList(address)),
    'no shutdown taint': state === 'stopped' && !has(SHUTDOWN),
    'stale shutdown taint': isReady && has(SHUTDOWN),
    'network unavailable': network?.status !== 'False',
  }).flatMap(([problem, isSo]) => (isSo ? `${problem}: ${name}` : []));
}

/** Throws if a live Node is missing, because waiting cannot mend that. */
async function auditNodes({ cluster, members }: Fleet): Promise<string[]> {
  const nodes = new Map<string, any>(
    (await cluster.find(NODES)).items.map((node: any) => [node.metadata.name, node]),
  );
  const lost = [...members.keys()].filter((name) => !nodes.has(name));
  if (lost.length > 0) throw new Error(`a live Node was deleted: ${lost}`);
  return [...nodes].flatMap(([name, node]) =>
    members.has(name) ? faultsOf(node, members.get(name)!) : `outlived its machine: ${name}`,
  );
}

function auditRoutes({ members, outsiders }: Fleet, { owner, cloud }: FlakyCloud): string[] {
  const kept = outsiders.all.filter(({ keepsRouteUntil }) => keepsRouteUntil === Infinity);
  const wanted = [...members.values(), ...kept]
    .filter(({ name }) => ownerOf(name) === owner)
    .map(({ cidr, name }) => `${cidr} to ${name}`);
  const actual = [...cloud.machines.routes.values()].map(({ cidr, nodeName }) => `${cidr} to ${nodeName}`);
  return [
    ...wanted.filter((route) => !actual.includes(route)).map((route) => `missing route: ${route}`),
    ...actual
      .filter((route) => !wanted.includes(route))
      .map((route) => `the ${owner}'s stray route: ${route}`),
  ];
}

/** Where the cluster and the clouds are not what the churn asked for. */
export async function audit(churn: Churn, clouds: readonly FlakyCloud[]): Promise<string[]> {
  const { fleet } = churn;
  const problems = [...(await auditNodes(fleet)), ...clouds.flatMap((cloud) => auditRoutes(fleet, cloud))];
  const nodes = listed([...fleet.members.values()].filter(({ isExcluded }) => !isExcluded));

  for (const { metadata, status } of await churn.cluster.services()) {
    const { name, uid, finalizers = [] } = metadata;
    const wanted = churn.services.get(uid);
    if (!wanted?.owner) {
      if (finalizers.length > 0) problems.push(`stuck finalizer: ${name} has ${finalizers}`);
      continue;
    }
    if (finalizers.length !== 1) problems.push(`${name} should have one finalizer, and has [${finalizers}]`);
    const balancer = clouds.find(({ owner }) => owner === wanted.owner)!.cloud.balancers.get(uid);
    if (!balancer) {
      problems.push(`missing balancer: the ${wanted.owner} has none for ${name}`);
      continue;
    }
    if (balancer.ports[0] !== wanted.port)
      problems.push(`stale ports: ${name} has ${balancer.ports}, not ${wanted.port}`);
    if (listed(balancer.nodes) !== nodes) problems.push(`stale nodes: ${name}`);
    if (!isDeepStrictEqual(status.loadBalancer, balancer.status)) {
      problems.push(`wrong address: ${name} shows ${JSON.stringify(status.loadBalancer)}`);
    }
    const ready = status.conditions?.find(({ type }: { type: string }) => type === 'LoadBalancerReady');
    if (ready?.status !== 'True')
      problems.push(`not ready: ${name} has the condition ${JSON.stringify(ready)}`);
  }

  for (const { owner, cloud } of clouds) {
    for (const { name, uid } of cloud.balancers.values()) {
      if (churn.services.get(uid)?.owner !== owner && uid !== churn.lostService)
        problems.push(`leaked: the ${owner}'s balancer for ${name} (${uid})`);
    }
  }
  return problems;
}
