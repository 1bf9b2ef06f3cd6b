import { InvalidServiceError, RetryAfterError } from '../../../index.js';
import { familyOf } from '../spec/access.js';
import { PREFIX } from '../spec/annotations.js';
import { hasCode, ignoreNotFound } from '../api/aws-error.js';
import { immutable } from './placement.js';
import { securityGroupName } from '../stored/names.js';
import {
  authorizeSteps,
  forOtherSources,
  isRange,
  mtuRules,
  portRule,
  revokeStep,
  rulesOf,
  transportsOf,
  without,
} from './rules.js';
import type { PlanInput } from '../read/plan-input.js';
import { ACCESS, type Create, inPart, NODE_RULES, type Ref, type AwsStep, step, tagSteps } from './step.js';
import { claimsIn, fromList, toList } from '../stored/tags.js';

export interface OwnGroupPlan {
  /** The groups that the NLB should have. */
  readonly refs: readonly Ref[];
  /** Our group is on the NLB, and admits only the source ranges. */
  readonly filtersClients: boolean;
  readonly before: AwsStep[];
  /** Waits for the node rules, which may name the NLB's groups. */
  readonly attach: AwsStep[];
  readonly after: AwsStep[];
}

/**
 * Marks an NLB whose security groups came from the annotation. If the annotation goes, the NLB gets a group
 * of its own, because it cannot be left with none.
 */
export const GROUPS_CLAIM = 'security-groups';

const RELEASE_POLL_MS = 5000;
const OWN_RULES = "the NLB's rules";
const OWN_RULE = 'kube-ccm/rule';

/**
 * As with the Go controller, our rules for IPv4 ranges have no description. It ignores rules of other
 * kinds, so there one without a description may be someone else's.
 */
const descriptionFor = (source: string): string =>
  isRange(source) && familyOf(source) === 'IPv4' ? '' : OWN_RULE;

/** AWS frees the NLB's network interfaces minutes after it has let go of the group. */
export function deleteGroupStep(GroupId: string | undefined): AwsStep {
  return step(`delete the security group ${GroupId}`, async (aws) => {
    await aws.ec2('deleteSecurityGroup', { GroupId }).catch((error: unknown) => {
      if (!hasCode(error, 'DependencyViolation')) return ignoreNotFound(error);
      throw new RetryAfterError(
        `the security group ${GroupId} is still in use; if this lasts, look for rules that refer to it`,
        { afterMs: RELEASE_POLL_MS },
      );
    });
  });
}

function groupSteps(input: PlanInput, ref: Ref, create: Create): Pick<OwnGroupPlan, 'before' | 'after'> {
  const { request, ownGroup, name, listeners, access, tags, vpcId } = input;
  const GroupName = securityGroupName(request.clusterName, request.service);
  const creation = step(`create the security group ${GroupName}`, async (aws) => {
    const TagSpecifications = [{ ResourceType: 'security-group' as const, Tags: toList(tags) }];
    const settings = {
      GroupName,
      VpcId: vpcId,
      Description: `Security group for the Kubernetes NLB ${name}`,
      TagSpecifications,
    };
    ref.id = (await create(GroupName, () => aws.ec2('createSecurityGroup', settings))).GroupId;
  });
  const desired = [...access.ranges, ...access.prefixLists].flatMap((source) =>
    [
      ...listeners.flatMap(({ protocol, port }) =>
        transportsOf(protocol).map((transport) => portRule(transport, port, source, '')),
      ),
      ...mtuRules(source),
    ].map((rule) => ({ ...rule, description: descriptionFor(source) })),
  );
  const actual = ownGroup ? rulesOf(ownGroup) : [];
  // Once the Service says who may connect over IPv6, or by list, it says so alone.
  const isGoverned = (source: string): boolean =>
    source.startsWith('pl-')
      ? access.prefixLists.length > 0
      : familyOf(source) === 'IPv6' && access.isDualStack;
  const ours = actual.filter(
    ({ source, description }) =>
      description === descriptionFor(source) || (description === '' && isGoverned(source)),
  );
  const id = ownGroup?.GroupId ?? '';
  const authorize = authorizeSteps(GroupName, ref, without(desired, actual), forOtherSources(ours, desired));
  const revoke = without(ours, desired).map((rule) => revokeStep(id, rule));
  return {
    before: [
      ...(ownGroup ? tagSteps(GroupName, id, fromList(ownGroup.Tags), tags) : [creation]),
      // A new NLB is of no use behind a group that admits nobody.
      ...(input.resources.balancer ? inPart(OWN_RULES, authorize) : authorize),
    ],
    after: inPart(OWN_RULES, revoke),
  };
}

/** Pure: the steps for the NLB's own security groups. An NLB that was created without one can never gain one. */
export function planOwnGroup(input: PlanInput, create: Create): OwnGroupPlan {
  const { config, given, ownGroup, resources, isCreatedByUs, access, kept } = input;
  const { balancer } = resources;
  const attached = balancer?.resource.SecurityGroups ?? [];
  const named = given['security-groups'] ?? [];
  const isOwnAttached = attached.includes(ownGroup?.GroupId ?? '');
  const asker = named.length > 0 ? `annotation ${PREFIX}security-groups` : access.needsOwnGroup;
  if (balancer && attached.length === 0 && asker)
    throw immutable(`${asker} cannot apply to an NLB that was created without a security group`);
  const attach = (refs: readonly Ref[]): AwsStep[] => {
    const ids = (): string[] => refs.map(({ id }) => id ?? 'the new one').sort();
    const set = step(`give the NLB the security groups ${ids().join(', ')}`, (aws) =>
      aws.elb('setSecurityGroups', { LoadBalancerArn: balancer?.arn, SecurityGroups: ids() }),
    );
    const differs = balancer && ids().join() !== attached.toSorted().join();
    return inPart(ACCESS, differs ? [set] : [], [OWN_RULES, NODE_RULES]);
  };

  if (named.length > 0) {
    const refs = named.map((id) => ({ id }));
    const isUnused = ownGroup !== undefined && !named.includes(ownGroup.GroupId ?? '');
    const after = inPart(ACCESS, isUnused ? [deleteGroupStep(ownGroup.GroupId)] : [], [NODE_RULES]);
    return { refs, filtersClients: false, before: [], attach: attach(refs), after };
  }
  // Groups that someone else put on an NLB are not ours to take off.
  const mayReplace =
    !balancer || (attached.length > 0 && isCreatedByUs && !kept.names.includes('security-groups'));
  const isManaged = config.NLBSecurityGroupMode === 'Managed' && mayReplace;
  const hadNamed = claimsIn(balancer?.tags).includes(GROUPS_CLAIM);
  if (!isManaged && !hadNamed && !isOwnAttached && !access.needsOwnGroup)
    return { refs: [], filtersClients: false, before: [], attach: [], after: [] };
  if (!mayReplace && !hadNamed && !isOwnAttached)
    throw new InvalidServiceError(
      `${asker} needs a security group of the NLB's own, which would replace ${attached.join(', ')}. To allow that, first set ${PREFIX}security-groups to the groups that the NLB has, and remove it with this edit`,
    );
  const ref = { id: ownGroup?.GroupId };
  return {
    refs: [ref],
    filtersClients: true,
    ...groupSteps(input, ref, create),
    attach: isOwnAttached && !hadNamed ? [] : attach([ref]),
  };
}
