import type { Shift } from '../../kernel/shift.js';
import { type Clock, sleep } from '../../util/clock.js';

/** Starts a pass now and after each period, until the shift stops. Resolves when its work has drained. */
export async function repeatUntilDrained(
  shift: Shift,
  clock: Clock,
  periodMs: number,
  pass: () => void,
): Promise<void> {
  while (!shift.stopping.aborted) {
    pass();
    await sleep(clock, periodMs, shift.stopping);
  }
  await shift.drainOnStop();
}
