import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { COMMAND } from '../../support/managers.js';
import { temporaryDirectory, tryRun } from '../../support/processes.js';

// package.test.ts installs, tests and runs what it writes.

function emptyFolder(name = 'work') {
  const { path, remove } = temporaryDirectory('init');
  onTestFinished(remove);
  const cwd = join(path, name);
  mkdirSync(cwd);
  const init = (...args: string[]) => tryRun(process.execPath, [COMMAND, 'init', ...args], { cwd });
  return { cwd, init, files: () => readdirSync(cwd, { recursive: true }) as string[] };
}

it('names the package after its folder, and leaves the files that are there', async () => {
  const { cwd, init, files } = emptyFolder('Acme-CCM');
  writeFileSync(join(cwd, 'LICENSE'), 'mine');
  expect(await init('.')).toMatchObject({ code: 0, stderr: '' });
  const read = (path: string) => readFileSync(join(cwd, path), 'utf8');
  const { name, dependencies } = JSON.parse(read('package.json'));
  expect([name, read('LICENSE')]).toEqual(['acme-ccm', 'mine']);
  expect(files()).toEqual(
    expect.arrayContaining(['.gitignore', 'Dockerfile', dependencies['kube-ccm'].replace('file:', '')]),
  );
  expect(read('src/provider.ts')).toContain("'acme.example.com/'");
  const texts = files().filter((path) => /\.(ts|json|md)$|Dockerfile/.test(path));
  expect(texts.filter((path) => /rest-cloud|<!--|\]\(\.\.\//.test(read(path)))).toEqual([]);
});

it.each([
  ['a file of its own', 'acme/README.md', (path: string) => writeFileSync(path, 'mine')],
  ['a file where it needs a folder', 'acme/src', (path: string) => writeFileSync(path, 'mine')],
  ['a link that leads nowhere', 'acme/tsconfig.json', (path: string) => symlinkSync('nowhere', path)],
])('writes nothing when it meets %s', async (_, path, make) => {
  const { cwd, init, files } = emptyFolder();
  mkdirSync(join(cwd, 'acme'));
  make(join(cwd, path));
  expect(await init('acme')).toMatchObject({
    code: 1,
    output: `kube-ccm init: ${path} exists, so nothing was written; choose another folder\n`,
  });
  expect(files()).toEqual(['acme', path]);
});

it.each([
  [[], 'give one name'],
  [['my', 'cloud'], 'give one name'],
  [['--force'], 'give one name'],
  [["it's"], '"it\'s" cannot name a package'],
  [['a'.repeat(64)], 'up to 63'],
])('refuses %j', async (args, complaint) => {
  const { init, files } = emptyFolder();
  expect(await init(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(complaint) });
  expect(files()).toEqual([]);
});

it('explains itself, and is named by --help', async () => {
  expect(await emptyFolder().init('--help')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Usage: /),
  });
  expect((await tryRun(process.execPath, [COMMAND, '--help'])).stdout).toContain('kube-ccm init NAME');
});
