import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { SERVICES } from '../../../../src/kube/api.js';
import { LEASES } from '../../../../src/kube/lease/record.js';
import { fromRoot } from '../../../support/managers.js';
import { managerRig } from '../../../support/manager-rig.js';

// Each was recorded from that release, as the leader of an in-memory cluster.
it.each(['aa39164', '8e07128'])(
  'waits for the Lease of %s, rewrites none of its Services, and can delete them',
  async (release) => {
    const { services, lease } = JSON.parse(
      readFileSync(fromRoot(`test/fixtures/${release}/cluster.json`), 'utf8'),
    );
    const { cluster, start, pass, addNode } = managerRig();
    addNode('a');
    cluster.create(LEASES, lease);
    for (const service of services)
      cluster.update(SERVICES, { ...cluster.create(SERVICES, service), status: service.status }, 'status');
    const replica = start({ elect: true, settings: { loadBalancerClasses: ['example.com/internal'] } });
    const ensure = replica.cloud.ensureLoadBalancer.bind(replica.cloud);
    replica.cloud.ensureLoadBalancer = (request) => {
      if (request.service.metadata.name === 'degraded')
        request.events.warning('NoHealthyNodes', 'every node fails its check');
      return ensure(request);
    };
    await pass(14_000);
    expect(replica.cloud.calls).toEqual([]);
    await pass(2000);
    expect([replica.cloud.balancers.size, replica.writesTo('services')]).toEqual([services.length, []]);
    for (const { metadata } of services) cluster.delete(SERVICES, metadata);
    await pass(0);
    expect([replica.cloud.balancers.size, cluster.list(SERVICES)]).toEqual([0, []]);
  },
);
