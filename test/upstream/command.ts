/** Runs the body of a command. A failure prints without a stack, and exiting ends what it started. */
export async function runCommand(name: string, main: () => Promise<number>): Promise<never> {
  const code = await main().catch((error: Error) => {
    console.error(`${name}: ${error.message}`);
    return 1;
  });
  await new Promise((flushed) => process.stdout.write('', flushed));
  process.exit(code);
}

export function wholeNumber(option: string, text: string | undefined, max: number): number | undefined {
  if (text === undefined) return undefined;
  const value = Number(text);
  if (Number.isInteger(value) && value >= 1 && value <= max) return value;
  throw new Error(`--${option}: "${text}" is not a whole number from 1 to ${max}`);
}
