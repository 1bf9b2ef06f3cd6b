import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { IGNORED_FLAGS, REFUSED_FLAGS } from '../../src/cli/flags/go-flags.js';
import { helpText } from '../../src/cli/flags/command-line.js';
import { fromRoot } from '../support/managers.js';
import { PAGES, readPage } from '../support/markdown.js';

it('has a flag reference that agrees with the code', () => {
  const [reference, , ignored, refused] = readPage('docs/flags.md').split(/^## /m);
  const namesIn = (text = '') => text.match(/(?<=`--)[\w-]+/g);
  expect(reference).toContain(helpText({ name: 'kube-ccm', servicesOnly: true }));
  expect([namesIn(ignored), namesIn(refused)]).toEqual([
    Object.keys(IGNORED_FLAGS).sort(),
    Object.keys(REFUSED_FLAGS).sort(),
  ]);
});

it('lists exactly the flags that createCloud adds', () => {
  const sectionsOf = (text: string): string[] => text.match(/^\w.* flags:\n(?: {2}.*\n)+/gm) ?? [];
  const common = sectionsOf(helpText({ name: 'kube-ccm', servicesOnly: true }));
  const added = sectionsOf(helpText({ name: 'kube-ccm' })).filter((section) => !common.includes(section));
  expect(added).not.toEqual([]);
  expect(sectionsOf(readPage('docs/flags.md').split(/^## /m)[1]!)).toEqual(added);
});

it('links to every page from the README', () => {
  const readme = readPage('README.md');
  expect(PAGES.filter((page) => page.startsWith('docs/') && !readme.includes(`](${page})`))).toEqual([]);
});

it('links only to files and headings that exist', () => {
  const anchorsOf = (page: string) =>
    readPage(page)
      .match(/(?<=^#+ ).+/gm)!
      .map((title) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
  const links = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/\]\(([^)#]+)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
      page,
      target: join(dirname(page), path!),
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(30);
  expect(
    links.filter(
      ({ target, anchor }) =>
        !existsSync(fromRoot(target)) || (anchor && !anchorsOf(target).includes(anchor)),
    ),
  ).toEqual([]);
});
