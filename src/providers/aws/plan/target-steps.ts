import { type AwsApi, inBatches } from '../api/aws-api.js';
import { hasCode } from '../api/aws-error.js';
import type { Target } from '../read/backends.js';
import { inPart, listSome, type Ref, type AwsStep, step, TOO_EARLY } from './step.js';
import type { Targets } from './targets.js';

/** The quota on targets is for the whole NLB, so run every port's `deregister` before any `register`. */
export interface TargetSteps {
  readonly deregister: AwsStep[];
  readonly register: AwsStep[];
}

interface Options {
  readonly onRefusal: (message: string) => void;
  /** Fail if AWS refuses every target, as for a group that a listener is about to move to. */
  readonly mustKeepOne?: boolean;
}

/** Where targets are registered: a target group, or a Classic ELB. */
export interface Pool {
  /** Such as `port 80`. */
  readonly label: string;
  register(aws: AwsApi, targets: Target[]): Promise<unknown>;
  deregister(aws: AwsApi, targets: Target[]): Promise<unknown>;
}

export const groupPool = (port: number, group: Ref): Pool => ({
  label: `port ${port}`,
  register: (aws, Targets) => aws.elb('registerTargets', { TargetGroupArn: group.id, Targets }),
  deregister: (aws, Targets) => aws.elb('deregisterTargets', { TargetGroupArn: group.id, Targets }),
});

const BATCH = 100;

const keyOf = ({ Id, Port }: Target): string => (Port ? `${Id}:${Port}` : Id);

/**
 * One bad target fails its whole batch, so halve the batch until the bad ones stand alone. Halving also
 * fills a group that has room for only some.
 */
async function register(
  aws: AwsApi,
  pool: Pool,
  Targets: Target[],
  onRefusal: Options['onRefusal'],
): Promise<void> {
  try {
    await aws.eventually(TOO_EARLY, () => pool.register(aws, Targets));
  } catch (error) {
    const isBadTarget =
      hasCode(error, 'InvalidTarget', 'InvalidInstance') ||
      (hasCode(error, 'ValidationError') &&
        (/IP address/i.test(error.message) || Targets.some(({ Id }) => error.message.includes(Id))));
    if (Targets.length === 1 && isBadTarget)
      return onRefusal(`${Targets[0]?.Id} was not registered: ${error.message}`);
    if (Targets.length === 1 || !(isBadTarget || hasCode(error, 'TooManyTargets'))) throw error;
    for (const half of inBatches(Targets, Math.ceil(Targets.length / 2)))
      await register(aws, pool, half, onRefusal);
  }
}

export function targetSteps(
  pool: Pool,
  actual: readonly Target[],
  { wanted, tolerated, foreign }: Targets,
  { onRefusal, mustKeepOne }: Options,
): TargetSteps {
  const { label } = pool;
  const present = new Set(actual.map(keyOf));
  const allowed = new Set([...wanted, ...tolerated].map(keyOf));
  const distinct = [...new Map(wanted.map((target) => [keyOf(target), target])).values()];
  const missing = distinct.filter((target) => !present.has(keyOf(target)));
  const surplus = actual.filter((target) => !allowed.has(keyOf(target)) && !foreign?.has(target.Id));
  let refused = 0;
  const refuse = (message: string): void => {
    onRefusal(message);
    if (++refused === distinct.length && mustKeepOne)
      throw new Error(
        `${label} stays on its old target group, because AWS refused every new target: ${message}`,
      );
  };
  const removals = inBatches(surplus, BATCH).map((Targets) =>
    step(`${label}: deregister ${listSome(Targets.map(keyOf))}`, (aws) => pool.deregister(aws, Targets)),
  );
  const additions = inBatches(missing, BATCH).map((batch) =>
    step(`${label}: register ${listSome(batch.map(keyOf))}`, (aws) => register(aws, pool, batch, refuse)),
  );
  return {
    deregister: inPart(`${label} old targets`, removals),
    register: inPart(`${label} new targets`, additions),
  };
}
