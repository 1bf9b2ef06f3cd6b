import type { Subnet } from '@aws-sdk/client-ec2';
import { type LoadBalancerRequest, RetryAfterError } from '../../../index.js';
import type { Identity } from '../account.js';
import { sameItems } from '../adoption/differences.js';
import type { AwsApi } from '../api/aws-api.js';
import { followUp } from '../apply/backend-update.js';
import { Run } from '../apply/run.js';
import type { Shared } from '../apply/shared.js';
import { fallbackLabels } from '../plan/fallback.js';
import { deleteGroupStep, OWN_RULES } from '../plan/own-group.js';
import { findSecurityGroup } from '../plan/rules.js';
import { ACCESS, type AwsStep, inPart, NODE_RULES, step } from '../plan/step.js';
import { type Backends, readBackends, type Selection, whereTargetsAre } from '../read/backends.js';
import { checkVpc } from '../read/resources.js';
import { discoverSubnets, listSubnets, namedSubnets, NoSubnetError } from '../read/subnets.js';
import { elbGroupName } from '../stored/names.js';
import { fromList, UID_TAG } from '../stored/tags.js';
import { type Elb, withTags } from './elb.js';
import { type ElbGoal, elbGoalOf } from './goal.js';
import { type NodeRuleGoal, planNodeRule } from './node-rule.js';
import { type ElbInput, type ElbPlan, instanceSteps, planElb } from './plan.js';

const GROUP_RELEASE_MS = 60_000;

const zonesOf = (subnets: readonly Subnet[]): string[] =>
  subnets.flatMap(({ AvailabilityZone }) => AvailabilityZone ?? []);

const lackedZones = ({ instances }: Backends, zones: readonly string[]): string[] =>
  [...instances.values()].flatMap(({ zone }) => (zone && !zones.includes(zone) ? zone : []));

function readInstances(
  { account }: Shared,
  aws: AwsApi,
  request: LoadBalancerRequest,
  choice: Omit<Selection, 'kind' | 'isShared'>,
): Promise<Backends> {
  const selection = { ...choice, kind: 'classic', isShared: false } as const;
  return readBackends(aws, account.instances, { request, selection, registered: [] });
}

/** Without the annotation, an ELB keeps its subnets, and gains one for each zone that its nodes move into. */
async function chooseSubnets(
  aws: AwsApi,
  { given, scheme }: ElbGoal,
  elb: Elb | undefined,
  backends: Backends,
  identity: Identity,
): Promise<Subnet[]> {
  const { vpcSubnets } = backends;
  if (given.subnets?.length) return namedSubnets(vpcSubnets, given.subnets);
  const discover = (): Promise<Subnet[]> =>
    discoverSubnets(aws, vpcSubnets, { ...identity, isDualStack: false, isInternal: scheme === 'internal' });
  if (!elb) return discover();
  const present = vpcSubnets.filter(({ SubnetId = '' }) => elb.Subnets?.includes(SubnetId));
  if (present.length !== elb.Subnets?.length) throw new Error("EC2 does not show all of the ELB's subnets");
  const lacked = lackedZones(backends, zonesOf(present));
  if (lacked.length === 0) return present;
  const found = await discover().catch((error: unknown) => {
    if (error instanceof NoSubnetError) return [];
    throw error;
  });
  return [...present, ...found.filter(({ AvailabilityZone = '' }) => lacked.includes(AvailabilityZone))];
}

/** Only reads. */
async function readInput(
  shared: Shared,
  request: LoadBalancerRequest,
  found: Elb | undefined,
): Promise<ElbInput> {
  const { account, config } = shared;
  const aws = account.api(request);
  const identity = await account.identify(aws, request.nodes);
  const { vpcId, clusterId } = identity;
  const elb = found && (await withTags(aws, found, clusterId));
  if (elb) checkVpc(elb.VPCId, vpcId);
  const goal = elbGoalOf(request, elb, config, identity);
  const answer =
    elb && (await aws.classic('describeLoadBalancerAttributes', { LoadBalancerName: goal.name }));
  const ownGroup = await findSecurityGroup(aws, vpcId, elbGroupName(request.service));
  const labels = goal.given['target-node-labels'] ?? {};
  const vpcSubnets = await listSubnets(aws, vpcId);
  const backends = await readInstances(shared, aws, request, { labels, clusterId, vpcSubnets, zones: [] });
  const subnets = await chooseSubnets(aws, goal, elb, backends, identity);
  const attributes = answer?.LoadBalancerAttributes;
  return {
    request,
    goal,
    vpcId,
    elb,
    attributes,
    ownGroup,
    subnets,
    backends: { ...backends, zones: zonesOf(subnets) },
  };
}

function ruleGoal(
  backends: Backends,
  vpcId: string,
  attached: readonly string[],
  wanted: readonly string[],
): NodeRuleGoal {
  const { request, clusterId } = backends;
  return { service: request.service, vpcId, clusterId, attached, wanted, ...whereTargetsAre(backends) };
}

/** Only reads. The nodes admit the new groups before the ELB gets them, and the old ones until it has. */
async function groupSteps(
  { config }: Shared,
  aws: AwsApi,
  input: ElbInput,
  plan: ElbPlan,
): Promise<AwsStep[]> {
  const { request, goal, elb, vpcId, backends } = input;
  const wanted = [...new Set(plan.groups.map(({ id }) => id ?? 'the new group'))];
  const attached = elb?.SecurityGroups ?? wanted;
  const { open, close, warning } = await planNodeRule(
    aws,
    config,
    ruleGoal(backends, vpcId, attached, wanted),
  );
  if (warning) request.events.warning('NodeGroupUnclear', warning);
  if (sameItems(attached, wanted)) return [...open, ...close];
  const attach = step(`give the ELB the security groups ${wanted.join(', ')}`, (api) =>
    api.classic('applySecurityGroupsToLoadBalancer', { LoadBalancerName: goal.name, SecurityGroups: wanted }),
  );
  return [...open, ...inPart(ACCESS, [attach], [OWN_RULES, NODE_RULES]), ...close];
}

/** A group that cloud-provider-aws had let go of before the take-over stays until the Service is deleted. */
function unusedGroupSteps({ ownGroup }: ElbInput, { groups }: ElbPlan): AwsStep[] {
  const isUnused =
    ownGroup && UID_TAG in fromList(ownGroup.Tags) && !groups.some(({ id }) => id === ownGroup.GroupId);
  return inPart('old security group', isUnused ? [deleteGroupStep(ownGroup.GroupId)] : [], [ACCESS]);
}

/** Gives the ELB's host name. */
export async function ensureElb(
  shared: Shared,
  request: LoadBalancerRequest,
  found: Elb | undefined,
): Promise<string | undefined> {
  const { account, nodeRules, recentCreations, delayedResyncs } = shared;
  const { uid } = request.service.metadata;
  const input = await readInput(shared, request, found);
  recentCreations.see(uid, [found?.LoadBalancerName, input.ownGroup?.GroupName]);
  const refusals: string[] = [];
  const plan = planElb(
    input,
    (name, create) => recentCreations.create(uid, name, create),
    (message) => refusals.push(message),
  );
  const run = new Run(account.api(request), request);
  await run.steps(plan.prepare);
  await nodeRules.inTurn(run, async () => run.steps(await groupSteps(shared, run.aws, input, plan)));
  await run.steps(plan.configure);
  followUp(shared, input.backends, refusals);
  // The Service is served by now, however long AWS holds on to the old group.
  await run.steps(unusedGroupSteps(input, plan)).catch((error: unknown) => {
    if (!(error instanceof RetryAfterError)) throw error;
    delayedResyncs.afterDrain(request.service, GROUP_RELEASE_MS);
  });
  run.finish();
  return plan.balancer.hostname;
}

export async function previewElb(
  shared: Shared,
  request: LoadBalancerRequest,
  found: Elb | undefined,
): Promise<AwsStep[]> {
  const input = await readInput(shared, request, found);
  const plan = planElb(
    input,
    (_, create) => create(),
    () => undefined,
  );
  const groups = await groupSteps(shared, shared.account.api(request), input, plan);
  return [...plan.prepare, ...groups, ...plan.configure, ...unusedGroupSteps(input, plan)];
}

/** Makes the instances and the node rule follow the nodes. It judges nothing, so the Service may be invalid. */
export async function updateElb(shared: Shared, request: LoadBalancerRequest, found: Elb): Promise<void> {
  const { account, config, nodeRules, delayedResyncs } = shared;
  const { service, nodes, events } = request;
  const run = new Run(account.api(request), request);
  const { vpcId, clusterId } = await account.identify(run.aws, nodes);
  const elb = await withTags(run.aws, found, clusterId);
  if (elb.VPCId !== vpcId) return;
  const { SecurityGroups: attached = [], AvailabilityZones: zones = [] } = elb;
  const labels = fallbackLabels(service, elb.tags);
  const backends = await readInstances(shared, run.aws, request, {
    labels,
    clusterId,
    zones,
    vpcSubnets: [],
  });
  const refusals: string[] = [];
  await run.steps(instanceSteps(elb, backends, (message) => refusals.push(message)));
  await nodeRules.inTurn(run, async () => {
    const { open, close, warning } = await planNodeRule(
      run.aws,
      config,
      ruleGoal(backends, vpcId, attached, attached),
    );
    if (warning) events.warning('NodeGroupUnclear', warning);
    await run.steps([...open, ...close]);
  });
  followUp(shared, backends, refusals);
  // An ensure may find a subnet for the zone.
  if (lackedZones(backends, zones).length > 0) delayedResyncs.context?.resync(service);
  run.finish();
}
