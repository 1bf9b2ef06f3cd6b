import { RetryAfterError, type ServiceRequest } from '../../../index.js';
import type { AwsApi } from '../api/aws-api.js';
import { isDenied } from '../api/aws-error.js';
import { listSome, type AwsStep } from '../plan/step.js';

/** Runs the steps of one provider call. A part that fails stops only itself and the parts that need it. */
export class Run {
  readonly errors: Error[] = [];
  private readonly stopped = new Set<string>();

  constructor(
    readonly aws: AwsApi,
    private readonly request: Pick<ServiceRequest, 'log' | 'events'>,
  ) {}

  async steps(steps: readonly AwsStep[]): Promise<void> {
    for (const step of steps) {
      const { part, needs = [] } = step;
      const work = (): Promise<void> => this.step(step);
      if (part === undefined) await work();
      else if ([part, ...needs].some((name) => this.hasStopped(name))) this.stop(part);
      else await this.attempt(part, work);
    }
  }

  private async step(step: AwsStep): Promise<void> {
    try {
      await step.run(this.aws);
      this.request.log.info(`Done in AWS: ${step.says}`);
    } catch (error) {
      if (!step.isOptional || !isDenied(error)) throw error;
      this.request.events.warning('PermissionMissing', `Could not ${step.says}: ${error.message}`);
    }
  }

  /** Gives undefined if it failed. Throttling and an abort end the whole run. */
  async attempt<Result>(part: string, work: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await work();
    } catch (error) {
      if (error instanceof RetryAfterError || this.aws.signal.aborted) throw error;
      this.errors.push(error as Error);
      this.stop(part);
      return undefined;
    }
  }

  stop(part: string): void {
    this.stopped.add(part);
  }

  hasStopped(part: string): boolean {
    return this.stopped.has(part);
  }

  /** Throws what went wrong, if anything did. */
  finish(): void {
    const messages = [...new Set(this.errors.map(({ message }) => message))];
    if (messages.length === 0) return;
    const more = messages.length > 3 ? `; and ${messages.length - 3} more` : '';
    const parts = listSome([...this.stopped]);
    throw new Error(`${messages.slice(0, 3).join('; ')}${more}. All else was done, but for: ${parts}`, {
      cause: this.errors[0],
    });
  }
}
