/** Deep equality for parsed JSON. It runs on every watch event, where the general one of node:util is too slow. */
export function isSameJson(first: unknown, second: unknown): boolean {
  if (first === second) return true;
  if (typeof first !== 'object' || typeof second !== 'object' || first === null || second === null)
    return false;
  const keys = Object.keys(first);
  if (keys.length !== Object.keys(second).length || Array.isArray(first) !== Array.isArray(second))
    return false;
  for (const key of keys) {
    if (!isSameJson((first as Record<string, unknown>)[key], (second as Record<string, unknown>)[key]))
      return false;
  }
  return true;
}
