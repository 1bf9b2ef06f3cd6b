import type { Logger } from '../contract/contract.js';
import { messageOf, oneLine, publishable } from '../util/error-text.js';

type Write = (line: string) => void;

export interface LogOptions {
  readonly format: 'text' | 'json';
  readonly debug: boolean;
  readonly write: Write;
}

const BARE_VALUE = /^[\w./:@*,+-]+$/;
// What JSON.stringify leaves as it is, although it can break a line, steer a terminal or reorder the text.
const DECEIVING = /[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu;

const escapeDeceiving = (line: string): string =>
  line.replace(DECEIVING, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

// Errors of HTTP clients carry their request, credentials included, so only the message is ever logged.
function formatValue(value: unknown): string {
  if (value instanceof Error) return JSON.stringify(publishable(messageOf(value)));
  if (typeof value === 'string') return BARE_VALUE.test(value) ? value : JSON.stringify(value);
  try {
    return typeof value === 'object' ? JSON.stringify(value) : oneLine(messageOf(value));
  } catch {
    return '"(cannot be printed)"';
  }
}

function formatFields(fields: object | undefined): string {
  if (fields instanceof Error) return formatFields({ err: fields });
  let text = '';
  for (const [key, value] of Object.entries(fields ?? {})) {
    if (value !== undefined) text += ` ${formatValue(key)}=${formatValue(value)}`;
  }
  return text;
}

/** Writes the line itself: having pino write JSON, to be parsed and reformatted, would cost twice. */
function textLogger(options: LogOptions, bindings: string): Logger {
  const method =
    (level: string) =>
    (first: object | string, message: string = ''): void => {
      const [text, fields] = typeof first === 'string' ? [first, ''] : [message, formatFields(first)];
      options.write(`${new Date().toISOString()} ${level} ${oneLine(messageOf(text))}${bindings}${fields}\n`);
    };
  return {
    debug: options.debug ? method('DEBUG') : () => undefined,
    info: method('INFO '),
    warn: method('WARN '),
    error: method('ERROR'),
    child: (more) => textLogger(options, bindings + formatFields(more)),
  };
}

function maskedError(value: unknown): unknown {
  if (!(value instanceof Error)) return value;
  // Line by line, because the masks are for one line. The indentation of the frames is kept.
  const stack = typeof value.stack === 'string' ? value.stack.replace(/\S.*/g, publishable) : undefined;
  return { type: value.name, message: publishable(messageOf(value)), stack };
}

async function jsonLogger({ debug, write }: LogOptions): Promise<Logger> {
  // Loaded only when asked for, so that --help needs no dependency.
  const { pino } = await import('pino');
  const log: Logger = pino(
    {
      level: debug ? 'debug' : 'info',
      base: undefined,
      serializers: { err: maskedError, error: maskedError },
      formatters: {
        log: (fields) =>
          Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, maskedError(value)])),
      },
      hooks: {
        // Given no message, pino would take the error's own, unmasked.
        logMethod(args, method) {
          const [first]: unknown[] = args;
          const error = first instanceof Error ? first : (first as { err?: unknown } | null)?.err;
          const isBare = args.length === 1 && error instanceof Error;
          method.apply(this, isBare ? [first, publishable(messageOf(error))] : args);
        },
      },
    },
    { write },
  );
  return log;
}

export async function createLogger(options: LogOptions): Promise<Logger> {
  const escaping = { ...options, write: (line: string) => options.write(escapeDeceiving(line)) };
  return options.format === 'text' ? textLogger(escaping, '') : jsonLogger(escaping);
}
