import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { INSTALL_TIMEOUT_MS } from '../../src/testing/control-plane/download-cache.js';
import { run, temporaryDirectory } from '../support/processes.js';

const UNPACK = `dpkg-deb --fsys-tarfile "$1" |
  tar -x -C "$2" --keep-directory-symlink --exclude='./usr/share/doc' --exclude='./usr/share/man' --exclude='./usr/share/locale'`;

/**
 * Unpacks packages from this machine's apt sources into `root`, with all that they depend on.
 * Those in `alone` come without their dependencies. Nothing is installed, and no package's script runs.
 */
export async function unpackDebian(root: string, packages: string[], alone: string[] = []): Promise<void> {
  const { path, remove } = temporaryDirectory('apt');
  const apt = (...args: string[]) => run('apt-get', args, { cwd: path, timeoutMs: INSTALL_TIMEOUT_MS });
  mkdirSync(join(path, 'partial'));
  await apt(
    'install',
    '--yes',
    '--download-only',
    '--no-install-recommends',
    // With no record of what is installed, apt fetches every dependency.
    '--option=Dir::State::status=/dev/null',
    `--option=Dir::Cache::archives=${path}`,
    '--option=Dir::Cache::pkgcache=',
    '--option=Debug::NoLocking=1',
    ...packages,
  );
  if (alone.length > 0) await apt('download', ...alone);

  for (const name of ['bin', 'sbin', 'lib', 'lib64']) {
    mkdirSync(join(root, 'usr', name), { recursive: true });
    symlinkSync(`usr/${name}`, join(root, name));
  }
  for (const name of readdirSync(path).filter((file) => file.endsWith('.deb')))
    await run('sh', ['-c', UNPACK, 'sh', join(path, name), root], { timeoutMs: INSTALL_TIMEOUT_MS });
  remove();
}

/** Links each of busybox's commands into `/busybox`, which belongs at the end of PATH. */
export async function linkBusybox(root: string): Promise<void> {
  mkdirSync(join(root, 'busybox'));
  const commands = await run('chroot', [root, '/bin/busybox', '--list']);
  for (const command of commands.trim().split('\n'))
    symlinkSync('/bin/busybox', join(root, 'busybox', command));
}
