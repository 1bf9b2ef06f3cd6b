import { pino } from 'pino';

/** A real pino logger that keeps its lines. */
export function recordingLog() {
  const lines: any[] = [];
  const log = pino({ level: 'debug' }, { write: (line) => void lines.push(JSON.parse(line)) });
  return Object.assign(log, { lines, text: () => JSON.stringify(lines) });
}
