import type { SecurityGroup } from '@aws-sdk/client-ec2';
import type { AwsApi } from '../api/aws-api.js';
import { findInstances } from '../api/find-instances.js';
import type { Instance } from '../api/instance-cache.js';
import type { Config } from '../config/config.js';
import { nodeGroupsOf } from '../plan/node-groups.js';
import {
  ALL_PROTOCOLS,
  authorizeSteps,
  listSecurityGroups,
  revokeStep,
  type Rule,
  rulesOf,
} from '../plan/rules.js';
import { ACCESS, type AwsStep, inPart, NODE_RULES } from '../plan/step.js';
import { listBalancers } from '../read/resources.js';
import { listElbs } from './elb.js';

// The nodes admit all traffic from one of a Classic ELB's security groups. As cloud-provider-aws writes that
// rule, it has no description, so nothing says whose it is.

export interface NodeRuleGoal {
  readonly name: string;
  readonly groupName: string;
  readonly vpcId: string | undefined;
  readonly clusterId: string | undefined;
  /** The IDs of the groups that the ELB has, and of those that it is to have. */
  readonly attached: readonly string[];
  readonly wanted: readonly string[];
  readonly instances: readonly Instance[];
  readonly mayBeElsewhere: boolean;
}

export interface NodeRulePlan {
  readonly open: AwsStep[];
  /** These wait until the ELB has the wanted groups. */
  readonly close: AwsStep[];
  readonly warning?: string | undefined;
}

const ruleFrom = (source: string): Rule => ({
  protocol: ALL_PROTOCOLS,
  from: -1,
  to: -1,
  source,
  description: '',
});

const ruleIn = (group: SecurityGroup, source: string): Rule | undefined =>
  rulesOf(group).find((rule) => rule.protocol === ALL_PROTOCOLS && rule.source === source);

/** Services share the groups that they name, and the nodes themselves may be in one. */
async function isUsedElsewhere(aws: AwsApi, id: string, name: string): Promise<boolean> {
  const elbs = (await listElbs(aws)).filter(({ LoadBalancerName }) => LoadBalancerName !== name);
  if ([...elbs, ...(await listBalancers(aws))].some(({ SecurityGroups }) => SecurityGroups?.includes(id)))
    return true;
  const instances = await findInstances(aws, 'instance.group-id', [id]);
  return instances.some(({ State }) => State?.Name !== 'terminated');
}

/** Only reads. */
export async function planNodeRule(aws: AwsApi, config: Config, goal: NodeRuleGoal): Promise<NodeRulePlan> {
  if (config.DisableSecurityGroupIngress) return { open: [], close: [] };
  const { name, attached, wanted } = goal;
  const all = await listSecurityGroups(aws, { 'vpc-id': goal.vpcId });
  const editable = all.filter(({ GroupId }) => GroupId !== config.ElbSecurityGroup);
  const { tagged, inUse, unclear } = nodeGroupsOf(all, goal.instances, goal.clusterId);
  const ownId = all.find(({ GroupName }) => GroupName === goal.groupName)?.GroupId ?? '';
  const source = wanted.includes(ownId) ? ownId : (wanted[0] ?? '');
  const open = editable
    .filter((group) => inUse.has(group.GroupId) && !wanted.some((id) => ruleIn(group, id)))
    .flatMap(({ GroupId: id = '' }) => authorizeSteps(id, { id }, [ruleFrom(source)], []));

  /** The groups in which the rule for this source is no longer needed. */
  function surplusFor(id: string): SecurityGroup[] {
    const holders = editable.filter((group) => ruleIn(group, id)?.description === '');
    // The ELB's own group cannot be deleted while any rule names it.
    if (!wanted.includes(id)) return holders.filter(({ GroupId }) => id === ownId || tagged.has(GroupId));
    if (id !== ownId || goal.mayBeElsewhere || unclear) return [];
    return holders.filter(({ GroupId }) => tagged.has(GroupId) && !inUse.has(GroupId));
  }
  const close: AwsStep[] = [];
  // Beside its own group, no other was ever given a rule.
  for (const id of attached.includes(ownId) ? [ownId] : [ownId, ...attached]) {
    const surplus = surplusFor(id);
    if (surplus.length > 0 && !(await isUsedElsewhere(aws, id, name)))
      close.push(...surplus.map(({ GroupId = '' }) => revokeStep(GroupId, ruleFrom(id))));
  }
  return {
    open: inPart(NODE_RULES, open),
    close: inPart('old node rules', close, [NODE_RULES, ACCESS]),
    warning: unclear,
  };
}
