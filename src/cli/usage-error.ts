/** A mistake in the flags or in a file that they name. It is shown as one line, without a stack. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}
