import { writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { memoryOf } from '../../../../src/providers/haproxy/process/process-table.js';
import { lacksHaproxy } from '../../../support/haproxy/prerequisite.js';
import { open, startStage } from '../../../support/haproxy/stage.js';
import { stateDirectory } from '../../../support/haproxy/state-directory.js';
import { waitFor } from '../../../support/processes.js';

const ANSWER = expect.stringMatching(/^[a-d] /);

/** A long connection to `web`. Each edit of `other` leaves an old worker with a connection of its own. */
async function startWithLongConnection(...args: Parameters<typeof startStage>) {
  const stage = await startStage(...args);
  const { apply, service, address, port, harness } = stage;
  await apply(service(), service('other'), service('idle'));
  const held = [await open(address(), port)];
  await held[0]!.ask();
  let hours = 1;
  return {
    ...stage,
    async edit(times: number) {
      for (let edit = 0; edit < times; edit++) {
        await apply(service('other', {}, { 'idle-timeout': `${++hours}h` }));
        held.push(await open(address('other'), port));
        await held.at(-1)!.ask();
      }
    },
    answers: () => Promise.all(held.map(({ ask }) => ask().catch(() => 'cut'))),
    cuts: (name: string) => harness.events(name).filter(({ reason }) => reason === 'ConnectionsCut'),
  };
}

describe.skipIf(lacksHaproxy)("HAProxy's old workers", () => {
  it('keep a long connection through a dozen edits, whatever limit HAProxy has by default', async () => {
    // From 3.3, HAProxy ends a worker after 50 reloads. This one would after 3.
    const directory = stateDirectory();
    const executable = directory.file('impatient-haproxy');
    writeFileSync(directory.file('default.cfg'), 'global\n  mworker-max-reloads 3\n');
    writeFileSync(executable, `#!/bin/sh\nexec haproxy -f ${directory.file('default.cfg')} "$@"\n`, {
      mode: 0o700,
    });
    const { edit, answers } = await startWithLongConnection(() => ({ executable }), directory);
    await edit(12);
    expect(await answers()).toEqual(Array(13).fill(ANSWER));
  });

  it('end when they outgrow their memory, oldest first, and the Services that are hit say so', async () => {
    const { edit, answers, cuts, directory, harness, provider, until } = await startWithLongConnection();
    await edit(4);
    await waitFor(() => directory.workers().length === 5);
    const size = await memoryOf(directory.workers()[2]!);
    await harness.restart({ provider: provider({ oldWorkerMemory: `${(2.5 * size) / 1024}Ki` }) });
    await until(() => cuts('web').length > 0 && cuts('other').length > 0);
    expect(await answers()).toEqual(['cut', 'cut', ANSWER, ANSWER, ANSWER]);
    expect([cuts('web'), cuts('idle')]).toMatchObject([
      [{ type: 'Warning', message: expect.stringMatching(/^1 of its connections .* oldWorkerMemory/) }],
      [],
    ]);
  });

  it.each([{ maxOldWorkers: 1 }, { oldWorkerMemory: '1Ki' }])(
    'end, all but the newest, under %j',
    async (limit) => {
      const { edit, answers, directory } = await startWithLongConnection(() => limit);
      await edit(3);
      await waitFor(() => directory.workers().length === 2);
      expect(await answers()).toEqual(['cut', 'cut', ANSWER, ANSWER]);
    },
  );
});
