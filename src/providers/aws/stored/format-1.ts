import type { Service } from '../../../index.js';
import type { Config } from '../config/config.js';
import { type Name, peek, textOf } from '../spec/annotations.js';
import { PRESERVE, PROXY } from '../spec/attributes.js';
import { isInternalByClass, schemeDoubt } from '../spec/scheme.js';
import { digest } from './digest.js';
import { INERT_TAG, type Tags } from './tags.js';

// An NLB of format 1 has the UID tag, and lacks the tag of kept annotations. Its manager knew fewer annotations.

const INERT_NAMES = [
  'scheme',
  'nlb-target-type',
  'healthcheck-timeout',
  'eip-allocations',
  'private-ipv4-addresses',
  'security-groups',
  'subnets',
] as const;

const UNKNOWN_NAMES: readonly Name[] = [
  'attributes',
  'alpn-policy',
  'healthcheck-success-codes',
  'ip-address-type',
  'manage-backend-security-group-rules',
  'multi-cluster-target-group',
  'security-group-prefix-lists',
];

const inertMark = (service: Service, name: (typeof INERT_NAMES)[number]): string =>
  `${name}:${digest('sha256', 6, String(peek(service, name)))}`;

export function isInertInFormat1(service: Service, tags: Tags, name: Name): boolean {
  const marks = tags[INERT_TAG]?.split(' ') ?? [];
  return INERT_NAMES.some((known) => known === name && marks.includes(inertMark(service, known)));
}

/** Format 2 writes this tag too, for a roll-back. */
export function format1Tags(service: Service, kept: readonly Name[]): Tags {
  const marks = INERT_NAMES.filter((name) => kept.includes(name)).map((name) => inertMark(service, name));
  return marks.length > 0 ? { [INERT_TAG]: marks.join(' ') } : {};
}

/** Text that was refused, and that is still bad, counts as followed: the Service stays invalid. */
export function format1Follows(
  service: Service,
  name: Name,
  config: Config,
  isCreatedByUs: boolean,
): boolean {
  switch (name) {
    case 'proxy-protocol':
      return isCreatedByUs;
    case 'security-groups':
      return config.NLBSecurityGroupMode === 'Managed';
    case 'scheme':
      return !schemeDoubt(service) && !isInternalByClass(service);
    case 'ssl-cert':
      return !/[,\n]/.test(textOf(service, name) ?? '');
    case 'target-group-attributes':
      return Object.keys(peek(service, name) ?? {}).every((key) => [PROXY, PRESERVE].includes(key));
    default:
      return !UNKNOWN_NAMES.includes(name);
  }
}
