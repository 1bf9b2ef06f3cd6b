import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { defaultLoadBalancerName, type Service } from '../../../../src/index.js';
import { buildRequest, buildService, conformanceCases } from '../../../../src/testing/index.js';
import { CLUSTER_TAG } from '../../../support/aws/account.js';
import { lacksMoto } from '../../../support/aws/guard.js';
import { inspect, restore, snapshot } from '../../../support/aws/snapshot.js';
import { useStage, web } from '../../../support/aws/stage.js';
import { fromRoot } from '../../../support/managers.js';

/** Each holds a Service, and all that a release made for it in moto, on the nodes a and b. */
const FORMAT_1 = fromRoot('test/fixtures/aa39164/aws/');
const FORMAT_2 = fromRoot('test/fixtures/8e07128/aws/');

describe.skipIf(lacksMoto)('the AWS provider, with what it must not harm', () => {
  const { aws, account, start, provider } = useStage();

  /** As an old release of the Go controller left it, with a target group whose name cannot be worked out. */
  async function seedGoBalancer(service: Service, nodes: readonly any[], clusterTag = CLUSTER_TAG) {
    const { elb, ec2, VpcId, subnets, nodeGroup } = account;
    const Name = defaultLoadBalancerName(service);
    const Tags = [clusterTag, { Key: 'kubernetes.io/service-name', Value: 'default/web' }];
    const { LoadBalancerArn } = (
      await elb.createLoadBalancer({ Name, Type: 'network', Subnets: [...subnets], Tags })
    ).LoadBalancers![0]!;
    const check = {
      HealthCheckProtocol: 'TCP',
      HealthCheckPort: 'traffic-port',
      HealthCheckIntervalSeconds: 30,
      HealthyThresholdCount: 3,
      UnhealthyThresholdCount: 3,
    } as const;
    const { TargetGroupArn } = (
      await elb.createTargetGroup({
        Name: 'k8s-tg-old',
        Protocol: 'TCP',
        Port: 30_080,
        TargetType: 'instance',
        VpcId,
        Tags,
        ...check,
      })
    ).TargetGroups![0]!;
    await elb.createListener({
      LoadBalancerArn,
      Port: 80,
      Protocol: 'TCP',
      DefaultActions: [{ Type: 'forward', TargetGroupArn }],
    });
    await elb.registerTargets({
      TargetGroupArn,
      Targets: nodes.map(({ spec }) => ({ Id: spec.providerID.split('/').at(-1), Port: 30_080 })),
    });
    const rule = (IpProtocol: string, FromPort: number, ToPort: number, purpose: string) => ({
      IpProtocol,
      FromPort,
      ToPort,
      IpRanges: [{ CidrIp: '0.0.0.0/0', Description: `kubernetes.io/rule/nlb/${purpose}=${Name}` }],
    });
    await ec2.authorizeSecurityGroupIngress({
      GroupId: nodeGroup,
      IpPermissions: [rule('tcp', 30_080, 30_080, 'client'), rule('icmp', 3, 4, 'mtu')],
    });
    return { LoadBalancerArn, TargetGroupArn };
  }

  it('takes over an NLB with tags alone, keeps its leftover annotations inert, and deletes it whole', async () => {
    const { apply, remove, restart, nodes, nlb, problem, warnings } = await start();
    const leftovers = {
      'proxy-protocol': '*',
      'nlb-target-type': 'ip',
      scheme: 'internal',
      'healthcheck-timeout': '3',
      subnets: 'renamed',
      'target-node-labels': 'pool=edge',
    };
    const service = web(leftovers);
    for (const node of nodes) node.metadata!.labels = { pool: 'edge' };
    await apply(...nodes, await account.addNode('inner'));
    await seedGoBalancer(service, nodes);
    const plan = await (await provider()).planLoadBalancer!(buildRequest({ service, nodes }));
    expect([plan, aws.changes()]).toEqual([Array(3).fill(expect.stringMatching(/^tag /)), []]);
    await apply(service);
    expect([aws.changes(), problem()]).toEqual([Array(3).fill('AddTags'), undefined]);
    expect(warnings()).toEqual(Array(5).fill(expect.stringMatching(/^IgnoredAnnotation/)));
    await restart();
    expect(aws.changes()).toEqual([]);

    await apply(web({ ...leftovers, 'healthcheck-timeout': '4' }));
    expect(aws.changes()).toEqual(['AddTags', 'ModifyTargetGroup']);
    expect((await nlb()).ports[80].attributes['proxy_protocol_v2.enabled']).toBe('false');
    await remove(service);
    expect(await account.remains()).toEqual([]);
  });

  it('keeps an attribute that was set by hand when an adopted target group is replaced', async () => {
    const { apply, nodes, nlb } = await start();
    const service = web({}, { ports: [{ port: 80, nodePort: 30_081 }] });
    const { TargetGroupArn } = await seedGoBalancer(service, nodes);
    await account.elb.modifyTargetGroupAttributes({
      TargetGroupArn,
      Attributes: [
        { Key: 'proxy_protocol_v2.enabled', Value: 'true' },
        { Key: 'stickiness.enabled', Value: 'true' },
      ],
    });
    await apply(service);
    expect((await nlb()).ports[80]).toMatchObject({
      group: { Port: 30_081 },
      attributes: { 'proxy_protocol_v2.enabled': 'true', 'stickiness.enabled': 'true' },
    });
    const order = ['RegisterTargets', 'AuthorizeSecurityGroupIngress', 'ModifyListener'];
    expect([...new Set(aws.changes().filter((action) => order.includes(action)))]).toEqual(order);
  });

  it('lets proxy-protocol take effect on an adopted NLB once it is edited, and go with the annotation', async () => {
    const { apply, nodes, nlb } = await start();
    const service = web({ 'proxy-protocol': 'true' });
    await seedGoBalancer(service, nodes);
    const states = [];
    for (const edit of [service, web({ 'proxy-protocol': '*' }), web()]) {
      await apply(edit);
      states.push((await nlb()).ports[80].attributes['proxy_protocol_v2.enabled']);
    }
    expect(states).toEqual(['false', 'true', 'false']);
  });

  it.each(readdirSync(FORMAT_1))('leaves as it is an NLB of format 1: %s', async (file) => {
    const { config, service, aws: sample } = JSON.parse(readFileSync(FORMAT_1 + file, 'utf8'));
    const { apply, remove, restart, problem } = await start(account.config(config));
    await restore(account, sample);
    await apply(service);
    const after = await snapshot(account, service);
    delete after.tags['kube-ccm/kept-annotations'];
    // The tag of format 1 may gain entries.
    const inert = sample.tags['kube-ccm/inert-annotations'] ?? '';
    expect((after.tags['kube-ccm/inert-annotations'] ?? '').split(' ')).toEqual(
      expect.arrayContaining(inert.split(' ').filter(Boolean)),
    );
    for (const { tags } of [after, sample]) delete tags['kube-ccm/inert-annotations'];
    expect([problem(), aws.changes(), after]).toEqual([undefined, ['AddTags'], sample]);
    await restart();
    expect(aws.changes()).toEqual([]);
    await remove(service);
    expect(await account.remains()).toEqual([]);
  });

  it.each(readdirSync(FORMAT_2))('leaves as it is an NLB of format 2: %s', async (file) => {
    const { config, service, aws: sample } = JSON.parse(readFileSync(FORMAT_2 + file, 'utf8'));
    const { apply, remove, problem } = await start(account.config(config));
    await restore(account, sample);
    await apply(service);
    expect([problem(), aws.changes(), await snapshot(account, service)]).toEqual([undefined, [], sample]);
    await remove(service);
    expect(await account.remains()).toEqual([]);
  });

  it('follows nodes without EndpointSlices where Go ignored nlb-target-type, and empties no group of pods', async () => {
    const [service, made] = [web({ 'nlb-target-type': 'ip' }), await provider()];
    const nodes = [await account.addNode('a'), await account.addNode('b')];
    await expect(made.ensureLoadBalancer(buildRequest({ service, nodes }))).rejects.toThrow('endpointslices');
    await seedGoBalancer(service, nodes.slice(1));
    await made.ensureLoadBalancer(buildRequest({ service, nodes }));
    expect([made.wantsEndpointSlices!(service), (await account.nlb(service)).ports[80].targets]).toEqual([
      'optional',
      ['a:30080', 'b:30080'],
    ]);
  });

  it('learns the region of a deletion from the Nodes, when the Service shows nothing any more', async () => {
    const { apply, harness } = await start(account.overrides);
    await apply(web());
    const { metadata } = harness.service('web')!;
    const bare = buildService({ spec: { type: 'ClusterIP' } });
    const request = buildRequest({ service: { ...bare, metadata: { ...metadata, annotations: {} } } });
    await expect((await provider(account.overrides)).ensureLoadBalancerDeleted(request)).rejects.toThrow(
      'set Region',
    );
    const restarted = await provider(account.overrides);
    const { nodes } = buildRequest({ nodes: [await account.addNode('c')] });
    await restarted.initialize!({ ...request, services: () => [], nodes: () => nodes, resync() {} } as any);
    await restarted.ensureLoadBalancerDeleted(request);
    expect(await account.remains()).toEqual([]);
  });

  it('deletes a first Service with a mistyped annotation, with no Region in the configuration', async () => {
    const { apply, remove, harness, problem } = await start(account.overrides);
    await apply(web({ 'healthcheck-interval': 'often' }));
    expect(problem()).toContain('"often" is not a whole number');
    await remove(web());
    expect(harness.service('web')).toBeUndefined();
  });

  it("finds the region of the Go controller's NLB in its host name, when nothing else shows it", async () => {
    const service = web();
    await seedGoBalancer(service, [await account.addNode('a')]);
    service.status = { loadBalancer: { ingress: [{ hostname: (await account.nlb(service)).DNSName }] } };
    await (await provider(account.overrides)).ensureLoadBalancerDeleted(buildRequest({ service }));
    expect(await account.remains()).toEqual([]);
  });

  it('finishes a deletion that the Go controller left half done', async () => {
    const service = web();
    const { LoadBalancerArn } = await seedGoBalancer(service, [await account.addNode('a')]);
    await account.elb.deleteLoadBalancer({ LoadBalancerArn });
    await (await provider()).ensureLoadBalancerDeleted(buildRequest({ service }));
    expect(await account.remains()).toEqual([]);
  });

  it("neither edits nor deletes another cluster's NLB of the same name", async () => {
    const { apply, restart, harness, nodes, problem } = await start(account.overrides);
    const service = web();
    await seedGoBalancer(service, nodes, { Key: 'kubernetes.io/cluster/original', Value: 'owned' });
    for (const act of [() => apply(service), () => restart(() => harness.delete(service))]) {
      await act();
      expect([aws.changes(), problem()]).toEqual([
        [],
        expect.stringContaining('tagged for cluster original, not demo'),
      ]);
    }
  });

  it('refuses what would replace the NLB or cannot work, changes nothing, and still deletes', async () => {
    const { apply, remove, harness } = await start();
    await apply(web());
    const ingress = harness.ingress('web');
    const edits: [Service, string][] = [
      [web({ internal: 'true' }), "the NLB's scheme is internet-facing"],
      [web({ 'eip-allocations': 'eipalloc-1,eipalloc-2' }), 'eip-allocations differs'],
      [web({ subnets: account.subnets[0] }), `subnets lacks ${account.subnets[1]}`],
      [web({ subnets: 'nowhere' }), '"nowhere" matches 0 subnets'],
      [web({}, { ports: [{ port: 80, protocol: 'SCTP' }] }), 'port 80 uses SCTP'],
      [web({ 'security-group-prefix-lists': 'pl-1' }), 'created without a security group'],
      [web({ 'ip-address-type': 'dualstack' }), 'needs an IPv6 range in each subnet'],
      [web({}, { sessionAffinity: 'ClientIP' }), 'sessionAffinity'],
      [web({}, { loadBalancerIP: '192.0.2.1' }), 'loadBalancerIP'],
      [web({ 'access-log-enabled': 'true' }), 'access-log-s3-bucket-name'],
      [web({ 'additional-resource-tags': 'kube-ccm/created=no' }), 'kube-ccm/'],
      [web({ 'healthcheck-timeout': '31' }), 'must not exceed the interval of 30'],
      [web({ 'extra-security-groups': 'sg-1' }), 'is not supported'],
      [web({ 'healthcheck-interval': '4' }), '"4" is not a whole number from 5 to 300'],
    ];
    for (const [edit, cause] of edits) {
      await apply(edit);
      expect([aws.changes(), harness.condition('web')]).toEqual([
        [],
        { status: 'False', reason: 'Invalid', message: expect.stringContaining(cause) },
      ]);
    }
    expect(harness.ingress('web')).toEqual(ingress);
    await remove(web());
    expect(await account.remains()).toEqual([]);
  });

  it.each(['external', 'nlb-ip'])(
    'leaves the type %s to another controller, but deletes an NLB from before it',
    async (type) => {
      const { apply, remove, harness } = await start();
      await apply(web());
      await apply(web({ type, 'healthcheck-interval': 'not ours to judge' }));
      expect([aws.calls, harness.condition('web')]).toEqual([[], undefined]);
      await remove(web());
      expect([harness.service('web'), await account.remains()]).toEqual([undefined, []]);
    },
  );

  it('does not replace an address of unknown origin', async () => {
    const service = {
      ...buildService(),
      status: { loadBalancer: { ingress: [{ hostname: 'old.us-east-1.elb.amazonaws.com' }] } },
    };
    await expect((await provider()).ensureLoadBalancer(buildRequest({ service }))).rejects.toThrow(
      "an address that is not an NLB's",
    );
  });

  it('plans exactly what it then does', async () => {
    const nodes = [await account.addNode('a')];
    const [service, aws1] = [web(), await provider()];
    for (const spec of [
      service.spec,
      web({}, { ports: [{ port: 81, nodePort: 30_081 }], loadBalancerSourceRanges: ['192.0.2.0/24'] }).spec,
    ]) {
      const request = buildRequest({ service: { ...service, spec }, nodes });
      aws.calls.length = 0;
      const plan = await aws1.planLoadBalancer!(request);
      expect(aws.changes()).toEqual([]);
      await aws1.ensureLoadBalancer(request);
      expect(plan.length).toBeGreaterThan(3);
      expect([aws.changes().length, await aws1.planLoadBalancer!(request)]).toEqual([plan.length, []]);
    }
  });

  function conformanceOptions(nodes?: any[]) {
    async function exists(service: Service) {
      const groupTags = await Promise.all(
        (await account.targetGroups()).map(({ TargetGroupArn }) =>
          account.tagsOf(TargetGroupArn).catch(() => ({})),
        ),
      );
      const hasNlb = await account.elb
        .describeLoadBalancers({ Names: [defaultLoadBalancerName(service)] })
        .then(Boolean, () => false);
      return hasNlb || groupTags.some((tags) => Object.values(tags).includes(service.metadata.uid));
    }
    return {
      createProvider: provider,
      exists,
      inspect: (service: Service) => inspect(account, service),
      nodes,
    };
  }
  it.each(conformanceCases(conformanceOptions()).map(({ name }) => name))('conforms: %s', async (name) => {
    const nodes = [await account.addNode('a'), await account.addNode('b')];
    await conformanceCases(conformanceOptions(nodes))
      .find((entry) => entry.name === name)!
      .run();
    expect(await account.remains()).toEqual([]);
  });
});
