import { execSync } from 'node:child_process';
import {
  cpSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { quote } from '../contract/text.js';
import { messageOf, oneLine } from '../util/error-text.js';
import { VERSION } from '../util/version.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const ARCHIVE = `kube-ccm-${VERSION}.tgz`;
/** The name must be valid as a package, an image, a DNS label and the scheme of a providerID. */
const NAME = /^[a-z](?:[a-z\d-]{0,61}[a-z\d])?$/;
/** What working on the example in place leaves there. */
const LEFTOVERS = /^(node_modules|dist|package-lock\.json|.*\.tgz)$/;
const EXAMPLE_ONLY = /^<!-- example only -->$.*?^<!-- end -->\s*/gms;

const HELP = `Usage: kube-ccm init NAME

Writes a new package into the folder NAME: a manager for a mock cloud, with its tests and a Dockerfile.
NAME may be a path, whose last part names the package. No file is overwritten.
`;

const forShell = (word: string): string =>
  /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

function filesIn(root: string, folder = ''): string[] {
  return readdirSync(join(root, folder), { withFileTypes: true })
    .filter(({ name }) => !LEFTOVERS.test(name))
    .flatMap((entry) =>
      entry.isDirectory() ? filesIn(root, join(folder, entry.name)) : join(folder, entry.name),
    );
}

/** The example under another name: the text of each file, by its path. */
function renderTemplate(example: string, name: string, archive: string): Map<string, string> {
  const cloud = name.replace(/-(ccm|cloud-controller-manager)$/, '');
  const render = (path: string): string =>
    readFileSync(join(example, path), 'utf8')
      .replace(EXAMPLE_ONLY, '')
      .replace(/(?<="file:)kube-ccm-.*\.tgz/, archive)
      .replace(/rest-cloud(-ccm)?/g, (_, isPackage) => (isPackage ? name : cloud));
  const files = new Map(filesIn(example).map((path) => [path, render(path)]));
  // npm leaves every .gitignore out of a package.
  return files.set('.gitignore', render('.dockerignore'));
}

/** Packs the running copy of kube-ccm, so that a new package can install it without a registry that has it. */
function ownArchive(root: string): Buffer {
  const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')) as { files: string[] };
  const copy = mkdtempSync(join(tmpdir(), 'kube-ccm-init-'));
  try {
    const filter = (path: string): boolean => basename(path) !== 'node_modules';
    for (const entry of ['README.md', 'LICENSE', ...manifest.files.filter((path) => !path.startsWith('!'))])
      cpSync(join(root, entry), join(copy, entry), { recursive: true, filter });
    // npm would run `prepare`, and an installed copy has neither the source nor a compiler.
    writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: undefined }, null, 2));
    const output = execSync('npm pack --json --no-update-notifier', {
      cwd: copy,
      encoding: 'utf8',
      stdio: 'pipe',
    });
    const [{ filename }] = JSON.parse(output) as [{ filename: string }];
    return readFileSync(join(copy, filename));
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}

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
