import { isIP } from 'node:net';
import type { CloudProvider, Service, ServiceFeature } from '../../contract/contract.js';
import { verdictOn } from '../../util/verdict.js';
import { expectBackends, expectLifecycle, expectPorts, expectSame, type Rule } from './rule.js';
import { ensureAndSpoil } from './spoil.js';
import type { Trial } from './trial.js';

const RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';
const EVERYONE = ['0.0.0.0/0', '::/0'];
const UNLIKELY_ADDRESS = '192.0.2.213';

const declares = (feature: ServiceFeature) => (provider: CloudProvider) =>
  provider.serviceFeatures?.includes(feature) ?? false;
const updatesDuringFailure = (provider: CloudProvider): boolean => provider.updatesDuringFailure === true;

async function expectRanges(trial: Trial, service: Service, wanted: string[], when: string): Promise<void> {
  await trial.ensure(service);
  const found = await trial.inspect(service, when);
  if (!found || !('sourceRanges' in found)) return;
  const ranges = found.sourceRanges ?? [];
  const isOpen = ranges.every((range) => EVERYONE.includes(range));
  if (wanted.length > 0 || !isOpen) expectSame(`the source ranges ${when}`, ranges, wanted);
}

async function expectRangesToFollow(trial: Trial): Promise<void> {
  const service = trial.service();
  for (const ranges of [['192.0.2.0/24', '198.51.100.0/24'], ['198.51.100.0/24'], []]) {
    trial.edit(service, { spec: { loadBalancerSourceRanges: ranges } });
    await expectRanges(trial, service, ranges, 'after ensure');
  }
  service.metadata.annotations = { ...service.metadata.annotations, [RANGES_ANNOTATION]: '203.0.113.0/24' };
  await expectRanges(trial, service, ['203.0.113.0/24'], 'given by the annotation');
}

/** For the provider that has no `serviceFeatures`, and so gets every Service. */
export const UNDECLARED_RANGES_RULE: Rule = {
  name: 'without serviceFeatures, source ranges are honoured or refused',
  why: 'A restricted Service must never get an open load balancer. If the cloud cannot restrict, declare serviceFeatures without sourceRanges.',
  async check(trial) {
    if (trial.provider.serviceFeatures) return;
    await expectRangesToFollow(trial).catch((error: unknown) => {
      if (verdictOn(error).outcome !== 'invalid') throw error;
    });
  },
};

/** Asked for by the provider's own declarations. */
export const DECLARED_RULES: readonly Rule[] = [
  {
    name: 'sourceRanges restrict the clients, and follow edits',
    isDeclared: declares('sourceRanges'),
    why: 'A restricted Service must never get an open load balancer. sourceRanges(service) reads both the field and the annotation.',
    check: expectRangesToFollow,
  },
  {
    name: 'loadBalancerIP becomes the address',
    isDeclared: declares('loadBalancerIP'),
    why: 'DNS and firewalls already hold that address. If the cloud cannot give it, throw, and publish no other.',
    async check(trial) {
      const { loadBalancerIP: available } = trial.options;
      const loadBalancerIP = available ?? UNLIKELY_ADDRESS;
      const ensuring = trial.ensure(trial.service({ spec: { loadBalancerIP } }));
      const addresses = await (available ? ensuring : ensuring.catch(() => undefined));
      // A hostname may stand for the address.
      if (addresses && !addresses.some((address) => address === loadBalancerIP || isIP(address) === 0))
        throw new Error(`the Service asked for ${loadBalancerIP}, and got ${addresses.join() || 'nothing'}`);
    },
  },
  {
    name: 'localTrafficPolicy moves the health check, and moves it back',
    isDeclared: declares('localTrafficPolicy'),
    why: 'Under the Local policy, a node without a pod drops the traffic. Only healthCheckNodePort tells which nodes have one; healthCheck(service) gives it.',
    async check(trial) {
      const service = trial.service({ spec: { externalTrafficPolicy: 'Local' } });
      const { healthCheckNodePort } = service.spec;
      await trial.ensure(service);
      const local = await trial.inspect(service, 'under Local');
      if (local && 'healthCheckPort' in local)
        expectSame(
          'the health check port under Local',
          [local.healthCheckPort ?? 'none'],
          [healthCheckNodePort],
        );
      trial.edit(service, {});
      await trial.ensure(service);
      if ((await trial.inspect(service, 'under Cluster'))?.healthCheckPort === healthCheckNodePort)
        throw new Error(
          `port ${healthCheckNodePort} is still probed under Cluster, where nothing answers on it`,
        );
    },
  },
  {
    name: 'clientIPAffinity is turned on and off',
    isDeclared: declares('clientIPAffinity'),
    why: 'kube-proxy keeps a client on one pod only within a node, so the load balancer must keep it on one node.',
    async check(trial) {
      const service = trial.service();
      for (const sessionAffinity of ['ClientIP', 'None']) {
        trial.edit(service, { spec: { sessionAffinity } });
        await trial.ensure(service);
        const found = await trial.inspect(service, 'after ensure');
        if (found && 'clientIPAffinity' in found)
          expectSame(
            `clientIPAffinity under ${sessionAffinity}`,
            [Boolean(found.clientIPAffinity)],
            [sessionAffinity === 'ClientIP'],
          );
      }
    },
  },
  {
    name: 'udp ports are served',
    isDeclared: declares('udp'),
    why: 'The controller passes on Services with UDP ports, because udp is in serviceFeatures.',
    check: (trial) => expectLifecycle(trial, [{ port: 18_053, protocol: 'UDP' }]),
  },
  {
    name: 'sctp ports are served',
    isDeclared: declares('sctp'),
    why: 'The controller passes on Services with SCTP ports, because sctp is in serviceFeatures.',
    check: (trial) => expectLifecycle(trial, [{ port: 18_053, protocol: 'SCTP' }]),
  },
  {
    name: 'mixedProtocols are served side by side',
    isDeclared: declares('mixedProtocols'),
    why: 'The controller passes on Services with two protocols, on one port or on two, because mixedProtocols is in serviceFeatures.',
    async check(trial) {
      const protocol = declares('sctp')(trial.provider) && !declares('udp')(trial.provider) ? 'SCTP' : 'UDP';
      for (const port of [18_080, 18_053])
        await expectLifecycle(trial, [{ port }, { port: 18_053, protocol }]);
    },
  },
  {
    name: 'ipv6 Services get an IPv6 address',
    isDeclared: declares('ipv6'),
    why: 'The controller passes on IPv6 Services, because ipv6 is in serviceFeatures. The status needs an IPv6 address, or a hostname.',
    async check(trial) {
      const addresses = await trial.ensure(trial.service({ spec: { ipFamilies: ['IPv6'] } }));
      if (addresses.every((address) => isIP(address) === 4))
        throw new Error(`the Service got ${addresses.join() || 'nothing'}`);
    },
  },
  {
    name: 'updatesDuringFailure sets the backends of an invalid Service, and nothing else',
    isDeclared: updatesDuringFailure,
    why: 'Such an update comes while ensure refuses the Service, and after a restart too. Find the load balancer by the UID, validate nothing, and change only its backends.',
    async check(trial) {
      if (!trial.provider.updateLoadBalancer) throw new Error('there is no updateLoadBalancer');
      const service = trial.service();
      const invalid = await ensureAndSpoil(trial, service);
      trial.edit(invalid, { ports: [18_080, 18_443] });
      if (trial.options.features?.includes('restart')) await trial.restart();
      for (const nodes of [trial.nodes.slice(1), trial.nodes]) {
        await trial.update(invalid, nodes, service);
        await expectBackends(trial, service, nodes, 'after an update');
        await expectPorts(trial, service, 'after an update');
      }
    },
  },
  {
    name: 'updatesDuringFailure creates nothing',
    isDeclared: updatesDuringFailure,
    why: 'Such an update may come before any ensure has succeeded. With no load balancer, it does nothing and returns.',
    async check(trial) {
      const service = trial.service();
      await trial.update(service, trial.nodes);
      await trial.expectAbsent(service, 'after an update that no ensure came before');
    },
  },
];
