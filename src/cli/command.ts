import { unlessAborted } from '../util/clock.js';
import { describeError, messageOf, oneLine } from '../util/error-text.js';
import { createLogger } from '../util/log.js';
import { VERSION } from '../util/version.js';
import { helpText, readCommandLine } from './flags/command-line.js';
import type { CloudManagerOptions, ManagerOptions, Program } from './options.js';
import { exit, favourMemory, flushed, stopOnSignals } from './process.js';
import { UsageError } from './usage-error.js';

/** A provider is a cloud that has only load balancers. Null is checked, where undefined would count as no part. */
export const cloudOf =
  (createProvider: ManagerOptions['createProvider']): CloudManagerOptions['createCloud'] =>
  async (context) => ({ loadBalancers: (await createProvider(context)) ?? null });

async function main(program: Program): Promise<number> {
  const { name, version = VERSION } = program;
  const commandLine = readCommandLine(process.argv.slice(2), program);
  const { flags, settings, ignored } = commandLine;
  if (flags.help || flags.version) {
    process.stdout.write(flags.help ? helpText(program) : `${name} ${version}\n`);
    await flushed(process.stdout);
    return 0;
  }
  const createCloud = program.chooseCloud(flags['cloud-provider']);
  // The version comes before any other line, but a mistake in a flag or a file stays the only line.
  let hasGreeted = false;
  const greet = (): void => {
    if (hasGreeted) return;
    hasGreeted = true;
    log.info({ version, 'kube-ccm': VERSION, node: process.version }, `Starting ${name}`);
  };
  const log = createLogger(process.stderr, {
    format: flags['logging-format'],
    level: flags.v >= 4 ? 'debug' : 'info',
    beforeLine: greet,
  });
  const stop = stopOnSignals(log, settings.drainTimeoutMs);
  // One forgotten await in a provider must not stop the controller for every Service.
  process.on('unhandledRejection', (error) =>
    log.error({ error: describeError(error) }, 'A promise was rejected and nothing awaited it'),
  );

  // Imported only now, so that --help and a mistyped flag are quick, and a signal is heard.
  const preparing = import('./manager.js').then(({ prepareManager }) => {
    stop.signal.throwIfAborted();
    favourMemory();
    return prepareManager({ ...commandLine, program, createCloud, log });
  });
  // Nothing has been started yet, so a signal need not wait for a cloud that is slow to answer.
  const run = await unlessAborted(preparing, stop.signal).catch((error: unknown) => {
    if (!stop.signal.aborted) throw error;
  });
  if (!run) return flags['dry-run'] ? 1 : 0;
  if (!flags['dry-run']) greet();
  const inert = ignored.map((flag) => `--${flag}`).join(' ');
  if (inert !== '') log.warn(`These flags of Go managers have no effect here: ${inert}`);
  try {
    await run(stop);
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
