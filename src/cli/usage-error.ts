import { quote } from '../contract/text.js';
import { messageOf } from '../util/error-text.js';
import { readTextFile } from '../util/text-file.js';

/** A mistake in the flags or in a file that they name. It is shown as one line, without a stack. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

export function fileError(flag: string, path: string, cause: string): UsageError {
  return new UsageError(`--${flag} ${path.length > 1024 ? quote(path) : path}: ${cause}`);
}

/** Reads the file that a flag names. Whatever goes wrong is told in the flag's name. */
export async function readFlagFile<Parsed>(
  flag: string,
  path: string,
  parse: (text: string) => Parsed,
): Promise<Parsed> {
  try {
    return parse(await readTextFile(path));
  } catch (error) {
    throw fileError(flag, path, messageOf(error));
  }
}
