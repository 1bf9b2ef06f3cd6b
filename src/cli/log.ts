import type { Logger } from '../provider/contract.js';
import { messageOf, oneLine } from '../runtime/error-text.js';

type Write = (line: string) => void;

export interface LogOptions {
  readonly format: 'text' | 'json';
  readonly debug: boolean;
  readonly write: Write;
}

const BARE_VALUE = /^[\w./:@*,+-]+$/;

// Errors of HTTP clients carry their request, credentials included, so only the message is ever logged.
function formatValue(value: unknown): string {
  if (value instanceof Error) return JSON.stringify(messageOf(value));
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

export async function createLogger(options: LogOptions): Promise<Logger> {
  if (options.format === 'text') return textLogger(options, '');
  // Loaded only when asked for, so that --help needs no dependency.
  const { pino } = await import('pino');
  const err = (error: unknown): unknown =>
    error instanceof Error ? { type: error.name, message: error.message, stack: error.stack } : error;
  const log: Logger = pino(
    { level: options.debug ? 'debug' : 'info', base: undefined, serializers: { err, error: err } },
    { write: options.write },
  );
  return log;
}
