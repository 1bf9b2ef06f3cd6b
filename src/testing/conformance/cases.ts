import { FEATURE_RULES } from './feature-rules.js';
import { INVENTORY_RULES, OTHER_CLUSTERS_RULE } from './inventory-rules.js';
import { LIFECYCLE_RULES } from './lifecycle-rules.js';
import type { ConformanceOptions } from './options.js';
import { type ConformanceCase, explainFailure, type Rule } from './rule.js';
import { TRAFFIC_RULES } from './traffic-rules.js';
import { Trial } from './trial.js';

async function run(rule: Rule, options: ConformanceOptions): Promise<void> {
  if (typeof options.inspect !== 'function') {
    throw new TypeError(
      'add the option inspect(service), which reads the load balancer from the cloud and gives ' +
        '{ ports, targetPorts, nodes }; without it, a load balancer that carries no traffic would pass',
    );
  }
  const trial = new Trial(options);
  await trial.start();
  try {
    await explainFailure(rule, trial);
  } finally {
    await trial.cleanUp();
  }
}

/** What every provider owes the controller, for any test runner. A failure explains the rule. */
export function conformanceCases(options: ConformanceOptions): ConformanceCase[] {
  const rules = [...LIFECYCLE_RULES, ...TRAFFIC_RULES, ...FEATURE_RULES];
  if (options.createInventory) rules.push(...INVENTORY_RULES);
  if (options.createInventory && !options.singleCluster) rules.push(OTHER_CLUSTERS_RULE);
  return rules.map((rule) => ({ name: rule.name, run: () => run(rule, options) }));
}
