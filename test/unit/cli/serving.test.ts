import { once } from 'node:events';
import { connect, type ConnectionOptions } from 'node:tls';
import { Registry } from 'prom-client';
import { describe, expect, it, onTestFinished } from 'vitest';
import { readCommandLine } from '../../../src/cli/flags/command-line.js';
import { ReviewCache, TooManyReviewsError } from '../../../src/cli/serving/review-cache.js';
import { startServing } from '../../../src/cli/serving/server.js';
import { silentLog } from '../../../src/testing/silent-log.js';
import { VirtualClock } from '../../../src/testing/virtual-clock.js';
import { freePort } from '../../support/processes.js';

describe('reviews', () => {
  function setUp() {
    const clock = new VirtualClock();
    const cache = new ReviewCache<boolean>(clock, () => 10_000);
    const ask = (token: string, answer: boolean | Promise<boolean> = false) =>
      cache
        .get(token, async () => answer)
        .catch((error) => (error instanceof TooManyReviewsError ? 'busy' : error));
    return { clock, ask };
  }

  it('run eight at once, however long they take', async () => {
    const { clock, ask } = setUp();
    for (let n = 0; n < 7; n++) void ask(`hung ${n}`, new Promise(() => {}));
    expect(await ask('eighth')).toBe(false);
    void ask('hung too', new Promise(() => {}));
    clock.skip(60_000);
    expect(await ask('ninth')).toBe('busy');
  });

  it('start twenty in a second', async () => {
    const { clock, ask } = setUp();
    for (let n = 0; n < 20; n++) expect(await ask(`token ${n}`)).toBe(false);
    expect([await ask('one more'), await ask('token 0')]).toEqual(['busy', false]);
    clock.skip(1000);
    expect(await ask('one more')).toBe(false);
  });

  it('go on for a known caller through a long flood of strangers', async () => {
    const { clock, ask } = setUp();
    await ask('scraper', true);
    for (let second = 0; second < 60; second++) {
      clock.skip(1000);
      for (let n = 0; n < 21; n++) await ask(`stranger ${second} ${n}`);
    }
    expect([await ask('stranger'), await ask('scraper', true)]).toEqual(['busy', true]);
  });
});

describe('--tls-cipher-suites', () => {
  /** Gives a function that shakes hands, and tells the suite that was agreed. */
  async function serveWith(...args: string[]) {
    const port = await freePort();
    const { flags } = readCommandLine(['--bind-address=127.0.0.1', `--secure-port=${port}`, ...args]);
    const unused = { apis: {}, health: {} } as any;
    onTestFinished(await startServing({ ...unused, flags, registry: new Registry(), log: silentLog }));
    return async (options: ConnectionOptions) => {
      const socket = connect({ host: '127.0.0.1', port, rejectUnauthorized: false, ...options });
      const agreed = await once(socket, 'secureConnect').then(
        () => socket.getCipher().standardName,
        () => 'refused',
      );
      socket.destroy();
      return agreed;
    };
  }
  const tls12 = (ciphers = 'ALL') => ({ maxVersion: 'TLSv1.2', ciphers }) as const;

  it.each([
    'TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384',
    'TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256',
    'TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA',
    'TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256',
    'TLS_RSA_WITH_AES_256_CBC_SHA',
  ])('with %s allows only that in TLS 1.2, and leaves TLS 1.3 alone', async (suite) => {
    const shake = await serveWith(`--tls-cipher-suites=${suite}`);
    expect(await shake(tls12())).toBe(suite);
    expect(await shake(tls12('AES128+AESGCM'))).toBe('refused');
    expect(await shake({ minVersion: 'TLSv1.3' })).toMatch(/^TLS_AES/);
  });

  it('allows the usual suites when it is not given', async () => {
    expect(await (await serveWith())(tls12('AES128+AESGCM'))).toBe('TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256');
  });

  it.each(['--tls-cipher-suites=TLS_AES_128_GCM_SHA256', '--tls-min-version=VersionTLS13'])(
    'offers no TLS 1.2 with %s',
    async (flag) => {
      const shake = await serveWith(flag);
      expect([await shake(tls12()), await shake({})]).toEqual(['refused', expect.stringMatching(/^TLS_AES/)]);
    },
  );

  it('refuses a suite that it cannot offer', async () => {
    await expect(serveWith('--tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA')).rejects.toThrow(
      '--tls-cipher-suites: "TLS_RSA_WITH_RC4_128_SHA" is not a supported cipher suite',
    );
  });
});
