/**
 * For `describe.skipIf(lacks(…))`. Says in one line how to get what is missing; in CI it fails instead,
 * because no suite may skip there.
 */
export function lacks(present: unknown, what: string, howToGet: string): boolean {
  if (present) return false;
  if (process.env.CI) throw new Error(`${what} is missing, and no suite may skip in CI: ${howToGet}`);
  process.stderr.write(`Skipping tests that need ${what}: ${howToGet}\n`);
  return true;
}
