import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { inspect } from 'node:util';

const KEPT_OUTPUT_CHARS = 4_000_000;

export interface ProcessOptions {
  readonly cwd?: string;
  /** Added to this process's environment. An undefined value removes the variable. */
  readonly env?: NodeJS.ProcessEnv;
  readonly input?: string;
  /** Gets stdout and stderr as they come. */
  readonly onOutput?: (text: string) => void;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export interface RunningProcess {
  readonly pid: number;
  /** Never rejects: a program that cannot be started exits with 127, and its output says why. */
  readonly exited: Promise<Exit>;
  isRunning(): boolean;
  stdout(): string;
  stderr(): string;
  /** Both streams, in the order of arrival. */
  output(): string;
  /** Signals the process itself, and not its children. */
  signal(name: NodeJS.Signals): void;
  /** Rejects with the end of the output if the process exits first. */
  waitForOutput(pattern: RegExp, timeoutMs?: number): Promise<RegExpExecArray>;
  /** Sends the signal, then SIGKILL if the process outlasts the grace period. */
  stop(signal?: NodeJS.Signals, graceMs?: number): Promise<Exit>;
}

/**
 * Runs a shell command once this process is gone, even after SIGKILL: the shell waits on a pipe that only
 * this process holds. Returns the function that calls it off.
 */
export function afterCrash(script: string, ...args: string[]): () => void {
  const guard = spawn('/bin/sh', ['-c', `read _ || { ${script}; }`, 'sh', ...args], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.unref();
  (guard.stdin as Socket).unref().on('error', () => {});
  return () => void guard.stdin.end('\n');
}

/** Starts a program in a process group of its own. The group ends with the program, or with this process. */
export function startProcess(
  command: string,
  args: readonly string[] = [],
  options: ProcessOptions = {},
): RunningProcess {
  const child = spawn(command, args, {
    cwd: options.cwd,
    env: { ...process.env, ...options.env },
    detached: true,
  });
  const pid = child.pid ?? NaN;
  const text = { stdout: '', stderr: '', output: '' };
  const record = (stream: 'stdout' | 'stderr', chunk: string): void => {
    for (const key of [stream, 'output'] as const) {
      text[key] += chunk;
      if (text[key].length > 2 * KEPT_OUTPUT_CHARS) text[key] = text[key].slice(-KEPT_OUTPUT_CHARS);
    }
    options.onOutput?.(chunk);
  };
  child.stdout.setEncoding('utf8').on('data', (chunk: string) => record('stdout', chunk));
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => record('stderr', chunk));
  child.stdin.on('error', () => {}).end(options.input);

  if (child.pid) {
    const callOff = afterCrash('kill -KILL "-$1"', String(pid));
    child.once('exit', () => {
      try {
        process.kill(-pid, 'SIGKILL');
      } catch {
        // It left no children.
      }
      callOff();
    });
  }

  let running = true;
  const exited = new Promise<Exit>((resolve) => {
    child.once('error', (error) => {
      record('stderr', `${error.message}\n`);
      resolve({ code: 127, signal: null });
    });
    child.once('close', (code, signal) => resolve({ code, signal }));
  }).finally(() => (running = false));

  return {
    pid,
    exited,
    isRunning: () => running,
    stdout: () => text.stdout,
    stderr: () => text.stderr,
    output: () => text.output,
    signal: (name) => void child.kill(name),
    async waitForOutput(pattern, timeoutMs = 30_000) {
      await waitFor(() => pattern.test(text.output) || !running, { timeoutMs }).catch(() => {});
      const match = pattern.exec(text.output);
      if (match) return match;
      const outcome = running ? `ran for ${timeoutMs} ms` : 'exited';
      throw new Error(`${command} ${outcome} without printing ${pattern}:\n${text.output.slice(-4000)}`);
    },
    async stop(signal = 'SIGTERM', graceMs = 5000) {
      child.kill(signal);
      const timer = setTimeout(() => child.kill('SIGKILL'), graceMs);
      return exited.finally(() => clearTimeout(timer));
    },
  };
}

type RunOptions = ProcessOptions & { readonly timeoutMs?: number };

/** Runs a program to its end, whatever its exit code. Rejects only when it has to be killed for time. */
export async function tryRun(
  command: string,
  args: readonly string[] = [],
  options: RunOptions = {},
): Promise<Exit & { stdout: string; stderr: string; output: string }> {
  const { timeoutMs = 120_000 } = options;
  const child = startProcess(command, args, options);
  let timedOut = false;
  const timer = setTimeout(() => {
    timedOut = true;
    child.signal('SIGKILL');
  }, timeoutMs);
  const exit = await child.exited;
  clearTimeout(timer);
  if (timedOut) {
    throw new Error(
      `${command} ${args.join(' ')} took over ${timeoutMs} ms:\n${child.output().slice(-4000)}`,
    );
  }
  return { ...exit, stdout: child.stdout(), stderr: child.stderr(), output: child.output() };
}

/** Runs a program to its end and gives its stdout. Rejects with its output unless it exits with 0. */
export async function run(
  command: string,
  args: readonly string[] = [],
  options: RunOptions = {},
): Promise<string> {
  const { code, signal, stdout, output } = await tryRun(command, args, options);
  if (code === 0) return stdout;
  throw new Error(`${command} ${args.join(' ')} ended with ${signal ?? code}:\n${output.slice(-4000)}`);
}

/** Polls until `probe` gives something truthy, and returns that. A throw counts as "not yet". */
export async function waitFor<T>(
  probe: () => T | Promise<T>,
  options: { what?: string; timeoutMs?: number; intervalMs?: number } = {},
): Promise<Exclude<T, false | null | undefined>> {
  const { what = String(probe), timeoutMs = 30_000, intervalMs = 25 } = options;
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    let cause: unknown;
    try {
      const value = await probe();
      if (value) return value as Exclude<T, false | null | undefined>;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) {
      throw new Error(
        `waited ${timeoutMs} ms in vain for ${what}${cause ? `: ${cause instanceof Error ? String(cause) : inspect(cause)}` : ''}`,
        { cause },
      );
    }
    await delay(intervalMs);
  }
}

const portsHandedOut = new Set<number>();

/** Below the NodePort and ephemeral ranges, so no outgoing connection takes it while its server restarts. */
export async function freePort(host = '127.0.0.1', lowest = 20_000, count = 10_000): Promise<number> {
  for (;;) {
    const port = lowest + randomInt(count);
    if (portsHandedOut.has(port)) continue;
    portsHandedOut.add(port);
    const isFree = await new Promise<boolean>((resolve, reject) => {
      const server = createServer();
      server.once('error', (error: NodeJS.ErrnoException) =>
        error.code === 'EADDRINUSE' ? resolve(false) : reject(error),
      );
      server.listen(port, host, () => server.close(() => resolve(true)));
    });
    if (isFree) return port;
  }
}

/** A directory that goes at `remove()`, or soon after this process. */
export function temporaryDirectory(purpose = 'test'): { path: string; remove(): void } {
  const path = mkdtempSync(join(tmpdir(), `kube-ccm-${purpose}-`));
  // The pause lets the programs that write here be killed first.
  const callOff = afterCrash('sleep 1; rm -rf "$1"', path);
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true, maxRetries: 3 });
      callOff();
    },
  };
}
