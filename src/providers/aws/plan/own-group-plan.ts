import { InvalidServiceError } from '../../../index.js';
import type { PlanInput } from '../read/plan-input.js';
import { PREFIX } from '../spec/annotations.js';
import { securityGroupName } from '../stored/names.js';
import { claimsIn } from '../stored/tags.js';
import { deleteGroupStep, OWN_RULES, ownGroupSteps } from './own-group.js';
import { immutable } from './placement.js';
import { ACCESS, type AwsStep, type Create, inPart, NODE_RULES, type Ref, step } from './step.js';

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
  const goal = {
    ...input,
    groupName: securityGroupName(input.request.clusterName, input.request.service),
    description: `Security group for the Kubernetes NLB ${input.name}`,
    hasBalancer: balancer !== undefined,
  };
  return {
    refs: [ref],
    filtersClients: true,
    ...ownGroupSteps(goal, ref, create),
    attach: isOwnAttached && !hadNamed ? [] : attach([ref]),
  };
}
