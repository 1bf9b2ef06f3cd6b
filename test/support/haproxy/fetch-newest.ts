// Unpacks the HAProxy of Debian's testing suite into the cache, and prints the directory that holds it.
// It needs a newer C library than a stable host has, so it gets its own. Nothing is installed on the host.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cached, INSTALL_TIMEOUT_MS } from '../../../src/testing/control-plane/download-cache.js';
import { run, temporaryDirectory } from '../processes.js';

const SUITE = 'forky';
const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';

async function downloadInto(directory: string): Promise<string[]> {
  const places = {
    'Etc::SourceList': 'sources.list',
    'Etc::SourceParts': 'none',
    'State::Lists': 'lists',
    'State::status': 'status',
    Cache: '.',
  };
  const options = Object.entries(places).map(
    ([key, path]) => `--option=Dir::${key}=${join(directory, path)}`,
  );
  const apt = (...args: string[]) => run('apt-get', [...options, ...args], { timeoutMs: INSTALL_TIMEOUT_MS });
  for (const name of ['lists', 'archives']) mkdirSync(join(directory, name, 'partial'), { recursive: true });
  writeFileSync(join(directory, 'status'), '');
  writeFileSync(
    join(directory, 'sources.list'),
    `deb [signed-by=${KEYRING}] http://deb.debian.org/debian ${SUITE} main\n`,
  );
  await apt('update', '--error-on=any');
  await apt('install', '--download-only', '--no-install-recommends', '--yes', 'haproxy');
  return readdirSync(join(directory, 'archives'))
    .filter((name) => name.endsWith('.deb'))
    .map((name) => join(directory, 'archives', name));
}

const root = await cached(`haproxy-${SUITE}`, {}, async (directory) => {
  const scratch = temporaryDirectory('apt');
  for (const file of await downloadInto(scratch.path)) await run('dpkg-deb', ['--extract', file, directory]);
  scratch.remove();
  const loader = (await run('find', [directory, '-name', 'ld-linux*', '-type', 'f'])).trim();
  const program = join(directory, 'usr/sbin/haproxy');
  await run('patchelf', [
    '--set-interpreter',
    loader,
    '--force-rpath',
    '--set-rpath',
    dirname(loader),
    program,
  ]);
  mkdirSync(join(directory, 'only-haproxy'));
  await run('ln', [program, join(directory, 'only-haproxy')]);
});
console.log(join(root, 'only-haproxy'));
