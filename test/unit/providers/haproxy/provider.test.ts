import { expect, it, vi } from 'vitest';
import { buildRequest, buildService } from '../../../../src/testing/index.js';
import { AddressBook } from '../../../../src/providers/haproxy/addresses/address-book.js';
import {
  requestedAddresses,
  warnOfIgnoredRequests,
} from '../../../../src/providers/haproxy/addresses/address-requests.js';
import { ClusterAddresses, tenantOf } from '../../../../src/providers/haproxy/addresses/tenants.js';
import { assignSlots, withSpares } from '../../../../src/providers/haproxy/config/slots.js';
import { LoadAttempt } from '../../../../src/providers/haproxy/loading/load-attempt.js';
import { addressesOf } from '../../../../src/providers/haproxy/addresses/address-pool.js';
import { parseConfigText } from '../../../../src/providers/haproxy/config/settings.js';

const file = (pools: string, more = '') =>
  `addressPools: ${pools}\nstateDirectory: /var/lib/kube-ccm\n${more}`;

it.each([
  ['[192.0.2.0/30]', ['192.0.2.1', '192.0.2.2']],
  ['192.0.2.0/31, 192.0.2.9', ['192.0.2.0', '192.0.2.1', '192.0.2.9']],
  ['[192.0.2.255 - 192.0.3.0]', ['192.0.2.255', '192.0.3.0']],
  ['["2001:DB8::/126"]', ['2001:db8::1', '2001:db8::2', '2001:db8::3']],
])('reads the pools %s', (pools, addresses) => {
  const { addressPools } = parseConfigText(file(pools));
  expect([...addressesOf(addressPools, 'IPv4'), ...addressesOf(addressPools, 'IPv6')]).toEqual(addresses);
});

it('reads the file as people type it', () => {
  const typed =
    '\ufeffAddressPools:\r\n  - 192.0.2.0/28 \r\nstate-directory: /var/lib/kube-ccm\r\ndrainTimeout:\r\n';
  expect(parseConfigText(typed)).toEqual(parseConfigText(file('[192.0.2.0/28]')));
});

it.each([
  ['512Mi', 2 ** 29],
  ['1.5 gb', 1.5e9],
])('reads the size %s', (size, bytes) => {
  expect(parseConfigText(file('[192.0.2.0/28]', `oldWorkerMemory: ${size}`)).oldWorkerMemory).toBe(bytes);
});

it.each([
  ['', 'must name a YAML file'],
  [file('[192.0.2.1/28]'), 'write 192.0.2.0/28, or a range'],
  [file('[192.0.2.9-192.0.2.1]'), 'ends before it starts'],
  [file('[0.0.0.0]'), 'wildcard'],
  [file('[192.0.2.0/28]', 'drainTimeot: 1h'), 'unknown key drainTimeot'],
  [file('[192.0.2.0/28', 'token: s3cret'), 'is not valid YAML'],
  [file('[192.0.2.0/28]', 'oldWorkerMemory: 512'), 'oldWorkerMemory is not a size with a unit'],
  [file('[192.0.2.0/28]', 'maxOldWorkers: 0'), 'maxOldWorkers is not a whole number from 1'],
])('refuses a bad file, case %#', (text, complaint) => {
  expect(() => parseConfigText(text)).toThrow(complaint);
});

it.each(['token: *s3cret', 'token: !s3cret x', 'token: "s3cret'])(
  'quotes nothing of the bad YAML %s',
  (line) => {
    expect(() => parseConfigText(file('[192.0.2.0/28]', line))).toThrow(/^(?!.*s3cret).*not valid YAML/s);
  },
);

const dualStack = { ipFamilies: ['IPv4', 'IPv6'], ipFamilyPolicy: 'RequireDualStack' };

it.each([
  ['haproxy.kube-ccm/addresses', '192.0.2.9\n2001:db8::9'],
  ['metallb.io/loadBalancerIPs', '192.0.2.9,2001:db8::9'],
  ['metallb.io/loadbalancerips', ' 192.0.2.9 , 2001:DB8:0::9, '],
  ['metallb.universe.tf/loadBalancerIPs', '192.0.2.9, 2001:db8::9'],
  ['lbipam.cilium.io/ips', '192.0.2.9,2001:db8::9'],
  ['io.cilium/lb-ipam-ips', '192.0.2.9,2001:db8::9'],
  ['kube-vip.io/loadbalancerIPs', '192.0.2.9,2001:db8::9'],
  ['purelb.io/addresses', '192.0.2.9,2001:db8::9'],
  ['projectcalico.org/loadBalancerIPs', '["192.0.2.9", "2001:db8::9"]'],
  ['eip.openelb.kubesphere.io/v1alpha1', '192.0.2.9,2001:db8::9'],
])('reads the addresses that %s pins', (key, value) => {
  const service = buildService({ annotations: { [key]: value }, spec: dualStack });
  expect(requestedAddresses(service)).toEqual(['192.0.2.9', '2001:db8::9']);
});

it.each([
  ['192.0.2.9/32', 'is not an IP address'],
  ['192.0.2.9,192.0.2.10', 'is a second IPv4 address'],
  ['2001:db8::9', 'is IPv6, which spec.ipFamilies lacks'],
])('refuses to pin %s, and names the annotation', (value, problem) => {
  const service = buildService({ annotations: { 'metallb.io/loadBalancerIPs': value } });
  expect(() => requestedAddresses(service)).toThrow(
    new RegExp(`^annotation metallb.io/loadBalancerIPs: .* ${problem}`),
  );
});

it.each([
  [{ 'metallb.io/loadBalancerIPs': '192.0.2.9', 'metallb.io/ip-allocated-from-pool': 'old' }, []],
  [
    { 'metallb.io/loadBalancerIPs': '192.0.2.8' },
    ['spec.loadBalancerIP is outranked by annotation metallb.io/'],
  ],
  [{ 'metallb.io/loadBalancerIP': '192.0.2.8' }, ['the nearest known name is metallb.io/loadBalancerIPs']],
  [
    { 'metallb.io/allow-shared-ip': 'a', 'purelb.io/allow-shared-ip': 'b' },
    ['purelb.io/allow-shared-ip is outranked'],
  ],
  [{ 'purelb.io/service-group': 'public' }, ['purelb.io/service-group has no effect']],
])('warns of what it ignores in %j', (annotations, warnings) => {
  const request = buildRequest({
    service: buildService({ annotations, spec: { loadBalancerIP: '192.0.2.9' } }),
  });
  warnOfIgnoredRequests(request.service, request.events);
  expect(request.recordedEvents.map(({ message }) => message)).toEqual(
    warnings.map((text) => expect.stringContaining(text)),
  );
});

const key = (value: string) => ({ 'metallb.io/allow-shared-ip': value });
const cilium = (namespaces = '') => ({
  'lbipam.cilium.io/sharing-key': 'k',
  'lbipam.cilium.io/sharing-cross-namespace': namespaces,
});

it.each([
  ['the same key', key('k'), { annotations: key('k'), namespace: 'other' }, true],
  ['another key', key('k'), { annotations: key('K') }, false],
  ['empty keys', key(''), { annotations: key('') }, false],
  ['the same port', key('k'), { annotations: key('k'), ports: [80] }, false],
  ["Cilium's key in one namespace", cilium(), { annotations: cilium() }, true],
  ['only one admitting the other', cilium('*'), { annotations: cilium(), namespace: 'other' }, false],
  ['both admitting the other', cilium('x, other'), { annotations: cilium('*'), namespace: 'other' }, true],
])('shares an address that nobody pinned, or not, with %s', (_, annotations, second, isShared) => {
  const book = new AddressBook(parseConfigText(file('[192.0.2.0/28]')).addressPools, new Map(), []);
  const services = [buildService({ annotations }), buildService({ name: 'second', ports: [443], ...second })];
  expect(services.flatMap((service) => book.claim(service, () => new ClusterAddresses(services)))).toEqual([
    '192.0.2.1',
    isShared ? '192.0.2.1' : '192.0.2.2',
  ]);
});

const SHARED = '192.0.2.9';
const showing = (options: object) => ({
  ...buildService(options),
  status: { loadBalancer: { ingress: [{ ip: SHARED }] } },
});
const acrossNamespaces = [
  showing({ annotations: cilium('other') }),
  showing({ annotations: cilium('default'), namespace: 'other', ports: [443] }),
];

it.each([
  ["each names the other's namespace", acrossNamespaces, true],
  ["each names the other's namespace, and the state file is lost", acrossNamespaces, false],
  [
    'the key of the first was not recorded yet',
    [showing({}), showing({ name: 'second', annotations: key('k'), ports: [443] })],
    true,
  ],
])('leaves both Services on their shared address at a start, when %s', (_, services, isStored) => {
  const records = services.map((service): any => ({ ...tenantOf(service), addresses: [SHARED] }));
  const stored = new Map(isStored ? records.map((record) => [record.uid, record]) : []);
  const book = new AddressBook(parseConfigText(file('[192.0.2.0/28]')).addressPools, stored, services);
  expect(services.map(({ metadata }) => book.heldBy(metadata.uid))).toEqual([[SHARED], [SHARED]]);
});

it('parses only the prefixes that a Service uses, since all Services are read for each new one', () => {
  const service = buildService();
  const read = vi.fn(() => ({ 'MetalLB.io/loadBalancerIPs': SHARED }));
  Object.defineProperty(service.metadata, 'annotations', { get: read });
  expect(requestedAddresses(service)).toEqual([SHARED]);
  expect(read.mock.calls.length).toBeLessThanOrEqual(2);
});

it('keeps each node in its slot, and fills gaps before it adds a slot', () => {
  const withNodes = (...addresses: string[]): any => [{ nodes: addresses.map((address) => ({ address })) }];
  expect(assignSlots(['c', 'a', undefined], withNodes('a', 'b'))).toEqual(['b', 'a', undefined]);
  expect(assignSlots(['c', 'a'], withNodes('a', 'b', 'c'))).toEqual(['c', 'a', 'b']);
  expect(withSpares([...Array(40), 'last', undefined]).slice(39)).toEqual([undefined, 'last']);
});

it('fails the Service that was to take over a port, when the other falls back on it in the same batch', () => {
  const on = (uid: string, port: number): [string, any] => [
    uid,
    { uid, name: `default/${uid}`, addresses: ['192.0.2.9'], ports: [{ port }] },
  ];
  const attempt = new LoadAttempt(new Map([on('one', 80)]), new Map([on('two', 80), on('one', 81)]));
  attempt.fail('one', new Error('port 81 is taken'));
  attempt.failDuplicateListeners();
  expect(attempt.served).toEqual([on('one', 80)[1]]);
  expect(attempt.failures.get('two')!.message).toBe('192.0.2.9:80 is still in use by Service default/one');
});
