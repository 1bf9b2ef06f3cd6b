import { readdirSync, readFileSync } from 'node:fs';
import { fromRoot } from './managers.js';

export const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'examples/rest-cloud/README.md',
  ...readdirSync(fromRoot('docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const readPage = (page: string) => readFileSync(fromRoot(page), 'utf8');

/** The TypeScript blocks of all pages, by the file name that follows ```ts or else by their place. */
export function codeBlocks(): [file: string, code: string][] {
  return PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/^```ts ?(\S*)\n(.*?)^```/gms)].map(
      ([, name, code], index): [string, string] => [name || `${page.replace(/\W/g, '-')}-${index}.ts`, code!],
    ),
  );
}
