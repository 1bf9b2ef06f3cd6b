import { expect } from 'vitest';
import { ENDPOINT_SLICES, NODES } from '../../../src/kube/api.js';
import { EXCLUDE_LABEL } from '../../../src/controllers/service/nodes/node-predicates.js';
import { isInvalid, poolOf, wantsPods } from './cloud.js';
import { THEIR_INGRESS } from './steps.js';
import { asksUs, OTHER_CLASS, type World } from './world.js';

/** Gives the balancer's backends, and what they should be. */
function backendsOf(world: World, service: any) {
  const { nodes, pods } = world.balancers.get(service.metadata.uid)!;
  const allowed = world.cluster
    .list<any>(NODES)
    .filter(({ metadata }) => metadata.labels?.[EXCLUDE_LABEL] !== '')
    .filter(({ metadata }) => !poolOf(service) || metadata.labels?.pool === poolOf(service));
  const show = ({ metadata, status }: any) => `${metadata.name}@${status.addresses[0].address}`;
  // A tainted node may or may not have been left out yet.
  const expected = allowed.filter((node) => node.spec.taints.length === 0 || nodes.includes(show(node)));
  const slice = world.cluster.get<any>(ENDPOINT_SLICES, {
    namespace: 'default',
    name: `${service.metadata.name}-1`,
  });
  const wantedPods = wantsPods(service) ? (slice?.endpoints[0].addresses ?? []) : undefined;
  return [
    { nodes, pods },
    { nodes: expected.map(show).sort(), pods: wantedPods },
  ] as const;
}

/** Even an invalid Service's balancer follows its backends, or else its condition says that it does not. */
function expectNoSilence(world: World, service: any) {
  const [actual, wanted] = backendsOf(world, service);
  const degraded = service.status.conditions.find(({ type }: any) => type === 'LoadBalancerDegraded')?.reason;
  if (isInvalid(service) && !world.traits.updatesDuringFailure) {
    if (degraded !== 'StaleBackends') expect(actual).toEqual(wanted);
    return;
  }
  expect(actual).toEqual(wanted);
  expect(degraded).toBe(actual.nodes.length === 0 && !actual.pods ? 'NoNodes' : undefined);
}

/** The cloud equals the cluster. */
export function expectAgreement(world: World) {
  for (const service of world.services()) {
    const { metadata, spec, status } = service;
    expect(metadata.deletionTimestamp, `${metadata.name} is stuck`).toBeUndefined();
    if (!asksUs(service)) {
      expect(metadata.finalizers).toBeUndefined();
      expect(status.loadBalancer.ingress).toEqual(
        spec.loadBalancerClass === OTHER_CLASS ? THEIR_INGRESS : undefined,
      );
      if (!world.mayLeak.has(metadata.uid) && !world.mayKeepConditions.has(metadata.uid))
        expect(status.conditions).toBeUndefined();
      continue;
    }
    // A restore across a change of class brings the old finalizer back. It stays until the deletion.
    expect(world.restores > 0 ? [1, 2] : [1]).toContain(metadata.finalizers.length);
    expect(status.conditions[0].reason).toBe(isInvalid(service) ? 'Invalid' : 'Ready');
    const balancer = world.balancers.get(metadata.uid);
    if (balancer && status.loadBalancer.ingress) expectNoSilence(world, service);
    if (isInvalid(service)) continue;
    expect(balancer).toMatchObject({
      port: spec.ports[0].port,
      className: spec.loadBalancerClass,
      ip: metadata.annotations.id,
    });
    expect(status.loadBalancer.ingress).toEqual([{ ip: balancer!.ip, ipMode: 'Proxy' }]);
  }
  const wanted = world
    .services()
    .filter(asksUs)
    .map(({ metadata }) => metadata.uid);
  const leaked = [...world.balancers.keys()].filter(
    (uid) => !wanted.includes(uid) && !world.mayLeak.has(uid),
  );
  expect(leaked, 'leaked balancers').toEqual([]);
}
