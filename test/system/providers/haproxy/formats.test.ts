import { spawn } from 'node:child_process';
import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createHaproxyProvider } from '../../../../src/providers/haproxy/index.js';
import { buildRequest, buildService } from '../../../../src/testing/index.js';
import { lacksHaproxy } from '../../../support/haproxy/prerequisite.js';
import { knock, open, startNodes } from '../../../support/haproxy/stage.js';
import { stateDirectory } from '../../../support/haproxy/state-directory.js';
import { waitFor } from '../../../support/processes.js';

const ANSWER = expect.stringMatching(/^[a-d] /);
const contextOf = () => ({
  ...buildRequest(),
  services: () => [],
  lookUp: () => Promise.reject(new Error('no answer')),
  resync() {},
});

describe.skipIf(lacksHaproxy)('HAProxy as a release left it', () => {
  async function released(release = 'aa39164') {
    await startNodes({ nodePort: 19180, nodeHealthPort: 19256, localHealthPort: 19257 });
    const directory = stateDirectory();
    for (const name of ['state.json', 'haproxy.cfg'])
      copyFileSync(
        new URL(`../../../fixtures/${release}/haproxy/${name}.txt`, import.meta.url),
        directory.file(name),
      );
    const flags = '-W -db -S unix@master.sock,mode,600 -p haproxy.pid -f'.split(' ');
    if (release !== 'aa39164') flags.unshift('-C', directory.path);
    const env = { PATH: `${process.env.PATH}:/usr/sbin` };
    async function startMaster() {
      const { pid } = spawn('haproxy', [...flags, directory.file('haproxy.cfg')], {
        cwd: directory.path,
        env,
        detached: true,
        stdio: 'ignore',
      });
      await waitFor(
        () => directory.pid() === pid && directory.workers().length === directory.masters().length,
      );
      await waitFor(async () => /^[ab] /.test(await knock('127.0.79.1', 19080)));
      return pid!;
    }
    const provider = createHaproxyProvider({
      addressPools: ['127.0.79.0/28', '::1'],
      stateDirectory: directory.path,
      nodeHealthPort: 19256,
    });
    onTestFinished(() => provider.close!().finally(directory.remove));
    return { directory, provider, startMaster };
  }

  it.each(['aa39164', '8e07128'])(
    'is taken over whole from %s, with its open connections',
    async (release) => {
      const { directory, provider, startMaster } = await released(release);
      const state = readFileSync(directory.file('state.json'), 'utf8');
      const master = await startMaster();
      const held = await open('127.0.79.1', 19080);
      await held.ask();
      await provider.initialize!(contextOf());
      expect([await held.ask(), await knock('127.0.79.1', 19080), directory.masters()]).toEqual([
        ANSWER,
        ANSWER,
        [master],
      ]);
      for (const address of ['127.0.79.9', '::1']) expect(await knock(address, 19081)).toContain('PROXY TCP');
      expect(JSON.parse(readFileSync(directory.file('state.json'), 'utf8'))).toEqual(JSON.parse(state));
      const { ingress } = await provider.ensureLoadBalancer(
        buildRequest({ service: buildService({ name: 'new', ports: [19082] }), nodes: [] }),
      );
      expect(ingress![0]!.ip).toBe('127.0.79.2');
    },
  );

  it('loses the first of two masters of format 1', async () => {
    const { directory, provider, startMaster } = await released();
    const [, second] = [await startMaster(), await startMaster()];
    await provider.initialize!(contextOf());
    expect([directory.masters(), await knock('127.0.79.1', 19080)]).toEqual([[second], ANSWER]);
  });

  it('is replaced if it has format 1 and its sockets are gone', async () => {
    const { directory, provider, startMaster } = await released();
    const first = await startMaster();
    for (const name of ['master.sock', 'admin.sock']) rmSync(directory.file(name));
    await provider.initialize!(contextOf());
    expect([directory.masters(), await knock('127.0.79.1', 19080)]).toEqual([[directory.pid()], ANSWER]);
    expect(directory.pid()).not.toBe(first);
  });
});
