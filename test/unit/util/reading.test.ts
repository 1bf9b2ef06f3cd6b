import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { z } from 'zod';
import { readTextFile } from '../../../src/util/text-file.js';
import { parseDocument } from '../../../src/util/yaml.js';
import { temporaryDirectory } from '../../support/processes.js';

describe('a text file', () => {
  const directory = temporaryDirectory();
  afterAll(directory.remove);
  const read = (bytes: Buffer) => {
    writeFileSync(join(directory.path, 'file'), bytes);
    return readTextFile(join(directory.path, 'file'));
  };
  const text = 'name: grüße 🌍\r\n';

  it.each([
    ['UTF-8', Buffer.from(text)],
    ['UTF-8 with a mark', Buffer.from(`\ufeff${text}`)],
    ['UTF-16LE with a mark', Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['UTF-16BE with a mark', Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ])('is read from %s', async (_, bytes) => {
    expect(await read(bytes)).toBe(text);
  });

  it('may hold the replacement character, and a whole MiB', async () => {
    expect(await read(Buffer.from('# \ufffd'))).toBe('# \ufffd');
    expect(await read(Buffer.alloc(2 ** 20, 'a'))).toHaveLength(2 ** 20);
  });

  it('is refused for a byte too many', async () => {
    await expect(read(Buffer.alloc(2 ** 20 + 1, 'a'))).rejects.toThrow('larger than 1 MiB');
  });
});

describe('YAML aliases', () => {
  const parse = (text: string) => parseDocument(text, z.unknown());
  const lines = (count: number, line: (n: number) => string) =>
    Array.from({ length: count }, (_, n) => line(n)).join('\n');
  const long = `long: &long ${'x'.repeat(400_000)}\n`;

  it('share values and merge keys', () => {
    expect(parse('a: &a { b: 1 }\nc: *a\nd: { <<: *a, e: }')).toEqual({
      a: { b: 1 },
      c: { b: 1 },
      d: { b: 1, e: null },
    });
  });

  it('do not limit a large document that has none', () => {
    expect(parse(`[${Array(300_000).fill(1)}]`)).toHaveLength(300_000);
  });

  it.each([
    ['nested lists', lines(30, (n) => `a${n}: &a${n} [${Array(9).fill(n ? `*a${n - 1}` : 'x')}]`)],
    ['nested maps', lines(60, (n) => `a${n}: &a${n} ${n ? `{ l: *a${n - 1}, r: *a${n - 1} }` : '{}'}`)],
    ['a deep chain', lines(20_000, (n) => `a${n}: &a${n} [${n ? `*a${n - 1}` : ''}]`)],
    ['a cycle', 'a: &a [*a]'],
    ['a long text, many times', `${long}list: [${Array(1000).fill('*long')}]`],
    ['a long text, many times in a key', `${long}? [${Array(5000).fill('*long')}]\n: value`],
  ])('are refused for %s', (_, text) => {
    expect(() => void parse(text)).toThrow('its YAML aliases expand too far');
  });
});

it.each([
  ['```yaml\na: 1\n```', 'line 1 is not valid YAML: '],
  ['a:\u00a01\nb: 2', 'line 2 is not valid YAML: '],
  ['a\0:\0 \0b\0', 'line 1 is not valid YAML: null byte'],
])('names the line that the parser refuses in %j', (text, complaint) => {
  expect(() => parseDocument(text, z.unknown())).toThrow(complaint);
});
