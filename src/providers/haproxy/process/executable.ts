import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { identifyingArguments } from '../formats.js';
import { errorCode } from '../state/files.js';

/** HAProxy faces the internet, so it gets none of the manager's secrets. Users' PATH often lacks sbin. */
function environment(): NodeJS.ProcessEnv {
  return { PATH: `${process.env.PATH ?? '/usr/bin'}:/usr/local/sbin:/usr/sbin` };
}

export async function checkVersion(executable: string): Promise<void> {
  const { stdout } = await promisify(execFile)(executable, ['-v'], {
    env: environment(),
    timeout: 30_000,
  }).catch((cause: unknown) => {
    const problem = errorCode(cause) === 'ENOENT' ? 'was not found' : `does not run (${errorCode(cause)})`;
    throw new Error(`${executable} ${problem}; install HAProxy 2.6 or later, or set executable`, { cause });
  });
  const [, major, minor] = /^HA-?Proxy version (\d+)\.(\d+)/m.exec(stdout) ?? [];
  if (major === undefined) throw new Error(`${executable} is not HAProxy; correct the setting executable`);
  if (Number(major) * 100 + Number(minor) < 206) {
    throw new Error(`${executable} is HAProxy ${major}.${minor}; install 2.6 or later`);
  }
}

/** Starts a master that leads a session of its own, and outlives this process. */
export async function spawnMaster(
  executable: string,
  { configPath, runDirectory, output }: { configPath: string; runDirectory: string; output: number },
): Promise<ChildProcess> {
  // With -C, each reload enters the directory by its name, even if it was removed and made again.
  const child = spawn(executable, ['-C', runDirectory, ...identifyingArguments(configPath)], {
    cwd: runDirectory,
    env: environment(),
    detached: true,
    stdio: ['ignore', output, output],
  });
  child.unref();
  await once(child, 'spawn');
  return child;
}
