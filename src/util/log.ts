import type { Writable } from 'node:stream';
import { loadPino } from './commonjs.cjs';
import { messageOf, oneLine, publishable } from './error-text.js';

const LEVELS = ['debug', 'info', 'warn', 'error'] as const;

type Level = (typeof LEVELS)[number];

/** What the lower layers need of a logger. */
export type Log = Record<Level, (fields: object, message: string) => void>;

type LogMethod = (first: object | string, message?: string) => void;

interface Logger extends Record<Level, LogMethod> {
  child(bindings: object): Logger;
}

const MAX_WAITING_CHARACTERS = 4 * 1024 * 1024;
const BARE_VALUE = /^[\w./:@*,+-]+$/;
// What JSON.stringify leaves as it is, although it can break a line, steer a terminal or reorder the text.
const DECEIVING = /[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu;

const escapeDeceiving = (line: string): string =>
  line.replace(DECEIVING, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

function stringify(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  try {
    return JSON.stringify(value) ?? 'null';
  } catch {
    return '"(cannot be printed)"';
  }
}

// Errors of HTTP clients carry their request, credentials included, so only their text is ever logged.
function textOf(value: unknown): string {
  if (value instanceof Error) return JSON.stringify(publishable(messageOf(value)));
  return typeof value === 'string' && BARE_VALUE.test(value) ? value : stringify(value);
}

function maskedError(value: unknown): unknown {
  if (!(value instanceof Error)) return value;
  // Line by line, because the masks are for one line. The indentation of the frames is kept.
  const stack = typeof value.stack === 'string' ? value.stack.replace(/\S.*/g, publishable) : undefined;
  return { type: value.name, message: publishable(messageOf(value)), stack };
}

/** Writes one line. */
type Format = (level: Level, fields: [string, unknown][], message: string) => void;

const FORMATS = {
  text: (write) => (level, fields, message) => {
    const pairs = fields.map(([key, value]) => ` ${textOf(key)}=${textOf(value)}`).join('');
    write(`${new Date().toISOString()} ${level.toUpperCase().padEnd(5)} ${oneLine(message)}${pairs}\n`);
  },
  json(write) {
    const pino = loadPino()(
      { level: 'debug', base: undefined, serializers: { err: maskedError } },
      { write },
    );
    return (level, fields, message) =>
      pino[level](Object.fromEntries(fields.map(([key, value]) => [key, maskedError(value)])), '%s', message);
  },
} satisfies Record<string, (write: (line: string) => void) => Format>;

export interface LogOptions {
  readonly format: keyof typeof FORMATS;
  /** The lowest that is written. */
  readonly level: Level;
  readonly beforeLine?: () => void;
}

export function createLogger(stream: Writable, options: LogOptions): Logger {
  const format: Format = FORMATS[options.format](write);
  let dropped = 0;

  function reportDropped(): void {
    const lines = dropped;
    dropped = 0;
    root.warn({ lines }, 'Dropped log lines, because they were not read in time');
  }

  /** Node.js keeps in memory all that a pipe does not take, so lines are dropped while too many wait. */
  function write(line: string): void {
    options.beforeLine?.();
    if (stream.writableLength < MAX_WAITING_CHARACTERS) stream.write(escapeDeceiving(line));
    else if (dropped++ === 0) stream.once('drain', reportDropped);
  }

  function loggerWith(bindings: object): Logger {
    const method =
      (level: Level): LogMethod =>
      (first, message = '') => {
        if (LEVELS.indexOf(level) < LEVELS.indexOf(options.level)) return;
        const [text, own] = typeof first === 'string' ? [first, {}] : [message, first];
        const fields = Object.entries({ ...bindings, ...(own instanceof Error ? { err: own } : own) });
        format(
          level,
          fields.filter(([, value]) => value !== undefined),
          messageOf(text),
        );
      };
    return {
      debug: method('debug'),
      info: method('info'),
      warn: method('warn'),
      error: method('error'),
      child: (more) => loggerWith({ ...bindings, ...more }),
    };
  }

  const root = loggerWith({});
  return root;
}
