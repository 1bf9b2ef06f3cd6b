import { lstatSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { quote } from '../../contract/text.js';
import { messageOf, oneLine } from '../../util/error-text.js';
import { VERSION } from '../../util/version.js';
import { ownArchive } from './own-archive.js';
import { renderTemplate } from './template.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const ARCHIVE = `kube-ccm-${VERSION}.tgz`;
/** The name must be valid as a package, an image, a DNS label and the scheme of a providerID. */
const NAME = /^[a-z](?:[a-z\d-]{0,61}[a-z\d])?$/;

const HELP = `Usage: kube-ccm init NAME

Writes a new package into the folder NAME: a manager for a mock cloud, with its tests and a Dockerfile.
NAME may be a path, whose last part names the package. No file is overwritten.
`;

const forShell = (word: string): string =>
  /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

function writePackage(folder: string): void {
  const typed = basename(resolve(folder));
  const name = typed.toLowerCase();
  if (!NAME.test(name))
    throw new Error(
      `${quote(typed)} cannot name a package; use up to 63 letters, digits and inner hyphens, with a letter first, like my-cloud`,
    );
  const files = renderTemplate(join(ROOT, 'examples/rest-cloud'), name, ARCHIVE);
  const paths = [...files.keys(), ARCHIVE].map((path) => join(folder, path));
  const blocker = [folder, ...paths.map(dirname)].find(
    (path) => statSync(path, { throwIfNoEntry: false })?.isDirectory() === false,
  );
  const taken = blocker ?? paths.find((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (taken) throw new Error(`${taken} exists, so nothing was written; choose another folder`);

  for (const [path, contents] of [...files, [ARCHIVE, ownArchive(ROOT)] as const]) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), contents, { flag: 'wx' });
  }
}

/** `kube-ccm init`. Gives the exit code. */
export function init(args: readonly string[]): number {
  if (args.includes('--help') || args.includes('-h')) {
    process.stdout.write(HELP);
    return 0;
  }
  try {
    const folder = args[0]?.trim();
    if (!folder || folder.startsWith('-') || args.length > 1)
      throw new Error('give one name and no flags, as in: kube-ccm init my-cloud');
    writePackage(folder);
    process.stdout.write(
      `Wrote ${folder}. Next:\n\n  cd ${forShell(folder)}\n  npm install\n  npm test\n  npm run dev\n`,
    );
    return 0;
  } catch (error) {
    process.stderr.write(`kube-ccm init: ${oneLine(messageOf(error))}\n`);
    return 1;
  }
}
