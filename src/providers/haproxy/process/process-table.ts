import { readdir, readFile, readlink } from 'node:fs/promises';
import { identifyingArguments, runDirectoryOf } from '../formats.js';
import { errorCode } from '../state/files.js';

/** A pid is used again, but never with the same start time. Both stay the same when a master re-executes itself. */
export interface ProcessIdentity {
  readonly pid: number;
  readonly startTime: string;
}

export interface HaproxyMember extends ProcessIdentity {
  /** The pid of its master. */
  readonly session: number;
  readonly runDirectory: string | undefined;
}

/** Counted from the state, which follows the program's name. */
const STAT_FIELDS = { state: 0, session: 3, startTime: 19 };

/** Empty if the process is gone or hidden. Any other error says nothing about it, and is thrown. */
async function readOf(pid: number, file: string): Promise<string> {
  try {
    return await readFile(`/proc/${pid}/${file}`, 'utf8');
  } catch (error) {
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes(errorCode(error) ?? '')) return '';
    throw error;
  }
}

/** Undefined for a process that has ended, zombies included. */
export async function identify(pid: number): Promise<(ProcessIdentity & { session: number }) | undefined> {
  const stat = await readOf(pid, 'stat');
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const startTime = fields[STAT_FIELDS.startTime];
  if (startTime === undefined || /[ZX]/.test(fields[STAT_FIELDS.state] ?? '')) return undefined;
  return { pid, startTime, session: Number(fields[STAT_FIELDS.session]) };
}

export async function isAlive({ pid, startTime }: ProcessIdentity): Promise<boolean> {
  return (await identify(pid))?.startTime === startTime;
}

/** The bytes that ending it would free. Pages of the program itself are shared, and stay. */
export async function memoryOf(pid: number): Promise<number> {
  const rows = (await readOf(pid, 'status')).matchAll(/^(?:RssAnon|VmSwap):\s+(\d+) kB/gm);
  return [...rows].reduce((sum, [, kilobytes]) => sum + 1024 * Number(kilobytes), 0);
}

export async function sendSignal(target: ProcessIdentity, signal: NodeJS.Signals): Promise<void> {
  try {
    if (await isAlive(target)) process.kill(target.pid, signal);
  } catch (error) {
    if (errorCode(error) !== 'ESRCH') throw error;
  }
}

/** A container may use the same path for a directory of its own. */
async function sharesOurNetwork(pid: number): Promise<boolean> {
  const theirs = await readlink(`/proc/${pid}/ns/net`).catch(() => undefined);
  return theirs === undefined || theirs === (await readlink('/proc/self/ns/net'));
}

/** Every master and worker that runs this configuration file. It needs nothing from the state directory. */
export async function findHaproxy(configPath: string): Promise<HaproxyMember[]> {
  const mark = `\0${identifyingArguments(configPath).join('\0')}\0`;
  const members = new Map<number, HaproxyMember>();
  const blank = new Set<number>();
  for (const pid of (await readdir('/proc')).map(Number).filter(Boolean)) {
    const commandLine = await readOf(pid, 'cmdline');
    if (commandLine === '') blank.add(pid);
    const found = commandLine.includes(mark) && (await sharesOurNetwork(pid)) && (await identify(pid));
    if (found) members.set(pid, { ...found, runDirectory: runDirectoryOf(commandLine) });
  }
  // A master shows no command line while it re-executes itself, but its workers point to it.
  for (const { session, runDirectory } of [...members.values()]) {
    const master = blank.has(session) && (await identify(session));
    if (master) members.set(session, { ...master, runDirectory });
  }
  return [...members.values()];
}
