import type { Logger } from '../../../index.js';
import type { Config } from '../config/settings.js';
import type { Master } from './master.js';
import { memoryOf } from './process-table.js';

/** The numbers of connections that were cut, by the name of their listener. */
export type Cuts = ReadonlyMap<string, number>;

/**
 * Ends the oldest workers until the others fit `oldWorkerMemory`, and gives the number that are left.
 * The newest always stays, or each reload of a large HAProxy would cut the requests under way.
 */
export async function limitOldWorkers(
  master: Master,
  { oldWorkerMemory, maxOldWorkers }: Config,
  log: Logger,
  onCut: (cuts: Cuts) => void,
): Promise<number> {
  const { oldWorkers = [] } = (await master.sockets.masterStatus()) ?? {};
  const sizes = await Promise.all(oldWorkers.map(memoryOf));
  let bytes = sizes.reduce((sum, size) => sum + size, 0);
  let left = oldWorkers.length;
  for (const [index, pid] of oldWorkers.slice(0, -1).entries()) {
    if (bytes <= oldWorkerMemory && left <= maxOldWorkers) break;
    const cuts = await master.sockets.connectionsOf(pid);
    const limit = left > maxOldWorkers ? 'maxOldWorkers' : 'oldWorkerMemory';
    log.warn({ pid, limit, connections: Object.fromEntries(cuts) }, 'ending the oldest worker');
    await master.killWorkers([pid]);
    onCut(cuts);
    bytes -= sizes[index] ?? 0;
    left--;
  }
  return left;
}
