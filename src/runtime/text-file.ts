import { open } from 'node:fs/promises';
import { messageOf } from './error-text.js';

const LIMIT = 1024 * 1024;
const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a directory',
  EACCES: 'permission to read it is denied',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not text; save it as UTF-8',
};

// Reads instead of asking for the size, which a pipe or a device does not have.
async function readLimited(path: string): Promise<Buffer> {
  const handle = await open(path);
  try {
    const buffer = Buffer.allocUnsafe(LIMIT + 1);
    for (let length = 0; length <= LIMIT;) {
      const { bytesRead } = await handle.read(buffer, length, buffer.length - length);
      if (bytesRead === 0) return buffer.subarray(0, length);
      length += bytesRead;
    }
    throw new Error('it is larger than 1 MiB');
  } finally {
    await handle.close();
  }
}

function decode(bytes: Buffer): string {
  const mark = bytes.toString('hex', 0, 2);
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8';
  const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  if (text.includes('\0')) throw new Error(CAUSES.ERR_ENCODING_INVALID_ENCODED_DATA);
  return text;
}

/** The text of a file of at most 1 MiB, without a byte order mark. An error gives the cause in plain words. */
export async function readTextFile(path: string): Promise<string> {
  try {
    return decode(await readLimited(path));
  } catch (error) {
    throw new Error(CAUSES[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error), {
      cause: error,
    });
  }
}
