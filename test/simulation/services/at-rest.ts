import { expect } from 'vitest';
import { ENDPOINT_SLICES, NODES } from '../../../src/kube/api.js';
import { EXCLUDE_LABEL } from '../../../src/controllers/service/nodes/node-predicates.js';
import { isInvalid, poolOf, wantsPods } from './cloud.js';
import { THEIR_INGRESS } from './steps.js';
import { asksUs, OTHER_CLASS, type World } from './world.js';

/** Gives the balancer's backends, and what they should be. */
function backendsOf(world: World, uid: string, service: any) {
  const { nodes, pods } = world.balancers.get(uid)!;
  const allowed = world.cluster
    .list<any>(NODES)
    .filter(({ metadata }) => metadata.labels?.[EXCLUDE_LABEL] !== '')
    .filter(({ metadata }) => !poolOf(service) || metadata.labels?.pool === poolOf(service));
  const show = ({ metadata, status }: any) => `${metadata.name}@${status.addresses[0].address}`;
  const stays = ({ spec }: any) => spec.taints.length === 0;
  const hasRelief = allowed.some((node) => stays(node) && node.status.conditions[0].status === 'True');
  // A tainted node serves until another can. After that it may or may not have been left out yet.
  const expected = allowed.filter((node) => stays(node) || !hasRelief || nodes.includes(show(node)));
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

const degradedOf = ({ status }: any) =>
  status.conditions.find(({ type }: any) => type === 'LoadBalancerDegraded');

/** It waits for a Node, because an empty list proves nothing. */
const isHeld = (world: World, service: any) =>
  world.cluster.list(NODES).length === 0 && degradedOf(service)?.reason === 'StaleBackends';

/** Even an invalid Service's balancer follows its backends, or else its condition says that it does not. */
function expectNoSilence(world: World, service: any) {
  const { uid } = service.metadata;
  const { hasUpdate, updatesDuringFailure } = world.traits;
  // After a refusal, the rules for the backends may be those of the Service that was last accepted.
  const [actual, wanted] = backendsOf(
    world,
    uid,
    isInvalid(service) ? world.balancers.get(uid)!.shown : service,
  );
  const degraded = degradedOf(service)?.reason;
  if (isInvalid(service) && !(updatesDuringFailure ?? hasUpdate)) {
    const choices = [wanted, backendsOf(world, uid, service)[1]];
    if (degraded !== 'StaleBackends') expect(choices).toContainEqual(actual);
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
      // On another class, conditions without a finalizer could be those of another manager's live balancer.
      if (spec.loadBalancerClass !== OTHER_CLASS || !world.tampered.has(metadata.uid))
        expect(status.conditions).toBeUndefined();
      continue;
    }
    // A restore across a change of class brings the old finalizer back. It stays until the deletion.
    expect(world.restores > 0 ? [1, 2] : [1]).toContain(metadata.finalizers.length);
    if (isHeld(world, service)) continue;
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
}

/** Each balancer that nobody wants is gone, or has been reported by its UID. */
export function expectNothingDeadInSilence(world: World) {
  const wanted = world.services().filter(asksUs);
  const silent = [...world.balancers.keys()]
    .filter((uid) => !wanted.some(({ metadata }) => metadata.uid === uid) && !world.logged.includes(uid))
    // Without an inventory, only the Service or a leader's memory can lead to it.
    .filter((uid) => world.traits.hasInventory || !world.mayLeak.has(uid));
  expect(silent, 'balancers that leaked in silence').toEqual([]);
}
