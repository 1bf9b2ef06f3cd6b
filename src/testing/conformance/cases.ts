import { messageOf } from '../../util/error-text.js';
import { DECLARED_RULES, UNDECLARED_RANGES_RULE } from './declared-rules.js';
import { INSPECTED_RULES } from './inspected-rules.js';
import { INVENTORY_RULES, OTHER_CLUSTERS_RULE } from './inventory-rules.js';
import type { ConformanceOptions } from './options.js';
import type { Rule } from './rule.js';
import { RULES } from './rules.js';
import { Trial } from './trial.js';

const nameOf = (rule: Rule): string => (rule.isDeclared ? `if declared, ${rule.name}` : rule.name);

async function run(rules: readonly Rule[], options: ConformanceOptions): Promise<void> {
  const trial = new Trial(options);
  await trial.start();
  try {
    for (const rule of rules) {
      if (rule.isDeclared?.(trial.provider) === false) continue;
      await rule.check(trial).catch((error: unknown) => {
        throw new Error(`${nameOf(rule)}: ${messageOf(error)}\nThe rule: ${rule.why}`, { cause: error });
      });
      await trial.deleteAll();
    }
  } finally {
    await trial.cleanUp();
  }
}

/** What every provider owes the controller, for any test runner. A failure explains the rule. */
export function conformanceCases(
  options: ConformanceOptions,
): { readonly name: string; readonly run: () => Promise<void> }[] {
  const { features = [] } = options;
  const unknown = features.find((feature) => !RULES.some((rule) => rule.feature === feature));
  if (unknown !== undefined) {
    throw new TypeError(
      `unknown feature ${unknown}; choose from ${RULES.flatMap((rule) => rule.feature ?? []).join(', ')}`,
    );
  }
  const rules = RULES.filter(({ feature }) => !feature || features.includes(feature));
  if (options.inspect) rules.push(...INSPECTED_RULES, UNDECLARED_RANGES_RULE, ...DECLARED_RULES);
  if (options.createInventory) rules.push(...INVENTORY_RULES);
  if (options.createInventory && !options.singleCluster) rules.push(OTHER_CLUSTERS_RULE);
  // The cases are listed before any provider exists. Where declarations get no cases of their own, the first
  // case checks them, so that none goes unchecked.
  const unlisted = options.inspect ? [] : DECLARED_RULES;
  return rules.map((rule, index) => ({
    name: nameOf(rule),
    run: () => run(index === 0 ? [rule, ...unlisted] : [rule], options),
  }));
}
