import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { mostFrequent } from '../../../../src/providers/aws/account.js';
import { AwsError } from '../../../../src/providers/aws/api/aws-error.js';
import { instanceAddresses } from '../../../../src/providers/aws/cloud/addresses.js';
import { fromEc2, fromFargate } from '../../../../src/providers/aws/cloud/instances.js';
import { ExtraLabels } from '../../../../src/providers/aws/cloud/labels.js';
import { lookupFor, matchOf } from '../../../../src/providers/aws/cloud/lookup.js';
import { readSettings } from '../../../../src/providers/aws/cloud/settings.js';
import { parseConfig } from '../../../../src/providers/aws/config/config.js';
import { cloudNode } from '../../../support/aws/cloud-node.js';
import { recordingLog } from '../../../support/recording-log.js';

const HOME = { region: 'us-east-1', clusterId: 'demo' };
const ID = 'i-0123456789abcdef0';
const REGION_LABEL = 'topology.kubernetes.io/region';
const tagged = (Key: string, Value = 'owned') => ({ Tags: [{ Key, Value }] });
const text = (addresses: readonly any[]) => addresses.map(({ type, address }) => `${type} ${address}`);

describe("finding a Node's machine", () => {
  it.each([
    ['a', `aws:///us-east-1a/${ID}`, 'instance-id', ID],
    ['a', `aws://us-east-1a/${ID}`, 'instance-id', ID],
    ['a', `aws:///us-east-1-bos-1a/${ID}/`, 'instance-id', ID],
    ['a', `aws:////${ID}`, 'instance-id', ID],
    ['a', ID, 'instance-id', ID],
    ['i-00000000', ID, 'instance-id', ID],
    [ID, '', 'instance-id', ID],
    [`${ID}.ec2.internal`, '', 'instance-id', ID],
    ['i-am-a-name', '', 'private-dns-name', 'i-am-a-name'],
    ['ip-10-0-0-1.ec2.internal', '', 'private-dns-name', 'ip-10-0-0-1.ec2.internal'],
    ['a', 'aws:///us-east-1a/fargate-10.0.0.7', 'private-ip-address', '10.0.0.7'],
    ['a', 'aws:///us-east-1a/1abc-2def/fargate-ip-10-0-0-7.ec2.internal', 'private-ip-address', '10.0.0.7'],
  ])('finds %s with the providerID "%s" by %s', (name, providerID, by, value) => {
    expect(lookupFor(cloudNode(name, providerID), HOME)).toEqual({ by, value, region: 'us-east-1' });
  });

  it.each([
    `aws:///us-west-2a/${ID}`,
    `aws:///us-west-2-lax-1a/${ID}`,
    `gce://project/zone/${ID}`,
    'eks-hybrid:///us-east-1/demo/mi-0123',
    'k3s://edge',
    'rack-7',
  ])('leaves %s unmanaged', (providerID) => {
    expect(lookupFor(cloudNode('a', providerID), HOME)).toBe('unmanaged');
  });

  it.each([
    ['aws:///us-east-1a/', HOME, 'names no instance'],
    ['aws:///us-east-1a/i-*', HOME, 'names no instance'],
    [ID, { ...HOME, region: undefined }, 'set Region'],
    ['', { ...HOME, clusterId: undefined }, 'set KubernetesClusterID'],
  ])('cannot tell about "%s", case %#', (providerID, home, complaint) => {
    expect(lookupFor(cloudNode('a', providerID), home)).toHaveProperty(
      'message',
      expect.stringContaining(complaint),
    );
  });

  it("asks a Node's own region while the cluster's is unknown", () => {
    const node = cloudNode('a', `aws:///eu-west-1b/${ID}`);
    expect(lookupFor(node, { ...HOME, region: undefined })).toMatchObject({ region: 'eu-west-1' });
  });

  it('matches a name only to the one live instance of this cluster', () => {
    const lookup = { by: 'private-dns-name', value: 'a', region: 'us-east-1' } as const;
    const named = (InstanceId: string, more: object) => ({ InstanceId, PrivateDnsName: 'a', ...more });
    const ours = named('i-1', tagged('kubernetes.io/cluster/demo'));
    const legacy = named('i-2', tagged('KubernetesCluster', 'demo'));
    const others = [
      { ...ours, State: { Name: 'terminated' as const } },
      { ...ours, PrivateDnsName: 'b' },
      named('i-3', tagged('kubernetes.io/cluster/demo-2')),
      named('i-4', {}),
    ];
    expect(matchOf(lookup, others, 'demo')).toBeUndefined();
    expect(matchOf(lookup, [...others, ours], 'demo')).toBe(ours);
    expect(matchOf(lookup, [...others, legacy], 'demo')).toBe(legacy);
    expect(() => matchOf(lookup, [ours, legacy], 'demo')).toThrow('i-1 and i-2');
  });

  it('learns from the majority of Nodes, and refuses a tie', () => {
    expect(mostFrequent('VPC', 'VPC', ['odd', 'vpc-1', undefined, undefined, undefined, 'vpc-1'])).toBe(
      'vpc-1',
    );
    expect(() => mostFrequent('VPC', 'VPC', ['vpc-1', 'vpc-2'])).toThrow(
      'the Nodes show vpc-1 and vpc-2; set VPC',
    );
    expect(() => mostFrequent('VPC', 'VPC', [undefined])).toThrow('no Node shows it');
  });
});

describe('the state of a machine', () => {
  const stateOf = (instance: any, labels = {}) =>
    fromEc2(cloudNode('a', ID, labels), instance, 'us-east-1', ['ipv4']).state;

  it.each([
    ['pending', 'running'],
    ['running', 'running'],
    ['stopping', 'running'],
    ['shutting-down', 'running'],
    ['stopped', 'stopped'],
    ['terminated', 'terminated'],
  ])('reads %s as %s', (Name, state) => expect(stateOf({ State: { Name } })).toBe(state));

  it('does not take a missing state for an end', () => {
    expect(() => stateOf({ InstanceId: ID })).toThrow('no state');
  });

  it("heeds another region's label only when the machine is not here", () => {
    expect(stateOf(undefined)).toBe('not-found');
    expect(stateOf(undefined, { [REGION_LABEL]: 'us-east-1' })).toBe('not-found');
    expect(stateOf(undefined, { [REGION_LABEL]: 'eu-west-1' })).toBe('unmanaged');
    expect(stateOf({ State: { Name: 'running' } }, { [REGION_LABEL]: 'eu-west-1' })).toBe('running');
  });
});

describe('addresses', () => {
  const eni = (DeviceIndex: number, Status = 'in-use') => ({
    Status,
    Attachment: { DeviceIndex },
    PrivateIpAddresses: [1, 2].map((last) => ({ PrivateIpAddress: `10.0.${DeviceIndex}.${last}` })),
    Ipv6Addresses: [1, 2].map((last) => ({ Ipv6Address: `2001:DB8:${DeviceIndex + 1}:0:0:0:0:${last}` })),
  });
  const instance: any = {
    NetworkInterfaces: [eni(1), eni(2, 'detaching'), eni(0)],
    PublicIpAddress: '198.51.100.1',
    PrivateDnsName: 'private',
    PublicDnsName: '',
  };
  const ipv4 = [
    ...['10.0.0.1', '10.0.0.2', '10.0.1.1', '10.0.1.2'].map((ip) => `InternalIP ${ip}`),
    ...['ExternalIP 198.51.100.1', 'InternalDNS private', 'Hostname private'],
  ];
  const [primary, second] = ['InternalIP 2001:db8:1::1', 'InternalIP 2001:db8:2::1'];

  it.each([
    [['ipv4'], ipv4],
    [
      ['ipv4', 'ipv6'],
      [...ipv4, primary, second],
    ],
    [
      ['ipv6', 'ipv4'],
      [second, primary, ...ipv4],
    ],
    [['ipv6'], [second, primary]],
  ])("gives %j in Go's order", (families, expected) => {
    expect(text(instanceAddresses(instance, families as any))).toEqual(expected);
  });

  it.each([['ipv4'], ['ipv6']])('puts card 0 first where each card has a device 0, for %s', (family) => {
    const NetworkInterfaces = [1, 0].map((card) => ({
      Status: 'in-use',
      Attachment: { DeviceIndex: 0, NetworkCardIndex: card },
      PrivateIpAddresses: [{ PrivateIpAddress: `10.0.0.${card}` }],
      Ipv6Addresses: [{ Ipv6Address: `2001:db8::a${card}` }],
    }));
    expect(instanceAddresses({ NetworkInterfaces } as any, [family as any])[0]!.address).toMatch(/0$/);
  });

  it('gives a Fargate machine the addresses of its interface, and passes over a family that it lacks', () => {
    const found = { PrivateIpAddress: '10.0.0.7', PrivateDnsName: 'private', AvailabilityZone: 'us-east-1a' };
    const answer: any = fromFargate(cloudNode('a', 'fargate-10.0.0.7'), found, 'us-east-1', ['ipv6', 'ipv4']);
    expect(text(answer.addresses)).toEqual(['InternalIP 10.0.0.7', 'InternalDNS private']);
  });
});

describe('the labels of topology.k8s.aws', () => {
  const ZONE_ID = { 'topology.k8s.aws/zone-id': 'use1-az1' };
  const LAYERS = {
    'topology.k8s.aws/network-node-layer-1': 'nn-a',
    'topology.k8s.aws/network-node-layer-2': 'nn-b',
  };
  const refusal = (Code: string) => new AwsError('Describe', Object.assign(new Error('no'), { Code }));

  /** Only the instances that `withTopology` names have one. */
  function labeller({ withTopology = [] as string[], failures = {} as Record<string, Error> } = {}) {
    const labels = new ExtraLabels(readSettings(parseConfig()).needsTopology);
    const calls: string[] = [];
    const aws: any = {
      signal: new AbortController().signal,
      async ec2(action: string, { InstanceIds = [] as string[] }) {
        calls.push([action, ...InstanceIds].join(' '));
        if (failures[action]) throw failures[action];
        return {
          AvailabilityZones: [{ ZoneName: 'us-east-1a', ZoneId: 'use1-az1' }],
          Instances: InstanceIds.filter((id) => withTopology.includes(id)).map((InstanceId) => ({
            InstanceId,
            NetworkNodes: ['nn-a', 'nn-b'],
          })),
        };
      },
    };
    /** Each machine is written `ID type`, perhaps with a state. */
    async function read(written: string[], existing = {}) {
      calls.length = 0;
      const machines = written.map((words) => {
        const [InstanceId, InstanceType, Name = 'running'] = words.split(' ');
        const instance: any = { InstanceId, InstanceType, State: { Name } };
        return { node: cloudNode('a', '', existing), zone: 'us-east-1a', instance };
      });
      const labelsOf = await labels.read(aws, machines, recordingLog());
      return Promise.all(machines.map(async (machine) => labelsOf(machine)).map((one) => one.catch(String)));
    }
    return { read, calls };
  }

  it('asks nothing for a Node that has them', async () => {
    const { read, calls } = labeller();
    expect(await read(['i-1 p5.48xlarge'], { ...ZONE_ID, ...LAYERS })).toEqual([{}]);
    expect(calls).toEqual([]);
  });

  it('remembers the zones, and for a day the types and instances that have no topology', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const { read, calls } = labeller({ withTopology: ['i-1'] });
    expect(
      await read(['i-1 p5.48xlarge', 'i-2 p4d.24xlarge', 'i-3 m5.large', 'i-4 g6.xlarge pending']),
    ).toEqual([{ ...ZONE_ID, ...LAYERS }, ...Array(3).fill(ZONE_ID)]);
    const later = ['i-2 p4d.24xlarge', 'i-4 g6.xlarge', 'i-5 m5.large', 'i-6 p4d.24xlarge'];
    await read(later);
    expect(calls).toEqual(['describeInstanceTopology i-4 i-6']);
    vi.advanceTimersByTime(24 * 3_600_000 + 1);
    await read(later);
    expect(calls).toEqual(['describeInstanceTopology i-2 i-4 i-5 i-6']);
  });

  it('asks for at most 100 topologies at a time', async () => {
    const { read, calls } = labeller();
    await read(
      Array.from({ length: 101 }, (_, index) => `i-${index} p5.48xlarge`),
      ZONE_ID,
    );
    expect(calls.map((call) => call.split(' ').length - 1)).toEqual([100, 1]);
  });

  it.each(['UnauthorizedOperation', 'UnsupportedOperation'])(
    'goes on without topology after %s',
    async (code) => {
      const { read, calls } = labeller({ failures: { describeInstanceTopology: refusal(code) } });
      expect(await read(['i-1 p5.48xlarge'])).toEqual([ZONE_ID]);
      await read(['i-2 trn1.32xlarge']);
      expect(calls).toEqual([]);
    },
  );

  it('holds back only the types that need a topology when it cannot be read', async () => {
    const { read } = labeller({ failures: { describeInstanceTopology: refusal('InternalError') } });
    expect(await read(['i-1 p6-b200.48xlarge', 'i-2 m5.large'])).toEqual([
      expect.stringContaining('InternalError'),
      ZONE_ID,
    ]);
  });

  it('holds back a Node whose zone ID cannot be read', async () => {
    const { read } = labeller({ failures: { describeAvailabilityZones: refusal('UnauthorizedOperation') } });
    expect(await read(['i-1 m5.large'])).toEqual([expect.stringContaining('UnauthorizedOperation')]);
  });
});
