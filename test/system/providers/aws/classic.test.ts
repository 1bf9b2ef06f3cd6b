import { describe, expect, it } from 'vitest';
import { defaultLoadBalancerName, type Service } from '../../../../src/index.js';
import { buildRequest, buildService } from '../../../../src/testing/index.js';
import { CERTIFICATE, CLUSTER_TAG, PREFIX } from '../../../support/aws/account.js';
import { lacksMoto } from '../../../support/aws/guard.js';
import { Refusal } from '../../../support/aws/query-protocol.js';
import { classicWeb, useStage, web } from '../../../support/aws/stage.js';

const OFFICE = { loadBalancerSourceRanges: ['192.0.2.0/24'] };
const TWO_PORTS = {
  ports: [
    { name: 'http', port: 80, nodePort: 30_080 },
    { name: 'https', port: 443, nodePort: 30_443 },
  ],
};
const TLS_POLICY = 'ELBSecurityPolicy-TLS-1-2-2017-01';

function untyped(...args: Parameters<typeof web>) {
  const service = web(...args);
  delete service.metadata.annotations![`${PREFIX}type`];
  return service;
}

describe.skipIf(lacksMoto)('the AWS provider, with Classic ELBs', () => {
  const { aws, account, start, provider } = useStage();

  /** As cloud-provider-aws makes it for TCP ports. Gives its host name. */
  async function seedGoElb(service: Service, nodes: readonly any[], clusterTag = CLUSTER_TAG) {
    const { classic, ec2, subnets, nodeGroup } = account;
    const LoadBalancerName = defaultLoadBalancerName(service);
    const ports = service.spec.ports!;
    const GroupId = await account.addGroup(`k8s-elb-${LoadBalancerName}`, [clusterTag]);
    const IpRanges = [{ CidrIp: '0.0.0.0/0' }];
    await ec2.authorizeSecurityGroupIngress({
      GroupId,
      IpPermissions: [
        ...ports.map(({ port }) => ({ IpProtocol: 'tcp', FromPort: port, ToPort: port, IpRanges })),
        { IpProtocol: 'icmp', FromPort: 3, ToPort: 4, IpRanges },
      ],
    });
    const { DNSName } = await classic.createLoadBalancer({
      LoadBalancerName,
      Subnets: [...subnets],
      SecurityGroups: [GroupId],
      Listeners: ports.map(({ port, nodePort }) => ({
        Protocol: 'tcp',
        LoadBalancerPort: port,
        InstancePort: nodePort,
      })),
      Tags: [clusterTag, { Key: 'kubernetes.io/service-name', Value: 'default/web' }],
    });
    const Target = `TCP:${ports[0]!.nodePort}`;
    const HealthCheck = { Target, Interval: 10, Timeout: 5, HealthyThreshold: 2, UnhealthyThreshold: 6 };
    await classic.configureHealthCheck({ LoadBalancerName, HealthCheck });
    const Instances = nodes.map(({ spec }) => ({ InstanceId: spec.providerID.split('/').at(-1) }));
    await classic.registerInstancesWithLoadBalancer({ LoadBalancerName, Instances });
    await ec2.authorizeSecurityGroupIngress({
      GroupId: nodeGroup,
      IpPermissions: [{ IpProtocol: '-1', UserIdGroupPairs: [{ GroupId }] }],
    });
    return DNSName!;
  }

  it('makes one for type: elb, follows edits and nodes, and leaves nothing behind', async () => {
    const { apply, remove, restart, elb, harness, nodes, warnings } = await start();
    await apply(classicWeb({}, OFFICE));
    const made = await elb();
    const [own] = made.SecurityGroups;
    expect(made).toMatchObject({
      Scheme: 'internet-facing',
      Subnets: account.subnets,
      listeners: ['TCP 80 TCP 30080'],
      targets: ['a', 'b'],
      HealthCheck: {
        Target: 'TCP:30080',
        Interval: 10,
        Timeout: 5,
        HealthyThreshold: 2,
        UnhealthyThreshold: 6,
      },
      tags: { 'kubernetes.io/service-name': 'default/web', 'kubernetes.io/cluster/demo': 'owned' },
    });
    expect([harness.ingress('web'), await account.rules(own), await account.rules()]).toEqual([
      [{ hostname: made.DNSName }],
      ['icmp 3 192.0.2.0/24', 'tcp 80 192.0.2.0/24'],
      [`all ${own}`],
    ]);

    const annotations = {
      'ssl-cert': CERTIFICATE,
      'ssl-ports': 'https',
      'ssl-negotiation-policy': TLS_POLICY,
      'proxy-protocol': '*',
      'connection-idle-timeout': '300',
      'connection-draining-enabled': 'true',
      'connection-draining-timeout': '45',
      'cross-zone-load-balancing-enabled': 'true',
      'access-log-enabled': 'true',
      'access-log-s3-bucket-name': 'logs',
      'access-log-emit-interval': '5',
      'healthcheck-port': 'https',
      'healthcheck-protocol': 'ssl',
      'additional-resource-tags': 'team=a',
    };
    await apply(classicWeb(annotations, TWO_PORTS));
    expect(await elb()).toMatchObject({
      listeners: [`SSL 443 TCP 30443 k8s-SSLNegotiationPolicy-${TLS_POLICY}`, 'TCP 80 TCP 30080'],
      proxied: [30_080, 30_443],
      HealthCheck: { Target: 'SSL:30443' },
      tags: { team: 'a' },
      attributes: {
        AccessLog: { Enabled: true, S3BucketName: 'logs', EmitInterval: 5 },
        ConnectionDraining: { Enabled: true, Timeout: 45 },
        ConnectionSettings: { IdleTimeout: 300 },
        CrossZoneLoadBalancing: { Enabled: true },
      },
    });
    expect(await account.rules(own)).toEqual(['icmp 3 0.0.0.0/0', 'tcp 443 0.0.0.0/0', 'tcp 80 0.0.0.0/0']);
    await restart();
    expect([aws.changes(), warnings()]).toEqual([[], []]);

    const next = await account.addGroup('next');
    await apply(await account.addNode('c', { groups: [next], type: 'm1.small' }));
    await remove(...nodes);
    expect([(await elb()).targets, await account.rules(), await account.rules(next)]).toEqual([
      ['c'],
      [],
      [`all ${own}`],
    ]);

    await apply(classicWeb({}, { externalTrafficPolicy: 'Local', healthCheckNodePort: 31_000 }));
    const plain = await elb();
    expect([plain.listeners, plain.proxied, plain.HealthCheck.Target, plain.tags.team]).toEqual([
      ['TCP 80 TCP 30080'],
      [],
      'HTTP:31000/healthz',
      undefined,
    ]);
    expect(plain.attributes).toMatchObject({
      AccessLog: { Enabled: false },
      ConnectionSettings: { IdleTimeout: 60 },
    });
    await remove(web());
    expect([await account.remains(), await account.rules(next)]).toEqual([[], []]);
  });

  it('is chosen, without a type, for what only it can do', async () => {
    const { apply, elb, nlb, warnings } = await start();
    const extra = await account.addGroup('extra', []);
    const port = (nodePort: number) => ({ ports: [{ port: 443, nodePort }] });
    await apply(
      untyped(
        { 'ssl-cert': CERTIFICATE, 'backend-protocol': 'http', 'alpn-policy': 'None' },
        port(30_001),
        'https',
      ),
      untyped({ 'extra-security-groups': extra }, port(30_002), 'extra'),
      untyped({ 'ssl-cert': CERTIFICATE }, port(30_003), 'tls'),
    );
    expect((await elb('https')).listeners).toEqual(['HTTPS 443 HTTP 30001']);
    expect((await elb('extra')).SecurityGroups).toEqual([expect.any(String), extra]);
    expect([await elb('tls'), (await nlb('tls')).ports[443].Protocol]).toEqual([undefined, 'TLS']);
    expect(warnings()).toEqual([expect.stringContaining('alpn-policy has no effect on a Classic ELB')]);
  });

  it("takes over Go's with tags alone, follows nodes even while invalid, and deletes it whole", async () => {
    const { apply, remove, restart, nodes, elb, problem, warnings } = await start();
    const leftovers = { scheme: 'internal', 'backend-protocol': 'HTTP', 'Connection-Idle-Timeout': '300' };
    const service = untyped(leftovers);
    service.status = { loadBalancer: { ingress: [{ hostname: await seedGoElb(service, nodes) }] } };
    const plan = await (await provider()).planLoadBalancer!(buildRequest({ service, nodes }));
    expect(plan).toEqual(Array(2).fill(expect.stringMatching(/^tag /)));
    await apply(service);
    expect([aws.changes(), problem()]).toEqual([['CreateTags', 'AddTags'], undefined]);
    expect(warnings()).toEqual(Array(3).fill(expect.stringMatching(/^IgnoredAnnotation/)));
    await restart();
    expect(aws.changes()).toEqual([]);

    await apply(untyped({ ...leftovers, 'backend-protocol': 'http' }));
    expect((await elb()).listeners).toEqual(['HTTP 80 HTTP 30080']);
    await apply(untyped({ ...leftovers, 'healthcheck-interval': 'often' }));
    await restart();
    await apply(await account.addNode('c'));
    expect([(await elb()).targets, problem()]).toEqual([['a', 'b', 'c'], expect.stringContaining('"often"')]);
    await remove(service);
    expect(await account.remains()).toEqual([]);
  });

  it.each([
    ['Classic ELB', 'NLB', untyped()],
    ['Classic ELB', 'NLB', web()],
    ['NLB', 'Classic ELB', untyped()],
  ])('keeps the %s that the address names, and reports the %s: %#', async (live, other, service) => {
    const [made, nodes] = [await provider(), [await account.addNode('a')]];
    const first = { ...web(), metadata: { ...service.metadata, annotations: web().metadata.annotations } };
    const { ingress } = await made.ensureLoadBalancer(buildRequest({ service: first, nodes }));
    const hostname = await seedGoElb(service, nodes);
    const loadBalancer = { ingress: live === 'NLB' ? ingress : [{ hostname }] };
    const request = buildRequest({ service: { ...service, status: { loadBalancer } }, nodes });
    expect(await made.ensureLoadBalancer(request)).toEqual(loadBalancer);
    expect(request.recordedEvents[0]).toMatchObject({
      reason: 'SecondLoadBalancer',
      message: expect.stringContaining(`also has the ${other}`),
    });
    await made.ensureLoadBalancerDeleted(request);
    expect(await account.remains()).toEqual([]);
  });

  it('makes no NLB while it cannot see whether there is a Classic ELB', async () => {
    const { apply, problem } = await start();
    aws.intercept = ({ api }, act) =>
      api === 'classic' ? Promise.reject(new Refusal('AccessDenied')) : act();
    await apply(buildService());
    expect([aws.changes(), problem()]).toEqual([[], expect.stringContaining('AccessDenied')]);
  });

  it("neither edits nor deletes another cluster's of the same name", async () => {
    const { apply, remove, nodes, problem } = await start();
    const service = untyped();
    await seedGoElb(service, nodes, { Key: 'kubernetes.io/cluster/original', Value: 'owned' });
    for (const act of [apply, remove]) {
      await act(service);
      expect([aws.changes(), problem()]).toEqual([
        [],
        expect.stringContaining('tagged for cluster original'),
      ]);
    }
  });

  it("opens the nodes to a named group until its last ELB goes, and never revokes the nodes' own rule", async () => {
    const { apply, remove, elb } = await start();
    const [office, vpn] = [await account.addGroup('office', []), await account.addGroup('vpn', [])];
    await account.ec2.authorizeSecurityGroupIngress({
      GroupId: account.nodeGroup,
      IpPermissions: [{ IpProtocol: '-1', UserIdGroupPairs: [{ GroupId: account.nodeGroup }] }],
    });
    const named = (name: string, groups: string) => classicWeb({ 'security-groups': groups }, {}, name);
    const rules = async () => (await account.rules()).filter((rule) => rule !== `all ${account.nodeGroup}`);
    await apply(classicWeb(), named('other', office), named('inner', account.nodeGroup));
    await apply(named('web', `${office} ${vpn}`));
    expect([(await elb()).SecurityGroups, await rules()]).toEqual([[office, vpn], [`all ${office}`]]);
    await remove(named('other', ''), named('inner', ''));
    expect(await rules()).toEqual([`all ${office}`]);
    await remove(web());
    expect(await account.remains()).toEqual([`all ${account.nodeGroup}`]);
  });

  it("leaves an operator's rule for a further group, and a group's rule for itself", async () => {
    const [made, nodes] = [await provider(), [await account.addNode('a')]];
    const [first, further] = [await account.addGroup('first', []), await account.addGroup('further', [])];
    // As a pool that is scaled to zero.
    const empty = await account.addGroup('empty');
    const admit = (GroupId: string, source: string) =>
      account.ec2.authorizeSecurityGroupIngress({
        GroupId,
        IpPermissions: [{ IpProtocol: '-1', UserIdGroupPairs: [{ GroupId: source }] }],
      });
    const requests = [
      classicWeb({ 'security-groups': first, 'extra-security-groups': further }),
      classicWeb({ 'security-groups': empty }, {}, 'other'),
    ].map((service) => buildRequest({ service, nodes }));
    await admit(empty, empty);
    await admit(account.nodeGroup, further);
    for (const request of requests) await made.ensureLoadBalancer(request);
    const edit = (annotations: Record<string, string>) => {
      requests[0]!.service.metadata.annotations = classicWeb(annotations).metadata.annotations;
      return made.ensureLoadBalancer(requests[0]!);
    };
    await edit({ 'security-groups': first });
    await edit({ 'security-groups': `${first},${further}` });
    for (const request of requests) await made.ensureLoadBalancerDeleted(request);
    expect([await account.rules(), await account.rules(empty)]).toEqual([
      [`all ${further}`],
      [`all ${empty}`],
    ]);
  });

  it('moves the rule to a group that is put first', async () => {
    const { apply } = await start();
    const [old, next] = [await account.addGroup('old', []), await account.addGroup('next', [])];
    for (const groups of [old, `${next},${old}`, next])
      await apply(classicWeb({ 'security-groups': groups }));
    expect(await account.rules()).toEqual([`all ${next}`]);
  });

  it("does not widen an operator's rule for the node ports, which Go took for its own", async () => {
    const { apply, nodes, elb } = await start();
    const service = untyped();
    service.status = { loadBalancer: { ingress: [{ hostname: await seedGoElb(service, nodes) }] } };
    const [GroupId, own] = [account.nodeGroup, (await account.classicElb(service)).SecurityGroups[0]];
    const UserIdGroupPairs = [{ GroupId: own }];
    await account.ec2.revokeSecurityGroupIngress({
      GroupId,
      IpPermissions: [{ IpProtocol: '-1', UserIdGroupPairs }],
    });
    await account.ec2.authorizeSecurityGroupIngress({
      GroupId,
      IpPermissions: [{ IpProtocol: 'tcp', FromPort: 30_000, ToPort: 30_100, UserIdGroupPairs }],
    });
    const narrow = await account.rules();
    await apply(service, await account.addNode('c'));
    expect([(await elb()).targets, await account.rules()]).toEqual([['a', 'b', 'c'], narrow]);
    await apply(untyped({}, { ports: [{ port: 80, nodePort: 31_000 }] }));
    expect(await account.rules()).toContain(`all ${own}`);
  });

  it('swaps the subnets of all its zones', async () => {
    const { apply, elb, problem } = await start();
    await apply(classicWeb());
    const swapped = [await account.addSubnet('a'), await account.addSubnet('b')];
    await apply(classicWeb({ subnets: swapped.join() }));
    expect([problem(), (await elb()).Subnets.sort()]).toEqual([undefined, swapped.sort()]);
  });

  it('gains the zone of a new node, and follows the subnets that are named', async () => {
    const { apply, elb, warnings } = await start();
    await apply(classicWeb());
    const third = await account.addSubnet('c');
    await apply(await account.addNode('c', { subnet: third }));
    expect((await elb()).Subnets.sort()).toEqual([...account.subnets, third].sort());
    const swapped = await account.addSubnet('a');
    await apply(classicWeb({ subnets: `${swapped},${account.subnets[1]}` }));
    expect((await elb()).Subnets.sort()).toEqual([swapped, account.subnets[1]].sort());
    expect(warnings().at(-1)).toMatch(/^TargetsInOtherZone.*us-east-1c/);
  });

  it('keeps the old listener, and does the rest, when a certificate and a log bucket are missing', async () => {
    const { apply, elb, problem } = await start();
    await apply(classicWeb({ 'ssl-cert': CERTIFICATE, 'ssl-negotiation-policy': TLS_POLICY }));
    const { listeners } = await elb();
    const logs = { 'access-log-enabled': 'true', 'access-log-s3-bucket-name': 'missing' };
    await apply(
      classicWeb({ 'ssl-cert': `${CERTIFICATE}-missing`, 'connection-idle-timeout': '9', ...logs }),
    );
    expect(await elb()).toMatchObject({ listeners, attributes: { ConnectionSettings: { IdleTimeout: 9 } } });
    expect(problem()).toMatch(/CertificateNotFound.*InvalidConfigurationRequest/);
    await apply(classicWeb({ 'ssl-cert': `${CERTIFICATE}-new` }));
    expect([(await elb()).listeners, problem()]).toEqual([listeners, undefined]);
  });

  it('refuses what it cannot do, and changes nothing', async () => {
    const { apply, harness } = await start();
    await apply(classicWeb());
    const edits: [Service, string][] = [
      [classicWeb({ internal: 'true' }), "the ELB's scheme is internet-facing"],
      [classicWeb({ 'security-groups': 'sg-1' }, OFFICE), 'the source ranges cannot be enforced'],
      [classicWeb({}, { ports: [{ port: 53, protocol: 'UDP' }] }), 'a Classic ELB cannot carry'],
      [classicWeb({ 'ssl-cert': `${CERTIFICATE},${CERTIFICATE}2` }), 'takes one certificate'],
      [classicWeb({ 'healthcheck-timeout': '10' }), 'must be less than the interval'],
      [classicWeb({ 'connection-idle-timeout': '5m' }), 'from 1 to 4000'],
      [classicWeb({}, { sessionAffinity: 'ClientIP' }), 'sessionAffinity'],
    ];
    for (const [edit, cause] of edits) {
      await apply(edit);
      expect([aws.changes(), harness.condition('web')]).toEqual([
        [],
        { status: 'False', reason: 'Invalid', message: expect.stringContaining(cause) },
      ]);
    }
  });

  it('does what it plans, and ends right when a creation or a deletion is cut off before any change', async () => {
    const service = classicWeb({ 'proxy-protocol': '*' });
    const request = buildRequest({ service, nodes: [await account.addNode('a')] });
    const ensure = async () => (await provider()).ensureLoadBalancer(request);
    const remove = async () => (await provider()).ensureLoadBalancerDeleted(request);
    const plan = async () => (await provider()).planLoadBalancer!(request);
    async function cutOff(act: () => Promise<unknown>, changes: number) {
      aws.calls.length = 0;
      aws.intercept = (_, apply) =>
        aws.changes().length > changes ? Promise.reject(new Refusal('Cut')) : apply();
      await expect(act()).rejects.toThrow('Cut');
      aws.intercept = (_, apply) => apply();
    }
    const steps = await plan();
    await ensure();
    expect([aws.changes().length, await plan()]).toEqual([steps.length, []]);
    await remove();
    for (let changes = 1; changes < steps.length; changes++) {
      await cutOff(ensure, changes);
      await ensure();
      expect(await plan()).toEqual([]);
      await cutOff(remove, changes % 3);
      await remove();
      expect(await account.remains()).toEqual([]);
    }
  });
});
