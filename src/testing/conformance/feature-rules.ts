import { isIP } from 'node:net';
import type { V1ServicePort } from '@kubernetes/client-node';
import type { Service, ServiceFeature } from '../../contract/contract.js';
import { messageOf } from '../../util/error-text.js';
import {
  expectBackends,
  expectDeletion,
  expectOnlyBackendsToFollow,
  expectPorts,
  expectSame,
  refusalOf,
} from './expectations.js';
import type { Rule } from './rule.js';
import type { Edit, Trial } from './trial.js';

const RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';
const EVERYONE = ['0.0.0.0/0', '::/0'];
const DEFAULT_ADDRESS = '192.0.2.213';
const DUAL_STACK = { ipFamilies: ['IPv4', 'IPv6'], ipFamilyPolicy: 'RequireDualStack' };

interface Feature {
  readonly why: string;
  /** What a refusal must name. */
  readonly field: RegExp;
  /** Makes a Service ask for it. */
  readonly edit: Edit;
  expectHonoured(trial: Trial): Promise<void>;
}

const declares = (trial: Trial, feature: ServiceFeature): boolean =>
  trial.provider.serviceFeatures?.includes(feature) ?? false;

async function expectRanges(trial: Trial, service: Service, wanted: string[], when: string): Promise<void> {
  await trial.ensure(service);
  const ranges = await trial.inspect(service, 'sourceRanges', when);
  const isOpen = ranges.every((range) => EVERYONE.includes(range));
  if (wanted.length > 0 || !isOpen) expectSame(`the source ranges ${when}`, ranges, wanted);
}

/** A provider that serves some ports of a Service, as a TCP proxy does, must tell the user of the others. */
async function expectProtocols(trial: Trial, ports: V1ServicePort[]): Promise<void> {
  const service = trial.service({ ports });
  await trial.ensure(service);
  const found = (await trial.inspect(service, 'protocols', 'after ensure')).map((name) => name.toUpperCase());
  const isLeftOut = (protocol: string): boolean =>
    protocol !== 'TCP' && !found.includes(protocol) && trial.warnings.join().includes(protocol);
  const served = ports.filter(({ protocol = 'TCP' }) => !isLeftOut(protocol));
  expectSame(
    'the protocols after ensure',
    found,
    served.map(({ protocol = 'TCP' }) => protocol),
  );
  await expectPorts(trial, { ...service, spec: { ...service.spec, ports: served } }, 'after ensure');
  await expectDeletion(trial, service);
}

function protocolFeature(protocol: string): Feature {
  const ports = [{ port: 18_053, protocol }];
  return {
    why: `Serve each ${protocol} port, or name ${protocol} in a Warning.`,
    field: new RegExp(protocol),
    edit: { ports },
    expectHonoured: (trial) => expectProtocols(trial, ports),
  };
}

async function expectLocalByHealthCheck(trial: Trial, service: Service): Promise<void> {
  const { healthCheckNodePort } = service.spec;
  await trial.ensure(service);
  const probed = await trial.inspect(service, 'healthCheckPort', 'under Local');
  expectSame('the health check port under Local', [probed], [healthCheckNodePort]);
  trial.edit(service, {});
  await trial.ensure(service);
  if ((await trial.options.inspect(service))?.healthCheckPort === healthCheckNodePort)
    throw new Error(`port ${healthCheckNodePort} is still probed under Cluster, where nothing answers on it`);
}

async function expectLocalByEndpoints(trial: Trial, service: Service): Promise<void> {
  trial.nodesWithPods = trial.nodes.slice(0, 1);
  await trial.ensure(service);
  await expectBackends(trial, service, trial.nodesWithPods, 'under Local, with one pod');
  trial.nodesWithPods = trial.nodes.slice(1);
  await trial.update(service, trial.nodes);
  await expectBackends(trial, service, trial.nodesWithPods, 'under Local, after the pod moved');
}

const FEATURES: Record<ServiceFeature, Feature> = {
  sourceRanges: {
    why: 'A restricted Service must never get an open load balancer. sourceRanges(service) reads both the field and the annotation.',
    field: /loadBalancerSourceRanges/,
    edit: { spec: { loadBalancerSourceRanges: ['192.0.2.0/24'] } },
    async expectHonoured(trial) {
      const service = trial.service();
      for (const ranges of [['192.0.2.0/24', '198.51.100.0/24'], ['198.51.100.0/24'], []]) {
        trial.edit(service, { spec: { loadBalancerSourceRanges: ranges } });
        await expectRanges(trial, service, ranges, 'after ensure');
      }
      service.metadata.annotations = {
        ...service.metadata.annotations,
        [RANGES_ANNOTATION]: '203.0.113.0/24',
      };
      await expectRanges(trial, service, ['203.0.113.0/24'], 'given by the annotation');
    },
  },
  loadBalancerIP: {
    why: 'DNS and firewalls already hold that address, so the status must have it.',
    field: /spec\.loadBalancerIP/,
    edit: { spec: { loadBalancerIP: DEFAULT_ADDRESS } },
    async expectHonoured(trial) {
      const { loadBalancerIP = DEFAULT_ADDRESS } = trial.options;
      const addresses = await trial
        .ensure(trial.service({ spec: { loadBalancerIP } }))
        .catch((cause: unknown) => {
          const remedy = `if the cloud cannot give ${loadBalancerIP}, name another in the option loadBalancerIP`;
          throw new Error(`${messageOf(cause)}; ${remedy}`, { cause });
        });
      if (!addresses.includes(loadBalancerIP))
        throw new Error(`the Service asked for ${loadBalancerIP}, and got ${addresses.join() || 'nothing'}`);
    },
  },
  localTrafficPolicy: {
    why: 'Under the Local policy, a node without a pod drops the traffic. Probe the port that healthCheck(service) gives, or follow the EndpointSlices.',
    field: /externalTrafficPolicy/,
    edit: { spec: { externalTrafficPolicy: 'Local' } },
    expectHonoured(trial) {
      const service = trial.service(this.edit);
      return trial.provider.wantsEndpointSlices?.(service)
        ? expectLocalByEndpoints(trial, service)
        : expectLocalByHealthCheck(trial, service);
    },
  },
  clientIPAffinity: {
    why: 'kube-proxy keeps a client on one pod only within a node, so the load balancer must keep it on one node.',
    field: /sessionAffinity/,
    edit: { spec: { sessionAffinity: 'ClientIP' } },
    async expectHonoured(trial) {
      const service = trial.service();
      for (const sessionAffinity of ['ClientIP', 'None']) {
        trial.edit(service, { spec: { sessionAffinity } });
        await trial.ensure(service);
        const isKept = await trial.inspect(service, 'clientIPAffinity', 'after ensure');
        expectSame(`clientIPAffinity under ${sessionAffinity}`, [isKept], [sessionAffinity === 'ClientIP']);
      }
    },
  },
  udp: protocolFeature('UDP'),
  sctp: protocolFeature('SCTP'),
  mixedProtocols: {
    why: 'A Service may have two protocols, on one port or on two. Serve both, or name the missing one in a Warning.',
    field: /UDP|SCTP/,
    edit: { ports: [18_080, { port: 18_053, protocol: 'UDP' }] },
    async expectHonoured(trial) {
      const protocol = declares(trial, 'sctp') && !declares(trial, 'udp') ? 'SCTP' : 'UDP';
      for (const port of [18_080, 18_053])
        await expectProtocols(trial, [{ port }, { port: 18_053, protocol }]);
    },
  },
  ipv6: {
    why: 'An IPv6 Service needs an IPv6 address, and a dual-stack one needs an address of each family.',
    field: /ipFamilies/,
    edit: { spec: DUAL_STACK },
    async expectHonoured(trial) {
      for (const spec of [{ ipFamilies: ['IPv6'] }, DUAL_STACK]) {
        const service = trial.service({ spec });
        const versions = (await trial.ensure(service)).map(isIP).filter(Boolean);
        const families =
          versions.length > 0
            ? versions.map((version) => `IPv${version}`)
            : await trial.inspect(service, 'ipFamilies', 'after ensure');
        const missing = spec.ipFamilies.find((family) => !families.includes(family));
        if (missing)
          throw new Error(`a Service of ${spec.ipFamilies.join(' and ')} got no ${missing} address`);
        await expectDeletion(trial, service);
      }
    },
  },
};

/** A provider may declare a feature only to refuse it in better words, or unless an annotation turns it on. */
async function expectNotIgnored(trial: Trial, feature: Feature): Promise<void> {
  const refusal = await refusalOf(feature.expectHonoured(trial));
  if (refusal === undefined) return;
  if (!feature.field.test(refusal)) throw new Error(refusal);
  await trial.expectNothingMade('after a refusal');
}

/** The controller keeps such an edit from ensure, but update and delete still meet it. */
async function expectToOutlastRefusal(trial: Trial, edit: Edit): Promise<void> {
  const served = trial.service();
  await trial.ensure(served);
  const refused = structuredClone(served);
  trial.edit(refused, edit);
  await expectOnlyBackendsToFollow(trial, served, refused);
  await expectDeletion(trial, refused);
}

const DECLARATIONS =
  'A feature in serviceFeatures must be honoured, or refused with its field named. Update and delete must work for a Service that was edited to ask for any other.';

/** The cases are listed before any provider exists, so each has a check for either declaration. */
export const FEATURE_RULES: readonly Rule[] = (Object.keys(FEATURES) as ServiceFeature[]).map((name) => ({
  name: `${name} is honoured if declared, and does no harm if not`,
  why: `${FEATURES[name].why} ${DECLARATIONS}`,
  check: (trial) =>
    declares(trial, name)
      ? expectNotIgnored(trial, FEATURES[name])
      : expectToOutlastRefusal(trial, FEATURES[name].edit),
}));
