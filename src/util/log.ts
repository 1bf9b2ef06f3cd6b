import type { Writable } from 'node:stream';
import { messageOf, oneLine, publishable } from './error-text.js';

const LEVELS = { debug: 20, info: 30, warn: 40, error: 50 };

type Level = keyof typeof LEVELS;

/** What the lower layers need of a logger. */
export type Log = Record<Level, (fields: object, message: string) => void>;

type LogMethod = (first: object | string, message?: string) => void;

interface Logger extends Record<Level, LogMethod> {
  child(bindings: object): Logger;
}

interface Format {
  field(key: string, value: unknown): string;
  line(level: Level, message: string, fields: string): string;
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

function jsonOf(value: unknown): string {
  if (!(value instanceof Error)) return stringify(value);
  // Line by line, because the masks are for one line. The indentation of the frames is kept.
  const stack = typeof value.stack === 'string' ? value.stack.replace(/\S.*/g, publishable) : undefined;
  return stringify({ type: value.name, message: publishable(messageOf(value)), stack });
}

const FORMATS = {
  text: {
    field: (key, value) => ` ${textOf(key)}=${textOf(value)}`,
    line: (level, message, fields) =>
      `${new Date().toISOString()} ${level.toUpperCase().padEnd(5)} ${oneLine(message)}${fields}\n`,
  },
  // The keys and levels of pino, which log collectors know.
  json: {
    field: (key, value) => `,${stringify(key)}:${jsonOf(value)}`,
    line: (level, message, fields) =>
      `{"level":${LEVELS[level]},"time":${Date.now()}${fields},"msg":${stringify(message)}}\n`,
  },
} satisfies Record<string, Format>;

export interface LogOptions {
  readonly format: keyof typeof FORMATS;
  /** The lowest that is written. */
  readonly level: Level;
  readonly beforeLine?: () => void;
}

export function createLogger(stream: Writable, options: LogOptions): Logger {
  const format: Format = FORMATS[options.format];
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

  function formatFields(fields: object | undefined): string {
    let text = '';
    for (const [key, value] of Object.entries(fields instanceof Error ? { err: fields } : (fields ?? {})))
      if (value !== undefined) text += format.field(key, value);
    return text;
  }

  function loggerWith(bindings: string): Logger {
    const method =
      (level: Level): LogMethod =>
      (first, message = '') => {
        if (LEVELS[level] < LEVELS[options.level]) return;
        const [text, fields] = typeof first === 'string' ? [first, ''] : [message, formatFields(first)];
        write(format.line(level, messageOf(text), bindings + fields));
      };
    return {
      debug: method('debug'),
      info: method('info'),
      warn: method('warn'),
      error: method('error'),
      child: (more) => loggerWith(bindings + formatFields(more)),
    };
  }

  const root = loggerWith('');
  return root;
}
