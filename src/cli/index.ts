import { runCommand } from './command.js';
import type { FlagDefinitions, ManagerOptions } from './options.js';

export type { ControllerContext, FlagDefinition, ManagerContext, ManagerOptions } from './options.js';

/** A whole binary: reads process.argv, handles SIGTERM and SIGINT, and ends the process with its exit code. */
export function runCloudControllerManager<const Definitions extends FlagDefinitions = Record<never, never>>(
  options: ManagerOptions<Definitions>,
): Promise<never> {
  const { name, version, flags, controllers, createProvider } = options as unknown as ManagerOptions;
  return runCommand({ name, version, flags, controllers, chooseProvider: () => createProvider });
}
