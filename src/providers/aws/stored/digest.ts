import { createHash } from 'node:crypto';

export function digest(
  algorithm: 'md5' | 'sha1' | 'sha256',
  length: number,
  ...parts: (string | number)[]
): string {
  return createHash(algorithm).update(parts.join('')).digest('hex').slice(0, length);
}
