import { InvalidServiceError } from '../../../index.js';
import type { PlanInput } from '../read/plan-input.js';
import { type Name, PREFIX } from '../spec/annotations.js';
import {
  type Attributes,
  CROSS_ZONE,
  DENY_GATEWAY,
  LOG_BUCKET,
  LOG_PREFIX,
  LOGS,
  SINGLE_ATTRIBUTES,
  unmetAttributes,
} from '../spec/attributes.js';
import { toList } from '../stored/tags.js';
import { ACCESS, describeValues, inPart, patientStep, type Ref, type AwsStep } from './step.js';

/** As with the Go controller, cross-zone and logs are off unless asked for. Other keys are left alone. */
export function desiredAttributes({
  given,
  kept,
  attributes,
}: Pick<PlanInput, 'given' | 'kept' | 'attributes'>): Attributes {
  const desired: Record<string, string> = {
    [CROSS_ZONE]: 'false',
    [LOGS]: 'false',
    [LOG_PREFIX]: '',
    ...given.attributes,
  };
  for (const [name, key] of SINGLE_ATTRIBUTES) {
    const value = kept.names.includes(name as Name)
      ? attributes[key]
      : (given[name as Name] as string | boolean);
    if (value !== undefined) desired[key] = String(value);
  }
  if (desired[LOGS] === 'true' && !desired[LOG_BUCKET] && !kept.names.includes('access-log-enabled')) {
    throw new InvalidServiceError(
      `access logs need annotation ${PREFIX}access-log-s3-bucket-name, or ${LOG_BUCKET} in ${PREFIX}attributes`,
    );
  }
  const isMoot = (key: string): boolean => desired[LOGS] !== 'true' && [LOG_BUCKET, LOG_PREFIX].includes(key);
  return Object.fromEntries(Object.entries(desired).filter(([key]) => !isMoot(key)));
}

/** AWS refuses a request as a whole, so a bad log bucket goes apart from deletion protection and the rest. */
export function attributeSteps(input: PlanInput, balancer: Ref): AwsStep[] {
  const desired = desiredAttributes(input);
  const partOf = (key: string): string =>
    key === DENY_GATEWAY ? ACCESS : key.startsWith('access_logs.') ? 'access logs' : 'attributes';
  const changed = Object.entries(unmetAttributes(input.attributes, desired));
  return [...new Set(changed.map(([key]) => partOf(key)))].flatMap((part) => {
    const of = (entries: [string, string][]): Attributes =>
      Object.fromEntries(entries.filter(([key]) => partOf(key) === part));
    const Attributes = toList(of(Object.entries(desired)));
    const modify = patientStep(`set ${describeValues(of(changed))}`, (aws) =>
      aws.elb('modifyLoadBalancerAttributes', { LoadBalancerArn: balancer.id, Attributes }),
    );
    return inPart(part, [modify]);
  });
}
