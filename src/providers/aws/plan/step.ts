import type { AwsApi } from '../api/aws-api.js';
import { type Tags, tagChanges, toList } from '../stored/tags.js';

/** One change. Making a step changes nothing, so a dry run can print the same steps that a sync runs. */
export interface AwsStep {
  readonly says: string;
  /** A failure stops the later steps of this part. The failure of a step without one stops the sync. */
  readonly part?: string;
  /** It is skipped if one of these other parts has stopped. */
  readonly needs?: readonly string[];
  run(aws: AwsApi): Promise<unknown>;
}

/** The part that opens the nodes' security groups. */
export const NODE_RULES = 'node rules';
/** The part that decides who can reach the NLB. No port opens without it. */
export const ACCESS = 'access';

/** The ARN or ID of something that an earlier step may still have to make. */
export interface Ref {
  id: string | undefined;
}

/** Wraps a request that makes something of that name. */
export type Create = <Result>(name: string, request: () => Promise<Result>) => Promise<Result>;

/** What AWS answers about things that it has only just made. */
export const TOO_EARLY = [
  'LoadBalancerNotFound',
  'TargetGroupNotFound',
  'ListenerNotFound',
  'InvalidGroup.NotFound',
  'InvalidSecurityGroup',
];

export const step = (says: string, run: AwsStep['run']): AwsStep => ({ says, run });

/** For a request about something that may be new. */
export const patientStep = (says: string, run: AwsStep['run']): AwsStep =>
  step(says, (aws) => aws.eventually(TOO_EARLY, () => run(aws)));

export function inPart(part: string, steps: readonly AwsStep[], needs: readonly string[] = []): AwsStep[] {
  return steps.map((one) => ({ ...one, part, needs }));
}

export function listSome(items: readonly string[]): string {
  return items.length > 5 ? `${items.slice(0, 5).join(', ')} and ${items.length - 5} more` : items.join(', ');
}

/** Removals go first: the tag that records which keys are ours must outlast them. */
export function tagSteps(what: string, id: string, actual: Tags, desired: Tags): AwsStep[] {
  const { set, remove } = tagChanges(actual, desired);
  const isArn = id.startsWith('arn:');
  const untag = step(`remove from ${what} the tags ${listSome(remove)}`, (aws) =>
    isArn
      ? aws.elb('removeTags', { ResourceArns: [id], TagKeys: remove })
      : aws.ec2('deleteTags', { Resources: [id], Tags: remove.map((Key) => ({ Key })) }),
  );
  const tag = step(`tag ${what} with ${listSome(Object.keys(set))}`, (aws) =>
    isArn
      ? aws.elb('addTags', { ResourceArns: [id], Tags: toList(set) })
      : aws.ec2('createTags', { Resources: [id], Tags: toList(set) }),
  );
  return inPart(`tags of ${what}`, [
    ...(remove.length > 0 ? [untag] : []),
    ...(Object.keys(set).length > 0 ? [tag] : []),
  ]);
}

export function describeValues(values: Readonly<Record<string, unknown>>): string {
  return Object.entries(values)
    .map(([key, value]) => `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`)
    .join(', ');
}
