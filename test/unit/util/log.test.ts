import { once } from 'node:events';
import { PassThrough, Writable } from 'node:stream';
import { describe, expect, it } from 'vitest';
import { createLogger } from '../../../src/util/log.js';

describe.each(['text', 'json'] as const)('the %s log', (format) => {
  function recorded() {
    const lines: string[] = [];
    const stream = new Writable({ write: (line, _, done) => done(void lines.push(String(line))) });
    return { lines, log: createLogger(stream, { format, level: 'info' }) };
  }

  it('has one line, with nothing of an error but its text', async () => {
    const { lines, log } = recorded();
    const error = Object.assign(new Error('one\ntwo'), { headers: 's3cret' });
    log.debug('hidden');
    log.child({ service: 'a\nb' }).warn({ err: error, cause: error }, 'three\nfour');
    expect(lines).toEqual([expect.stringMatching(/^.*one two.*\n$/)]);
    expect(lines[0]).not.toContain('s3cret');
  });

  it.each(['2028', '2029', '202e', '2066', '200f', '061c', '0085', '009b', '001b'])(
    'escapes U+%s',
    async (code) => {
      const { lines, log } = recorded();
      const character = String.fromCharCode(parseInt(code, 16));
      const text = `a${character}b`;
      log
        .child({ bound: text })
        .warn({ field: text, [text]: [{ nested: text }], err: new Error(text) }, text);
      expect(lines[0]).not.toContain(character);
      expect(lines[0]).toContain(`"a\\u${code}b"`);
    },
  );

  it('survives fields that JSON cannot hold', () => {
    const { lines, log } = recorded();
    const circle: any = {};
    circle.self = circle;
    log.info({ circle, big: 7n, method() {}, absent: undefined }, 'Odd');
    if (format === 'text') expect(lines[0]).toContain('Odd circle="(cannot be printed)" big=7 method=null\n');
    else expect(JSON.parse(lines[0]!)).toMatchObject({ level: 30, big: 7, msg: 'Odd' });
  });

  it("masks an error's message and stack", async () => {
    const { lines, log } = recorded();
    const error = new Error(
      'GET https://me:s3cret@cloud.test/?token=s3cret\nAuthorization: Bearer s3cret-s3cret',
    );
    log.error({ err: error }, 'Failed');
    log.error({ err: error } as any);
    log.error(error as any);
    expect(lines).toEqual(Array(3).fill(expect.stringContaining('[redacted]@cloud.test')));
    expect(lines.join()).not.toContain('s3cret');
    if (format === 'json') expect(JSON.parse(lines[0]!).err.stack).toMatch(/\n {4}at .*log\.test\.ts/);
  });
});

it('holds only so many lines for a reader who has stopped, and later says how many it dropped', async () => {
  const pipe = new PassThrough({ encoding: 'utf8' });
  const log = createLogger(pipe, { format: 'text', level: 'info' });
  for (let line = 0; line < 1000; line++) log.info('x'.repeat(10_000));
  expect(pipe.writableLength).toBeLessThan(5_000_000);
  let text = '';
  pipe.on('data', (chunk) => (text += chunk));
  await once(pipe, 'drain');
  await once(pipe.end(), 'end');
  const [, dropped] = /Dropped log lines.* lines=(\d+)\n$/.exec(text)!;
  expect(text.match(/INFO/g)!.length + Number(dropped)).toBe(1000);
});
