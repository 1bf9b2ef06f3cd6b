import { setTimeout as delay } from 'node:timers/promises';
import type { Service } from '../../contract/contract.js';
import { buildService } from '../builders.js';
import { expectDeletion, expectSameAddress } from './expectations.js';
import type { Rule } from './rule.js';
import { ensureAndSpoil } from './spoil.js';
import type { Trial } from './trial.js';

const ABORT_DELAYS_MS = [0, 5, 50];
const CONCURRENT_SERVICES = 5;

async function abortEnsure(trial: Trial, afterMs: number): Promise<Service> {
  const service = trial.service({ name: `-${afterMs}` });
  const abort = new AbortController();
  const ensuring = trial.provider
    .ensureLoadBalancer(trial.request(service, trial.nodes, abort.signal))
    .catch(() => undefined);
  if (afterMs > 0) await Promise.race([ensuring, delay(afterMs)]);
  abort.abort();
  await trial.outlast(ensuring);
  return service;
}

async function expectApart(trial: Trial, first: Service, second: Service): Promise<void> {
  await trial.ensure(first);
  const address = await trial.ensure(second);
  await trial.delete(first);
  await trial.expectPresent(second, 'after its namesake was deleted');
  await trial.expectAbsent(first, 'after delete');
  expectSameAddress(address, await trial.ensure(second));
}

/** Making, finding and deleting a load balancer. */
export const LIFECYCLE_RULES: readonly Rule[] = [
  {
    name: 'ensure makes a balancer and returns a valid status',
    why: 'The status becomes the address of the Service. Until there is one, throw RetryAfterError.',
    async check(trial) {
      if ((await trial.ensure(trial.service())).length === 0)
        throw new Error('the status has no ingress entry');
    },
  },
  {
    name: 'ensure twice gives one balancer and one address',
    why: 'Ensure is repeated after edits, restarts and lost answers, even before the status is stored. Look for the load balancer before making one.',
    async check(trial) {
      const service = trial.service();
      const address = await trial.ensure(service);
      service.status = { loadBalancer: {} };
      expectSameAddress(address, await trial.ensure(service));
      await expectDeletion(trial, service);
    },
  },
  {
    name: 'delete removes the balancer, and works twice',
    why: 'The finalizer comes off when delete returns, and delete is repeated if that write fails. Treat "not found" as success.',
    async check(trial) {
      const service = trial.service();
      await trial.ensure(service);
      await expectDeletion(trial, service);
      await expectDeletion(trial, service);
    },
  },
  {
    name: 'only ensure makes a balancer',
    why: 'An update may come for a Service that ensure has refused, unless updatesDuringFailure is false. If it finds no load balancer, it must create none.',
    async check(trial) {
      const service = trial.service();
      await trial.ensure(service);
      await expectDeletion(trial, service);
      if (trial.updatesDuringFailure) await trial.outlast(trial.update(service, trial.nodes));
      await trial.expectAbsent(service, 'after an update that found none');
    },
  },
  {
    name: 'delete works before any ensure',
    why: 'The finalizer goes on before the first ensure, so a Service may be deleted with nothing made. If delete throws, it stays for ever.',
    async check(trial) {
      const other = trial.service({ name: '-other' });
      await trial.ensure(other);
      await expectDeletion(trial, trial.service());
      await trial.expectPresent(other, 'after another Service was deleted');
    },
  },
  {
    name: 'delete and ensure work after an aborted ensure',
    why: 'An ensure may end half way, with no status stored. Delete must find what was made by the UID, or it leaks. The next ensure must finish it.',
    async check(trial) {
      for (const ms of ABORT_DELAYS_MS) {
        await expectDeletion(trial, await abortEnsure(trial, ms));
      }
      await trial.ensure(await abortEnsure(trial, 0));
    },
  },
  {
    name: 'delete works with bad annotations',
    why: 'A user who mistyped an annotation must still be able to delete the Service. Do not validate annotations in delete.',
    async check(trial) {
      const service = trial.service();
      await expectDeletion(trial, await ensureAndSpoil(trial, service));
    },
  },
  {
    name: 'delete works after the type has changed',
    why: 'When a Service stops being a LoadBalancer, the API server clears its status and node ports before delete is called.',
    async check(trial) {
      const service = trial.service();
      await trial.ensure(service);
      service.spec = buildService({ spec: { type: 'ClusterIP' } }).spec;
      service.status = { loadBalancer: {} };
      await expectDeletion(trial, service);
    },
  },
  {
    name: 'namesakes in two namespaces stay apart',
    why: 'A name is unique only within its namespace. Identify load balancers by the UID.',
    check: (trial) =>
      expectApart(trial, trial.service({ namespace: 'one' }), trial.service({ namespace: 'two' })),
  },
  {
    name: 'a new UID under an old name stays apart',
    why: 'A Service that is deleted and made again is another Service. Identify load balancers by the UID.',
    check: (trial) => expectApart(trial, trial.service(), trial.service()),
  },
  {
    name: 'ensure works with no nodes',
    why: 'A cluster may scale to zero, and its Services must keep their addresses.',
    async check(trial) {
      const service = trial.service();
      const address = await trial.ensure(service);
      expectSameAddress(address, await trial.ensure(service, []));
    },
  },
  {
    name: 'a change of nodes keeps the balancer',
    why: 'Nodes come and go all the time. An update changes the backends and nothing else.',
    async check(trial) {
      const service = trial.service();
      const address = await trial.ensure(service, trial.nodes.slice(0, 1));
      for (const nodes of [trial.nodes, trial.nodes.slice(1)]) {
        await trial.update(service, nodes);
        await trial.expectPresent(service, 'after an update');
      }
      expectSameAddress(address, await trial.ensure(service));
    },
  },
  {
    name: 'a change of ports keeps the address',
    why: 'Clients and DNS hold the address. Change the listeners of the balancer, and do not replace it.',
    async check(trial) {
      const service = trial.service();
      const address = await trial.ensure(service);
      for (const ports of [[18_080, 18_443], [18_443]]) {
        trial.edit(service, { ports });
        expectSameAddress(address, await trial.ensure(service));
      }
      await expectDeletion(trial, service);
    },
  },
  {
    name: 'concurrent Services each get a balancer',
    why: 'Calls for different Services run side by side. Guard what they share, such as a pool of addresses.',
    async check(trial) {
      const services = Array.from({ length: CONCURRENT_SERVICES }, (_, index) =>
        trial.service({ name: `-${index}` }),
      );
      const ensuring = services.map((service) => trial.ensure(service));
      await Promise.allSettled(ensuring);
      const addresses = (await Promise.all(ensuring)).map(String);
      if (new Set(addresses).size < services.length)
        throw new Error(`Services on one port share an address: ${addresses.join(' ')}`);
      await Promise.all(services.map((service) => expectDeletion(trial, service)));
    },
  },
  {
    name: 'a new process finds the balancers of the last',
    why: 'Leaders change. Keep what identifies a load balancer in the cloud or on the Service, not in memory.',
    async check(trial) {
      const [kept, deleted] = [trial.service({ name: '-kept' }), trial.service({ name: '-deleted' })];
      await trial.ensure(deleted);
      const address = await trial.ensure(kept);
      await trial.restart();
      expectSameAddress(address, await trial.ensure(kept));
      await expectDeletion(trial, deleted);
    },
  },
];
