import { cloudOf, runCommand } from './command.js';
import type { CloudManagerOptions, FlagDefinitions, ManagerOptions } from './options.js';

export type {
  CloudContext,
  CloudManagerOptions,
  ControllerContext,
  FlagDefinition,
  ManagerContext,
  ManagerOptions,
} from './options.js';

/** A whole binary: reads process.argv, handles SIGTERM and SIGINT, and ends the process with its exit code. */
export function runCloudControllerManager<const Definitions extends FlagDefinitions = Record<never, never>>(
  options:
    (ManagerOptions<Definitions> & { readonly createCloud?: never }) | CloudManagerOptions<Definitions>,
): Promise<never> {
  const given = options as unknown as ManagerOptions & Partial<Pick<CloudManagerOptions, 'createCloud'>>;
  const { createProvider, createCloud, ...shared } = given;
  const chooseCloud = (): CloudManagerOptions['createCloud'] => {
    if (Boolean(createCloud) === Boolean(createProvider))
      throw new TypeError(
        'give runCloudControllerManager either createCloud or createProvider, and not both',
      );
    return createCloud ?? cloudOf(createProvider);
  };
  return runCommand({ ...shared, chooseCloud, servicesOnly: !createCloud });
}
