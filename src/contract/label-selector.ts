import { isLabelKey, isLabelValue } from '../util/names.js';

type Labels = Readonly<Record<string, string>>;
export type LabelTest = (labels: Labels) => boolean;

/** A run of text up to the next comma that is outside parentheses. */
const REQUIREMENT = /(?:[^,(]|\([^)]*\)?)+/g;

/** Reads what follows the key. The test gets undefined for a label that is not there. */
function readCondition(text: string): ((value: string | undefined) => boolean) | undefined {
  if (text === '') return (value) => value !== undefined;
  const [, operator = '', operand = ''] =
    /^(==?|!=|[<>])([^,]*)$/.exec(text) ?? /^(in|notin)\s*\((.*)\)$/is.exec(text) ?? [];
  const values = operand.split(',').map((value) => value.trim());
  if (operator === '' || !values.every(isLabelValue)) return undefined;
  if (operator === '<' || operator === '>') {
    if (!/^\d+$/.test(operand.trim())) return undefined;
    const bound = BigInt(operand);
    return (value = '') =>
      /^\d+$/.test(value) && (operator === '<' ? BigInt(value) < bound : BigInt(value) > bound);
  }
  const isWanted = !['!=', 'notin'].includes(operator.toLowerCase());
  return (value) => (value !== undefined && values.includes(value)) === isWanted;
}

function readRequirement(text: string): LabelTest | undefined {
  const [, not, key = '', rest = ''] = /^(!?)\s*([\w./-]*)\s*(.*)$/s.exec(text) ?? [];
  const condition = readCondition(rest);
  if (!isLabelKey(key) || !condition || (not && rest !== '')) return undefined;
  return (labels) => condition(Object.hasOwn(labels, key) ? labels[key] : undefined) !== Boolean(not);
}

/** Reads the syntax of `kubectl --selector`. Gives undefined for anything else. Empty text selects all. */
export function readLabelSelector(text: string): LabelTest | undefined {
  const requirements = (text.match(REQUIREMENT) ?? []).map((requirement) => requirement.trim());
  const tests = requirements.filter((requirement) => requirement !== '').map(readRequirement);
  if (!tests.every((test) => test !== undefined)) return undefined;
  return (labels) => tests.every((test) => test(labels));
}
