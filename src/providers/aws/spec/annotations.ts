import { z } from 'zod';
import { annotation, parseAnnotations, type Service, type ServiceRequest } from '../../../index.js';
import { isReservedKey } from '../stored/tags.js';
import { balancerAttributes, groupAttributes } from './attributes.js';

export const PREFIX = 'service.beta.kubernetes.io/aws-load-balancer-';

// AWS allows 50, and we need some ourselves.
export const MAX_EXTRA_TAGS = 40;
const TAG_TEXT = /^[\p{L}\p{Z}\p{N}_.:/=+@-]*$/u;
const PORT_NAME = /^(?=.*[a-z])[a-z\d-]{1,63}$/i;
const MAX_CERTIFICATES = 26;

const matching = (pattern: RegExp, what: string): z.ZodString => z.string().regex(pattern, `is not ${what}`);
const threshold = annotation.integer({ min: 2, max: 10 });
/** Templates leave empty values behind, which mean the same as no annotation. */
export const optional = <Output>(schema: z.ZodType<Output, string>): z.ZodType<Output | undefined> =>
  z.preprocess((value) => (value === '' ? undefined : value), schema.optional()).optional();

export const isValidTag = ([key, value]: [string, string]): boolean =>
  key.length <= 128 && value.length <= 256 && TAG_TEXT.test(key + value);

const tags = annotation
  .map()
  .refine((map) => Object.keys(map).length <= MAX_EXTRA_TAGS, `is more than ${MAX_EXTRA_TAGS} tags`)
  .refine((map) => !Object.keys(map).some(isReservedKey), 'is using a key that starts with aws: or kube-ccm/')
  .refine(
    (map) => Object.entries(map).every(isValidTag),
    'is not valid for AWS: a key has up to 128 characters, a value 256, of letters, digits, spaces and _.:/=+-@',
  );

const checkPort = z.string().transform((text, context) => {
  const port = annotation.integer({ min: 1, max: 65_535 }).safeParse(text).data;
  if (port !== undefined || PORT_NAME.test(text)) return String(port ?? text.toLowerCase());
  context.addIssue({ code: 'custom', message: "is not a port's number or name, or traffic-port" });
  return z.NEVER;
});

const successCodes = annotation
  .list(matching(/^[2-5]\d\d(?: *- *[2-5]\d\d)?$/, 'a code from 200 to 599, or a range such as 200-399'))
  .transform((codes) => codes.join().replaceAll(' ', '') || undefined);

/** A list of nothing but commas means the same as no annotation. */
const someOf = (item: z.ZodType<string, string>, max = Infinity): z.ZodType<string[] | undefined, string> =>
  annotation
    .list(item)
    .refine((items) => items.length <= max, `is more than ${max} items`)
    .transform((items) => (items.length > 0 ? [...new Set(items)] : undefined));

/** Some guides separate these with spaces. */
export const groupIds = z
  .string()
  .transform((text) => text.replace(/\s+/g, ','))
  .pipe(someOf(matching(/^sg-\w+$/, 'a security group ID')));

/** Of Classic ELBs or of the AWS Load Balancer Controller. None of them narrows who may connect. */
export const WITHOUT_EFFECT = [
  'access-log-emit-interval',
  'connection-draining-enabled',
  'connection-draining-timeout',
  'connection-idle-timeout',
  'disable-nlb-sg',
  'eip-allocations-discovery-tags',
  'enable-icmp-for-path-mtu-discovery',
  'enable-prefix-for-ipv6-source-nat',
  'enable-tcp-udp-listener',
  'inbound-sg-rules-on-private-link-traffic',
  'ipv6-addresses',
  'minimum-load-balancer-capacity',
  'name',
  'proxy-protocol-per-target-group',
  'quic-enabled-ports',
  'source-nat-ipv6-prefixes',
];

/** As an NLB reads them. */
export const schema = z.object({
  type: optional(annotation.enum(['nlb', 'elb', 'external', 'nlb-ip'])),
  internal: optional(z.string()),
  scheme: optional(annotation.enum(['internal', 'internet-facing'])),
  subnets: optional(annotation.list()),
  'eip-allocations': optional(
    annotation.list(matching(/^eipalloc-\w+$/, 'an allocation ID such as eipalloc-0123abcd')),
  ),
  'private-ipv4-addresses': optional(annotation.list(z.ipv4('is not an IPv4 address'))),
  'cross-zone-load-balancing-enabled': optional(annotation.boolean()),
  'access-log-enabled': optional(annotation.boolean()),
  'access-log-s3-bucket-name': optional(z.string()),
  'access-log-s3-bucket-prefix': optional(z.string()),
  attributes: optional(balancerAttributes),
  'ip-address-type': optional(annotation.enum(['ipv4', 'dualstack'])),
  'ssl-cert': optional(someOf(matching(/^arn:\S+$/, 'the ARN of a certificate'), MAX_CERTIFICATES)),
  'alpn-policy': optional(
    annotation.enum(['HTTP1Only', 'HTTP2Only', 'HTTP2Optional', 'HTTP2Preferred', 'None']),
  ),
  'ssl-ports': optional(annotation.list()),
  'ssl-negotiation-policy': optional(matching(/^[\w-]+$/, 'the name of a policy')),
  'backend-protocol': optional(annotation.enum(['tcp', 'ssl', 'http', 'https'])),
  'additional-resource-tags': optional(tags),
  'target-node-labels': optional(annotation.map()),
  'target-group-attributes': optional(groupAttributes),
  'nlb-target-type': optional(annotation.enum(['instance', 'ip', 'node-ip'])),
  'proxy-protocol': optional(annotation.enum(['*'])),
  'security-groups': optional(groupIds),
  'security-group-prefix-lists': optional(someOf(matching(/^pl-\w+$/, 'a prefix list ID'))),
  'manage-backend-security-group-rules': optional(annotation.boolean()),
  'multi-cluster-target-group': optional(annotation.boolean()),
  'extra-security-groups': optional(
    z.string().refine(() => false, 'is not supported on an NLB; list all groups in security-groups'),
  ),
  'healthcheck-protocol': optional(annotation.enum(['TCP', 'HTTP', 'HTTPS'])),
  'healthcheck-port': optional(checkPort),
  'healthcheck-path': optional(matching(/^\/[!-~]{0,1023}$/, 'a path that starts with /')),
  'healthcheck-success-codes': optional(successCodes),
  'healthcheck-interval': optional(annotation.integer({ min: 5, max: 300 })),
  'healthcheck-timeout': optional(annotation.integer({ min: 2, max: 120 })),
  'healthcheck-healthy-threshold': optional(threshold),
  'healthcheck-unhealthy-threshold': optional(threshold),
});

export type Annotations = Partial<z.output<typeof schema>>;
export type Name = keyof Annotations;

export const NAMES = Object.keys(schema.shape) as Name[];

/** As it was typed. The name may have any letter case, and the exact one outranks others. */
export function textOf({ metadata: { annotations = {} } }: Service, name: string): string | undefined {
  const key = PREFIX + name;
  return (
    annotations[key] ?? Object.entries(annotations).findLast(([typed]) => typed.toLowerCase() === key)?.[1]
  );
}

/** Undefined if it is bad. */
export function readOne(service: Service, name: string, type: z.ZodType): { value: unknown } | undefined {
  const text = textOf(service, name);
  if (text === undefined) return { value: undefined };
  const result = type.safeParse(text.trim());
  return result.success ? { value: result.data } : undefined;
}

export const isBad = (service: Service, name: Name): boolean => !readOne(service, name, schema.shape[name]);

/** One annotation, whatever is wrong with the others. Undefined if it is bad itself. */
export function peek<One extends Name>(service: Service, name: One): Annotations[One] | undefined {
  return readOne(service, name, schema.shape[name])?.value as Annotations[One];
}

/** Those that no value could give an effect, with the other annotations as they are. */
function mootNames(service: Service): Name[] {
  const isLocal = service.spec.externalTrafficPolicy === 'Local' && peek(service, 'nlb-target-type') !== 'ip';
  const checksTcp = (peek(service, 'healthcheck-protocol') ?? (isLocal ? 'HTTP' : 'TCP')) === 'TCP';
  const ofChecks: Name[] = ['healthcheck-path', 'healthcheck-success-codes'];
  const ofTls: Name[] = ['backend-protocol', 'ssl-negotiation-policy', 'alpn-policy'];
  return [...(checksTcp ? ofChecks : []), ...(textOf(service, 'ssl-cert') ? [] : ofTls)];
}

interface Reading {
  readonly kind: 'an NLB' | 'a Classic ELB';
  readonly shape: Readonly<Record<string, z.ZodType>>;
  /** These are not read. */
  readonly skipped: readonly string[];
  /** A bad value of these does no harm. */
  readonly moot: readonly string[];
  readonly withoutEffect: readonly string[];
}

/** Throws InvalidServiceError for a bad value that would have an effect, and warns of all that has none. */
export function readAll(request: Pick<ServiceRequest, 'service' | 'events'>, reading: Reading): object {
  const { service, events } = request;
  const { kind, shape, skipped, moot, withoutEffect } = reading;
  const harmless = moot.filter(
    (name) => !skipped.includes(name) && !readOne(service, name, shape[name] ?? z.string()),
  );
  const unread = [...skipped, ...harmless, ...withoutEffect].map((name) => [
    name,
    optional(z.string().transform(() => undefined)),
  ]);
  const given = parseAnnotations(request, {
    prefix: PREFIX,
    schema: z.object({ ...shape, ...(Object.fromEntries(unread) as object) }),
  });
  const warn = (name: string, why: string): void =>
    events.warning('IgnoredAnnotation', `annotation ${PREFIX}${name} ${why}`);
  for (const name of withoutEffect) if (textOf(service, name)?.trim()) warn(name, `has no effect on ${kind}`);
  for (const name of harmless) warn(name, 'has a bad value, but nothing here uses it');
  return given;
}

/** For an NLB. */
export function readAnnotations(
  request: Pick<ServiceRequest, 'service' | 'events'>,
  skipped: readonly Name[] = [],
): Annotations {
  const moot = mootNames(request.service);
  return readAll(request, {
    kind: 'an NLB',
    shape: schema.shape,
    skipped,
    moot,
    withoutEffect: WITHOUT_EFFECT,
  });
}

/** These types belong to the AWS Load Balancer Controller. */
export function isImplementedElsewhere(service: Service): boolean {
  const type = peek(service, 'type');
  return type === 'external' || type === 'nlb-ip';
}
