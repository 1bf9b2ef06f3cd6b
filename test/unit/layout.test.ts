import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { VERSION } from '../../src/util/version.js';
import { fromRoot } from '../support/managers.js';

it('has no import circle, not even of types', () => {
  const files = readdirSync(fromRoot('src'), { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith('.ts'),
  );
  const importsOf = (file: string) =>
    [...readFileSync(fromRoot(`src/${file}`), 'utf8').matchAll(/from '(\.[^']+)\.js'/g)].map(([, path]) =>
      join(dirname(file), `${path}.ts`),
    );
  const circles: string[] = [];
  const done = new Set<string>();
  function visit(file: string, trail: string[]) {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(' > '));
    else if (!done.has(file)) importsOf(file).forEach((next) => visit(next, [...trail, file]));
    done.add(file);
  }
  files.forEach((file) => visit(file, []));
  expect([done.size > 100, circles]).toEqual([true, []]);
});

it('knows the version of its package', () => {
  expect(VERSION).toBe(JSON.parse(readFileSync(fromRoot('package.json'), 'utf8')).version);
});
