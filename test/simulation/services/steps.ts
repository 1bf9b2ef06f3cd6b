import fc from 'fast-check';
import { ENDPOINT_SLICES, NODES, SERVICES } from '../../../src/kube/api.js';
import { AUTOSCALER_TAINT, EXCLUDE_LABEL } from '../../../src/controllers/service/nodes/node-predicates.js';
import { buildEndpointSlice, buildNode, buildService } from '../../../src/testing/index.js';
import { MAX_LATENCY_MS } from '../unreliable-api.js';
import { OTHER_CLASS, OUR_CLASS, type World } from './world.js';

export const THEIR_INGRESS = [{ ip: '203.0.113.1', ipMode: 'VIP' }];
const CLASSES = [undefined, undefined, OUR_CLASS, OTHER_CLASS];

/** `target` picks a Service or a Node, and `choice` what to do with it. Both are 0 to 3. */
type Act = (world: World, target: number, choice: number) => unknown;

const placeOf = (target: number) => ({ namespace: 'default', name: `s${target % 3}` });
const serviceAt = (world: World, target: number) => world.cluster.get<any>(SERVICES, placeOf(target));

function editService(
  change: (service: any, choice: number, world: World) => unknown,
  subresource?: string,
): Act {
  return (world, target, choice) => {
    const service = serviceAt(world, target);
    if (!service) return;
    change(service, choice, world);
    world.cluster.update(SERVICES, service, subresource);
    world.edits.set(service.metadata.name, (world.edits.get(service.metadata.name) ?? 0) + 1);
    world.noteWhatIsWanted();
  };
}

function editNode(change: (node: any, choice: number) => unknown): Act {
  return ({ cluster }, target, choice) => {
    const name = `n${target}`;
    const node = cluster.get(NODES, { name });
    if (!node) return cluster.create(NODES, buildNode({ name }));
    change(node, choice);
    cluster.update(NODES, node);
  };
}

const annotate = (name: string, values: (string | undefined)[]) =>
  editService(
    ({ metadata }, choice) => (metadata.annotations = { ...metadata.annotations, [name]: values[choice] }),
  );
const label = (name: string, values: (string | undefined)[]) =>
  editNode(({ metadata }, choice) => (metadata.labels = { ...metadata.labels, [name]: values[choice] }));

const toNodePort = editService(({ spec, metadata }, _, world) => {
  world.givenUp.add(metadata.uid);
  spec.type = 'NodePort';
});
const otherControllerServes = editService(
  ({ spec, status }) =>
    spec.loadBalancerClass === OTHER_CLASS && (status.loadBalancer.ingress = THEIR_INGRESS),
  'status',
);
const toLoadBalancer = editService(
  ({ spec }, choice) =>
    spec.type !== 'LoadBalancer' &&
    Object.assign(spec, { type: 'LoadBalancer', loadBalancerClass: CLASSES[choice] }),
);
const strip = editService(({ metadata }, choice, world) => {
  world.tamper(metadata.uid);
  metadata.finalizers = [];
  // kubectl replace takes the annotations too.
  if (choice === 0) metadata.annotations = {};
});
/** As kubectl replace does it, in one write. */
const replaceByClusterIP = editService(({ metadata, spec }, _, world) => {
  world.tamper(metadata.uid);
  world.givenUp.add(metadata.uid);
  Object.assign(metadata, { finalizers: [], annotations: {} });
  spec.type = 'ClusterIP';
});
const remove: Act = (world, target) => {
  const service = serviceAt(world, target);
  if (!service) return;
  world.givenUp.add(service.metadata.uid);
  world.cluster.delete(SERVICES, placeOf(target));
};
const create: Act = (world, target, choice) =>
  serviceAt(world, target) ??
  world.cluster.create(
    SERVICES,
    buildService({ ...placeOf(target), spec: { loadBalancerClass: CLASSES[choice] } }),
  );
const inTurn =
  (...acts: Act[]): Act =>
  (...args) =>
    acts.forEach((act) => act(...args));

const ACTS: Record<string, [weight: number, act: Act]> = {
  create: [6, inTurn(create, otherControllerServes)],
  delete: [2, remove],
  replaceByForce: [1, inTurn(remove, strip, create, otherControllerServes)],
  strip: [1, strip],
  replaceWhileDown: [1, inTurn((world) => world.crash(), replaceByClusterIP)],
  toNodePort: [2, toNodePort],
  toLoadBalancer: [2, inTurn(toLoadBalancer, otherControllerServes)],
  changeClass: [1, inTurn(toNodePort, toLoadBalancer, otherControllerServes)],
  changePort: [3, editService(({ spec }, choice) => (spec.ports[0].port = 80 + choice))],
  clearStatus: [
    1,
    inTurn(
      editService((service) => (service.status = {}), 'status'),
      otherControllerServes,
    ),
  ],
  invalid: [1, annotate('invalid', ['yes'])],
  affinity: [
    1,
    editService(({ spec }, choice) => (spec.sessionAffinity = choice === 0 ? 'ClientIP' : 'None')),
  ],
  pool: [2, annotate('pool', ['x', 'y'])],
  podTargets: [1, annotate('pods', ['yes', 'yes', 'yes'])],
  pods: [
    2,
    ({ cluster }, target, choice) => {
      const slice: any = buildEndpointSlice({
        service: buildService(placeOf(target)),
        addresses: [`10.1.0.${choice}`],
      });
      if (!cluster.get(ENDPOINT_SLICES, slice.metadata)) cluster.create(ENDPOINT_SLICES, slice);
      else if (choice === 0) cluster.delete(ENDPOINT_SLICES, slice.metadata);
      else cluster.update(ENDPOINT_SLICES, slice);
    },
  ],
  removeNode: [
    2,
    ({ cluster }, target) =>
      cluster.get(NODES, { name: `n${target}` }) && cluster.delete(NODES, { name: `n${target}` }),
  ],
  taint: [
    3,
    editNode(
      ({ spec }, choice) =>
        (spec.taints = choice % 2 ? [] : [{ key: AUTOSCALER_TAINT, effect: 'NoSchedule' }]),
    ),
  ],
  ready: [1, editNode(({ status }, choice) => (status.conditions[0].status = choice % 2 ? 'True' : 'False'))],
  address: [2, editNode(({ status }, choice) => (status.addresses[0].address = `10.0.0.${choice}`))],
  exclude: [1, label(EXCLUDE_LABEL, ['', 'false'])],
  nodePool: [2, label('pool', ['x', 'y', 'x'])],
  resync: [
    1,
    ({ process }, target) => process.provider.context?.resync(process.provider.context.services()[target]),
  ],
  breakWatches: [
    2,
    ({ cluster, process }, _, choice) => {
      process.api.breakWatches();
      if (choice % 2) cluster.compact();
    },
  ],
  crash: [2, (world) => world.crash()],
  handOver: [2, (world) => world.handOver()],
  backUp: [2, (world) => world.backUp()],
  restore: [2, (world) => world.restore()],
  hideNodes: [1, (world, _, choice) => world.hideNodes(choice > 0)],
};

export const traits = fc.record({
  hasStandby: fc.boolean(),
  hasWebhook: fc.boolean(),
  hasInventory: fc.boolean(),
  hasLockKeys: fc.boolean(),
  hasUpdate: fc.boolean(),
  updatesDuringFailure: fc.constantFrom(undefined, true, false),
});

export const weathers = fc.record({
  apiFailures: fc.constantFrom(0, 0.1, 0.3),
  cloudFailures: fc.constantFrom(0, 0.2, 0.5),
  latencyMs: fc.constantFrom(0, 20, MAX_LATENCY_MS),
  watchLagMs: fc.constantFrom(0, 100, 5000),
  cloudMs: fc.constantFrom(0, 100, 2000),
});

export const steps = fc.array(
  fc.record({
    act: fc.constantFrom(
      ...Object.entries(ACTS).flatMap(([name, [weight]]) => Array<string>(weight).fill(name)),
    ),
    target: fc.nat(3),
    choice: fc.nat(3),
    thenMs: fc.constantFrom(0, 10, 100, 500, 3000, 20_000),
  }),
  { maxLength: 60, size: 'max' },
);

export function take(world: World, { act, target, choice }: { act: string; target: number; choice: number }) {
  ACTS[act]![1](world, target, choice);
  world.noteWhatIsWanted();
}
