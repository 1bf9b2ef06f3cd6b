import type { PlanInput } from '../read/plan-input.js';
import { describeGroup, type ServedPort } from '../read/served.js';
import { PRESERVE } from '../spec/attributes.js';
import { ADDRESS_TYPE, type BalancerRef, planBalancer } from './balancer-plan.js';
import { deleteTargetGroupStep, drainMs, remainingDrainMs } from './draining.js';
import { allOf, type Flow, rulesForFlows, type Path } from './flows.js';
import { defaultAttributes } from './group-attributes.js';
import { deleteListenerStep } from './listener-plan.js';
import { type WantedRules, NO_RULES } from './node-rule-plan.js';
import { type OwnGroupPlan, planOwnGroup } from './own-group-plan.js';
import { planPort, portPart, type PortPlan } from './port-plan.js';
import { ACCESS, type Create, inPart, type AwsStep } from './step.js';
import { portsOf } from './targets.js';

/** In the order that keeps traffic flowing: make the new path, open it, switch to it, and only then remove the old. */
export interface Plan {
  readonly prepare: AwsStep[];
  /**
   * The node rules, which may name a group that `prepare` makes. If a later step has failed, some listener
   * may still be on its old path, and that stays open.
   */
  needs(hasFailed: boolean): WantedRules;
  readonly connect: AwsStep[];
  readonly retire: AwsStep[];
  readonly balancer: BalancerRef;
  readonly ports: readonly PortPlan[];
  /** When the next replaced target group will have drained. */
  readonly drainsInMs: number | undefined;
}

type ExistingGroup = ServedPort['group'];

function flowOf({ groupDetails }: PlanInput, { arn, resource }: ExistingGroup): Flow {
  const group = describeGroup(resource);
  const { attributes, targets = [] } = groupDetails.get(arn) ?? {};
  const preservesClients = { ...defaultAttributes(group), ...attributes }[PRESERVE] === 'true';
  return { group, ports: portsOf(group, targets), preservesClients };
}

function pathOf({ name, access, subnets, given, kept }: PlanInput, own: OwnGroupPlan): Path {
  const hasNamedGroups = given['security-groups'] !== undefined;
  const areClientsNamed = hasNamedGroups && !access.isRestricted && kept.rules === undefined;
  return {
    ...{ balancerName: name, access, subnets },
    isFilteredAtNlb: (own.filtersClients || hasNamedGroups) && kept.rules !== 'go',
    viaGroup:
      access.prefixLists.length > 0 || areClientsNamed ? (own.refs[0]?.id ?? 'the new group') : undefined,
  };
}

/** Our target groups that no port will use, each with the time for which it must still stay. */
function surplusGroups(
  input: PlanInput,
  ports: readonly PortPlan[],
): { group: ExistingGroup; waitMs: number }[] {
  return input.resources.groups
    .filter(({ arn, isOurs }) => isOurs && !ports.some(({ group }) => group.id === arn))
    .map((group) => {
      const { attributes } = input.groupDetails.get(group.arn) ?? {};
      const isReplacedNow = ports.some(({ replaced }) => replaced === group);
      return {
        group,
        waitMs: isReplacedNow ? drainMs(attributes) : remainingDrainMs(group, attributes, input.now),
      };
    });
}

/** Pure, but for Warnings. Whatever makes the Service invalid is thrown here, before any step can run. */
export function makePlan(input: PlanInput, create: Create, onRefusedTarget: (message: string) => void): Plan {
  const { resources, served, access, kept } = input;
  const own = planOwnGroup(input, create);
  const balancer = planBalancer(input, own.refs, create);
  const setting = { balancer: balancer.ref, filtersClients: own.filtersClients, create, onRefusedTarget };
  const ports = input.listeners.map((listener) => planPort(input, listener, setting));
  const surplus = surplusGroups(input, ports);
  const draining = surplus.filter(({ waitMs }) => waitMs > 0);

  const needs = (hasFailed: boolean): WantedRules => {
    if (!access.writesNodeRules) return NO_RULES;
    const path = pathOf(input, own);
    const flows = ports.map(({ listener: { group }, targets, preservesClients }) => ({
      ...{ group, preservesClients },
      ports: portsOf(group, targets.wanted),
    }));
    const { required, tolerated } = rulesForFlows(path, flows);
    const old = [...draining, ...(hasFailed ? served : [])].map(({ group }) => flowOf(input, group));
    return {
      required,
      tolerated: [...tolerated, ...allOf(rulesForFlows(path, old))],
      toleratesOldHealthRules: kept.rules === 'go',
    };
  };
  const deleteListeners = resources.listeners
    .filter(({ resource }) => !input.listeners.some(({ port }) => port === resource.Port))
    .flatMap((listener) => inPart(portPart(listener.resource.Port), [deleteListenerStep(listener)]));
  const deleteGroups = surplus
    .filter(({ waitMs }) => waitMs === 0)
    .map(({ group }) => ({
      ...deleteTargetGroupStep(group),
      needs: served.filter((entry) => entry.group === group).map(({ port }) => portPart(port)),
    }));
  return {
    prepare: [
      ...own.before,
      ...balancer.prepare,
      ...ports.flatMap(({ prepare }) => prepare),
      // Listeners and targets that must go make room for the new ones.
      ...deleteListeners,
      ...ports.flatMap(({ deregister }) => deregister),
      ...ports.flatMap(({ register }) => register),
    ],
    needs,
    connect: [
      ...own.attach,
      ...inPart(ADDRESS_TYPE, balancer.widen, [ACCESS]),
      ...ports.flatMap(({ connect }) => connect),
    ],
    retire: [...deleteGroups, ...balancer.retire, ...own.after],
    balancer: balancer.ref,
    ports,
    drainsInMs: draining.length > 0 ? Math.min(...draining.map(({ waitMs }) => waitMs)) : undefined,
  };
}
