import { CLAIMS_TAG, claimsIn, type Tags, toList } from '../stored/tags.js';
import { type AwsStep, step } from './step.js';

/** A claim is made before its setting and dropped after it, so that an interruption loses none. */
export function claimSteps(
  what: string,
  resource: { readonly arn: string; readonly tags: Tags } | undefined,
  wanted: readonly string[],
): { before: AwsStep[]; after: AwsStep[] } {
  if (!resource) return { before: [], after: [] };
  const had = claimsIn(resource.tags);
  const both = [...new Set([...had, ...wanted])];
  const ResourceArns = [resource.arn];
  const write = (claims: readonly string[]): AwsStep =>
    step(`tag ${what} with ${CLAIMS_TAG}=${claims.join(' ')}`, (aws) =>
      aws.elb('addTags', { ResourceArns, Tags: toList({ [CLAIMS_TAG]: claims.join(' ') }) }),
    );
  return {
    before: both.length > had.length ? [write(both)] : [],
    after: both.length > wanted.length ? [write(wanted)] : [],
  };
}
