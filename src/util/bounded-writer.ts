import type { Writable } from 'node:stream';
import type { Log } from './log.js';

const MAX_WAITING_CHARACTERS = 4 * 1024 * 1024;

/**
 * Node.js keeps in memory all that a pipe does not take. This drops lines while too many wait, and once the
 * reader has caught up it says how many, in the log that writes through it.
 */
export function boundedWriter(stream: Writable, log: () => Pick<Log, 'warn'>): (line: string) => void {
  let dropped = 0;
  const report = (): void => {
    const lines = dropped;
    dropped = 0;
    log().warn({ lines }, 'Dropped log lines, because they were not read in time');
  };
  return (line) => {
    if (stream.writableLength < MAX_WAITING_CHARACTERS) stream.write(line);
    else if (dropped++ === 0) stream.once('drain', report);
  };
}
