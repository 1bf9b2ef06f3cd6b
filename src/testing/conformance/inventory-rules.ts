import type { Inventory } from '../../contract/cloud.js';
import type { Service } from '../../contract/contract.js';
import { expectDeletion } from './expectations.js';
import type { Rule } from './rule.js';
import type { Trial } from './trial.js';

type Entry = Awaited<ReturnType<Inventory['list']>>[number];

async function entriesOf(trial: Trial, service: Service, clusterName?: string): Promise<Entry[]> {
  const inventory = await trial.inventory();
  const entries = await trial.call('list', (context) =>
    inventory.list({ ...context, clusterName: clusterName ?? context.clusterName }),
  );
  const { uid } = service.metadata;
  return entries.filter(({ serviceUID }) => serviceUID === uid || serviceUID === uid.slice(0, -1));
}

async function ensureListed(trial: Trial, name: string): Promise<{ service: Service; entries: Entry[] }> {
  const service = trial.service({ name });
  await trial.ensure(service);
  const entries = await entriesOf(trial, service);
  if (entries.length === 0) throw new Error(`no entry has the serviceUID ${service.metadata.uid}`);
  return { service, entries };
}

const idsOf = (entries: readonly Entry[]): string[] => entries.map(({ id }) => id).sort();

/** Asked for by the option `createInventory`. */
export const INVENTORY_RULES: readonly Rule[] = [
  {
    name: "the inventory lists each load balancer under its Service's UID",
    why: 'A load balancer whose serviceUID matches no Service counts as an orphan, and may be deleted. Give the UID as the Service has it; only its last character may be missing.',
    async check(trial) {
      const [first, second] = [await ensureListed(trial, '-1'), await ensureListed(trial, '-2')];
      const ids = idsOf([...first.entries, ...second.entries]);
      if (ids.some((id) => typeof id !== 'string' || id === '') || new Set(ids).size < ids.length)
        throw new Error(`each entry needs an id of its own, and they have ${JSON.stringify(ids)}`);
      if (idsOf(await entriesOf(trial, first.service)).join() !== idsOf(first.entries).join())
        throw new Error('the id changed between two lists');
    },
  },
  {
    name: 'the inventory drops a deleted load balancer',
    why: 'What stays listed after its Service has gone is reported as an orphan.',
    async check(trial) {
      const { service } = await ensureListed(trial, '');
      await expectDeletion(trial, service);
      if ((await entriesOf(trial, service)).length > 0) throw new Error('it is still listed after delete');
    },
  },
  {
    name: 'the inventory lists an orphan, and deletes that one alone',
    why: 'The list must come from the cloud, because no Service tells of an orphan. ensureDeleted, if there is one, gets only an entry of the list. It must remove all of that load balancer, and treat "not found" as success.',
    async check(trial) {
      const [orphan, wanted] = [await ensureListed(trial, '-orphan'), await ensureListed(trial, '-wanted')];
      trial.abandon(orphan.service);
      await trial.restart();
      if ((await entriesOf(trial, orphan.service)).length === 0)
        throw new Error('a new process does not list the load balancer of a Service that is gone');
      const inventory = await trial.inventory();
      if (!inventory.ensureDeleted) return;
      for (const loadBalancer of [...orphan.entries, ...orphan.entries])
        await trial.call('ensureDeleted', async (context) =>
          inventory.ensureDeleted?.({ ...context, loadBalancer }),
        );
      await trial.expectAbsent(orphan.service, 'after ensureDeleted');
      await trial.expectPresent(wanted.service, 'after another was deleted');
    },
  },
];

export const OTHER_CLUSTERS_RULE: Rule = {
  name: "the inventory leaves out other clusters' load balancers",
  why: "Another cluster's Services are unknown here, so all of its load balancers would count as orphans. Mark each with clusterName, and list by it.",
  async check(trial) {
    const { service } = await ensureListed(trial, '');
    // Names that a search by prefix would confuse with `kubernetes`.
    for (const other of ['kube', 'kubernetes-2'])
      if ((await entriesOf(trial, service, other)).length > 0)
        throw new Error(`a load balancer of the cluster kubernetes is listed for the cluster ${other}`);
  },
};
