import type { SecurityGroup } from '@aws-sdk/client-ec2';
import { defaultLoadBalancerName, type Service } from '../../../index.js';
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
import { elbGroupName } from '../stored/names.js';
import { peekForElb } from './annotations.js';
import { listElbs } from './elb.js';

// The nodes admit all traffic from one of a Classic ELB's security groups. As cloud-provider-aws writes that
// rule, it has no description, so nothing says whose it is.

export interface NodeRuleGoal {
  readonly service: Service;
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

/** cloud-provider-aws writes no rule beside an operator's narrower one. */
function admits(group: SecurityGroup, id: string, { spec: { ports = [] } }: Service): boolean {
  const isForNodePort = ({ protocol, from, to }: Rule): boolean =>
    protocol === 'tcp' && ports.some(({ nodePort = 0 }) => from <= nodePort && nodePort <= to);
  return rulesOf(group).some(
    (rule) => rule.source === id && (rule.protocol === ALL_PROTOCOLS || isForNodePort(rule)),
  );
}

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
  const { service, attached, wanted } = goal;
  const all = await listSecurityGroups(aws, { 'vpc-id': goal.vpcId });
  const editable = all.filter(({ GroupId }) => GroupId !== config.ElbSecurityGroup);
  const { tagged, inUse, unclear } = nodeGroupsOf(all, goal.instances, goal.clusterId);
  const ownId = all.find(({ GroupName }) => GroupName === elbGroupName(service))?.GroupId ?? '';
  const named = peekForElb(service, 'security-groups')?.[0] ?? config.ElbSecurityGroup ?? '';
  const source = [ownId, named].find((id) => wanted.includes(id)) ?? wanted[0] ?? '';
  // The first named group needs a rule of its own, which shows that those of the others are not ours. But
  // cloud-provider-aws may have chosen one with the cluster's tag.
  const sufficient = wanted.filter((id) => source !== named || id === named || tagged.has(id));
  const open = editable
    .filter((group) => inUse.has(group.GroupId) && !sufficient.some((id) => admits(group, id, service)))
    .flatMap(({ GroupId: id = '' }) => authorizeSteps(id, { id }, [ruleFrom(source)], []));

  /** The groups in which the rule for this source is no longer needed. */
  function surplusFor(id: string): SecurityGroup[] {
    // A group's rule for itself is what lets its nodes reach each other, also while it has none.
    const holders = editable.filter((group) => group.GroupId !== id && ruleIn(group, id)?.description === '');
    // An only group that another is put before gives its rule up now. Later, nothing would show that it is ours.
    const stays = (attached.length > 1 ? wanted : sufficient).includes(id);
    // The ELB's own group cannot be deleted while any rule names it.
    if (!stays) return holders.filter(({ GroupId }) => id === ownId || tagged.has(GroupId));
    if (id !== ownId || goal.mayBeElsewhere || unclear) return [];
    return holders.filter(({ GroupId }) => tagged.has(GroupId) && !inUse.has(GroupId));
  }
  const close: AwsStep[] = [];
  // Only one group was given a rule. After an edit of the annotation, it may be any.
  const isNamedAdmitted = attached.includes(named) && editable.some((group) => admits(group, named, service));
  const others = attached.includes(ownId) ? [] : isNamedAdmitted ? [named] : attached;
  for (const id of [ownId, ...others]) {
    const surplus = surplusFor(id);
    if (surplus.length > 0 && !(await isUsedElsewhere(aws, id, defaultLoadBalancerName(service))))
      close.push(...surplus.map(({ GroupId = '' }) => revokeStep(GroupId, ruleFrom(id))));
  }
  return {
    open: inPart(NODE_RULES, open),
    close: inPart('old node rules', close, [NODE_RULES, ACCESS]),
    warning: unclear,
  };
}
