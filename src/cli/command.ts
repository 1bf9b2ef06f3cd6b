import type { Logger } from '../contract/contract.js';
import { readCommandLine } from './flags/command-line.js';
import { helpText } from './flags/help.js';
import { createLogger } from './log.js';
import type { CloudManagerOptions, ManagerOptions } from './options.js';
import { boundedWriter } from '../util/bounded-writer.js';
import { describeError, messageOf, oneLine } from '../util/error-text.js';
import { VERSION } from '../util/version.js';
import { exit, flushed, stopOnSignals } from './stopping.js';
import { UsageError } from './usage-error.js';
import { favourMemory } from './v8-settings.js';

export interface Program extends Omit<ManagerOptions, 'createProvider'> {
  /** Listed by --help. */
  readonly providerNames?: readonly string[];
  /** A second line of usage for --help. */
  readonly otherUsage?: string;
  /** Gets the value of --cloud-provider. */
  readonly chooseProvider?: ((name: string) => ManagerOptions['createProvider']) | undefined;
  readonly createCloud?: CloudManagerOptions['createCloud'] | undefined;
}

async function main(program: Program): Promise<number> {
  const { createCloud, chooseProvider } = program;
  if (Boolean(createCloud) === Boolean(chooseProvider))
    throw new TypeError('give runCloudControllerManager either createCloud or createProvider, and not both');
  const commandLine = readCommandLine(process.argv.slice(2), program.flags, createCloud !== undefined);
  const { flags, ignored } = commandLine;
  if (flags.help || flags.version) {
    process.stdout.write(flags.help ? helpText(program) : `${program.name} ${program.version ?? VERSION}\n`);
    await flushed(process.stdout);
    return 0;
  }
  const createProvider = chooseProvider?.(flags['cloud-provider']);
  // The version comes before any other line, but a mistake in a flag or a file stays the only line.
  let hasGreeted = false;
  const greet = (): void => {
    if (hasGreeted) return;
    hasGreeted = true;
    log.info(
      { version: program.version ?? VERSION, 'kube-ccm': VERSION, node: process.version },
      `Starting ${program.name}`,
    );
  };
  const writeLine = boundedWriter(process.stderr, () => log);
  const log: Logger = await createLogger({
    format: flags['logging-format'],
    debug: flags.v >= 4,
    write(line) {
      greet();
      writeLine(line);
    },
  });
  const stop = stopOnSignals(log, flags['drain-timeout']);
  // One forgotten await in a provider must not stop the controller for every Service.
  process.on('unhandledRejection', (error) =>
    log.error({ error: describeError(error) }, 'A promise was rejected and nothing awaited it'),
  );

  // Imported only now, so that --help and a mistyped flag load no dependency.
  const { prepareManager } = await import('./manager.js');
  favourMemory();
  const manager = await prepareManager({
    ...commandLine,
    controllers: program.controllers ?? {},
    createProvider,
    createCloud,
    log,
  });
  if (!flags['dry-run']) greet();
  const inert = ignored.map((name) => `--${name}`).join(' ');
  if (inert !== '') log.warn(`These flags of Go managers have no effect here: ${inert}`);
  try {
    await manager.run(stop);
    // A report waits for a slow reader, such as a pager.
    if (flags['dry-run']) await flushed(process.stdout);
    return 0;
  } catch (error) {
    if (error instanceof UsageError) throw error;
    log.error({ err: error }, 'Exiting');
    return 1;
  }
}

export async function runCommand(program: Program): Promise<never> {
  // A reader that went away, as `| head` does, must not end a leader in the middle of a call.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  try {
    return await exit(await main(program));
  } catch (error) {
    process.stderr.write(`${program.name}: ${oneLine(messageOf(error))}\n`);
    return exit(1);
  }
}
