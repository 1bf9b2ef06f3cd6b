import { findProgram } from '../support/binaries.js';
import { startProcess, temporaryDirectory } from '../support/processes.js';

/** Programs that the rig runs on this machine, by the Debian package that has each. */
const PROGRAMS = {
  apt: 'apt-get',
  buildah: 'buildah',
  e2fsprogs: 'mke2fs',
  iproute2: 'ip',
  'qemu-system-x86': 'qemu-system-x86_64',
  'util-linux': 'unshare',
};

export function checkHost(): void {
  if (process.platform !== 'linux' || process.arch !== 'x64' || process.getuid?.() !== 0)
    throw new Error('the cluster needs root on Debian for amd64');
  const missing = Object.entries(PROGRAMS).filter(([, program]) => !findProgram(program));
  if (missing.length > 0)
    throw new Error(`install the Debian packages ${missing.map(([name]) => name).join(' ')}`);
}

/**
 * Runs Node.js in new network and PID namespaces, and gives its exit code. However this process ends,
 * the kernel then ends all that was started there, and removes its devices and routes.
 */
export async function runIsolated(args: readonly string[], env: NodeJS.ProcessEnv = {}): Promise<number> {
  const scratch = temporaryDirectory('isolated');
  const namespaces = ['--net', '--pid', '--mount-proc', '--kill-child'];
  // The shell stays as PID 1, which must reap orphans.
  const command = ['sh', '-c', '"$@"; exit', 'sh', process.execPath, ...args];
  const { code } = await startProcess('unshare', [...namespaces, ...command], {
    env: { ...env, TMPDIR: scratch.path },
    onOutput: (text) => process.stdout.write(text),
  }).exited;
  scratch.remove();
  return code ?? 1;
}
