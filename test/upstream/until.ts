import { waitFor } from '../support/processes.js';

/** waitFor with the description first, so that a script of waits reads as steps. */
export const until = <T>(what: string, probe: () => T | Promise<T>, timeoutMs = 60_000) =>
  waitFor(probe, { what: `this: ${what}`, timeoutMs, intervalMs: 15 });
