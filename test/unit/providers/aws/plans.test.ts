import { readFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { InvalidServiceError, type Service } from '../../../../src/index.js';
import { DelayedResyncs } from '../../../../src/providers/aws/apply/delayed-resyncs.js';
import { ELB_NAMES } from '../../../../src/providers/aws/classic/annotations.js';
import { parseConfig } from '../../../../src/providers/aws/config/config.js';
import { remainingDrainMs } from '../../../../src/providers/aws/plan/draining.js';
import { planGroup } from '../../../../src/providers/aws/plan/node-rule-plan.js';
import { makePlan } from '../../../../src/providers/aws/plan/plan.js';
import {
  CLIENT,
  HEALTH,
  keyOf,
  MTU,
  portRule,
  toPermission,
} from '../../../../src/providers/aws/plan/rules.js';
import { nodeFilter } from '../../../../src/providers/aws/read/backends.js';
import { goalOf } from '../../../../src/providers/aws/read/goal.js';
import { NAMES, PREFIX } from '../../../../src/providers/aws/spec/annotations.js';
import { buildRequest, buildService } from '../../../../src/testing/index.js';
import { fromRoot } from '../../../support/managers.js';

const CERT = 'arn:aws:acm:us-east-1:1:certificate/a';
const RANGES = { loadBalancerSourceRanges: ['192.0.2.0/24'] };
const DUAL = { 'ip-address-type': 'dualstack' };
const SUBNET = {
  SubnetId: 'subnet-1',
  AvailabilityZone: 'us-east-1a',
  CidrBlock: '10.0.1.0/24',
  Ipv6CidrBlockAssociationSet: [{ Ipv6CidrBlock: '2001:db8:1::/64' }],
};
const portsOf = (...texts: string[]) =>
  texts.map((text, index) => {
    const [protocol, port, nodePort] = text.split(' ');
    return { name: `p${index}`, protocol, port: Number(port), nodePort: Number(nodePort) || undefined };
  });
const TWO_PORTS = { ports: portsOf('TCP 443 30443', 'TCP 8443 31443') };

function web(annotations: Record<string, string> = {}, spec: object = {}): Service {
  const service = buildService({ ports: [{ port: 443, nodePort: 30_443, targetPort: 8080 }] });
  service.metadata.annotations = Object.fromEntries(
    Object.entries(annotations).map(([name, text]) => [PREFIX + name, text]),
  );
  return { ...service, spec: { ...service.spec, ...spec } };
}

interface Existing {
  /** Such as `TLS 443 30443`. */
  ports?: string[];
  balancer?: object;
  group?: object;
  tags?: object;
  ownGroup?: object;
}

/** An NLB as the Go controller makes it by default, with those differences. */
function resourcesOf({ ports = ['TCP 443 30443'], balancer, group, tags = {} }: Existing) {
  const all = portsOf(...ports);
  const check = {
    HealthCheckProtocol: 'TCP',
    HealthCheckPort: 'traffic-port',
    HealthCheckIntervalSeconds: 30,
  };
  const thresholds = { HealthyThresholdCount: 3, UnhealthyThresholdCount: 3, HealthCheckTimeoutSeconds: 10 };
  return {
    balancer: {
      arn: 'arn:nlb',
      tags,
      resource: { Scheme: 'internet-facing', AvailabilityZones: [SUBNET], ...balancer },
    },
    listeners: all.map(({ protocol, port }) => ({
      arn: `arn:listener-${port}`,
      tags: {},
      resource: {
        ...{ Port: port, Protocol: protocol, DefaultActions: [{ TargetGroupArn: `arn:group-${port}` }] },
        Certificates: protocol === 'TLS' ? [{ CertificateArn: CERT }] : [],
      },
    })),
    groups: all.map(({ protocol, port, nodePort }) => ({
      ...{ arn: `arn:group-${port}`, tags: {}, isOurs: true },
      resource: {
        Protocol: protocol === 'TLS' ? 'TCP' : protocol,
        Port: nodePort,
        TargetType: 'instance',
        ...check,
        ...thresholds,
        ...group,
      },
    })),
  };
}

function plan(service: Service, existing?: Existing) {
  const [request, config] = [buildRequest({ service, nodes: [] }), parseConfig('')];
  const resources = {
    listeners: [],
    groups: [],
    groupNames: new Set(),
    ...(existing && resourcesOf(existing)),
  };
  const observed: any = { resources, attributes: {}, groupDetails: new Map(), vpcSubnets: [SUBNET] };
  const goal = goalOf(request, observed, config, { vpcId: 'vpc-1', clusterId: 'demo', usesLegacyTag: false });
  const backends = { request, kind: goal.given['nlb-target-type'], nodes: [], zones: [], vpcSubnets: [] };
  const rest = {
    request,
    config,
    clusterId: 'demo',
    subnets: [SUBNET],
    extraCertificates: new Map(),
    now: 0,
    ownGroup: existing?.ownGroup,
  };
  const made = makePlan(
    { ...observed, ...goal, ...rest, backends },
    (_, create) => create(),
    () => {},
  );
  return {
    goal,
    changes: [...made.prepare, ...made.connect, ...made.retire]
      .map(({ says }) => says)
      .filter((says) => !says.startsWith('tag ')),
    rules: made.needs(false).required.map(keyOf),
    warnings: request.recordedEvents.map(({ reason, message }) => `${reason}: ${message}`),
  };
}

describe('a new NLB', () => {
  it.each([
    [{}, {}, 'internet-facing'],
    [{ internal: 'false' }, {}, 'internet-facing'],
    [{ internal: '' }, {}, 'internet-facing'],
    [{ internal: 'no' }, {}, 'internal'],
    [{ INTERNAL: ' True ' }, {}, 'internal'],
    [{ internal: 'False', scheme: 'Internal' }, {}, 'internal'],
    [{}, { loadBalancerClass: 'service.k8s.aws/nlb' }, 'internal'],
    [{ scheme: 'internet-facing' }, { loadBalancerClass: 'service.k8s.aws/nlb' }, 'internet-facing'],
  ])('with %j and %j is %s', (annotations, spec, scheme) => {
    expect(plan(web(annotations, spec)).goal.scheme).toBe(scheme);
  });

  it.each([
    [{ internal: 'False' }, {}, 'reads "False" as internal'],
    [{ internal: 'false ' }, {}, 'reads "false " as internal'],
    [{ internal: ' ' }, {}, 'reads " " as internal'],
    [{ internal: 'true', scheme: 'internet-facing' }, {}, 'remove one'],
    [{ 'security-group-prefix-lists': 'office' }, {}, 'is not a prefix list ID'],
    [{ 'security-group-prefix-lists': 'pl-1', 'security-groups': 'sg-1' }, {}, 'are never edited'],
    [{ 'manage-backend-security-group-rules': 'no' }, {}, 'is not a boolean'],
    [{ 'multi-cluster-target-group': 'true', 'nlb-target-type': 'ip' }, {}, 'needs instance targets'],
    [
      { attributes: 'idle_timeout.timeout_seconds=60' },
      {},
      'idle_timeout.timeout_seconds is no attribute of an NLB',
    ],
    [{ attributes: 'access_logs.s3.enabled=true' }, {}, 'access logs need'],
    [{ 'target-group-attributes': 'deregistration_delay.timeout_seconds=5m' }, {}, 'from 0 to 3600'],
    [{ 'healthcheck-protocol': 'HTTP', 'healthcheck-path': 'up' }, {}, 'starts with /'],
    [{ 'healthcheck-protocol': 'HTTP', 'healthcheck-success-codes': '2xx' }, {}, 'a code from 200 to 599'],
    [{ 'healthcheck-port': 'health' }, {}, 'has no TCP port "health"'],
    [{}, { ipFamilies: ['IPv6'] }, 'ip-address-type to dualstack'],
    [DUAL, { ports: portsOf('UDP 53 30053') }, 'needs IPv6 targets'],
  ])('with %j and %j is refused', (annotations, spec, cause) => {
    expect(() => plan(web(annotations, spec))).toThrow(InvalidServiceError);
    expect(() => plan(web(annotations, spec))).toThrow(cause);
  });

  it.each([
    [{}, {}, ['tcp 30443 from 0.0.0.0/0']],
    [{}, RANGES, ['tcp 30443 from 192.0.2.0/24', 'tcp 30443 from 10.0.1.0/24']],
    [{}, { loadBalancerSourceRanges: ['2001:db8::/32'] }, ['tcp 30443 from 10.0.1.0/24']],
    [{}, { ports: portsOf('UDP 53 30053') }, ['udp 30053 from 0.0.0.0/0', 'tcp 10256 from 10.0.1.0/24']],
    [{ 'nlb-target-type': 'ip' }, {}, ['tcp 8080 from 10.0.1.0/24']],
    [DUAL, { ipFamilies: ['IPv6'] }, ['tcp 30443 from ::/0']],
    [DUAL, { ipFamilies: ['IPv6'], ...RANGES }, ['tcp 30443 from 2001:db8:1::/64']],
    [{ 'security-groups': 'sg-1' }, {}, ['tcp 30443 from sg-1']],
    [{ 'security-group-prefix-lists': 'pl-1' }, RANGES, ['tcp 30443 from the new group']],
    [{ 'manage-backend-security-group-rules': 'False' }, {}, []],
  ])('with %j and %j opens the nodes to %j', (annotations, spec, rules) => {
    expect(plan(web(annotations, spec)).rules).toEqual(rules);
  });

  it.each([
    [{}, { ports: portsOf('UDP 53 30053') }, ''],
    [{ 'healthcheck-port': 'traffic-port' }, { ports: portsOf('UDP 53 30053') }, 'UdpWithoutHealthCheck'],
    [{ 'ssl-cert': CERT, 'backend-protocol': 'http' }, {}, 'IgnoredAnnotation'],
    [{ 'healthcheck-port': '10256' }, { ports: portsOf('UDP 53 30053') }, ''],
    [{}, { ports: portsOf('UDP 53 30053'), externalTrafficPolicy: 'Local', healthCheckNodePort: 31_000 }, ''],
    [{}, { ipFamilies: ['IPv4', 'IPv6'], ipFamilyPolicy: 'RequireDualStack' }, 'IPv6NotServed'],
    [{ 'healthcheck-path': 'up', 'backend-protocol': 'tls' }, {}, 'IgnoredAnnotation,IgnoredAnnotation'],
  ])('with %j and %j warns of %j', (annotations, spec, reasons) => {
    expect(
      plan(web(annotations, spec))
        .warnings.map((line) => line.split(':')[0])
        .join(),
    ).toBe(reasons);
  });
});

it.each([
  [
    ['TCP 443 30443', 'UDP 443 31443'],
    {},
    undefined,
    'TCP 443',
    'not served over UDP.*/spec/ports/1/nodePort","value":30443',
  ],
  [
    ['TCP 443 31443', 'UDP 443 30443'],
    {},
    'UDP 443 30443',
    'UDP 443',
    'not served over TCP.*/spec/ports/0/nodePort","value":30443',
  ],
  [['TCP 443 30443', 'UDP 443 30443'], { 'ssl-cert': CERT }, undefined, 'TLS 443', 'both TLS and UDP'],
  [['SCTP 9 30009', 'TCP 443 30443'], {}, undefined, 'TCP 443', 'port 9 uses SCTP'],
  [['TCP 80', 'TCP 443 30443'], {}, undefined, 'TCP 443', 'port 80 has no node port'],
])('serves what it can of %j', (ports, annotations, present, served, warning) => {
  const { goal, warnings } = plan(
    web(annotations, { ports: portsOf(...ports) }),
    present ? { ports: [present] } : undefined,
  );
  expect(goal.listeners.map(({ protocol, port }) => `${protocol} ${port}`)).toEqual([served]);
  expect(warnings[0]).toMatch(new RegExp(`^PortNotServed: .*${warning}`));
});

it('takes the named groups off with their annotation, also where its own was among them', () => {
  const { changes } = plan(web({}, RANGES), {
    balancer: { SecurityGroups: ['sg-open', 'sg-own'] },
    ownGroup: { GroupId: 'sg-own' },
    tags: { 'kube-ccm/kept-annotations': 'none', 'kube-ccm/annotated': 'security-groups' },
  });
  expect(changes).toContain('give the NLB the security groups sg-own');
});

describe('a take-over', () => {
  const TLS = { ports: ['TLS 443 30443'] };
  const RELEASE = { tags: { 'kube-ccm/service-uid': 'x', 'kube-ccm/created': 'true' } };
  /** Each has the annotations, the NLB, and an edit that then has an effect. */
  const cases: [Record<string, string>, Existing, Record<string, string>, RegExp][] = [
    [
      { 'ssl-cert': CERT, 'ssl-ports': '443, 8443' },
      { ports: ['TLS 443 30443', 'TCP 8443 31443'] },
      { 'ssl-ports': '443,8443' },
      /port 8443: change the listener's protocol/,
    ],
    [{ 'ssl-cert': CERT, 'backend-protocol': 'SSL' }, TLS, { 'backend-protocol': 'ssl' }, /group .* for TLS/],
    [{ 'ssl-cert': CERT, 'backend-protocol': 'tls' }, TLS, { 'backend-protocol': 'ssl' }, /group .* for TLS/],
    [{ 'ssl-cert': CERT, 'alpn-policy': 'HTTP2Only' }, TLS, { 'alpn-policy': 'HTTP1Only' }, /ALPN/],
    [{ 'SSL-Cert': CERT }, {}, { 'ssl-cert': `${CERT}2` }, /protocol, certificate/],
    [{ 'proxy-protocol': 'true' }, {}, { 'proxy-protocol': '*' }, /proxy_protocol_v2.enabled=true/],
    [
      { 'healthcheck-unhealthy-threshold': '5' },
      {},
      { 'healthcheck-unhealthy-threshold': '6' },
      /UnhealthyThresholdCount=6/,
    ],
    [
      {},
      { group: { UnhealthyThresholdCount: 5 } },
      { 'healthcheck-unhealthy-threshold': '3' },
      /UnhealthyThresholdCount=3/,
    ],
    [{ 'healthcheck-interval': '10 ' }, {}, { 'healthcheck-interval': '10' }, /IntervalSeconds=10/],
    [{ 'nlb-target-type': 'node-ip' }, {}, { 'nlb-target-type': 'ip' }, /create the ip target group/],
    [DUAL, {}, { 'ip-address-type': 'DualStack' }, /make the NLB dualstack/],
    [
      { attributes: 'deletion_protection.enabled=true' },
      RELEASE,
      { attributes: 'deletion_protection.enabled=true,' },
      /set deletion_protection/,
    ],
    [
      { 'target-group-attributes': 'stickiness.enabled=true' },
      RELEASE,
      { 'target-group-attributes': 'stickiness.enabled=1' },
      /set stickiness/,
    ],
  ];
  it.each(cases)('of %j on %j changes nothing until the edit %j', (annotations, existing, edit, change) => {
    const spec = existing.ports?.length === 2 ? TWO_PORTS : {};
    const first = plan(web(annotations, spec), existing);
    expect([first.changes, first.warnings]).toEqual([[], [expect.stringMatching(/^IgnoredAnnotation/)]]);
    const tagged = { ...existing, tags: first.goal.balancerTags };
    expect(plan(web(annotations, spec), tagged)).toMatchObject({ changes: [], warnings: first.warnings });
    const edited = plan(web({ ...annotations, ...edit }, spec), tagged);
    expect([edited.changes.join('\n'), edited.warnings]).toEqual([expect.stringMatching(change), []]);
  });

  it.each([
    [{ internal: 'False' }, {}, { balancer: { Scheme: 'internal' } }],
    [{ internal: 'False' }, {}, RELEASE],
    [{ internal: 'true' }, {}, {}],
    [{}, {}, { balancer: { Scheme: 'internal' } }],
    [{}, { ipFamilies: ['IPv6'] }, {}],
    [{ 'healthcheck-path': 'up' }, {}, {}],
    [{ 'security-group-prefix-lists': 'pl-1' }, {}, {}],
    [{ 'manage-backend-security-group-rules': 'false' }, {}, {}],
    [{ 'security-groups': 'sg-1' }, {}, RELEASE],
  ])('of %j with %j on %j serves on as before, and warns', (annotations, spec, existing) => {
    expect(plan(web(annotations, spec), existing)).toMatchObject({
      changes: [],
      rules: ['tcp 30443 from 0.0.0.0/0'],
      warnings: [expect.stringMatching(/^IgnoredAnnotation/)],
    });
  });

  it.each([
    [{ 'security-group-prefix-lists': 'pl-1' }, 'security-group-prefix-lists'],
    [{ 'security-groups': 'sg-1' }, 'security-groups'],
    [{ scheme: 'internal' }, 'scheme'],
    [{ internal: 'true' }, 'internal'],
  ])('opens no new port to everyone while %j is without effect', (annotations, name) => {
    const tagged = { tags: plan(web(annotations), {}).goal.balancerTags };
    expect(() => plan(web(annotations, TWO_PORTS), tagged)).toThrow(InvalidServiceError);
    expect(() => plan(web(annotations, TWO_PORTS), tagged)).toThrow(
      new RegExp(`port 8443 .* ${PREFIX}${name} `),
    );
  });

  it.each([
    [{ 'security-group-prefix-lists': 'pl-1' }, RANGES, {}],
    [{ 'security-groups': 'sg-1' }, {}, { balancer: { SecurityGroups: ['sg-1'] } }],
    [{ internal: 'False' }, {}, RELEASE],
    [{ internal: 'False' }, {}, { balancer: { Scheme: 'internal' } }],
  ])('adds a port under %j with %j on %j', (annotations, spec, existing) => {
    expect(plan(web(annotations, { ...spec, ...TWO_PORTS }), existing).changes).toContain(
      'port 8443: create a TCP listener',
    );
  });

  it('leaves the probe of a UDP target group, and warns', () => {
    const service = web({}, { ports: portsOf('UDP 53 30053') });
    expect(plan(service, { ports: ['UDP 53 30053'] })).toMatchObject({
      changes: [],
      warnings: [expect.stringMatching(/^UdpWithoutHealthCheck/)],
    });
  });

  it('serves on with source ranges that were not enforced, but refuses an edit of them', () => {
    const existing = { balancer: { IpAddressType: 'dualstack' } };
    const first = plan(web({}, RANGES), existing);
    expect(first).toMatchObject({
      changes: [],
      warnings: [expect.stringMatching(/^SourceRangesNotEnforced/)],
    });
    const edited = web({}, { loadBalancerSourceRanges: ['198.51.100.0/24'] });
    expect(() => plan(edited, { ...existing, tags: first.goal.balancerTags })).toThrow('cannot be enforced');
  });

  it.each([undefined, '192.0.2.0/24'])('refuses that edit in the annotation too, from %s', (before) => {
    const withRanges = (text: string | undefined) => {
      const service = web();
      if (text)
        service.metadata.annotations = { 'service.beta.kubernetes.io/load-balancer-source-ranges': text };
      return service;
    };
    const existing = { balancer: { IpAddressType: 'dualstack' } };
    const tagged = { ...existing, tags: plan(withRanges(before), existing).goal.balancerTags };
    expect(plan(withRanges(before), tagged).goal.kept.rules).toBe('go');
    expect(() => plan(withRanges('198.51.100.0/24'), tagged)).toThrow('cannot be enforced');
  });

  it('does not swap a security group that was put on the NLB by hand for its own', () => {
    const existing = { balancer: { SecurityGroups: ['sg-office'] } };
    const tagged = { ...existing, tags: plan(web(), existing).goal.balancerTags };
    expect(() => plan(web(DUAL, { loadBalancerSourceRanges: ['0.0.0.0/0'] }), tagged)).toThrow(
      'would replace sg-office',
    );
  });

  it('sends no tag that AWS would refuse, since its own tags go in the same request', () => {
    const { goal } = plan(web({ 'additional-resource-tags': 'team=R&D,site=a' }), {});
    expect([goal.balancerTags.team, goal.balancerTags.site]).toEqual([undefined, 'a']);
  });

  it('applies an edit that the Go controller would have applied too', () => {
    expect(plan(web({ 'healthcheck-interval': '10' }), {}).changes).toEqual([
      'port 443: set HealthCheckIntervalSeconds=10',
    ]);
  });

  it('fits the record of every annotation in one tag', () => {
    const { goal } = plan(web(Object.fromEntries(NAMES.map((name) => [name, '=']))), {});
    expect(goal.kept.names.length).toBeGreaterThan(28);
    expect(Object.values(goal.balancerTags).filter(({ length }) => length > 256)).toEqual([]);
  });

  it.each([
    ['pool = edge', 'edge', true],
    ['pool=edge,=', 'edge', true],
    ['pool=edge,=', 'core', false],
    ['pool = edge\n= a', 'edge', true],
    ['pool=edge=x', 'edge', true],
  ])('with the labels %j lets a node of the pool %s reach the provider: %s', (text, pool, passes) => {
    const filter = nodeFilter(web({ 'target-node-labels': text }))!;
    expect(filter({ name: 'a', providerID: '', labels: { pool }, addresses: [] })).toBe(passes);
  });
});

describe("a node group's rules", () => {
  const ours = portRule('tcp', 30_443, '0.0.0.0/0', `${CLIENT}a1`);
  const mtu = { protocol: 'icmp', from: 3, to: 4, source: '0.0.0.0/0', description: MTU };
  const another = { ...ours, from: 30_080, to: 30_080, description: `${CLIENT}a2` };
  const health = portRule('tcp', 31_000, '10.0.1.0/24', `${HEALTH}a1`);
  it.each([
    [
      'are written with the MTU rule',
      [],
      { required: [ours] },
      ['allow tcp 30443 from 0.0.0.0/0, icmp 3/4 from 0.0.0.0/0'],
    ],
    [
      'go with the MTU rule',
      [ours, mtu],
      {},
      ['revoke icmp 3/4 from 0.0.0.0/0', 'revoke tcp 30443 from 0.0.0.0/0'],
    ],
    ["leave the MTU rule to another NLB's", [ours, another, mtu], {}, ['revoke tcp 30443 from 0.0.0.0/0']],
    ['stay while they are tolerated', [ours, mtu], { tolerated: [ours] }, []],
    ['lose an old health rule', [health], {}, ['revoke tcp 31000 from 10.0.1.0/24']],
    ["keep the Go controller's old health rule", [health], { toleratesOldHealthRules: true }, []],
  ])('%s', (_, actual, needs, edits) => {
    const group = { GroupId: 'sg-1', IpPermissions: actual.map(toPermission) };
    const { open, close } = planGroup(
      group,
      'a1',
      { required: [], tolerated: [], ...needs },
      () => undefined,
    );
    expect([...open, ...close].map(({ says }) => says.replace('sg-1: ', ''))).toEqual(edits);
  });
});

it.each([
  [undefined, '300', 0],
  [100, '300', 200],
  [301, '300', 0],
  [100, '0', 20],
  [-86_400, '300', 0],
])('keeps a group that was retired %s s ago, with a delay of %s, for %i s more', (ago, delay, left) => {
  const tags: any = ago === undefined ? {} : { 'kube-ccm/retired-at': new Date(-ago * 1000).toISOString() };
  const attributes = { 'deregistration_delay.timeout_seconds': delay };
  expect(remainingDrainMs({ arn: '', resource: {}, tags }, attributes, 0)).toBe(left * 1000);
});

it('asks for one sync at the end of the latest drain', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const [resyncs, resync, service] = [new DelayedResyncs(), vi.fn(), web()];
  resyncs.context = { resync };
  resyncs.afterDrain(service, 1000);
  resyncs.afterDrain(service, 2000);
  vi.advanceTimersByTime(1999);
  expect(resync).not.toHaveBeenCalled();
  vi.advanceTimersByTime(10_000);
  expect(resync.mock.calls).toEqual([[service]]);
});

it('documents each annotation that it reads', () => {
  const page = readFileSync(fromRoot('docs/aws.md'), 'utf8');
  expect([...NAMES, ...ELB_NAMES].filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
