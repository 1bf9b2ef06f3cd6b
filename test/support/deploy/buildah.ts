import { cpSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { condaPackages } from '../binaries.js';
import { fromRoot } from '../managers.js';
import { run } from '../processes.js';

const NODE_MAJOR = 22;
const AUTHORITIES = '/etc/ssl/certs/ca-certificates.crt';
/** npm needs these. */
const PROGRAMS = ['/bin/sh', '/usr/bin/env'];
const TIMEOUT_MS = 1_800_000;

/** The machine's own libraries that these programs load. */
async function librariesOf(programs: string[], prefix: string): Promise<Set<string>> {
  const paths = (await run('ldd', programs)).match(/\/\S+(?= \(0x)/g)!;
  return new Set(paths.filter((path) => !path.startsWith(prefix)));
}

/** buildah with a store of its own in this directory. It pulls no image. */
export function buildahIn(directory: string) {
  const store = [
    `--root=${join(directory, 'root')}`,
    `--runroot=${join(directory, 'run')}`,
    '--storage-driver=vfs',
  ];
  const buildah = async (...args: string[]): Promise<string> =>
    (await run('buildah', [...store, ...args], { timeoutMs: TIMEOUT_MS })).trim();
  const build = (name: string, dockerfile: string, context: string): Promise<string> =>
    buildah('build', '--isolation=chroot', '--pull-never', `--tag=${name}`, `--file=${dockerfile}`, context);

  return {
    store,
    buildah,

    /** Makes a stand-in for the Dockerfiles' base image, under the real one's name. */
    async makeBaseImage(): Promise<void> {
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
    },

    async buildAws(name: string): Promise<void> {
      await build(name, fromRoot('examples/aws/Dockerfile'), fromRoot(''));
    },

    async buildRestCloud(name: string): Promise<void> {
      const context = join(directory, 'rest-cloud');
      cpSync(fromRoot('examples/rest-cloud'), context, {
        recursive: true,
        filter: (path) => !/rest-cloud\/(node_modules|dist|package-lock)/.test(path),
      });
      await run('npm', ['pack', `--pack-destination=${context}`], {
        cwd: fromRoot(''),
        timeoutMs: TIMEOUT_MS,
      });
      await build(name, join(context, 'Dockerfile'), context);
    },
  };
}
