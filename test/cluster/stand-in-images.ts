// No image is pulled. Those that Kubernetes asks for by name are made here, from Debian's packages.
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { buildahIn } from '../support/deploy/buildah.js';
import { temporaryDirectory } from '../support/processes.js';
import { cachedBuild } from './cache.js';
import { linkBusybox, unpackDebian } from './debian.js';
import { GO_SOURCES, goPrograms } from './go-programs.js';
import { imageDrive } from './image-drive.js';

/** It holds all of busybox, so it can also be a web server. */
export const PAUSE_IMAGE = 'registry.k8s.io/pause:3.10.1';
const AGNHOST_IMAGE = 'registry.k8s.io/e2e-test-images/agnhost:2.56';

/** Gives the image's drive, from the cache. */
async function makeImage(
  name: string,
  settings: string[],
  fill: (root: string) => Promise<void>,
): Promise<string> {
  const sources = ['stand-in-images.ts', 'image-drive.ts', ...GO_SOURCES];
  const entry = await cachedBuild(basename(name).replace(':', '-'), sources, async (directory) => {
    const scratch = temporaryDirectory('image');
    const { buildah } = buildahIn(scratch.path);
    const container = await buildah('from', 'scratch');
    const root = await buildah('mount', container);
    await fill(root);
    await linkBusybox(root);
    await buildah('config', '--env=PATH=/usr/bin:/busybox', ...settings, container);
    await buildah('commit', '--rm', container, name);
    await imageDrive(scratch.path, name, join(directory, 'drive'));
    scratch.remove();
  });
  return join(entry, 'drive');
}

export function pauseImage(): Promise<string> {
  const entryPoint = JSON.stringify(['/busybox/sh', '-c', 'trap exit TERM; sleep inf & wait']);
  return makeImage(PAUSE_IMAGE, [`--entrypoint=${entryPoint}`, '--user=65535:65535'], (root) =>
    unpackDebian(root, ['busybox-static']),
  );
}

export function agnhostImage(): Promise<string> {
  return makeImage(AGNHOST_IMAGE, ['--entrypoint=["/agnhost"]', '--cmd=pause'], async (root) => {
    await unpackDebian(root, ['busybox', 'curl', 'dash', 'netcat-openbsd', 'wget']);
    copyFileSync(join(await goPrograms(), 'agnhost'), join(root, 'agnhost'));
    copyFileSync(join(root, 'bin/nc.openbsd'), join(root, 'bin/nc'));
    // The tests expect busybox's wget, which tries once.
    writeFileSync(join(root, 'etc/wgetrc'), 'tries=1\n');
    for (const name of ['tmp', 'uploads']) mkdirSync(join(root, name), { recursive: true });
  });
}
