import type { LeaderContext } from '../../kernel/leader-context.js';
import { type Clock, sleep } from '../../util/clock.js';

/** Starts a pass now and after each period, until the leader stops. Resolves when its work has drained. */
export async function repeatUntilDrained(
  leader: LeaderContext,
  clock: Clock,
  periodMs: number,
  pass: () => void,
): Promise<void> {
  while (!leader.stopping.aborted) {
    pass();
    await sleep(clock, periodMs, leader.stopping);
  }
  await leader.drainOnStop();
}
