import type { AwsApi } from '../api/aws-api.js';
import { type Tags, tagChanges, toList } from '../stored/tags.js';

/** One change. Making a step changes nothing, so a dry run can print the same steps that a sync runs. */
export interface AwsStep {
  readonly says: string;
  /** A failure stops the later steps of this part. The failure of a step without one stops the sync. */
  readonly part?: string;
  /** It is skipped if one of these other parts has stopped. */
  readonly needs?: readonly string[];
  /** If the IAM role does not allow it, that is only a Warning. */
  readonly isOptional?: boolean;
  readonly run: (aws: AwsApi) => Promise<unknown>;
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

export function addTags(aws: AwsApi, id: string, tags: Tags): Promise<unknown> {
  const Tags = toList(tags);
  if (id.startsWith('arn:')) return aws.elb('addTags', { ResourceArns: [id], Tags });
  if (id.startsWith('sg-')) return aws.ec2('createTags', { Resources: [id], Tags });
  return aws.classic('addTags', { LoadBalancerNames: [id], Tags });
}

function removeTags(aws: AwsApi, id: string, keys: string[]): Promise<unknown> {
  const Tags = keys.map((Key) => ({ Key }));
  if (id.startsWith('arn:')) return aws.elb('removeTags', { ResourceArns: [id], TagKeys: keys });
  if (id.startsWith('sg-')) return aws.ec2('deleteTags', { Resources: [id], Tags });
  return aws.classic('removeTags', { LoadBalancerNames: [id], Tags });
}

/**
 * `id` is an ARN, the ID of a security group, or the name of a Classic ELB. Removals go first: the tag that
 * records which keys are ours must outlast them. cloud-provider-aws removes none, so its role need not allow it.
 */
export function tagSteps(what: string, id: string, actual: Tags, desired: Tags): AwsStep[] {
  const { set, remove } = tagChanges(actual, desired);
  const untag = step(`remove from ${what} the tags ${listSome(remove)}`, (aws) =>
    removeTags(aws, id, remove),
  );
  const tag = step(`tag ${what} with ${listSome(Object.keys(set))}`, (aws) => addTags(aws, id, set));
  return inPart(`tags of ${what}`, [
    ...(remove.length > 0 ? [{ ...untag, isOptional: true }] : []),
    ...(Object.keys(set).length > 0 ? [tag] : []),
  ]);
}

export function describeValues(values: Readonly<Record<string, unknown>>): string {
  return Object.entries(values)
    .map(([key, value]) => `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`)
    .join(', ');
}
