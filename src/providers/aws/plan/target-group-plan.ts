import type { ModifyTargetGroupInput } from '@aws-sdk/client-elastic-load-balancing-v2';
import { isDeepStrictEqual } from 'node:util';
import { InvalidServiceError } from '../../../index.js';
import type { PlanInput } from '../read/plan-input.js';
import { describeGroup, type ServedPort } from '../read/served.js';
import { PREFIX } from '../spec/annotations.js';
import { PRESERVE, PROXY, unmetAttributes } from '../spec/attributes.js';
import type { Check, Group, Listener } from '../spec/model.js';
import { targetGroupNames } from '../stored/names.js';
import { claimsIn, claimTags, type Tags, toList } from '../stored/tags.js';
import { claimSteps } from './claims.js';
import { defaultAttributes, desiredGroupAttributes, inheritedAttributes } from './group-attributes.js';
import { type Create, describeValues, patientStep, type Ref, type AwsStep, step, tagSteps } from './step.js';

export interface TargetGroupPlan {
  readonly ref: Ref;
  readonly preservesClients: boolean;
  readonly tag: AwsStep[];
  readonly create: AwsStep[];
  /** These change where traffic and probes go or come from. */
  readonly modify: AwsStep[];
}

type CheckInput = Omit<ModifyTargetGroupInput, 'TargetGroupArn'>;

const CODES_CLAIM = 'success-codes';
const PROXY_CLAIM = 'proxy';
const DEFAULT_CODES = '200-399';

function checkInput(check: Check): CheckInput {
  return {
    HealthCheckProtocol: check.protocol,
    HealthCheckPort: check.port,
    HealthCheckPath: check.path,
    HealthCheckIntervalSeconds: check.interval,
    // AWS's default timeout is up to 10 seconds, and must not exceed the interval.
    HealthCheckTimeoutSeconds: check.timeout ?? (check.interval < 10 ? check.interval - 1 : undefined),
    HealthyThresholdCount: check.healthy,
    UnhealthyThresholdCount: check.unhealthy,
    Matcher: check.successCodes ? { HttpCode: check.successCodes } : undefined,
  };
}

/** These cannot be changed, so a group that differs is replaced. */
const fits = (actual: Group, wanted: Group): boolean =>
  (['protocol', 'port', 'targetType', 'family'] as const).every((field) => actual[field] === wanted[field]);

function creation(input: PlanInput, listener: Listener, tags: Tags, ref: Ref, create: Create): AwsStep {
  const { clusterId, request, resources, vpcId } = input;
  const { protocol, port, targetType, family, check } = listener.group;
  const names = targetGroupNames(clusterId, request.service, listener);
  const Name = names.find((name) => !resources.groupNames.has(name));
  const settings = {
    ...{ Name, VpcId: vpcId, Protocol: protocol, Port: port, TargetType: targetType },
    IpAddressType: family === 'IPv6' ? ('ipv6' as const) : undefined,
    ...checkInput(check),
    Tags: toList(tags),
  };
  const kind = family === 'IPv6' ? `IPv6 ${targetType}` : targetType;
  const says = `port ${listener.port}: create the ${kind} target group ${Name ?? names[0]} for ${protocol} ${port}`;
  return step(says, async (aws) => {
    if (!Name) throw new Error(`the target group names ${names.join(' and ')} are both taken`);
    const answer = await create(Name, () => aws.elb('createTargetGroup', settings));
    ref.id = answer.TargetGroups?.[0]?.TargetGroupArn;
  });
}

function checkSteps(
  { arn, resource, tags }: ServedPort['group'],
  { port, group: { check } }: Listener,
): AwsStep[] {
  const actual = describeGroup(resource).check;
  const resetsCodes = check.protocol !== 'TCP' && claimsIn(tags).includes(CODES_CLAIM);
  const wanted = { ...check, successCodes: check.successCodes ?? (resetsCodes ? DEFAULT_CODES : undefined) };
  const present = checkInput(actual);
  const changed = Object.entries({ ...checkInput(wanted), HealthCheckTimeoutSeconds: check.timeout }).filter(
    ([key, value]) => value !== undefined && !isDeepStrictEqual(present[key as keyof CheckInput], value),
  );
  const isTooLong = (actual.timeout ?? 0) > check.interval;
  const settings = checkInput({
    ...wanted,
    timeout: check.timeout ?? (isTooLong ? check.interval - 1 : undefined),
  });
  const modify: AwsStep['run'] = (aws) => aws.elb('modifyTargetGroup', { TargetGroupArn: arn, ...settings });
  return changed.length > 0
    ? [step(`port ${port}: set ${describeValues(Object.fromEntries(changed))}`, modify)]
    : [];
}

/** Pure: the steps for one port's target group. It is found through its listener, since names have changed over time. */
export function planTargetGroup(
  input: PlanInput,
  listener: Listener,
  serving: ServedPort['group'] | undefined,
  { create, filtersClients }: { readonly create: Create; readonly filtersClients: boolean },
): TargetGroupPlan {
  const { resources, groupDetails, tags, clusterId, request, given } = input;
  const { port, group } = listener;
  const { timeout = 0, interval, successCodes } = group.check;
  if (timeout > interval)
    throw new InvalidServiceError(
      `annotation ${PREFIX}healthcheck-timeout must not exceed the interval of ${interval} seconds`,
    );
  const names = targetGroupNames(clusterId, request.service, listener);
  const leftOver = resources.groups.filter(({ resource }) => names.includes(resource.TargetGroupName ?? ''));
  const kept = [serving ?? [], leftOver].flat().find(({ resource }) => fits(describeGroup(resource), group));
  const ref = { id: kept?.arn };

  const attributesOf = (arn = ''): Tags => groupDetails.get(arn)?.attributes ?? {};
  const present = { ...defaultAttributes(group), ...attributesOf(kept?.arn) };
  const replaced = serving === kept ? undefined : serving;
  const inherited =
    replaced && inheritedAttributes(describeGroup(replaced.resource), attributesOf(replaced.arn), group);
  const current: Tags = { ...present, ...inherited };
  const isProxyClaimed = claimsIn(serving?.tags).includes(PROXY_CLAIM);
  const wanted = desiredGroupAttributes(input, listener, { current, isProxyClaimed, filtersClients });
  const changed = unmetAttributes(present, wanted);
  const setAttributes = patientStep(`port ${port}: set ${describeValues(changed)}`, (aws) =>
    aws.elb('modifyTargetGroupAttributes', { TargetGroupArn: ref.id, Attributes: toList(changed) }),
  );

  // On an NLB of our own, PROXY is off unless asked for. On another, it may have been switched on by hand.
  const isSwitchedOnByUs = isProxyClaimed || current[PROXY] !== 'true';
  const claimsProxy = given['proxy-protocol'] && !input.isCreatedByUs && isSwitchedOnByUs;
  const claims = [...(successCodes ? [CODES_CLAIM] : []), ...(claimsProxy ? [PROXY_CLAIM] : [])];
  const what = `the target group of port ${port}`;
  const { before, after } = claimSteps(what, kept, claims);
  return {
    ref,
    preservesClients: wanted[PRESERVE] === 'true',
    tag: kept?.isOurs ? tagSteps(what, kept.arn, kept.tags, tags) : [],
    create: kept ? [] : [creation(input, listener, { ...tags, ...claimTags(claims) }, ref, create)],
    modify: [
      ...before,
      ...(kept ? checkSteps(kept, listener) : []),
      ...(Object.keys(changed).length > 0 ? [setAttributes] : []),
      ...after,
    ],
  };
}
