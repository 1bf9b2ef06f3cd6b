import { groupedByType } from '../../kube/node.js';

type Fields = Record<string, unknown>;

const DELETE_FROM = '$deleteFromPrimitiveList/';

const isObject = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A Node's addresses are merged by type too, although several may share one. */
function mergeByType(current: Fields[], patch: Fields[]): Fields[] {
  if (patch.some(({ $patch }) => $patch === 'replace'))
    return groupedByType(patch.filter(({ $patch }) => !$patch));
  if (current.length === 0) return patch.filter(({ $patch }) => !$patch);
  let merged = [...current];
  for (const item of patch) {
    const index = merged.findIndex(({ type }) => type === item.type);
    if (item.$patch === 'delete') merged = merged.filter(({ type }) => type !== item.type);
    else if (index === -1) merged.push(item);
    else merged[index] = { ...merged[index], ...item };
  }
  return merged;
}

/**
 * The strategic merge patch, for the lists that it merges in our writes: finalizers, conditions and addresses. A plain
 * merge patch replaces every list.
 */
export function strategicMerge(current: unknown, patch: unknown, isPlain = false): unknown {
  if (!isObject(patch)) return patch;
  const result = { ...(isObject(current) && current) };
  for (const [key, value] of Object.entries(patch)) {
    const field = key.replace(DELETE_FROM, '');
    const list = (result[field] ?? []) as unknown[];
    if (value === null) delete result[field];
    else if (isPlain) result[key] = strategicMerge(result[key], value, isPlain);
    else if (field !== key) result[field] = list.filter((item) => !(value as unknown[]).includes(item));
    else if (key === 'finalizers') result[key] = [...new Set([...list, ...(value as unknown[])])];
    else if (key === 'conditions' || key === 'addresses')
      result[key] = mergeByType(list as Fields[], value as Fields[]);
    else result[key] = strategicMerge(result[key], value);
  }
  return result;
}
