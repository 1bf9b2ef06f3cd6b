import type { Logger } from '../contract/contract.js';
import { boundedWriter } from '../util/bounded-writer.js';

const ignore = (): void => undefined;

/** Passes warnings and errors on, in order, once the real logger is there. */
function deferred(real: Promise<Logger>): Logger {
  const method =
    (level: 'warn' | 'error') =>
    (first: object | string, message?: string): void =>
      void real.then((log) => (typeof first === 'string' ? log[level](first) : log[level](first, message)));
  return {
    debug: ignore,
    info: ignore,
    warn: method('warn'),
    error: method('error'),
    child: (bindings) => deferred(real.then((log) => log.child(bindings))),
  };
}

/** pino is loaded only here, because every provider imports the index and most never need it. */
export function defaultLog(): { readonly log: Logger; readonly loaded: Promise<unknown> } {
  const write = boundedWriter(process.stderr, () => log);
  const loaded = import('pino').then(({ pino }): Logger =>
    pino({ name: 'kube-ccm', level: 'warn' }, { write }),
  );
  const log: Logger = deferred(loaded);
  return { log, loaded };
}
