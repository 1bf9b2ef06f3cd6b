import { messageOf } from '../util/error-text.js';
import { readTextFile } from '../util/text-file.js';

/**
 * Gives a function that returns the file's present text, without the space around it. Call that for each
 * request, and a rotated Secret needs no restart. An error names the file, and never quotes it.
 */
export function credentialFile(path: string): () => Promise<string> {
  // Read the file each time. That is cheap beside a request, and a watch could miss a swapped symlink.
  return async () => {
    try {
      const credential = (await readTextFile(path)).trim();
      if (credential === '') throw new Error('it is empty');
      return credential;
    } catch (error) {
      throw new Error(`credential file ${path}: ${messageOf(error)}`, { cause: error });
    }
  };
}
