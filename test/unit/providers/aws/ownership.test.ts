import { describe, expect, it } from 'vitest';
import { serviceOf } from '../../../../src/providers/aws/cloud/inventory.js';
import { listed, planRoute, staticCidrOf } from '../../../../src/providers/aws/cloud/route-plan.js';

describe('routes', () => {
  const cidr = '10.244.1.0/24';
  const ownership = { clusterId: 'demo', providerIDs: new Map([['i-asked', 'i-asked']]) };
  const machine = (InstanceId: string, cluster?: string, Name = 'running'): any => ({
    InstanceId,
    State: { Name },
    Placement: { AvailabilityZone: 'us-east-1a' },
    Tags: cluster ? [{ Key: `kubernetes.io/cluster/${cluster}`, Value: 'owned' }] : [],
  });
  const to = (instance: any, State = 'active'): any => ({
    cidr,
    instance,
    route: { InstanceId: instance.InstanceId, State },
  });
  const raw = (route: object): any => ({ cidr, route });
  const providerID = 'aws:///us-east-1a/i-1';

  it.each([
    [{ Origin: 'CreateRoute', DestinationCidrBlock: cidr }, cidr],
    [{ Origin: 'CreateRoute', DestinationIpv6CidrBlock: '2001:db8:0:1:0:0:0:0/80' }, '2001:db8:0:1::/80'],
    [{ Origin: 'CreateRoute', DestinationPrefixListId: 'pl-1' }, undefined],
    [{ Origin: 'CreateRouteTable', DestinationCidrBlock: cidr }, undefined],
    [{ Origin: 'EnableVgwRoutePropagation', DestinationCidrBlock: cidr }, undefined],
  ])('reads the range of %j as %s', (route, expected) => expect(staticCidrOf(route as any)).toBe(expected));

  it.each([
    ['an instance of the cluster', to(machine('i-1', 'demo')), { providerID }],
    ['an untagged Node, in its own spelling', to(machine('i-asked')), { providerID: 'i-asked' }],
    [
      'a stopped instance',
      to(machine('i-1', 'demo', 'stopped'), 'blackhole'),
      { providerID, blackhole: true },
    ],
    [
      'an instance that has just ended',
      to(machine('i-1', undefined, 'terminated')),
      { providerID, blackhole: true },
    ],
    [
      'an interface that is gone',
      raw({ NetworkInterfaceId: 'eni-1', State: 'blackhole' }),
      { blackhole: true },
    ],
  ])('lists a route to %s', (_, entry, expected) => {
    expect(listed('rtb-1', entry, ownership)).toEqual({ cidr, id: expect.any(String), ...expected });
  });

  it.each([
    ['a VPN host', to(machine('i-1'))],
    ['a VPN host that is stopped', to(machine('i-1', undefined, 'stopped'), 'blackhole')],
    ["another cluster's instance", to(machine('i-1', 'other'))],
    ['an instance that EC2 does not show', raw({ InstanceId: 'i-1', State: 'active' })],
    ['an interface of no instance', raw({ NetworkInterfaceId: 'eni-1', State: 'active' })],
    ['a gateway', raw({ GatewayId: 'vgw-1', State: 'active' })],
    ['a peering that is down', raw({ VpcPeeringConnectionId: 'pcx-1', State: 'blackhole' })],
  ])('leaves out a route to %s', (_, entry) => expect(listed('rtb-1', entry, ownership)).toBeUndefined());

  it.each([
    ['no route', undefined, 'create'],
    ['its own route', to(machine('i-1')), 'keep'],
    ['its own route as a blackhole', to(machine('i-1'), 'blackhole'), 'replace'],
    ["another Node's route", to(machine('i-2', 'demo')), 'replace'],
    ["anyone's blackhole", raw({ NatGatewayId: 'nat-1', State: 'blackhole' }), 'replace'],
  ])('plans for a running Node that finds %s', (_, current, action) => {
    expect(planRoute(current, machine('i-1'), ownership)).toBe(action);
  });

  it.each([
    [to(machine('i-vpn')), 'running', 'already routed to i-vpn'],
    [raw({ GatewayId: 'vgw-1', State: 'active' }), 'running', 'already routed to a gateway'],
    [to(machine('i-1'), 'blackhole'), 'stopped', 'i-1 is stopped'],
    [to(machine('i-2', 'demo')), 'shutting-down', 'i-1 is shutting-down'],
  ])('writes nothing, case %#', (current, state, complaint) => {
    expect(() => planRoute(current, machine('i-1', 'demo', state), ownership)).toThrow(complaint);
  });
});

describe('the Service of an NLB', () => {
  const uid = '01234567-89ab-cdef-0123-456789abcdef';
  const name = 'a0123456789abcdef0123456789abcde';
  const CLUSTER = 'kubernetes.io/cluster/demo';
  const tags = { [CLUSTER]: 'owned', 'kubernetes.io/service-name': 'shop/web', 'kube-ccm/service-uid': uid };
  const edited = (changes: object) => JSON.parse(JSON.stringify({ ...tags, ...changes }));

  it.each([
    {},
    { KubernetesCluster: 'demo' },
    { [CLUSTER]: undefined, KubernetesCluster: 'demo' },
    { team: 'eks:x' },
  ])('is known with the tags edited by %j', (changes) => {
    expect(serviceOf(name, edited(changes), 'demo')?.metadata).toEqual({
      namespace: 'shop',
      name: 'web',
      uid,
    });
  });

  it('has all but the last digit of the UID on an NLB that Go made', () => {
    const asGoTags = edited({ 'kube-ccm/service-uid': undefined });
    expect(serviceOf(name, asGoTags, 'demo')?.metadata.uid).toBe(uid.slice(0, -1));
    expect(serviceOf('k8s-shop-web-0123456789', asGoTags, 'demo')).toBeUndefined();
  });

  it.each([
    ['no cluster', { [CLUSTER]: undefined }],
    ['another cluster', { [CLUSTER]: undefined, [`${CLUSTER}-2`]: 'owned' }],
    ['two clusters', { [`${CLUSTER}-2`]: 'owned' }],
    ['a shared tag', { [CLUSTER]: 'shared' }],
    ['no Service', { 'kubernetes.io/service-name': undefined }],
    ['tags copied from another NLB', { 'kube-ccm/service-uid': uid.replace('0', '1') }],
    ['the AWS Load Balancer Controller', { 'elbv2.k8s.aws/cluster': 'demo' }],
    ['its stack tag', { 'service.k8s.aws/stack': 'shop/web' }],
    ['EKS Auto Mode', { 'service.eks.amazonaws.com/stack': 'shop/web' }],
  ])('is not sure with %s', (_, changes) => expect(serviceOf(name, edited(changes), 'demo')).toBeUndefined());
});
