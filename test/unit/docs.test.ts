import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { IGNORED_FLAGS, REFUSED_FLAGS } from '../../src/cli/flags/go-flags.js';
import { FLAG_SECTIONS } from '../../src/cli/flags/flags.js';
import { CLOUD_SETTINGS } from '../../src/controllers/settings.js';
import type { SettingTable } from '../../src/util/settings.js';
import { fromRoot } from '../support/managers.js';
import { PAGES, readPage } from '../support/markdown.js';

/** The rows that docs/flags.md has for these settings. One that has a `flag` of its own is an option too. */
function referenceRows(table: SettingTable): string[] {
  const code = (text?: string) => (text ? `\`${text}\`` : '');
  return Object.entries(table).map(([key, { flag, default: fallback, help }]) =>
    `| ${[code(`--${flag ?? key}`), code(flag && key), code(fallback), help.replaceAll('*', '`*`')].join(' | ')} |`.replace(
      / +/g,
      ' ',
    ),
  );
}

it('has a flag reference that agrees with the code', () => {
  const [, common, cloud, ignored, refused] = readPage('docs/flags.md').split(/^## /m);
  const namesIn = (text = '') => text.match(/(?<=`--)[\w-]+/g);
  const rowsIn = (text = '') => text.match(/^\| `--.*/gm);
  expect([rowsIn(common), rowsIn(cloud)]).toEqual([
    Object.values(FLAG_SECTIONS).flatMap(referenceRows),
    referenceRows(CLOUD_SETTINGS),
  ]);
  expect([namesIn(ignored), namesIn(refused)]).toEqual([
    Object.keys(IGNORED_FLAGS).sort(),
    Object.keys(REFUSED_FLAGS).sort(),
  ]);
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
