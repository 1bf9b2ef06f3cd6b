import { z } from 'zod';
import {
  InvalidServiceError,
  parseAnnotations,
  type Service,
  type ServiceRequest,
  quote,
  canonicalIP,
} from '../../../index.js';
import type { Balancer } from '../config/balancer.js';
import { familyOf, type Family } from './address-pool.js';

type Meaning = 'addresses' | 'sharingKey' | 'sharingNamespaces' | 'pool' | 'nothing';
type Events = ServiceRequest['events'];

interface Dialect {
  readonly prefix: string;
  readonly names: Readonly<Record<string, Meaning>>;
  /** The prefix has no other names for Services, so an unknown one is a typing error. */
  readonly isComplete?: boolean;
}

/** One annotation or field that a Service has. */
interface Wish {
  readonly origin: string;
  readonly meaning: Meaning;
  readonly value: string;
}

export const OWN_PREFIX = 'haproxy.kube-ccm/';

const METALLB = {
  loadBalancerIPs: 'addresses',
  'allow-shared-ip': 'sharingKey',
  'address-pool': 'pool',
  'ip-allocated-from-pool': 'nothing',
} as const;
const CILIUM = {
  ips: 'addresses',
  'sharing-key': 'sharingKey',
  'sharing-cross-namespace': 'sharingNamespaces',
} as const;

/** How this and other bare-metal load balancers are asked for an address. An earlier one outranks a later. */
const DIALECTS: readonly Dialect[] = [
  { prefix: OWN_PREFIX, names: { addresses: 'addresses', 'allow-shared-ip': 'sharingKey' } },
  { prefix: 'metallb.io/', names: METALLB, isComplete: true },
  { prefix: 'metallb.universe.tf/', names: METALLB, isComplete: true },
  { prefix: 'lbipam.cilium.io/', names: CILIUM, isComplete: true },
  { prefix: 'io.cilium/lb-ipam-', names: CILIUM, isComplete: true },
  { prefix: 'kube-vip.io/', names: { loadbalancerIPs: 'addresses' } },
  {
    prefix: 'purelb.io/',
    names: { addresses: 'addresses', 'allow-shared-ip': 'sharingKey', 'service-group': 'pool' },
  },
  {
    prefix: 'projectcalico.org/',
    names: { loadBalancerIPs: 'addresses', ipv4pools: 'pool', ipv6pools: 'pool' },
  },
  { prefix: 'eip.openelb.kubesphere.io/', names: { v1alpha1: 'addresses', v1alpha2: 'pool' } },
];

const READERS = DIALECTS.map((dialect) => ({
  ...dialect,
  schema: z.object(
    Object.fromEntries(Object.keys(dialect.names).map((name) => [name, z.string().optional()])),
  ),
}));

function wishesOf(service: Service, events?: Events): Wish[] {
  // Every Service is read for each new one, so a prefix that it does not use must cost next to nothing.
  const keys = Object.keys(service.metadata.annotations ?? {}).map((key) => key.toLowerCase());
  const readers = READERS.filter(({ prefix }) => keys.some((key) => key.startsWith(prefix)));
  const annotated = readers.flatMap(({ prefix, names, isComplete, schema }) => {
    const values = parseAnnotations({ service, events: isComplete ? events : undefined }, { prefix, schema });
    return Object.entries(names).map(([name, meaning]) => ({
      origin: `annotation ${prefix}${name}`,
      meaning,
      value: values[name] ?? '',
    }));
  });
  // The field comes last, because it has no room for a second family.
  const value = service.spec.loadBalancerIP ?? '';
  const field: Wish = { origin: 'spec.loadBalancerIP', meaning: 'addresses', value };
  return [...annotated, field].filter((wish) => itemsOf(wish).length > 0);
}

/** Calico writes its list as JSON, and the others with commas. */
function itemsOf({ value }: Wish): string[] {
  return value.split(/[\s,"[\]]+/).filter(Boolean);
}

const meaning = (wishes: readonly Wish[], wanted: Meaning): Wish[] =>
  wishes.filter((wish) => wish.meaning === wanted);

export function familiesOf({ spec }: Service): Family[] {
  const families = (spec.ipFamilies ?? []).filter((family) => family === 'IPv4' || family === 'IPv6');
  return families.length > 0 ? families : ['IPv4'];
}

export function publishedAddresses({ status }: Service): string[] {
  return (status?.loadBalancer?.ingress ?? []).flatMap(({ ip }) => canonicalIP(ip ?? '') ?? []);
}

/** At most one of each family. Throws InvalidServiceError. */
export function requestedAddresses(service: Service): string[] {
  const [wish] = meaning(wishesOf(service), 'addresses');
  const byFamily = new Map<Family, string>();
  for (const typed of wish ? itemsOf(wish) : []) {
    const refuse = (problem: string): Error =>
      new InvalidServiceError(`${wish?.origin}: ${quote(typed)} ${problem}`);
    const address = canonicalIP(typed);
    if (address === undefined) throw refuse('is not an IP address');
    const family = familyOf(address);
    if (!familiesOf(service).includes(family)) throw refuse(`is ${family}, which spec.ipFamilies lacks`);
    if (byFamily.has(family)) throw refuse(`is a second ${family} address; ask for one of each family`);
    byFamily.set(family, address);
  }
  return [...byFamily.values()];
}

/** Throws InvalidServiceError. */
export function sharingOf(service: Service): Balancer['sharing'] {
  const wishes = wishesOf(service);
  const [key] = meaning(wishes, 'sharingKey');
  if (key === undefined) return undefined;
  // Only Cilium keeps a key within its namespace.
  const namespaces = key.origin.includes('cilium')
    ? meaning(wishes, 'sharingNamespaces').flatMap(itemsOf)
    : ['*'];
  return { key: key.value, namespaces };
}

/** Warns of all that the Service asks about its address and does not get. Throws InvalidServiceError. */
export function warnOfIgnoredRequests(service: Service, events: Events): void {
  const wishes = wishesOf(service, events);
  const granted = requestedAddresses(service);
  const outranked = ([first, ...rest]: Wish[], agrees: (wish: Wish, first: Wish) => boolean): string[] =>
    rest.flatMap((wish) =>
      !first || agrees(wish, first) ? [] : `${wish.origin} is outranked by ${first.origin}`,
    );
  const ignored = [
    ...outranked(meaning(wishes, 'addresses'), (wish) =>
      itemsOf(wish).every((typed) => granted.includes(canonicalIP(typed) ?? '')),
    ),
    ...outranked(meaning(wishes, 'sharingKey'), (wish, first) => wish.value === first.value),
    ...meaning(wishes, 'pool').map(
      ({ origin }) => `${origin} has no effect, because pools have no names here; ask for an address instead`,
    ),
  ];
  if (ignored.length > 0) events.warning('AddressRequestIgnored', ignored.join('; '));
}
