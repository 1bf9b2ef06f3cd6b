import type { Logger } from '../contract/contract.js';
import type { Controller } from '../kernel/controller.js';
import { describeError } from '../util/error-text.js';
import type { ControllerContext } from './options.js';

/** One of the `controllers` that an author gives to runCloudControllerManager. */
export function authorController(
  name: string,
  log: Logger,
  start: (lead: Pick<ControllerContext, 'signal' | 'isLeader'>) => Promise<void>,
): Controller {
  let complaint: string | undefined;
  return {
    name,
    watches: [],
    whyNotReady: () => complaint,
    async run(leader) {
      const signal = leader.stopping;
      try {
        await start({ signal, isLeader: () => leader.isLeader() });
      } catch (error) {
        // Rejecting with an abort error is a usual way to obey a signal.
        if (!signal.aborted)
          throw new Error(`controller ${name} failed: ${describeError(error)}`, { cause: error });
      }
      // It may have left work behind that follows the signal, so the other controllers go on.
      if (!signal.aborted) {
        complaint = `the controller ${name} returned before it was told to stop`;
        log.error(`${complaint}; it must not return until its signal aborts`);
      }
      await leader.drainOnStop();
    },
  };
}
