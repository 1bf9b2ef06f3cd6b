import { existsSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import type { Writable } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import type { Logger } from '../contract/contract.js';

/** How long aborted calls get to return. With the default drain, it all fits a pod's 30 seconds of grace. */
const ABORT_GRACE_MS = 5000;
/** A terminal and a wrapper such as npm may each deliver the same signal. */
const REPEATED_SIGNAL_MS = 1000;
/** How long the last lines get to reach their reader, who may have stopped reading for good. */
const FLUSH_GRACE_MS = 1000;
const STOP_SIGNALS = ['SIGTERM', 'SIGINT'] as const;
const STATUS_FILE = '/proc/self/status';
const OWN_CHOICE = /turbo|semi[-_]space|heap[-_]growing/;

export function flushed(stream: Writable): Promise<unknown> {
  return new Promise((done) => stream.write('', done));
}

/** Exits rather than waiting for the event loop to empty: a provider may have left timers or sockets behind. */
export async function exit(code: number): Promise<never> {
  await Promise.race([Promise.all([process.stdout, process.stderr].map(flushed)), delay(FLUSH_GRACE_MS)]);
  process.exit(code);
}

/**
 * A program's imports load before any of our code runs. On a signal in that time, Node.js drops its own handler
 * for it and raises it again, which Linux ignores for PID 1. The one missing handler is all that is left to see.
 */
function signalLostAtStart(): string | undefined {
  if (process.pid !== 1 || !existsSync(STATUS_FILE)) return undefined;
  const [, mask = '0'] = /^SigCgt:\s*\w*(\w{4})$/m.exec(readFileSync(STATUS_FILE, 'utf8')) ?? [];
  const unhandled = STOP_SIGNALS.filter(
    (signal) => !(parseInt(mask, 16) & (1 << (constants.signals[signal] - 1))),
  );
  return unhandled.length === 1 ? unhandled[0] : undefined;
}

export function stopOnSignals(log: Logger, drainTimeoutMs: number): AbortController {
  const stop = new AbortController();
  const giveUp = (message: string): void => {
    log.error(`${message}; a Lease that is held is left to expire`);
    void exit(1);
  };
  let signalledAt: number | undefined;
  const onSignal = (signal: string): void => {
    if (signalledAt === undefined) {
      signalledAt = performance.now();
      log.info({ signal }, 'Stopping');
      stop.abort();
    } else if (performance.now() - signalledAt > REPEATED_SIGNAL_MS) {
      giveUp('Exiting at once on a second signal');
    }
  };
  const lost = signalLostAtStart();
  for (const signal of STOP_SIGNALS) process.on(signal, onSignal);
  stop.signal.addEventListener('abort', () => {
    setTimeout(() => giveUp('Exiting although work has not finished'), drainTimeoutMs + ABORT_GRACE_MS);
  });
  if (lost) onSignal(lost);
  // Signal handlers alone do not keep a process alive, and an idle manager may have nothing else.
  setInterval(() => undefined, 3_600_000);
  return stop;
}

/**
 * A manager mostly waits for sockets, and no code in it is hot for long. Inlining and heaps that grow fast then
 * cost memory, and save no time. Call this after the modules are loaded: a changed flag makes V8 refuse the
 * cached code of Node's own.
 */
export function favourMemory(): void {
  if (OWN_CHOICE.test([...process.execArgv, process.env.NODE_OPTIONS].join(' '))) return;
  setFlagsFromString('--no-turbo-inlining');
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=30');
}
