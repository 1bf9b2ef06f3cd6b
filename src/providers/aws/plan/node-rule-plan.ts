import type { SecurityGroup } from '@aws-sdk/client-ec2';
import {
  authorizeSteps,
  CLIENT,
  forOtherSources,
  HEALTH,
  MTU,
  mtuRules,
  relabelStep,
  revokeStep,
  type Rule,
  rulesOf,
  without,
} from './rules.js';
import { type AwsStep } from './step.js';

/** What one NLB needs of each security group that its nodes are in. */
export interface WantedRules {
  readonly required: readonly Rule[];
  /** These may stay, but are not written: they are covered by a wider rule, or serve a group that drains. */
  readonly tolerated: readonly Rule[];
  /** The Go controller leaves old health rules behind, and a take-over changes no rule. */
  readonly toleratesOldHealthRules?: boolean;
}

export const NO_RULES: WantedRules = { required: [], tolerated: [] };

export const isClient = (rule: Rule): boolean => rule.description.startsWith(CLIENT);

/** The client and health rules that bear this NLB's name. */
export function rulesFor(group: SecurityGroup, balancerName: string): Rule[] {
  return rulesOf(group).filter(({ description }) =>
    [CLIENT + balancerName, HEALTH + balancerName].includes(description),
  );
}

export interface GroupPlan {
  readonly open: AwsStep[];
  readonly close: AwsStep[];
}

/**
 * Pure: the edits to one group for one NLB. Only rules with that NLB's descriptions are removed, and the
 * shared MTU rule with the last client rule that needs it. `heirOf` names another NLB that relies on a rule.
 */
export function planGroup(
  group: SecurityGroup,
  balancerName: string,
  needs: WantedRules,
  heirOf: (rule: Rule) => string | undefined,
): GroupPlan {
  const GroupId = group.GroupId ?? '';
  const actual = rulesOf(group);
  const ours = rulesFor(group, balancerName).filter(
    (rule) => isClient(rule) || !needs.toleratesOldHealthRules,
  );
  const surplus = without(ours, [...needs.required, ...needs.tolerated]).map((rule) => ({
    rule,
    heir: heirOf(rule),
  }));
  const revoked = surplus.filter(({ heir }) => heir === undefined).map(({ rule }) => rule);

  // Write no MTU rule where someone else's rule lets our clients in. Nothing would show later that it was ours.
  const foreign = actual.filter(({ description }) => !description.startsWith(CLIENT));
  const ourMtu = without(needs.required, foreign)
    .filter(isClient)
    .flatMap(({ source }) => mtuRules(source));
  const stillUsed = [
    ...without(actual, revoked)
      .filter(isClient)
      .flatMap(({ source }) => mtuRules(source)),
    ...ourMtu,
  ];
  const isOurMtu = ({ description, source }: Rule): boolean =>
    description === `${MTU}=${balancerName}` ||
    (description === MTU && revoked.some((rule) => isClient(rule) && rule.source === source));
  const unusedMtu = without(actual.filter(isOurMtu), stillUsed);
  const inheritedMtu = without(
    actual.filter((rule) => isOurMtu(rule) && rule.description !== MTU),
    [...unusedMtu, ...ourMtu],
  );
  return {
    open: authorizeSteps(
      GroupId,
      { id: GroupId },
      without([...needs.required, ...ourMtu], actual),
      forOtherSources([...unusedMtu, ...revoked], needs.required),
    ),
    // MTU rules go first: once the client rules are gone, nothing says that they were ours.
    close: [
      ...[...unusedMtu, ...revoked].map((rule) => revokeStep(GroupId, rule)),
      ...inheritedMtu.map((rule) => relabelStep(GroupId, rule, MTU)),
      ...surplus.flatMap(({ rule, heir }) =>
        heir ? relabelStep(GroupId, rule, rule.description.replace(balancerName, heir)) : [],
      ),
    ],
  };
}
