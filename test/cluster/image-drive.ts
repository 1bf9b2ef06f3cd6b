import { mkdirSync, mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildahIn } from '../support/deploy/buildah.js';
import { run } from '../support/processes.js';

/**
 * Writes an image of the buildah store in `store` to the file `drive`. Under emulation, containerd takes
 * many minutes to unpack a manager's image. So the drive has it unpacked, as `files`, and `outline.tar`
 * is an image with its name and settings alone. guest/init.sh joins the two.
 */
export async function imageDrive(store: string, name: string, drive: string): Promise<void> {
  const { buildah } = buildahIn(store);
  const contents = mkdtempSync(join(store, 'drive-'));
  const container = await buildah('from', '--pull-never', name);
  const root = await buildah('mount', container);
  renameSync(root, join(contents, 'files'));
  mkdirSync(root);
  // Equal layers would share a snapshot.
  writeFileSync(join(root, 'name'), name);
  await buildah('commit', '--squash', container, `docker-archive:${join(contents, 'outline.tar')}:${name}`);
  await run('mke2fs', ['-q', '-t', 'ext4', '-O', '^has_journal', '-d', contents, drive, '2G'], {
    timeoutMs: 600_000,
  });
}
