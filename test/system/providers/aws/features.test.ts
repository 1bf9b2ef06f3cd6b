import { describe, expect, it } from 'vitest';
import { buildEndpointSlice, buildNode, buildService } from '../../../../src/testing/index.js';
import { CERTIFICATE, PREFIX, prefixed } from '../../../support/aws/account.js';
import { lacksMoto } from '../../../support/aws/guard.js';
import { MANAGED, useStage, web } from '../../../support/aws/stage.js';

const LOCAL = { externalTrafficPolicy: 'Local', healthCheckNodePort: 31_000 };
const checkOf = ({ group }: any) =>
  [
    group.HealthCheckProtocol,
    group.HealthCheckPort,
    group.HealthCheckProtocol !== 'TCP' && group.HealthCheckPath,
    group.HealthCheckIntervalSeconds,
    group.HealthyThresholdCount,
    group.UnhealthyThresholdCount,
  ]
    .filter(Boolean)
    .join(' ');

describe.skipIf(lacksMoto)('the AWS provider', () => {
  const { aws, account, start } = useStage();

  it("makes an NLB with cloud-provider-aws's names and tags, and leaves nothing behind", async () => {
    const { apply, remove, restart, nlb, harness, warnings } = await start();
    await apply(buildService({ ports: [{ port: 80, nodePort: 30_080 }] }));
    const made = await nlb();
    expect(made).toMatchObject({
      Type: 'network',
      Scheme: 'internet-facing',
      subnets: account.subnets,
      tags: { 'kubernetes.io/service-name': 'default/web', 'kubernetes.io/cluster/demo': 'owned' },
      ports: {
        80: {
          Protocol: 'TCP',
          targets: ['a:30080', 'b:30080'],
          group: { TargetGroupName: 'k8s-default-web-96c77b45aa' },
        },
      },
    });
    expect(checkOf(made.ports[80])).toBe('TCP traffic-port 30 3 3');
    expect(await account.rules()).toEqual(['icmp 3 0.0.0.0/0 mtu', 'tcp 30080 0.0.0.0/0 client']);
    expect(harness.ingress('web')).toEqual([{ hostname: made.DNSName }]);
    expect(harness.service('web')!.metadata.annotations).toMatchObject(prefixed({ type: 'nlb' }));
    await restart();
    expect([aws.changes(), warnings()]).toEqual([[], []]);
    await remove(web());
    expect(await account.remains()).toEqual([]);
  });

  it('discovers one subnet for each zone, by role, cluster tag, route and free addresses', async () => {
    const role = await account.addSubnet('a', { tags: { 'kubernetes.io/role/elb': '1' } });
    const tagged = await account.addSubnet('b', { tags: { 'kubernetes.io/cluster/demo': 'shared' } });
    const inner = await account.addSubnet('a', {
      isPublic: false,
      tags: { 'kubernetes.io/role/internal-elb': '1' },
    });
    const hidden = await account.addSubnet('c', { isPublic: false });
    await account.addSubnet('d', { tags: { 'kubernetes.io/cluster/other': 'owned' } });
    const full = await account.addSubnet('b', { bits: 28, tags: { 'kubernetes.io/role/elb': '1' } });
    await account.ec2.createNetworkInterface({ SubnetId: full, SecondaryPrivateIpAddressCount: 5 });
    const { apply, nlb } = await start();
    await apply(web(), web({ internal: '0.0.0.0/0' }, {}, 'inner'));
    expect((await nlb()).subnets).toEqual([role, tagged]);
    expect(await nlb('inner')).toMatchObject({ Scheme: 'internal', subnets: [inner, tagged, hidden] });
  });

  it('passes over subnets on an Outpost and in Local and Wavelength Zones', async () => {
    const outpost = await account.addSubnet('a', { tags: { 'kubernetes.io/role/elb': '1' } });
    for (const zone of ['c', 'd']) await account.addSubnet(zone);
    const types: Record<string, string> = { 'us-east-1c': 'local-zone', 'us-east-1d': 'wavelength-zone' };
    aws.intercept = async (_, act) => {
      const answer = await act();
      for (const zone of answer.availabilityZoneInfo?.item ?? [])
        zone.zoneType = types[zone.zoneName] ?? zone.zoneType;
      for (const subnet of answer.subnetSet?.item ?? [])
        if (subnet.subnetId === outpost) subnet.outpostArn = 'arn:aws:outposts:us-east-1:1:outpost/op-1';
      return answer;
    };
    const { apply, nlb } = await start();
    await apply(web());
    expect((await nlb()).subnets).toEqual(account.subnets);
  });

  it("probes kube-proxy for UDP, and a named port's node port", async () => {
    const { apply, nlb, warnings } = await start();
    const dns = { name: 'dns', port: 53, protocol: 'UDP', nodePort: 30_053 };
    await apply(web({}, { ports: [dns] }));
    expect(checkOf((await nlb()).ports[53])).toMatch(/^HTTP 10256 \/healthz/);
    await apply(
      web({ 'healthcheck-port': 'Health' }, { ports: [dns, { name: 'health', port: 81, nodePort: 30_081 }] }),
    );
    expect([checkOf((await nlb()).ports[53]), warnings()]).toEqual([expect.stringMatching(/^TCP 30081/), []]);
  });

  it('drops a node that is certain to be terminated, and keeps one that is only advised to move', async () => {
    const { apply, nlb, nodes } = await start();
    const all = [...nodes, await account.addNode('c')];
    for (const [index, name] of [
      'spot-itn',
      'asg-lifecycle-termination',
      'rebalance-recommendation',
    ].entries())
      all[index]!.spec!.taints = [{ key: `aws-node-termination-handler/${name}`, effect: 'NoSchedule' }];
    await apply(...all, web());
    expect((await nlb()).ports[80].targets).toEqual(['c:30080']);
  });

  it('takes security groups that spaces separate', async () => {
    const { apply, nlb } = await start();
    const groups = [await account.addGroup('office', []), await account.addGroup('vpn', [])];
    await apply(web({ 'security-groups': groups.join(' ') }));
    expect((await nlb()).SecurityGroups.sort()).toEqual(groups.sort());
  });

  it('pairs addresses with subnets in the order given, and adds a subnet only with an address for it', async () => {
    const named = await account.addSubnet('c', { tags: { Name: 'edge' } });
    const [first, second] = account.subnets;
    const { apply, restart, nlb, problem } = await start();
    const fixed = { subnets: `edge, ${first}`, 'eip-allocations': 'eipalloc-1,eipalloc-2' };
    await apply(
      web(fixed),
      web({ scheme: 'Internal', subnets: first, 'private-ipv4-addresses': '10.0.1.9' }, {}, 'inner'),
      web({ subnets: first }, {}, 'plain'),
    );
    const addresses = async (name: string) =>
      (await nlb(name)).AvailabilityZones.map((zone: any) => [
        zone.SubnetId,
        ...Object.values(zone.LoadBalancerAddresses[0]),
      ]);
    expect(await addresses('web')).toEqual([
      [named, 'eipalloc-1'],
      [first, 'eipalloc-2'],
    ]);
    expect(await addresses('inner')).toEqual([[first, '10.0.1.9']]);
    await restart();
    expect([aws.changes(), problem(), problem('inner')]).toEqual([[], undefined, undefined]);
    await apply(
      web({ subnets: `${first},${second}` }, {}, 'plain'),
      web({ ...fixed, subnets: `edge,${first},${second}` }),
    );
    expect((await nlb('plain')).subnets.sort()).toEqual([first, second].sort());
    expect(problem()).toContain('adds a zone to an NLB with fixed addresses');
    await apply(
      web({ subnets: `edge,${second},${first}`, 'eip-allocations': 'eipalloc-1,eipalloc-3,eipalloc-2' }),
    );
    expect([problem(), (await addresses('web')).at(-1)]).toEqual([undefined, [second, 'eipalloc-3']]);
  });

  it('keeps cross-zone, access logs and extra tags in step, and leaves tags that others set', async () => {
    const { apply, nlb } = await start();
    const logs = {
      'access-log-enabled': '1',
      'access-log-s3-bucket-name': 'logs',
      'access-log-s3-bucket-prefix': 'web',
    };
    await apply(
      web({
        'cross-zone-load-balancing-enabled': 'True',
        ...logs,
        'additional-resource-tags': 'team=a, old',
      }),
    );
    const { LoadBalancerArn, attributes, ports } = await nlb();
    expect(attributes).toMatchObject({
      'load_balancing.cross_zone.enabled': 'true',
      'access_logs.s3.enabled': 'true',
      'access_logs.s3.bucket': 'logs',
    });
    const arns = [LoadBalancerArn, ports[80].ListenerArn, ports[80].group.TargetGroupArn];
    for (const arn of arns)
      await account.elb.addTags({ ResourceArns: [arn], Tags: [{ Key: 'theirs', Value: 'x' }] });
    await apply(web({ 'additional-resource-tags': 'team=b' }));
    expect((await nlb()).attributes).toMatchObject({
      'load_balancing.cross_zone.enabled': 'false',
      'access_logs.s3.enabled': 'false',
    });
    for (const arn of arns) {
      expect(await account.tagsOf(arn)).toMatchObject({ team: 'b', theirs: 'x' });
      expect(await account.tagsOf(arn)).not.toHaveProperty('old');
    }
  });

  it('has TCP, UDP, TCP_UDP and TLS listeners, and edits them in place', async () => {
    const { apply, nlb, restartAfter } = await start();
    const ports = [
      { name: 'http', port: 80, nodePort: 30_080 },
      { name: 'https', port: 443, nodePort: 30_443 },
      { name: 'syslog', port: 514, nodePort: 30_514, protocol: 'UDP' },
      ...['TCP', 'UDP'].map((protocol) => ({
        name: protocol.toLowerCase(),
        port: 53,
        nodePort: 30_053,
        protocol,
      })),
    ];
    const protocols = async () =>
      Object.values<any>((await nlb()).ports).map(
        ({ Port, Protocol, group }) => `${Port} ${Protocol} to ${group.Protocol} ${group.Port}`,
      );
    await apply(web({ 'ssl-cert': CERTIFICATE, 'ssl-ports': 'https' }, { ports }));
    expect(await protocols()).toEqual([
      '53 TCP_UDP to TCP_UDP 30053',
      '80 TCP to TCP 30080',
      '443 TLS to TCP 30443',
      '514 UDP to UDP 30514',
    ]);
    expect(await account.rules()).toEqual(
      expect.arrayContaining([
        'udp 30053 0.0.0.0/0 client',
        'tcp 30053 0.0.0.0/0 client',
        'tcp 10256 10.0.1.0/24 health',
      ]),
    );
    const { ListenerArn } = (await nlb()).ports[443];

    const tls = {
      'ssl-cert': `${CERTIFICATE}2`,
      'backend-protocol': 'SSL',
      'ssl-negotiation-policy': 'ELBSecurityPolicy-TLS13-1-2-2021-06',
    };
    await apply(web(tls, { ports: [ports[1], { ...ports[2], nodePort: 30_515 }] }));
    expect(await protocols()).toEqual(['443 TLS to TLS 30443', '514 UDP to UDP 30515']);
    expect((await nlb()).ports[443]).toMatchObject({
      ListenerArn,
      SslPolicy: tls['ssl-negotiation-policy'],
      Certificates: [{ CertificateArn: tls['ssl-cert'] }],
    });
    await restartAfter(300);
    expect(await account.targetGroups()).toHaveLength(2);
  });

  it('follows the traffic policy and the annotations in its health check, without a new target group', async () => {
    const { apply, nlb } = await start();
    await apply(web({}, LOCAL));
    expect(checkOf((await nlb()).ports[80])).toBe('HTTP 31000 /healthz 10 2 2');
    expect(await account.rules()).toEqual(
      expect.arrayContaining(['tcp 31000 10.0.1.0/24 health', 'tcp 31000 10.0.2.0/24 health']),
    );
    const given = {
      protocol: 'https',
      port: '8443',
      path: '/up',
      interval: '20',
      timeout: '7',
      'healthy-threshold': '4',
      'unhealthy-threshold': '5',
    };
    await apply(
      web(Object.fromEntries(Object.entries(given).map(([name, value]) => [`healthcheck-${name}`, value]))),
    );
    const listener = (await nlb()).ports[80];
    expect([checkOf(listener), listener.group.HealthCheckTimeoutSeconds]).toEqual([
      'HTTPS 8443 /up 20 4 5',
      7,
    ]);
    expect(aws.changes().slice(0, 2)).toEqual(['AuthorizeSecurityGroupIngress', 'ModifyTargetGroup']);
    await apply(web({ 'healthcheck-timeout': '20' }));
    await apply(web({}, LOCAL));
    expect((await nlb()).ports[80].group).toMatchObject({
      TargetGroupArn: listener.group.TargetGroupArn,
      HealthCheckTimeoutSeconds: 9,
    });
  });

  it('probes kube-proxy in Shared mode', async () => {
    const { apply, nlb } = await start(account.config('ClusterServiceLoadBalancerHealthProbeMode = Shared'));
    await apply(web({ 'healthcheck-port': '1', 'healthcheck-interval': '5' }));
    expect(checkOf((await nlb()).ports[80])).toBe('HTTP 10256 /healthz 5 3 3');
  });

  it('targets only the nodes with the given labels, and takes a draining one back', async () => {
    const { apply, nlb } = await start();
    const edge = await account.addNode('edge', { labels: { pool: 'edge', gpu: 'yes' } });
    await apply(edge, web({ 'target-node-labels': 'pool=edge,gpu' }));
    expect((await nlb()).ports[80].targets).toEqual(['edge:30080']);
    await apply({ ...edge, metadata: { name: 'edge', labels: { pool: 'edge' } } });
    expect((await nlb()).ports[80].targets).toEqual([]);
    await apply(edge);
    expect((await nlb()).ports[80].targets).toEqual(['edge:30080']);
  });

  it('targets ready pods, on the port that their slices give', async () => {
    const { apply, nlb } = await start();
    const service = web(
      { 'nlb-target-type': 'ip' },
      {
        ...LOCAL,
        allocateLoadBalancerNodePorts: false,
        ports: [{ name: 'http', port: 80, targetPort: 'http' }],
      },
    );
    const slice = {
      ...buildEndpointSlice({ service, addresses: ['10.0.2.5', '10.0.2.6'] }),
      ports: [{ name: 'http', port: 8080 }],
    };
    await apply(service);
    await apply(slice);
    const listener = (await nlb()).ports[80];
    expect([listener.targets, checkOf(listener)]).toEqual([
      ['10.0.2.5:8080', '10.0.2.6:8080'],
      'TCP traffic-port 30 3 3',
    ]);
    expect((await account.rules()).filter((rule) => rule.startsWith('tcp'))).toEqual([
      'tcp 8080 10.0.1.0/24 client',
      'tcp 8080 10.0.2.0/24 client',
    ]);
    slice.endpoints[0]!.conditions!.ready = false;
    await apply(slice);
    expect((await nlb()).ports[80].targets).toEqual(['10.0.2.6:8080']);
    expect(aws.actions()).toEqual(['DescribeTargetHealth', 'DeregisterTargets']);
  });

  it('skips old instance families with an Event, and reaches them by node IP', async () => {
    const { apply, nlb, warnings } = await start();
    await apply(
      await account.addNode('old', { type: 'm3.large' }),
      await account.addNode('new', { type: 'g2x.large' }),
      web(),
    );
    expect((await nlb()).ports[80].targets).toEqual(['a:30080', 'b:30080', 'new:30080']);
    expect(warnings()).toEqual([
      expect.stringMatching(/^NodesSkipped: .* old \(an NLB cannot target a m3.large/),
    ]);
    await apply(web({ 'nlb-target-type': 'node-ip' }));
    expect((await nlb()).ports[80].targets).toContain('ip of old:30080');
  });

  it('finds instances by each form of providerID, and skips the nodes that it cannot use', async () => {
    const { apply, nlb, nodes, warnings } = await start();
    const reworded = nodes.map((node, index) => ({
      ...node,
      spec: { providerID: node.spec!.providerID!.replace('aws:///us-east-1a/', ['aws:////', ''][index]!) },
    }));
    const unusable = [
      buildNode({ name: 'metal' }),
      buildNode({ name: 'gone', providerID: 'i-0123' }),
      await account.addNode('stray', { Tags: [{ Key: 'a', Value: 'b' }] }),
    ];
    await apply(...reworded, ...unusable, web());
    expect((await nlb()).ports[80].targets).toEqual(['a:30080', 'b:30080']);
    expect(warnings()[0]).toMatch(
      /gone \(EC2 does not know.*metal \(its providerID.*stray \(.* lacks the tag/,
    );
  });

  it('registers the rest when AWS refuses one target', async () => {
    const { apply, nlb, warnings } = await start();
    const service = web({ 'nlb-target-type': 'ip' });
    await apply(buildEndpointSlice({ service, addresses: ['10.0.2.5', '192.0.2.1', '10.0.2.6'] }), service);
    expect((await nlb()).ports[80].targets).toEqual(['10.0.2.5:8080', '10.0.2.6:8080']);
    expect(warnings()).toEqual([expect.stringMatching(/^TargetRefused: 192.0.2.1/)]);
  });

  it('switches the PROXY protocol by either annotation, and warns when it would break the health check', async () => {
    const { apply, nlb, warnings } = await start();
    const isOn = async () => (await nlb()).ports[80].attributes['proxy_protocol_v2.enabled'];
    await apply(web({ 'proxy-protocol': '*' }));
    expect([await isOn(), warnings()]).toEqual(['true', []]);
    await apply(web());
    expect(await isOn()).toBe('false');
    await apply(web({ 'target-group-attributes': 'proxy_protocol_v2.enabled=true' }, LOCAL));
    expect([await isOn(), warnings()]).toEqual([
      'true',
      [expect.stringMatching(/^ProxyProtocolBreaksHealthCheck: .*31000/)],
    ]);
  });

  it('gives an NLB a security group of its own in Managed mode, or those that are named', async () => {
    const { apply, remove, nlb, problem } = await start(account.config(MANAGED));
    await apply(web({}, { loadBalancerSourceRanges: ['192.0.2.0/24'] }));
    const [own] = (await nlb()).SecurityGroups;
    await apply(web({}, { loadBalancerSourceRanges: ['198.51.100.0/24'] }));
    expect(await account.rules(own)).toEqual(['icmp 3 198.51.100.0/24', 'tcp 80 198.51.100.0/24']);
    const theirs = await account.addGroup('theirs', []);
    await apply(web({ 'security-groups': theirs }));
    expect([(await nlb()).SecurityGroups, await account.rules(theirs), problem()]).toEqual([
      [theirs],
      [],
      undefined,
    ]);
    await apply(web());
    expect((await nlb()).SecurityGroups).not.toContain(theirs);
    await remove(web());
    expect([await account.remains(), await account.rules(theirs)]).toEqual([[], []]);
  });

  it('learns the region, the VPC and the cluster ID from the Nodes, and can still delete after a restart', async () => {
    const { apply, restart, nlb, harness } = await start(account.overrides);
    await apply(web());
    expect(await nlb()).toMatchObject({
      VpcId: account.VpcId,
      tags: { 'kubernetes.io/cluster/demo': 'owned' },
    });
    await restart(() => harness.delete(web()));
    expect([harness.service('web'), await account.remains()]).toEqual([undefined, []]);
  });

  it.each([
    ['', 'Region'],
    ['Region=us-east-1', 'VPC'],
    ['Region=us-east-1\nVPC=vpc-1', 'KubernetesClusterID'],
  ])('with %j and no Nodes, says to set %s', async (known, key) => {
    const { apply, remove, nodes, problem } = await start(`[Global]\n${known}\n${account.overrides}`);
    await remove(...nodes);
    await apply(web());
    expect(problem()).toContain(`set ${key} under [Global]`);
  });

  it('warns of annotations that do nothing', async () => {
    const { apply, warnings, problem } = await start();
    await apply(web({ 'connection-idle-timeout': '60', 'ssl-port': '443' }));
    expect([problem(), ...warnings()]).toEqual([
      undefined,
      expect.stringContaining(`nearest known name is ${PREFIX}ssl-ports`),
      expect.stringContaining('connection-idle-timeout has no effect'),
    ]);
  });
});
