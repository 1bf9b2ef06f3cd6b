import type { Controller } from '../kernel/controller.js';
import { describeError } from '../util/error-text.js';
import type { ControllerContext } from './options.js';

/** One of the `controllers` that an author gives to runCloudControllerManager. */
export function authorController(
  name: string,
  start: (lead: Pick<ControllerContext, 'signal' | 'isLeader'>) => Promise<void>,
): Controller {
  return {
    name,
    watches: [],
    async run(leader) {
      const signal = leader.stopping;
      try {
        await start({ signal, isLeader: () => leader.isLeader() });
      } catch (error) {
        // Rejecting with an abort error is a usual way to obey a signal.
        if (!signal.aborted)
          throw new Error(`controller ${name} failed: ${describeError(error)}`, { cause: error });
      }
      // It may have returned early and left work behind that follows the signal.
      await leader.drainOnStop();
    },
  };
}
