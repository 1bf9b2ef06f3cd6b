// Lets `npm start` and `npm test` work in a fresh clone. Plain JavaScript, because nothing is installed yet.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.error('Installing the npm packages');
  const flags = ['--include=dev', '--no-audit', '--no-fund', '--loglevel=error'];
  process.exit(spawnSync('npm', ['ci', ...flags], { stdio: ['ignore', 2, 2] }).status ?? 1);
}
