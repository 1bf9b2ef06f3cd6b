import { readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import type { prepareContainer } from '../support/deploy/helm.js';
import { condaPackages } from '../support/binaries.js';
import { run, startProcess, temporaryDirectory } from '../support/processes.js';

const NODE_MAJOR = 22;
const AUTHORITIES = '/etc/ssl/certs/ca-certificates.crt';
/** npm needs these. */
const PROGRAMS = ['/bin/sh', '/usr/bin/env'];

/** The machine's own libraries that these programs load. */
async function librariesOf(programs: string[], prefix: string): Promise<Set<string>> {
  const paths = (await run('ldd', programs)).match(/\/\S+(?= \(0x)/g)!;
  return new Set(paths.filter((path) => !path.startsWith(prefix)));
}

/** buildah with a store of its own. No image is pulled: the base image is made here, under the real one's name. */
export function useBuildah() {
  const { path, remove } = temporaryDirectory('images');
  afterAll(remove);
  const store = [`--root=${join(path, 'root')}`, `--runroot=${join(path, 'run')}`, '--storage-driver=vfs'];
  const buildah = async (...args: string[]) =>
    (await run('buildah', [...store, ...args], { timeoutMs: 600_000 })).trim();

  beforeAll(async () => {
    const prefix = dirname(await condaPackages([`nodejs=${NODE_MAJOR}`]));
    const base = await buildah('from', 'scratch');
    const root = await buildah('mount', base);
    const libraries = await librariesOf([join(prefix, 'bin/node'), ...PROGRAMS], prefix);
    await run('cp', ['--parents', '--dereference', ...PROGRAMS, ...libraries, AUTHORITIES, root]);
    await run('mkdir', ['-m', '1777', join(root, 'tmp')]);
    await run('mkdir', ['-p', join(root, 'usr/local')]);
    await run('cp', ['-a', join(prefix, 'bin'), join(prefix, 'lib'), join(root, 'usr/local')]);
    // npm then trusts what this machine trusts.
    await buildah(
      'config',
      '--env=PATH=/usr/local/bin:/usr/bin:/bin',
      `--env=NODE_EXTRA_CA_CERTS=${AUTHORITIES}`,
      base,
    );
    await buildah('commit', '--rm', base, `docker.io/library/node:${NODE_MAJOR}-slim`);
  });

  return {
    directory: path,
    build: (name: string, dockerfile: string, context: string) =>
      buildah(
        'build',
        '--isolation=chroot',
        '--pull-never',
        `--tag=${name}`,
        `--file=${dockerfile}`,
        context,
      ),

    /** Runs the image's entry point as the image's user, on this machine's network. */
    async start(name: string, { args, env, root, mounts }: Awaited<ReturnType<typeof prepareContainer>>) {
      const { Entrypoint } = JSON.parse(await buildah('inspect', '--type=image', name)).OCIv1.config;
      const container = await buildah('from', '--pull-never', name);
      const running = startProcess('buildah', [
        ...store,
        'run',
        '--isolation=chroot',
        '--cap-drop=all',
        ...Object.entries(env).map(([key, value]) => `--env=${key}=${value}`),
        ...mounts.map((mount) => `--volume=${join(root, mount)}:${mount}:ro`),
        container,
        '--',
        ...Entrypoint,
        ...args,
      ]);
      onTestFinished(async ({ task }) => {
        if (task.result?.state === 'fail') console.error(running.output().slice(-4000));
        await running.stop('SIGKILL');
      });
      return running;
    },
  };
}

/** The process that buildah runs for the container, which is its last descendant. */
export function entryProcess(pid: number): { pid: number; uid: number } {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
  );
  return children[0] ? entryProcess(Number(children[0])) : { pid, uid: statSync(`/proc/${pid}`).uid };
}
