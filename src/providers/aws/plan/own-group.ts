import type { SecurityGroup } from '@aws-sdk/client-ec2';
import { RetryAfterError } from '../../../index.js';
import { hasCode, ignoreNotFound } from '../api/aws-error.js';
import { type Access, familyOf } from '../spec/access.js';
import { fromList, type Tags, toList } from '../stored/tags.js';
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
import { type AwsStep, type Create, inPart, type Ref, step, tagSteps } from './step.js';

/** The security group that is made for one load balancer of either kind, and says who may connect to it. */
interface OwnGroupGoal {
  readonly groupName: string;
  readonly description: string;
  readonly vpcId: string;
  readonly tags: Tags;
  readonly listeners: readonly { readonly protocol: string; readonly port: number }[];
  readonly access: Access;
  readonly ownGroup: SecurityGroup | undefined;
  readonly hasBalancer: boolean;
}

const RELEASE_POLL_MS = 5000;
export const OWN_RULES = "the load balancer's rules";
const OWN_RULE = 'kube-ccm/rule';

/**
 * As with the Go controller, our rules for IPv4 ranges have no description. It ignores rules of other
 * kinds, so there one without a description may be someone else's.
 */
const descriptionFor = (source: string): string =>
  isRange(source) && familyOf(source) === 'IPv4' ? '' : OWN_RULE;

/** AWS frees a load balancer's network interfaces minutes after it has let go of the group. */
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

/** Pure. */
export function ownGroupSteps(
  goal: OwnGroupGoal,
  ref: Ref,
  create: Create,
): { before: AwsStep[]; after: AwsStep[] } {
  const { groupName: GroupName, description, ownGroup, listeners, access, tags, vpcId } = goal;
  const creation = step(`create the security group ${GroupName}`, async (aws) => {
    const TagSpecifications = [{ ResourceType: 'security-group' as const, Tags: toList(tags) }];
    const settings = {
      GroupName,
      VpcId: vpcId,
      Description: description,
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
      // A new load balancer is of no use behind a group that admits nobody.
      ...(goal.hasBalancer ? inPart(OWN_RULES, authorize) : authorize),
    ],
    after: inPart(OWN_RULES, revoke),
  };
}
