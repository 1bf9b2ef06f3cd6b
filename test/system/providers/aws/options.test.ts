import { describe, expect, it } from 'vitest';
import { buildEndpointSlice, buildRequest } from '../../../../src/testing/index.js';
import { CERTIFICATE } from '../../../support/aws/account.js';
import { lacksMoto } from '../../../support/aws/guard.js';
import { useStage, web } from '../../../support/aws/stage.js';

const DUAL = { 'ip-address-type': 'dualstack' };
const OPEN = ['icmp 3 0.0.0.0/0 mtu', 'tcp 30080 0.0.0.0/0 client'];
const BAD = { 'healthcheck-interval': 'often' };
const only = (...loadBalancerSourceRanges: string[]) => ({ loadBalancerSourceRanges });
const families = (...ipFamilies: string[]) => ({
  ipFamilies,
  ipFamilyPolicy: ipFamilies.length > 1 ? 'RequireDualStack' : 'SingleStack',
});

describe.skipIf(lacksMoto)('the AWS provider', () => {
  const { aws, account, start, provider } = useStage();

  describe('with IPv6', () => {
    it('makes an NLB dual-stack and back, and leaves one that was made so by hand', async () => {
      await account.addIpv6();
      const { apply, restart, nlb } = await start();
      const types = [];
      for (const annotations of [{}, DUAL, {}]) {
        await apply(web(annotations));
        types.push((await nlb()).IpAddressType);
      }
      await account.elb.setIpAddressType({
        LoadBalancerArn: (await nlb()).LoadBalancerArn,
        IpAddressType: 'dualstack',
      });
      await restart();
      expect([types, aws.changes(), await account.rules()]).toEqual([
        ['ipv4', 'dualstack', 'ipv4'],
        [],
        OPEN,
      ]);
    });

    it("enforces source ranges of both families in the NLB's own group, and refuses them without one", async () => {
      await account.addIpv6();
      const { apply, nlb, problem } = await start();
      await apply(
        web(DUAL, only('192.0.2.0/24', '2001:db8::/32')),
        web(DUAL, { ports: [{ port: 80, nodePort: 30_081 }] }, 'open'),
      );
      expect(await account.rules((await nlb()).SecurityGroups[0])).toEqual([
        'icmp 3 192.0.2.0/24',
        'icmpv6 2 2001:db8::/32 kube-ccm/rule',
        'tcp 80 192.0.2.0/24',
        'tcp 80 2001:db8::/32 kube-ccm/rule',
      ]);
      expect(await account.rules()).toContain('tcp 30080 10.0.1.0/24 client');
      await apply(web(DUAL, only('0.0.0.0/0'), 'open'));
      expect([aws.changes(), problem('open')]).toEqual([
        [],
        expect.stringContaining('dual-stack NLB with source ranges'),
      ]);
    });

    it("targets an IPv6 Service's pods, with rules of that family", async () => {
      const [first, second] = await account.addIpv6();
      const { apply, remove, nlb, problem } = await start();
      const service = web({ ...DUAL, 'nlb-target-type': 'ip' }, families('IPv6', 'IPv4'));
      const slices = [`${first}5`, '10.0.1.5'].map((address, index) => {
        const slice = buildEndpointSlice({ service, addresses: [address] });
        return { ...slice, metadata: { ...slice.metadata, name: `web-${index}` } };
      });
      await apply(...slices, service);
      expect([problem(), (await nlb()).ports[80]]).toMatchObject([
        undefined,
        { group: { IpAddressType: 'ipv6' }, targets: [`${first}5:8080`] },
      ]);
      expect((await account.rules()).filter((rule) => rule.startsWith('tcp'))).toEqual(
        [first, second].map((prefix) => `tcp 8080 ${prefix}/64 client`),
      );
      await remove(service);
      expect(await account.remains()).toEqual([]);
    });

    it('adds UDP to a dual-stack NLB through IPv6 targets and source NAT', async () => {
      await account.addIpv6();
      const { apply, nlb, problem } = await start();
      const ports = ['TCP', 'UDP'].map((protocol) => ({
        name: protocol.toLowerCase(),
        protocol,
        port: 53,
        nodePort: 30_053,
      }));
      await apply(web(DUAL, { ...families('IPv4', 'IPv6'), ports: ports.slice(0, 1) }));
      await apply(web(DUAL, { ...families('IPv4', 'IPv6'), ports }));
      expect([problem(), await nlb()]).toMatchObject([
        undefined,
        {
          EnablePrefixForIpv6SourceNat: 'on',
          ports: { 53: { Protocol: 'TCP_UDP', group: { IpAddressType: 'ipv6' } } },
        },
      ]);
      expect(await account.rules()).toEqual(
        expect.arrayContaining(['udp 30053 ::/0 client', 'icmpv6 2 ::/0 mtu']),
      );
    });

    it('stays on its IPv4 targets when no instance has an IPv6 address', async () => {
      const subnets = [await account.addSubnet('a')];
      await account.addIpv6(subnets);
      const { apply, nlb, problem } = await start();
      await apply(web({ ...DUAL, subnets: subnets.join() }));
      await apply(web({ ...DUAL, subnets: subnets.join() }, families('IPv6')));
      expect([problem(), (await nlb()).ports[80].targets, await account.rules()]).toEqual([
        expect.stringContaining('AWS refused every new target'),
        ['a:30080', 'b:30080'],
        expect.arrayContaining(OPEN),
      ]);
    });
  });

  describe('with attributes', () => {
    it('sets them from several lines, leaves omitted ones, and lets the single annotations win', async () => {
      const { apply, restart, nlb } = await start();
      const attributes = 'load_balancing.cross_zone.enabled=True,\n zonal_shift.config.enabled = true\n';
      await apply(web({ attributes, 'target-group-attributes': 'deregistration_delay.timeout_seconds=100' }));
      const set = { 'load_balancing.cross_zone.enabled': 'true', 'zonal_shift.config.enabled': 'true' };
      const delay = { 80: { attributes: { 'deregistration_delay.timeout_seconds': '100' } } };
      expect(await nlb()).toMatchObject({ attributes: set, ports: delay });
      await restart();
      expect(aws.changes()).toEqual([]);
      await apply(
        web({
          attributes: 'load_balancing.cross_zone.enabled=true',
          'cross-zone-load-balancing-enabled': 'false',
        }),
      );
      expect(await nlb()).toMatchObject({
        attributes: { ...set, 'load_balancing.cross_zone.enabled': 'false' },
        ports: delay,
      });
    });

    it('holds a deletion while the NLB is protected, says why, and ends it after the edit that it names', async () => {
      const { apply, remove, harness, problem } = await start();
      await apply(web({ attributes: 'deletion_protection.enabled=true' }));
      const before = await account.remains();
      await apply(web());
      await remove(web());
      expect([await account.remains(), problem()]).toEqual([
        before,
        expect.stringMatching(
          /has deletion protection, so nothing was removed.*set deletion_protection.enabled=false/,
        ),
      ]);
      await apply(web({ attributes: 'deletion_protection.enabled=false' }));
      await harness.advance(10_000);
      await harness.settle();
      expect([harness.service('web'), await account.remains()]).toEqual([undefined, []]);
    });

    it('keeps several certificates, ALPN and success codes in step, and leaves a certificate added by hand', async () => {
      const { apply, restart, nlb } = await start();
      const arns = (...names: string[]) => names.map((name) => CERTIFICATE + name);
      const tls = (...names: string[]) => ({
        'ssl-cert': arns(...names).join(', '),
        'healthcheck-protocol': 'HTTP',
      });
      async function state() {
        const { ListenerArn, Certificates, AlpnPolicy, group } = (await nlb()).ports[80];
        const extra = [...aws.rules.certificates.get(ListenerArn)!].sort();
        return [Certificates[0].CertificateArn, extra, AlpnPolicy, group.Matcher.HttpCode];
      }
      await apply(
        web({
          ...tls('a', 'b', 'c'),
          'alpn-policy': 'http2preferred',
          'healthcheck-success-codes': '200, 404',
        }),
      );
      expect(await state()).toEqual([...arns('a'), arns('b', 'c'), ['HTTP2Preferred'], '200,404']);
      const { ListenerArn } = (await nlb()).ports[80];
      await account.elb.addListenerCertificates({
        ListenerArn,
        Certificates: [{ CertificateArn: `${CERTIFICATE}z` }],
      });
      await apply(web(tls('b', 'a')));
      expect(await state()).toEqual([...arns('b'), arns('a', 'b', 'z'), ['None'], '200-399']);
      await apply(web(tls('d')));
      expect((await state()).slice(0, 2)).toEqual([...arns('d'), arns('z')]);
      await restart();
      expect([aws.changes(), aws.actions().includes('DescribeListenerCertificates')]).toEqual([[], false]);
    });

    it('turns a TCP listener into a TLS one', async () => {
      const { apply, nlb, problem } = await start();
      await apply(web());
      await apply(web({ 'ssl-cert': CERTIFICATE }));
      expect([problem(), (await nlb()).ports[80].Protocol]).toEqual([undefined, 'TLS']);
    });
  });

  describe('with limits on the clients', () => {
    it('admits only the prefix lists, and opens the nodes to the NLB alone', async () => {
      const { apply, remove, nlb } = await start();
      await apply(web({ 'security-group-prefix-lists': 'pl-1, pl-2' }));
      const [own] = (await nlb()).SecurityGroups;
      expect([await account.rules(own), await account.rules()]).toEqual([
        ['tcp 80 pl-1 kube-ccm/rule', 'tcp 80 pl-2 kube-ccm/rule'],
        [`tcp 30080 ${own} client`],
      ]);
      await apply(web({ 'security-group-prefix-lists': 'pl-2' }, only('192.0.2.0/24')));
      expect(await account.rules(own)).toEqual([
        'icmp 3 192.0.2.0/24',
        'tcp 80 192.0.2.0/24',
        'tcp 80 pl-2 kube-ccm/rule',
      ]);
      await remove(web());
      expect(await account.remains()).toEqual([]);
    });

    it('honours security-groups outside Managed mode, and its removal', async () => {
      const theirs = await account.addGroup('theirs', []);
      const { apply, nlb } = await start();
      await apply(web({ 'security-groups': theirs }));
      expect([(await nlb()).SecurityGroups, await account.rules()]).toEqual([
        [theirs],
        [`tcp 30080 ${theirs} client`],
      ]);
      await apply(web());
      const [own, ...others] = (await nlb()).SecurityGroups;
      expect([others, await account.rules(own), await account.rules()]).toEqual([
        [],
        ['icmp 3 0.0.0.0/0', 'tcp 80 0.0.0.0/0'],
        OPEN,
      ]);
    });

    it("writes no node rule when told not to, and then enforces ranges in the NLB's own group", async () => {
      const { apply, nlb } = await start();
      const unmanaged = { 'manage-backend-security-group-rules': 'false' };
      await apply(web(), web(unmanaged, only('192.0.2.0/24'), 'ranged'));
      await apply(web(unmanaged));
      expect([await account.rules(), await account.rules((await nlb('ranged')).SecurityGroups[0])]).toEqual([
        [],
        ['icmp 3 192.0.2.0/24', 'tcp 80 192.0.2.0/24'],
      ]);
    });
  });

  describe('with targets', () => {
    it("leaves another cluster's instances in a shared target group", async () => {
      const { apply, remove, nlb, nodes } = await start();
      await apply(web({ 'multi-cluster-target-group': 'true' }));
      await account.addNode('theirs', { Tags: [{ Key: 'kubernetes.io/cluster/other', Value: 'owned' }] });
      const { TargetGroupArn } = (await nlb()).ports[80].group;
      await account.elb.registerTargets({
        TargetGroupArn,
        Targets: [{ Id: account.targetId('theirs'), Port: 31_000 }],
      });
      await remove(nodes[0]);
      expect((await nlb()).ports[80].targets).toEqual(['b:30080', 'theirs:31000']);
    });

    it('warns of nodes in a zone that the NLB lacks, for as long as they are there', async () => {
      const { apply, remove, harness } = await start();
      const degraded = () =>
        harness.service('web')!.status!.conditions!.find(({ type }) => type === 'LoadBalancerDegraded');
      const far = await account.addNode('far', { subnet: await account.addSubnet('c', { isPublic: false }) });
      await apply(far, web());
      expect(degraded()).toMatchObject({
        reason: 'TargetsInOtherZone',
        message: expect.stringMatching(/no subnet in us-east-1c.*: far\./),
      });
      await remove(far);
      expect(degraded()).toBeUndefined();
    });

    it('registers a pod outside the VPC for all zones, but not one in a new subnet', async () => {
      const { apply, nlb } = await start();
      const service = web({ 'nlb-target-type': 'ip' });
      await apply(service);
      await account.addSubnet('a');
      await apply(buildEndpointSlice({ service, addresses: ['10.0.3.5', '172.16.0.5'] }));
      const { TargetHealthDescriptions } = await account.elb.describeTargetHealth(
        (await nlb()).ports[80].group,
      );
      expect(TargetHealthDescriptions!.map(({ Target }) => Target!.AvailabilityZone)).toEqual([
        undefined,
        'all',
      ]);
    });

    it('serves TCP 443 on when UDP 443 comes with another node port, and both after the edit that it names', async () => {
      const { apply, nlb, warnings, problem } = await start();
      const tcp = { name: 'https', port: 443, nodePort: 30_443 };
      const udp = { name: 'quic', protocol: 'UDP', port: 443, nodePort: 31_443 };
      await apply(web({}, { ports: [tcp] }));
      await apply(web({}, { ports: [udp, tcp] }));
      expect([aws.changes(), problem()]).toEqual([[], undefined]);
      const [{ path, value }] = JSON.parse(/-p '(.*)'/.exec(warnings()[0]!)![1]!);
      expect([path, value]).toEqual(['/spec/ports/0/nodePort', 30_443]);
      await apply(web({}, { ports: [{ ...udp, nodePort: value }, tcp] }));
      expect((await nlb()).ports[443].Protocol).toBe('TCP_UDP');
    });

    it('keeps a replaced target group and its rules for its deregistration delay, through restarts', async () => {
      const { apply, restartAfter } = await start();
      const slow = { 'target-group-attributes': 'deregistration_delay.timeout_seconds=900' };
      const left = async () => [
        (await account.targetGroups()).length,
        (await account.rules()).includes(OPEN[1]!),
      ];
      await apply(web(slow));
      await apply(web(slow, { ports: [{ port: 80, nodePort: 30_081 }] }));
      await restartAfter(600);
      expect(await left()).toEqual([2, true]);
      await restartAfter(301);
      expect(await left()).toEqual([1, false]);
    });

    it('closes the node port of a draining group as soon as another Service takes it', async () => {
      const { apply } = await start();
      await apply(web());
      await apply(web({}, { ports: [{ port: 80, nodePort: 30_081 }] }));
      await apply(web({}, only('192.0.2.0/24'), 'private'));
      expect(await account.rules()).not.toContain(OPEN[1]);
    });
  });

  describe('while a Service is invalid', () => {
    it('follows nodes with its targets and rules, after a restart too, and widens nothing', async () => {
      const { apply, remove, restart, harness, nlb, nodes } = await start();
      await apply(web({}, only('192.0.2.0/24')));
      const rules = await account.rules();
      await apply(web(BAD, { ports: [{ port: 81, nodePort: 30_081 }] }));
      const next = await account.addGroup('next');
      const [c, d] = [
        await account.addNode('c', { groups: [next] }),
        await account.addNode('d', { groups: [next] }),
      ];
      await apply(c);
      expect([await account.rules(), await account.rules(next)]).toEqual([rules, rules]);
      await restart(() => harness.apply(d));
      await remove(...nodes);
      expect([(await nlb()).ports[80].targets, await account.rules(), await account.rules(next)]).toEqual([
        ['c:30080', 'd:30080'],
        [],
        rules,
      ]);
      expect(harness.condition('web')).toMatchObject({ reason: 'Invalid' });
    });

    it.each([
      ['nlb-target-type', 'pods', { 'nlb-target-type': 'ip' }, ['10.0.2.6:8080']],
      [
        'nlb-target-type',
        'nodes',
        { 'nlb-target-type': 'node-ip' },
        ['ip of a:30080', 'ip of b:30080', 'ip of c:30080'],
      ],
      ['target-node-labels', 'pool=edge,=', { 'target-node-labels': 'pool=edge' }, ['c:30080']],
    ])('follows its backends when %s itself is mistyped as %j', async (name, text, before, expected) => {
      const { apply, restart, nlb } = await start();
      const service = web(before);
      await apply(buildEndpointSlice({ service, addresses: ['10.0.2.5'] }), service);
      await apply(web({ [name]: text }));
      await restart();
      await apply(
        await account.addNode('c', { labels: { pool: 'edge' } }),
        buildEndpointSlice({ service, addresses: ['10.0.2.6'] }),
      );
      expect((await nlb()).ports[80].targets).toEqual(expected);
    });

    it("leaves alone others' targets, and a listener that was added by hand", async () => {
      const { apply, remove, nlb, nodes } = await start();
      await apply(web({ 'multi-cluster-target-group': 'true' }));
      await account.addNode('theirs', { Tags: [{ Key: 'kubernetes.io/cluster/other', Value: 'owned' }] });
      await account.addNode('bastion');
      const { LoadBalancerArn, ports } = await nlb();
      const ssh = { Protocol: 'TCP', Port: 22 } as const;
      const made = await account.elb.createTargetGroup({
        ...ssh,
        Name: 'ssh',
        VpcId: account.VpcId,
        TargetType: 'instance',
      });
      const { TargetGroupArn } = made.TargetGroups![0]!;
      await account.elb.createListener({
        ...ssh,
        LoadBalancerArn,
        DefaultActions: [{ Type: 'forward', TargetGroupArn }],
      });
      const register = (TargetGroupArn: string | undefined, name: string, Port: number) =>
        account.elb.registerTargets({ TargetGroupArn, Targets: [{ Id: account.targetId(name), Port }] });
      await register(TargetGroupArn, 'bastion', 22);
      await register(ports[80].group.TargetGroupArn, 'theirs', 31_000);
      await apply(web({ 'multi-cluster-target-group': 'yes' }));
      await remove(nodes[0]);
      const after = (await nlb()).ports;
      expect([after[80].targets, after[22].targets, await account.rules()]).toEqual([
        ['b:30080', 'theirs:31000'],
        ['bastion:22'],
        OPEN,
      ]);
    });

    it('opens the first nodes of an NLB that never had any', async () => {
      const { apply, remove, nodes } = await start();
      await remove(...nodes);
      await apply(web());
      await apply(web(BAD));
      await apply(nodes[0]);
      expect(await account.rules()).toEqual(OPEN);
    });

    it('makes nothing, and succeeds, where there is no NLB', async () => {
      const request = buildRequest({ service: web(BAD), nodes: [await account.addNode('a')] });
      await (
        await provider()
      ).updateLoadBalancer!(request);
      await (
        await provider(account.overrides)
      ).updateLoadBalancer!({ ...request, nodes: [] });
      expect(aws.changes()).toEqual([]);
    });
  });
});
