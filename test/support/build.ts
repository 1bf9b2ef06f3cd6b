import { run } from './processes.js';

/** The system tests run the built command, as users do. */
export default async function build(): Promise<void> {
  await run(process.execPath, ['node_modules/typescript/bin/tsc', '--noCheck']);
}
