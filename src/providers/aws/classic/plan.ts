import type { SecurityGroup, Subnet } from '@aws-sdk/client-ec2';
import type { LoadBalancerAttributes } from '@aws-sdk/client-elastic-load-balancing';
import type { LoadBalancerRequest } from '../../../index.js';
import { ownGroupSteps } from '../plan/own-group.js';
import {
  type AwsStep,
  type Create,
  describeValues,
  inPart,
  patientStep,
  type Ref,
  step,
  tagSteps,
  TOO_EARLY,
} from '../plan/step.js';
import { type Pool, targetSteps } from '../plan/target-steps.js';
import { nodeTargets } from '../plan/targets.js';
import type { Backends, Target } from '../read/backends.js';
import { elbGroupName } from '../stored/names.js';
import { toList } from '../stored/tags.js';
import type { Elb, TaggedElb } from './elb.js';
import type { ElbGoal } from './goal.js';
import { listenerSteps, toListener } from './listener-plan.js';

/** All that a plan is made from: what the Service asks for, and what AWS holds. */
export interface ElbInput {
  readonly request: LoadBalancerRequest;
  readonly goal: ElbGoal;
  readonly vpcId: string;
  readonly elb: TaggedElb | undefined;
  readonly attributes: LoadBalancerAttributes | undefined;
  readonly ownGroup: SecurityGroup | undefined;
  /** Those that it should be in. */
  readonly subnets: readonly Subnet[];
  readonly backends: Backends;
}

/** The security groups are attached, and the nodes opened to them, between `prepare` and `configure`. */
export interface ElbPlan {
  readonly prepare: AwsStep[];
  /** The nodes admit the first. */
  readonly groups: readonly Ref[];
  readonly configure: AwsStep[];
  readonly balancer: { hostname: string | undefined };
}

/** What AWS gives a new Classic ELB. */
const FIRST_ATTRIBUTES: LoadBalancerAttributes = { ConnectionSettings: { IdleTimeout: 60 } };

function creation(
  { goal, subnets }: ElbInput,
  groups: readonly Ref[],
  balancer: ElbPlan['balancer'],
  create: Create,
): AwsStep {
  const { name, scheme, listeners, balancerTags } = goal;
  const settings = {
    LoadBalancerName: name,
    Scheme: scheme === 'internal' ? scheme : undefined,
    Subnets: subnets.map(({ SubnetId = '' }) => SubnetId),
    Listeners: listeners.map(toListener),
    Tags: toList(balancerTags),
  };
  const ports = listeners.map(({ protocol, port }) => `${protocol} ${port}`).join(', ');
  return step(
    `create the ${scheme} Classic ELB ${name} for ${ports} in ${settings.Subnets.join(', ')}`,
    async (aws) => {
      const SecurityGroups = groups.flatMap(({ id }) => id ?? []);
      const answer = await create(name, () =>
        aws.eventually(TOO_EARLY, () => aws.classic('createLoadBalancer', { ...settings, SecurityGroups })),
      );
      balancer.hostname = answer.DNSName;
    },
  );
}

/** An ELB takes one subnet for each zone, and always needs one. So new zones come first, then one swap at a time. */
function subnetSteps(
  { goal: { name: LoadBalancerName }, subnets, backends }: ElbInput,
  { Subnets: present = [] }: Elb,
): AwsStep[] {
  const attach = (id: string): AwsStep =>
    step(`add the subnet ${id}`, (aws) =>
      aws.classic('attachLoadBalancerToSubnets', { LoadBalancerName, Subnets: [id] }),
    );
  const detach = (id: string): AwsStep =>
    step(`remove the subnet ${id}`, (aws) =>
      aws.classic('detachLoadBalancerFromSubnets', { LoadBalancerName, Subnets: [id] }),
    );
  const zones = new Map(backends.vpcSubnets.map((one) => [one.SubnetId, one.AvailabilityZone]));
  const [additions, swaps]: [AwsStep[], AwsStep[]] = [[], []];
  for (const { SubnetId = '', AvailabilityZone } of subnets) {
    const old = present.find((id) => zones.get(id) === AvailabilityZone);
    if (!old) additions.push(attach(SubnetId));
    else if (old !== SubnetId) swaps.push(detach(old), attach(SubnetId));
  }
  const removals = present.filter((id) => !subnets.some((one) => one.AvailabilityZone === zones.get(id)));
  return inPart('subnets', [...additions, ...swaps, ...removals.map(detach)]);
}

/** The fields of `wanted` that differ. AWS may leave out what is off or empty. */
function unmet(actual: object | undefined, wanted: object): Record<string, unknown> {
  const present = new Map(Object.entries(actual ?? {}));
  return Object.fromEntries(
    Object.entries(wanted).filter(
      ([key, value]) => value !== undefined && (value || '') !== (present.get(key) || ''),
    ),
  );
}

function checkSteps({ name: LoadBalancerName, check }: ElbGoal, { HealthCheck: actual }: Elb): AwsStep[] {
  const Target = actual?.Target?.replace(/^\w+/, (protocol) => protocol.toUpperCase());
  const changed = unmet({ ...actual, Target }, check);
  const configure = patientStep(`health check: set ${describeValues(changed)}`, (aws) =>
    aws.classic('configureHealthCheck', { LoadBalancerName, HealthCheck: check }),
  );
  return inPart('health check', Object.keys(changed).length > 0 ? [configure] : []);
}

/** A request for each, so that a bad log bucket stops nothing else. */
function attributeSteps({ goal, attributes = FIRST_ATTRIBUTES }: ElbInput): AwsStep[] {
  return Object.entries(goal.attributes).flatMap(([key, wanted]: [string, object]) => {
    const changed = unmet(attributes[key as keyof LoadBalancerAttributes], wanted);
    const modify = patientStep(`${key}: set ${describeValues(changed)}`, (aws) =>
      aws.classic('modifyLoadBalancerAttributes', {
        LoadBalancerName: goal.name,
        LoadBalancerAttributes: { [key]: wanted },
      }),
    );
    return inPart(key, Object.keys(changed).length > 0 ? [modify] : []);
  });
}

/** Pure, but for Warnings. */
export function instanceSteps(
  { LoadBalancerName, Instances = [] }: Elb,
  backends: Backends,
  onRefusal: (message: string) => void,
): AwsStep[] {
  const request = (targets: Target[]): { LoadBalancerName: string | undefined; Instances: object[] } => ({
    LoadBalancerName,
    Instances: targets.map(({ Id }) => ({ InstanceId: Id })),
  });
  const pool: Pool = {
    label: 'all ports',
    register: (aws, targets) => aws.classic('registerInstancesWithLoadBalancer', request(targets)),
    deregister: (aws, targets) => aws.classic('deregisterInstancesFromLoadBalancer', request(targets)),
  };
  const actual = Instances.map(({ InstanceId: Id = '' }) => ({ Id, Port: 0 }));
  const targets = nodeTargets({ protocol: 'TCP', port: 0, family: 'IPv4' }, backends);
  const { register, deregister } = targetSteps(pool, actual, targets, { onRefusal });
  return [...register, ...deregister];
}

/** Pure, but for Warnings. */
export function planElb(
  input: ElbInput,
  create: Create,
  onRefusedTarget: (message: string) => void,
): ElbPlan {
  const { request, goal, vpcId, elb, ownGroup, backends } = input;
  const { name, given, namedGroups, listeners, access, tags } = goal;
  const { metadata } = request.service;
  const ownRef = { id: ownGroup?.GroupId };
  const ownGoal = {
    groupName: elbGroupName(request.service),
    description: `Security group for Kubernetes ELB ${name} (${metadata.namespace}/${metadata.name})`,
    hasBalancer: elb !== undefined,
    ...{ vpcId, tags, listeners, access, ownGroup },
  };
  const own = namedGroups ? { before: [], after: [] } : ownGroupSteps(ownGoal, ownRef, create);
  const others = new Set([...(namedGroups ?? []), ...(given['extra-security-groups'] ?? [])]);
  const groups = [...(namedGroups ? [] : [ownRef]), ...[...others].map((id) => ({ id }))];
  const balancer = { hostname: elb?.DNSName };
  const made = elb ?? {
    LoadBalancerName: name,
    ListenerDescriptions: listeners.map((listener) => ({ Listener: toListener(listener) })),
  };
  return {
    prepare: [
      ...own.before,
      ...(elb
        ? [...tagSteps('the ELB', name, elb.tags, goal.balancerTags), ...subnetSteps(input, elb)]
        : [creation(input, groups, balancer, create)]),
    ],
    groups,
    configure: [
      ...own.after,
      ...listenerSteps(goal, made),
      ...checkSteps(goal, made),
      ...attributeSteps(input),
      ...instanceSteps(made, backends, onRefusedTarget),
    ],
    balancer,
  };
}
