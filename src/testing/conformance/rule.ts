import { messageOf } from '../../util/error-text.js';
import type { Trial } from './trial.js';

export interface ConformanceCase {
  readonly name: string;
  readonly run: () => Promise<void>;
}

export interface Rule<Subject = Trial> {
  readonly name: string;
  /** What the controller relies on, and what goes wrong otherwise. */
  readonly why: string;
  check(trial: Subject): Promise<void>;
}

export async function explainFailure<Subject>(rule: Rule<Subject>, trial: Subject): Promise<void> {
  await rule.check(trial).catch((error: unknown) => {
    throw new Error(`${rule.name}: ${messageOf(error)}\nThe rule: ${rule.why}`, { cause: error });
  });
}
