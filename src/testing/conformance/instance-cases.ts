import { isDeepStrictEqual } from 'node:util';
import type { Machine } from '../../controllers/instances/answer.js';
import { isSameMachine } from '../../controllers/instances/node-facts.js';
import { DEFAULT_BATCH_SIZE } from '../../controllers/instances/lookups.js';
import { formatAddresses } from '../../controllers/node/addresses.js';
import { initialLabels } from '../../controllers/node/labels.js';
import { type InstancesConformanceOptions, InstanceTrial } from './instance-trial.js';
import { type ConformanceCase, explainFailure, type Rule } from './rule.js';

interface InstanceRule extends Rule<InstanceTrial> {
  applies?(options: InstancesConformanceOptions): boolean;
}

function expectUsable(machine: Machine): void {
  if (!machine.addresses.some(({ type }) => type.endsWith('IP')))
    throw new Error(`${machine.providerID} has no IP address`);
  const initial = initialLabels(machine, {});
  const [fault] = 'refusal' in initial ? [initial.refusal] : initial.leftOut;
  if (fault) throw new Error(fault);
}

/** Gives a cache the chance to remember the machine as it was. */
async function changeSecondMachine(trial: InstanceTrial, change: 'stop' | 'terminate'): Promise<void> {
  await trial.expect([trial.second, 'running', 'stopped']);
  await trial.describe([trial.second], { fresh: false });
  await trial.options[change]?.(trial.second);
}

const RULES: readonly InstanceRule[] = [
  {
    name: 'a running machine has its providerID, an IP address and valid labels',
    why: 'A Node is initialized from this answer. A bad one leaves it tainted, or without an address or a label.',
    async check(trial) {
      (await trial.expectRunning(trial.first)).forEach(expectUsable);
    },
  },
  {
    name: 'each Node of a batch gets its own machine, with the addresses in a steady order',
    why: 'The first address of a type is the one that Kubernetes uses, and every change of order is written to the Node.',
    async check(trial) {
      const { first, second } = trial;
      const alone = [...(await trial.expectRunning(first)), ...(await trial.expectRunning(second))];
      const forward = await trial.expectRunning(first, second);
      const backward = (await trial.expectRunning(second, first)).reverse();
      const [expected, ...others] = [alone, forward, backward].map((machines) =>
        machines.map(({ addresses }) => formatAddresses(addresses)),
      );
      if (expected?.[0] === expected?.[1])
        throw new Error(`both machines have the addresses ${expected?.[0]}`);
      const other = others.find((addresses) => !isDeepStrictEqual(addresses, expected));
      if (other)
        throw new Error(`the addresses were ${expected?.join(' and ')}, and then ${other.join(' and ')}`);
    },
  },
  {
    name: 'a Node without a providerID is found by its name',
    why: 'A kubelet registers without one, and the one that it is given can never be changed. If yours must have --provider-id, pass findsByName: false.',
    applies: ({ findsByName = true }) => findsByName,
    async check(trial) {
      for (const node of [trial.first, trial.second]) {
        const [{ providerID }] = (await trial.expectRunning({ ...node, providerID: '' })) as [Machine];
        if (!isSameMachine(providerID, node.providerID, trial.instances.ignoresCase))
          throw new Error(`expected ${node.providerID} for ${node.name}, but got ${providerID}`);
      }
    },
  },
  {
    name: 'an unknown name gets no machine',
    why: "A match on a part of the name, or the first of a list, gives a Node another machine's providerID for good.",
    async check(trial) {
      for (const name of [`${trial.first.name}0x`, trial.first.name.slice(0, -1) || 'x'])
        if (name !== trial.second.name)
          await trial.expect(
            [{ ...trial.absent, name, providerID: '' }, 'not-found', 'unmanaged', 'unknown'],
            [trial.second, 'running'],
          );
    },
  },
  {
    name: 'a Node with a providerID is found by that, and never by its name',
    why: 'A machine can be renamed, and a name can be reused. Going by the name deletes a live Node, or keeps a dead one.',
    async check(trial) {
      await trial.expectRunning({ ...trial.first, name: 'renamed' });
      await trial.expect([{ ...trial.absent, name: trial.first.name }, 'not-found']);
    },
  },
  {
    name: 'a machine that never existed is not-found, and the rest of its batch is answered',
    why: 'After an Error the Node is never deleted. After terminated it is deleted at once, even if the account is wrong or the machine is new.',
    async check(trial) {
      await trial.expect([trial.first, 'running'], [trial.absent, 'not-found'], [trial.second, 'running']);
    },
  },
  {
    name: "another cloud's providerID is unmanaged, and the rest of its batch is answered",
    why: 'A Node that is called not-found may be deleted whenever it is not Ready. An Error is safe too, but is reported.',
    async check(trial) {
      const foreign = { ...trial.absent, providerID: 'another-cloud://rack-1/machine-1' };
      await trial.expect([foreign, 'unmanaged', 'unknown'], [trial.first, 'running']);
    },
  },
  {
    name: 'a full batch is answered to its end',
    why: 'If the cloud takes fewer IDs or gives pages, the Nodes that are cut off must not become not-found. Read every page, or lower batchSize.',
    async check(trial) {
      const { batchSize = DEFAULT_BATCH_SIZE } = trial.instances;
      const padding = Array.from(
        { length: batchSize - 1 },
        (_, index) => [{ ...trial.absent, name: `absent-${index}` }, 'not-found'] as const,
      );
      await trial.expect(...padding, [trial.second, 'running']);
    },
  },
  {
    name: 'a call that is aborted calls no machine absent',
    why: 'The signal aborts at the deadline. What was not read by then is unknown, so throw.',
    async check(trial) {
      await trial.expectRunning(trial.first, trial.second);
      await trial.expectNoFalseAbsence(AbortSignal.abort());
    },
  },
  {
    name: 'a cloud that fails calls no machine absent',
    why: 'Bad credentials or an outage say nothing about a machine. Let the error through: not-found gets Nodes deleted.',
    applies: (options) => options.breakCloud !== undefined,
    async check(trial) {
      await trial.expectRunning(trial.first, trial.second);
      const mend = await trial.options.breakCloud?.();
      try {
        const answers = await trial.expectNoFalseAbsence(
          AbortSignal.timeout(trial.options.timeoutMs ?? 60_000),
        );
        if (answers.some(({ state }) => state === 'running'))
          throw new Error(
            'a fresh look still found a machine, so breakCloud broke nothing or a cache answered',
          );
      } finally {
        await mend?.();
      }
    },
  },
  {
    name: 'a fresh look shows a stopped machine as stopped',
    why: 'Its Node gets the shutdown taint, and must not be deleted: the machine can be started again.',
    applies: (options) => options.stop !== undefined,
    async check(trial) {
      await changeSecondMachine(trial, 'stop');
      await trial.expect([trial.second, 'stopped'], [trial.first, 'running']);
    },
  },
  {
    name: 'a fresh look shows a destroyed machine as terminated or not-found',
    why: 'Only these answers get its Node deleted. With fresh, the answer must not come from a cache.',
    applies: (options) => options.terminate !== undefined,
    async check(trial) {
      await changeSecondMachine(trial, 'terminate');
      await trial.expect([trial.second, 'terminated', 'not-found'], [trial.first, 'running']);
    },
  },
];

/** What every cloud's instances owe the controllers, for any test runner. Run them in order, one at a time. */
export function instancesConformanceCases(options: InstancesConformanceOptions): ConformanceCase[] {
  return RULES.filter((rule) => rule.applies?.(options) ?? true).map((rule) => ({
    name: rule.name,
    run: async () => explainFailure(rule, new InstanceTrial(options, await options.createInstances())),
  }));
}
