import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { SERVICES } from '../../../../src/kube/api.js';
import { LEASES } from '../../../../src/kube/lease/record.js';
import { fromRoot } from '../../../support/managers.js';
import { managerRig } from '../../../support/manager-rig.js';

// Recorded from the first release, as the leader of an in-memory cluster.
const { services, lease } = JSON.parse(readFileSync(fromRoot('test/fixtures/aa39164/cluster.json'), 'utf8'));

it('waits for a Lease of format 1, rewrites none of its Services, and can delete them', async () => {
  const { cluster, start, pass, addNode } = managerRig();
  addNode('a');
  cluster.create(LEASES, lease);
  for (const service of services)
    cluster.update(SERVICES, { ...cluster.create(SERVICES, service), status: service.status }, 'status');
  const replica = start({ elect: true, settings: { loadBalancerClasses: ['example.com/internal'] } });
  await pass(14_000);
  expect(replica.cloud.calls).toEqual([]);
  await pass(2000);
  expect([replica.cloud.balancers.size, replica.writesTo('services')]).toEqual([2, []]);
  for (const { metadata } of services) cluster.delete(SERVICES, metadata);
  await pass(0);
  expect([replica.cloud.balancers.size, cluster.list(SERVICES)]).toEqual([0, []]);
});
