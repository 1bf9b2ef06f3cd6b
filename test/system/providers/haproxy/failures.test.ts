import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { buildRequest } from '../../../../src/testing/index.js';
import { lacksHaproxy } from '../../../support/haproxy/prerequisite.js';
import { knock, listening, node, open, startStage } from '../../../support/haproxy/stage.js';
import { signal, stateDirectory } from '../../../support/haproxy/state-directory.js';
import { lacks } from '../../../support/prerequisite.js';
import { afterCrash, run, temporaryDirectory, tryRun, waitFor } from '../../../support/processes.js';
import { recordingLog } from '../../../support/recording-log.js';

// The kernel shows no command line while a process executes itself anew. This makes that moment last.
const blank = vi.hoisted(() => new Set<string>());
/** By a file's name: what happens once, just before the provider reads it. */
const beforeRead = vi.hoisted(() => new Map<string, () => Promise<void>>());
vi.mock('node:fs/promises', async (original) => {
  const fs = await original<typeof import('node:fs/promises')>();
  return {
    ...fs,
    async readFile(path: string, options: any) {
      const name = path.split('/').at(-1)!;
      const step = beforeRead.get(name);
      beforeRead.delete(name);
      await step?.();
      return blank.has(path) ? '' : fs.readFile(path, options);
    },
  };
});

const PATIENTLY = { timeout: 20_000 };
const ANSWER = expect.stringMatching(/^[a-d] /);
const contextOf = (services: any[] = [], more = {}) => ({
  ...buildRequest(),
  services: () => services,
  resync() {},
  ...more,
});

describe.skipIf(lacksHaproxy)('HAProxy through failures', () => {
  it('starts no second master while the first shows no command line', async () => {
    const { apply, service, directory, restart, ask } = await startStage();
    await apply(service());
    const master = directory.pid();
    blank.add(`/proc/${master}/cmdline`);
    onTestFinished(() => blank.clear());
    await apply(service('second'));
    // A master that executes itself anew does not answer either.
    await restart(() => (signal(master, 'SIGSTOP'), rmSync(directory.file('haproxy.pid'))));
    await apply(service('third'));
    expect([directory.masters(), directory.pid(), await ask('third')]).toEqual([[master], master, ANSWER]);
  });

  it.each(['while the manager runs', 'while the manager is down'])(
    'finds HAProxy again when the state directory is removed %s',
    async (when) => {
      const { apply, service, harness, directory, restart, address, port, ask, until } = await startStage();
      await apply(service(), service('doomed'));
      const [master, doomed, held] = [directory.pid(), address('doomed'), await open(address(), port)];
      await held.ask();
      const remove = () => (rmSync(directory.path, { recursive: true }), harness.delete(service('doomed')));
      await (when.endsWith('down') ? restart(remove) : remove());
      await until(() => !harness.service('doomed'));
      expect(await knock(doomed, port)).toBe('ECONNREFUSED');
      expect([await ask(), await held.ask(), directory.masters(), directory.pid()]).toEqual([
        ANSWER,
        ANSWER,
        [master],
        master,
      ]);
      expect(readFileSync(directory.file('state.json'), 'utf8')).toContain('default/web');
      expect(readFileSync(directory.file('haproxy.log'), 'utf8')).toContain('Loading success');
    },
  );

  it.each(['', 'state.json', 'haproxy.cfg', 'admin.sock', 'master.sock'])(
    'puts back "%s" with no change to prompt it',
    async (name) => {
      const { apply, service, directory, ask } = await startStage();
      await apply(service());
      const master = directory.pid();
      rmSync(directory.file(name), { recursive: true });
      await waitFor(() =>
        ['state.json', 'haproxy.cfg', 'admin.sock', 'master.sock'].every((file) =>
          existsSync(directory.file(file)),
        ),
      );
      await apply(service('second'));
      expect([await ask(), await ask('second'), directory.masters()]).toEqual([ANSWER, ANSWER, [master]]);
    },
  );

  it('takes the directory back from a second manager that has stopped, with what that one did', async () => {
    const { apply, service, harness, provider, prefix, port, address, ask, until } = await startStage();
    await apply(service());
    const second = provider();
    onTestFinished(() => second.close!());
    await second.initialize!(contextOf([harness.service('web')]));
    await second.ensureLoadBalancer(buildRequest({ service: service('theirs'), nodes: [node('a')] }));
    await apply(service('mine'));
    expect(harness.condition('mine')!.message).toContain('another controller has taken over');
    await second.close!();
    await until(() => harness.condition('mine')!.status === 'True');
    expect([await ask(), await ask('mine')]).toEqual([ANSWER, ANSWER]);
    // The cluster has no such Service, so its balancer goes, unless its address has been given out again.
    if (address('mine') !== `${prefix}.2`)
      await expect.poll(() => knock(`${prefix}.2`, port), PATIENTLY).toBe('ECONNREFUSED');
  });

  // The two wait side by side, to save time.
  it('replaces a worker that hangs within 30 s, but not one whose socket leads nowhere', async () => {
    const [hung, sound] = [await startStage(), await startStage()];
    for (const { apply, service } of [hung, sound]) await apply(service());
    await waitFor(() => hung.directory.workers().length === 1);
    const [worker] = hung.directory.workers();
    const held = await open(sound.address(), sound.port);
    await held.ask();

    writeFileSync(sound.directory.file('other'), '');
    renameSync(sound.directory.file('other'), sound.directory.file('admin.sock'));
    signal(worker!, 'SIGSTOP');
    await waitFor(() => !hung.directory.workers().includes(worker!) && hung.ask(), {
      timeoutMs: 30_000,
      intervalMs: 250,
    });
    expect(hung.directory.masters()).toHaveLength(1);
    await sound.apply(sound.service('second'));
    expect([await held.ask(), await sound.ask('second')]).toEqual([ANSWER, ANSWER]);
  });

  it('fails only the Service whose port is taken at the last moment, and reloads again afterwards', async () => {
    const { apply, service, harness, prefix, port, ask, until } = await startStage();
    await apply(service());
    const squatter = createServer();
    beforeRead.set('health.state', () => listening(squatter, port, `${prefix}.9`));
    await apply(service('blocked', { loadBalancerIP: `${prefix}.9` }));
    expect(harness.condition('blocked')!.message).toMatch(/^HAProxy refused.*cannot bind/);
    await apply(service('second'));
    expect([await ask(), await ask('second')]).toEqual([ANSWER, ANSWER]);
    squatter.close();
    await until(() => harness.condition('blocked')!.status === 'True');
  });

  it('brings back an invalid Service whose port was taken at a reboot, with the nodes of today', async () => {
    const { apply, service, harness, directory, restart, address, port, answeringNodes } = await startStage();
    await apply(service());
    await apply(service('web', {}, { algorithm: 'best' }));
    await harness.stop();
    await directory.stopHaproxy();
    const squatter = createServer();
    await listening(squatter, port, address());
    await restart();
    await apply(node('c'));
    squatter.close();
    // The controller's time stands still, so it retries nothing.
    await expect.poll(() => answeringNodes(), PATIENTLY).toBe('a,b,c');
    expect(harness.condition('web')!.reason).toBe('Invalid');
  });

  it('removes a balancer only on a fresh read that shows it is not needed', async () => {
    const { apply, service, harness, provider, address, port } = await startStage();
    const names = ['live', 'unreadable', 'gone', 'namesake', 'cluster-ip', 'elsewhere'];
    await apply(...names.map((name) => service(name)));
    const addresses = names.map(address);
    await harness.stop();
    const stored = (name: string) => harness.service(name)!;
    const reads: Record<string, () => unknown> = {
      live: () => stored('live'),
      unreadable: () => Promise.reject(new Error('no answer')),
      gone: () => undefined,
      namesake: () => ({ ...stored('namesake'), metadata: service('namesake').metadata }),
      'cluster-ip': () => ({ ...stored('cluster-ip'), spec: { type: 'ClusterIP' } }),
      elsewhere: () => ({
        ...stored('elsewhere'),
        status: { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } },
      }),
    };
    const next = provider();
    onTestFinished(() => next.close!());
    await next.initialize!(contextOf([], { lookUp: async ({ name }: any) => reads[name]!() }));
    await expect
      .poll(() => Promise.all(addresses.map((each) => knock(each, port))), PATIENTLY)
      .toEqual([ANSWER, ANSWER, ...Array(4).fill('ECONNREFUSED')]);
  });

  it('serves the stored state from its creation, unless it may be in a dry run or another leads', async () => {
    const { apply, service, harness, directory, provider, ask } = await startStage();
    await apply(service());
    const early = (dryRun?: boolean) => {
      const log = recordingLog();
      const created = provider({ dryRun, log, clusterName: 'kubernetes' });
      onTestFinished(() => created.close!());
      return { log, close: () => created.close!() };
    };
    const standby = early(false);
    await directory.stopHaproxy();
    await waitFor(() => ask());
    await standby.close();
    expect(standby.log.lines).toEqual([]);

    await harness.stop();
    await directory.stopHaproxy();
    await Promise.all([early(true).close(), early(undefined).close()]);
    expect(directory.masters()).toEqual([]);
    const replicas = [early(false), early(false)];
    await Promise.all(replicas.map(({ close }) => close()));
    expect([await ask(), directory.masters().length]).toEqual([ANSWER, 1]);
    expect(replicas.flatMap(({ log }) => log.lines.map(({ msg }) => msg))).toEqual(['started HAProxy']);
  });
});

async function canMount() {
  const scratch = temporaryDirectory('mount');
  const { code } = await tryRun('unshare', ['--mount', 'mount', '-t', 'tmpfs', 'none', scratch.path]);
  scratch.remove();
  return code === 0;
}

describe.skipIf(lacksHaproxy || lacks(await canMount(), 'the right to mount', 'run as root'))(
  'HAProxy on a bad disk',
  () => {
    const DISKS = {
      full: (path: string) => {
        expect(() => writeFileSync(`${path}/filler`, Buffer.alloc(2 << 20))).toThrow('ENOSPC');
        return async () => rmSync(`${path}/filler`);
      },
      'read-only': async (path: string) => {
        await run('mount', ['--bind', '-o', 'ro', path, path]);
        return () => run('umount', ['--lazy', path]);
      },
    };

    it.each(Object.entries(DISKS))(
      'starts from what is there, and does what needs no write: %s',
      async (_, spoil) => {
        const directory = stateDirectory();
        await run('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'none', directory.path]);
        const unmount = 'while umount --lazy "$1"; do :; done';
        const callOff = afterCrash(unmount, directory.path);
        const remove = async () => (
          await run('sh', ['-c', unmount, 'sh', directory.path]),
          callOff(),
          directory.remove()
        );
        const { apply, service, harness, restart, ask, answeringNodes, degraded, until } = await startStage(
          undefined,
          { ...directory, remove },
        );
        await apply(service());
        const mend = await spoil(directory.path);

        await directory.stopHaproxy();
        await waitFor(() => ask());
        const labelled = service();
        labelled.metadata.labels = { edited: 'yes' };
        await apply(labelled, service('new'), node('c'));
        await expect.poll(() => answeringNodes(), PATIENTLY).toBe('a,b,c');
        await until(() => degraded()?.reason === 'StateNotSaved');
        expect(harness.condition('web')!.status).toBe('True');
        expect(harness.condition('new')!.message).toMatch(
          /cannot write to stateDirectory .* \((ENOSPC|EROFS)\)/,
        );

        await directory.stopHaproxy();
        await restart();
        await expect.poll(() => answeringNodes(), PATIENTLY).toBe('a,b,c');
        expect(harness.condition('web')!.status).toBe('True');

        await mend();
        await until(() => harness.condition('new')!.status === 'True' && !degraded());
        expect(await ask('new')).toEqual(ANSWER);
        expect(readFileSync(directory.file('state.json'), 'utf8')).toContain('"name":"c"');
      },
    );
  },
);
