import { defaultLoadBalancerName, type LoadBalancerRequest } from '../../../index.js';
import { instanceIdsOf } from '../api/instance-cache.js';
import { rulesForFlows } from '../plan/flows.js';
import { defaultAttributes } from '../plan/group-attributes.js';
import {
  fallbackAccess,
  fallbackKind,
  fallbackLabels,
  fallbackRules,
  writesNodeRules,
} from '../plan/fallback.js';
import { groupPool, targetSteps } from '../plan/target-steps.js';
import { desiredTargets, type Port, portsOf, type Targets } from '../plan/targets.js';
import {
  type Backends,
  readBackends,
  readTargets,
  type Selection,
  type Target,
  whereTargetsAre,
} from '../read/backends.js';
import { readResources } from '../read/resources.js';
import { describeGroup, servedPorts } from '../read/served.js';
import { listSubnets, subnetsOf } from '../read/subnets.js';
import { isBad, peek } from '../spec/annotations.js';
import { PRESERVE } from '../spec/attributes.js';
import { Run } from './run.js';
import type { Shared } from './shared.js';

/** A port whose target group exists. */
export interface LivePort extends Port {
  readonly port: number;
  readonly arn: string;
}

export interface PortTargets {
  readonly port: LivePort;
  readonly actual: readonly Target[];
  readonly targets: Targets;
}

/** Leaves out a port whose targets cannot be read. */
export async function readPortTargets(
  { account }: Shared,
  run: Run,
  request: LoadBalancerRequest,
  { ports, selection }: { readonly ports: readonly LivePort[]; readonly selection: Selection },
): Promise<{ backends: Backends; ports: PortTargets[] }> {
  const read: Omit<PortTargets, 'targets'>[] = [];
  for (const port of ports) {
    const actual = await run.attempt(`port ${port.port}`, () => readTargets(run.aws, port.arn));
    if (actual) read.push({ port, actual });
  }
  const registered = read.flatMap(({ actual }) => actual);
  const backends = await readBackends(run.aws, account.instances, { request, selection, registered });
  return {
    backends,
    ports: read.map((entry) => ({ ...entry, targets: desiredTargets(entry.port, backends) })),
  };
}

/** Tells of refused targets, and looks again later at those and at instances that EC2 does not show running yet. */
export function followUp({ delayedResyncs }: Shared, backends: Backends, refusals: readonly string[]): void {
  const { request, nodes, instances } = backends;
  for (const refusal of refusals.slice(0, 5)) request.events.warning('TargetRefused', refusal);
  const late = instanceIdsOf(nodes).filter((id) => (instances.get(id)?.state ?? 'pending') === 'pending');
  delayedResyncs.note(request.service, [...late, ...refusals].join());
}

export async function setTargets(
  shared: Shared,
  run: Run,
  backends: Backends,
  ports: readonly PortTargets[],
): Promise<void> {
  const refusals: string[] = [];
  const options = { onRefusal: (message: string): void => void refusals.push(message) };
  const steps = ports.map(({ port, actual, targets }) =>
    targetSteps(groupPool(port.port, { id: port.arn }), actual, targets, options),
  );
  await run.steps(steps.flatMap(({ deregister }) => deregister));
  await run.steps(steps.flatMap(({ register }) => register));
  followUp(shared, backends, refusals);
}

/**
 * Makes the targets and node rules of whatever exists follow the nodes, when the Service itself may be
 * invalid. It judges nothing, creates nothing, and changes no listener.
 */
export async function updateNlb(shared: Shared, request: LoadBalancerRequest): Promise<void> {
  const { account, nodeRules } = shared;
  const { service, nodes, events } = request;
  const run = new Run(account.api(request), request);
  const { vpcId, clusterId } = await account.identify(run.aws, nodes);
  const resources = await readResources(run.aws, service, clusterId);
  const { balancer } = resources;
  if (balancer?.resource.VpcId !== vpcId) return;

  const vpcSubnets = await listSubnets(run.aws, vpcId);
  const common = {
    ...{ clusterId, vpcSubnets },
    labels: fallbackLabels(service, balancer.tags),
    isShared: peek(service, 'multi-cluster-target-group') ?? isBad(service, 'multi-cluster-target-group'),
    zones: balancer.resource.AvailabilityZones?.flatMap(({ ZoneName }) => ZoneName ?? []) ?? [],
  };
  const served = servedPorts(resources).flatMap(({ port, group: { arn, resource, isOurs } }) => {
    const group = describeGroup(resource);
    const entry = service.spec.ports?.find(
      (one) => one.port === port && (one.protocol === 'UDP') === (group.protocol === 'UDP'),
    );
    // A listener that was added by hand may lead to other machines, on a port that nodes must not open.
    if (!isOurs && entry?.nodePort !== group.port) return [];
    return { port, arn, group, portName: entry?.name ?? '', kind: fallbackKind(service, group), entry };
  });
  // Without its slices or its port, the pods of a group are unknown, which is not the same as none.
  const known = served.filter(({ kind, entry }) => kind !== 'ip' || (entry && request.endpointSlices));
  const results = [];
  for (const kind of new Set(known.map((port) => port.kind))) {
    const ports = known.filter((port) => port.kind === kind);
    results.push(await readPortTargets(shared, run, request, { ports, selection: { ...common, kind } }));
  }
  for (const { backends, ports } of results) await setTargets(shared, run, backends, ports);

  const places = results.map(({ backends }) => whereTargetsAre(backends));
  const flows = results
    .flatMap(({ ports }) => ports)
    .map(({ port: { group }, targets }) => ({
      group,
      ports: portsOf(group, targets.wanted),
      preservesClients: defaultAttributes(group)[PRESERVE] === 'true',
    }));
  const balancerName = defaultLoadBalancerName(service);
  const access = fallbackAccess(service, balancer.tags);
  const path = {
    balancerName,
    subnets: subnetsOf(vpcSubnets, balancer.resource),
    isFilteredAtNlb: false,
    viaGroup: undefined,
  };
  const computed = access ? rulesForFlows({ ...path, access }, flows).required : [];
  const inUse = flows.flatMap(({ ports, group }) => [...ports, Number(group.check.port)]);
  if (places.length > 0 && writesNodeRules(service, balancer.tags)) {
    const { warning } = await nodeRules.apply(
      run,
      {
        ...{ service, vpcId, clusterId },
        needs: (groups) => fallbackRules(groups, balancerName, inUse, computed),
        instances: places.flatMap(({ instances }) => instances),
        mayBeElsewhere: flows.length < served.length || places.some((place) => place.mayBeElsewhere),
      },
      true,
    );
    if (warning) events.warning('NodeGroupUnclear', warning);
  }
  run.finish();
}
