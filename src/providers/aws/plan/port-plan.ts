import type { PlanInput } from '../read/plan-input.js';
import type { ServedPort } from '../read/served.js';
import type { Listener } from '../spec/model.js';
import { ADDRESS_TYPE } from './balancer-plan.js';
import { retireStep } from './draining.js';
import { planListener } from './listener-plan.js';
import { ACCESS, type Create, inPart, NODE_RULES, type Ref, type AwsStep } from './step.js';
import { planTargetGroup } from './target-group-plan.js';
import { groupPool, type TargetSteps, targetSteps } from './target-steps.js';
import { desiredTargets, type Targets } from './targets.js';

export interface PortPlan extends TargetSteps {
  readonly listener: Listener;
  readonly group: Ref;
  /** The group that the listener leaves. */
  readonly replaced: ServedPort['group'] | undefined;
  readonly targets: Targets;
  readonly preservesClients: boolean;
  readonly prepare: AwsStep[];
  /** These change where traffic and probes go or come from, so they wait until the node rules are open. */
  readonly connect: AwsStep[];
}

export interface Setting {
  readonly balancer: Ref;
  readonly filtersClients: boolean;
  readonly create: Create;
  readonly onRefusedTarget: (message: string) => void;
}

export const portPart = (port: number | undefined): string => `port ${port}`;

/** Pure: the steps for one port, in parts of its own, so that its failure stops no other port. */
export function planPort(input: PlanInput, listener: Listener, setting: Setting): PortPlan {
  const { port } = listener;
  const part = portPart(port);
  const serving = input.served.find((entry) => entry.port === port)?.group;
  const group = planTargetGroup(input, listener, serving, setting);
  const front = planListener(input, listener, { group: group.ref, balancer: setting.balancer });
  const replaced = serving?.arn === group.ref.id ? undefined : serving;
  const targets = desiredTargets(listener, input.backends);
  const actual = input.groupDetails.get(group.ref.id ?? '')?.targets ?? [];
  const { deregister, register } = targetSteps(groupPool(port, group.ref), actual, targets, {
    onRefusal: setting.onRefusedTarget,
    mustKeepOne: replaced !== undefined,
  });

  // A new port has no clients to lose. An existing port moves only to a group that is filled and reachable.
  const needs = [
    ...(serving ? [] : [ACCESS]),
    ...(replaced ? [NODE_RULES, ...register.flatMap((step) => step.part ?? [])] : []),
    ...(listener.group.family === 'IPv6' ? [ADDRESS_TYPE] : []),
  ];
  const isInPlace = serving !== undefined && !replaced;
  return {
    ...{ listener, group: group.ref, replaced, targets, deregister },
    preservesClients: group.preservesClients,
    prepare: [...front.tag, ...group.tag, ...inPart(part, group.create)],
    register: register.map((step) => ({ ...step, needs: [part] })),
    connect: [
      ...(isInPlace
        ? inPart(`${part} target group`, group.modify, [NODE_RULES])
        : inPart(part, group.modify)),
      ...inPart(part, [...(replaced?.isOurs ? [retireStep(replaced)] : []), ...front.connect], needs),
      ...inPart(`${part} certificates`, front.certificates, [part]),
    ],
  };
}
