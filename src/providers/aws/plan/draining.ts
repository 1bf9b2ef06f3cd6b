import type { TargetGroup } from '@aws-sdk/client-elastic-load-balancing-v2';
import { ignoreNotFound } from '../api/aws-error.js';
import type { Tagged } from '../read/resources.js';
import { type Attributes, DEREGISTRATION_DELAY } from '../spec/attributes.js';
import { RETIRED_TAG, toList } from '../stored/tags.js';
import { type AwsStep, step } from './step.js';

/** After a listener has left a group, AWS still sends it new connections for about 75 seconds. */
const MIN_DRAIN_SECONDS = 120;

export function drainMs(attributes: Attributes | undefined): number {
  return 1000 * Math.max(MIN_DRAIN_SECONDS, Number(attributes?.[DEREGISTRATION_DELAY] ?? 0));
}

/** How much longer a group that no listener uses must stay. One that never served need not. */
export function remainingDrainMs(
  { tags }: Tagged<TargetGroup>,
  attributes: Attributes | undefined,
  now: number,
): number {
  const elapsed = now - Date.parse(tags[RETIRED_TAG] ?? '');
  // A time in the future, from a wrong clock, must not keep the group for good.
  return Math.abs(elapsed) < drainMs(attributes) ? drainMs(attributes) - elapsed : 0;
}

/** The time is stored before the listener moves, so that the wait outlasts a restart. */
export function retireStep({ arn, resource }: Tagged<TargetGroup>): AwsStep {
  return step(`tag the target group ${resource.TargetGroupName} to be deleted once it has drained`, (aws) =>
    aws.elb('addTags', { ResourceArns: [arn], Tags: toList({ [RETIRED_TAG]: new Date().toISOString() }) }),
  );
}

export function deleteTargetGroupStep({ arn, resource }: Tagged<TargetGroup>): AwsStep {
  const says = `delete the target group ${resource.TargetGroupName}`;
  const run: AwsStep['run'] = (aws) =>
    aws
      .eventually(['ResourceInUse'], () => aws.elb('deleteTargetGroup', { TargetGroupArn: arn }))
      .catch(ignoreNotFound);
  return { says, run, part: says };
}
