import { createWriteStream, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fromRoot } from '../support/managers.js';

/** Where each program's output stays after a run. */
export const LOGS = fromRoot('test/cluster/logs');

/** For `onOutput`. It replaces the log of that name. */
export function logTo(name: string): (text: string) => void {
  mkdirSync(LOGS, { recursive: true });
  const file = createWriteStream(join(LOGS, `${name}.log`));
  return (text) => void file.write(text);
}
