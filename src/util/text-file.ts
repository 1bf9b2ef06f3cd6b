import { createReadStream } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from './error-text.js';

const LIMIT = 1024 * 1024;
const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a directory',
  EACCES: 'permission to read it is denied',
};

/** The text of a file of at most 1 MiB, without a byte order mark. An error gives the cause in plain words. */
export async function readTextFile(path: string): Promise<string> {
  try {
    // Reads instead of asking for the size, which a pipe or a device does not have.
    const bytes = Buffer.concat((await createReadStream(path, { end: LIMIT }).toArray()) as Buffer[]);
    if (bytes.length > LIMIT) throw new Error('it is larger than 1 MiB');
    // The "decode" of the Encoding Standard: UTF-8, or what a byte order mark says.
    return legacyHookDecode(bytes);
  } catch (error) {
    throw new Error(CAUSES[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error), {
      cause: error,
    });
  }
}
