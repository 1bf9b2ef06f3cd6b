import { quote } from '../../contract/text.js';
import { messageOf } from '../../util/error-text.js';
import { readTextFile } from '../../util/text-file.js';
import { UsageError } from '../usage-error.js';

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
