import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { KeyLocks } from '../../../src/util/key-locks.js';
import { SettleWindow } from '../../../src/util/settle-window.js';
import { WorkQueue } from '../../../src/util/work-queue.js';
import { VirtualClock } from '../../../src/testing/virtual-clock.js';

function queueOf(concurrency: number) {
  const started: string[] = [];
  const turns = new Map<string, { finish(): void; freeSlot(): void }>();
  const queue = new WorkQueue({
    concurrency,
    clock: new VirtualClock(),
    work: (key, { freeSlot }) =>
      new Promise((finish) => {
        started.push(key);
        turns.set(key, { finish, freeSlot });
      }),
    done: () => {},
  });
  async function finishAll() {
    for (let index = 0; await nextTurn(), index < started.length; index++)
      turns.get(started[index]!)!.finish();
  }
  return { queue, started, turns, finishAll };
}

it('runs by priority, and moves a waiting key up but never down', async () => {
  const { queue, started, finishAll } = queueOf(1);
  queue.add('low', 'low');
  queue.add('raised', 'low');
  queue.add('normal', 'normal');
  queue.add('raised', 'high');
  queue.add('raised', 'low');
  await finishAll();
  expect(started).toEqual(['raised', 'normal', 'low']);
});

it('lets no priority starve', async () => {
  const { queue, started, finishAll } = queueOf(1);
  queue.add('low', 'low');
  queue.add('normal', 'normal');
  for (let index = 0; index < 100; index++) queue.add(`high-${index}`, 'high');
  await finishAll();
  expect([started.indexOf('normal'), started.indexOf('low')]).toEqual([8, 9]);
});

it('keeps one worker from the lowest priority', async () => {
  const { queue, started } = queueOf(3);
  for (const key of 'abcd') queue.add(key, 'low');
  await nextTurn();
  queue.add('user', 'high');
  await nextTurn();
  expect(started).toEqual(['a', 'b', 'user']);
});

it('keeps a key locked after its slot is freed', async () => {
  const { queue, started, turns } = queueOf(1);
  queue.add('hung', 'high');
  queue.add('next', 'high');
  await nextTurn();
  expect(started).toEqual(['hung']);
  turns.get('hung')!.freeSlot();
  await nextTurn();
  expect(started).toEqual(['hung', 'next']);
  expect(queue.add('hung', 'high')).toBe(false);
});

function closingTimes(touches: number[], maxOpenMs: number) {
  const clock = new VirtualClock();
  const closed: number[] = [];
  const window = new SettleWindow(clock, { quietMs: 50, maxOpenMs: () => maxOpenMs }, () =>
    closed.push(clock.now()),
  );
  for (const at of touches) clock.after(at, () => window.touch());
  while (clock.step(60_000));
  return closed;
}

const everyTenth = Array.from({ length: 100 }, (_, index) => index * 110);

it('closes the window soon after a lone change, however many came before', () => {
  expect(closingTimes([...everyTenth, 20_000], 20_000).at(-1)).toBe(20_050);
});

it('gathers a long burst into a few windows', () => {
  expect(closingTimes(everyTenth, 20_000)).toEqual([50, 210, 99 * 110 + 200]);
});

it('closes the window at its limit while changes keep coming', () => {
  expect(closingTimes(everyTenth, 3000).slice(2, 4)).toEqual([3220, 6300]);
});

it('hands a lock down a long line of owners that no longer need it', async () => {
  let granted = 0;
  const locks = new KeyLocks((owner) => (granted++, locks.release(owner)));
  for (let index = 0; index <= 4000; index++) locks.acquire(`${index}`, ['key'], 1);
  locks.release('0');
  await new Promise(setImmediate);
  expect(granted).toBe(4000);
});
