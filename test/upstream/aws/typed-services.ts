import { CERTIFICATE, PREFIX } from '../../support/aws/account.js';
import type { Random } from '../../support/random.js';

export interface Place {
  readonly subnets: readonly string[];
  readonly securityGroup: string;
}

/** A word, the items of a list, or the pairs of a map. */
type Meaning = string | readonly string[] | Readonly<Record<string, string>>;

const FLAGS = ['true', 'false', '1', 'yes'];

/** What people mean, with values that are meant for Classic ELBs, ALBs and aws-load-balancer-controller. */
const meanings = ({ subnets, securityGroup }: Place): Record<string, readonly Meaning[]> => ({
  internal: ['true', 'false', 'false', '0.0.0.0/0', 'no'],
  scheme: ['internal', 'internet-facing', 'private'],
  subnets: [subnets, subnets.slice(1)],
  'eip-allocations': [['eipalloc-1', 'eipalloc-2']],
  'ssl-cert': [CERTIFICATE, CERTIFICATE, [CERTIFICATE, `${CERTIFICATE}2`]],
  'ssl-ports': ['443', '*', 'https', ['443', '8443'], ['https', 'admin'], ['80', 'https']],
  'ssl-negotiation-policy': ['ELBSecurityPolicy-TLS-1-2-2017-01'],
  'backend-protocol': ['ssl', 'ssl', 'tcp', 'tls', 'http', 'https'],
  'alpn-policy': ['HTTP2Preferred', 'h2'],
  'proxy-protocol': ['*', 'true', 'v2'],
  'nlb-target-type': ['ip', 'instance', 'node-ip', 'pod'],
  'ip-address-type': ['dualstack', 'ipv4', 'ipv6'],
  'cross-zone-load-balancing-enabled': FLAGS,
  'access-log-enabled': FLAGS,
  'access-log-s3-bucket-name': ['logs'],
  'connection-idle-timeout': ['60'],
  'additional-resource-tags': [{ team: 'a' }, { team: 'a', query: 'x=y' }],
  'target-node-labels': [{ pool: 'edge' }, { pool: 'edge', disk: 'ssd' }, ['pool']],
  'target-group-attributes': [
    { 'proxy_protocol_v2.enabled': 'true' },
    { 'preserve_client_ip.enabled': 'false', 'proxy_protocol_v2.enabled': 'true' },
    { 'deregistration_delay.timeout_seconds': '100' },
  ],
  attributes: [
    { 'load_balancing.cross_zone.enabled': 'true', 'zonal_shift.config.enabled': 'true' },
    { 'idle_timeout.timeout_seconds': '60' },
  ],
  'healthcheck-protocol': ['tcp', 'http', 'https', 'ssl'],
  'healthcheck-port': ['traffic-port', '10256', '010256'],
  'healthcheck-path': ['/healthz', 'healthz'],
  'healthcheck-interval': ['10', '30', '10s'],
  'healthcheck-timeout': ['5', '60'],
  'healthcheck-healthy-threshold': ['2', '4'],
  'healthcheck-unhealthy-threshold': ['2', '5'],
  'healthcheck-success-codes': [['200', '404'], '200-299', '2xx'],
  'security-groups': [securityGroup],
  'security-group-prefix-lists': ['pl-1', ['pl-1', 'pl-2'], 'office'],
  'manage-backend-security-group-rules': FLAGS,
  'multi-cluster-target-group': FLAGS,
});

/** Annotations that are written together. */
const TOPICS = [
  /ssl|backend-protocol|alpn/,
  /^healthcheck/,
  /internal|scheme/,
  /security-group|ip-address/,
  /./,
  /./,
];

function asTyped(random: Random, meaning: Meaning): string {
  const slips = () => random.chance(0.25);
  const word = (text: string) =>
    slips() && !/^(arn:|subnet-|sg-|pl-|eipalloc-)/.test(text)
      ? random.pick([text.toUpperCase(), text[0]!.toUpperCase() + text.slice(1)])
      : text;
  const equals = slips() ? ' = ' : '=';
  const items =
    typeof meaning === 'string' || Array.isArray(meaning)
      ? [meaning as string | string[]].flat().map(word)
      : Object.entries(meaning).map(([key, value]) => key + equals + word(value));
  const text = items.join(slips() ? random.pick([', ', ', ', ',\n', '\n']) : ',');
  return slips()
    ? random.pick([`${text} `, ` ${text}`, `${text}\n`, items.length > 1 ? `${text},` : text, ''])
    : text;
}

/** Annotations on a few topics, some of them typed in a way that is not the plain one. */
export function typedAnnotations(
  random: Random,
  place: Place,
  topics = [random.pick(TOPICS), random.pick(TOPICS)],
): Record<string, string> {
  const all = Object.entries(meanings(place));
  const chosen = topics.flatMap((topic) => {
    const related = all.filter(([name]) => topic.test(name));
    return related.filter(() => random.chance(Math.min(0.65, 3 / related.length)));
  });
  const entries = [...new Map(chosen)].map(([name, values]) => [
    PREFIX + (random.chance(0.04) ? name.toUpperCase() : name),
    asTyped(random, random.pick(values)),
  ]);
  return { ...Object.fromEntries(entries), [`${PREFIX}type`]: 'nlb' };
}

export function typedSpec(random: Random) {
  const tcp = [
    { name: 'https', port: 443 },
    { name: 'admin', port: 8443 },
  ];
  return {
    ports: random.weighted<object[]>([
      [2, [{ port: 443 }]],
      [3, tcp],
      [1, [{ port: 53, protocol: 'UDP' }]],
    ]),
    externalTrafficPolicy: random.chance(0.25) ? 'Local' : 'Cluster',
    loadBalancerSourceRanges: random.weighted<string[]>([
      [4, []],
      [1, ['192.0.2.0/24']],
      [1, [' 192.0.2.9/24', '10.0.0.0/8']],
    ]),
  };
}
