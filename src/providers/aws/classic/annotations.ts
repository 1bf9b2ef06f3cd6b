import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { annotation, type Service, type ServiceRequest } from '../../../index.js';
import { explainKept } from '../adoption/adoption.js';
import {
  groupIds,
  NAMES,
  optional,
  readAll,
  readOne,
  schema as nlbSchema,
  WITHOUT_EFFECT,
} from '../spec/annotations.js';
import { goMap, goTags, goText, goTlsPorts } from '../spec/go-reading.js';
import { isChosenForTls } from '../spec/model.js';
import { desiredScheme, schemeDoubt } from '../spec/scheme.js';
import { type Kept, readKept } from '../stored/kept.js';
import { UID_TAG } from '../stored/tags.js';
import type { TaggedElb } from './elb.js';

const schema = nlbSchema
  .omit({
    'alpn-policy': true,
    attributes: true,
    'eip-allocations': true,
    'healthcheck-success-codes': true,
    'ip-address-type': true,
    'manage-backend-security-group-rules': true,
    'multi-cluster-target-group': true,
    'nlb-target-type': true,
    'private-ipv4-addresses': true,
    'target-group-attributes': true,
  })
  .extend({
    // cloud-provider-aws makes a Classic ELB for any type that it does not know.
    type: optional(z.string().toLowerCase()),
    'access-log-emit-interval': optional(annotation.enum(['5', '60'])),
    'connection-draining-enabled': optional(annotation.boolean()),
    'connection-draining-timeout': optional(annotation.integer({ min: 1, max: 3600 })),
    'connection-idle-timeout': optional(annotation.integer({ min: 1, max: 4000 })),
    'extra-security-groups': optional(groupIds),
    'healthcheck-protocol': optional(annotation.enum(['TCP', 'SSL', 'HTTP', 'HTTPS'])),
    'healthcheck-timeout': optional(annotation.integer({ min: 2, max: 60 })),
  });

export type ElbAnnotations = Partial<z.output<typeof schema>>;
type ElbName = keyof ElbAnnotations;

export const ELB_NAMES = Object.keys(schema.shape) as ElbName[];
const OTHER_NAMES = [...NAMES, ...WITHOUT_EFFECT].filter((name) => !(name in schema.shape));
/** cloud-provider-aws serves a Classic ELB whatever these say. */
const NEVER_BAD_FOR_GO: readonly ElbName[] = [
  'additional-resource-tags',
  'security-group-prefix-lists',
  'target-node-labels',
];

/** One annotation, whatever is wrong with the others. Undefined if it is bad itself. */
export function peekForElb<One extends ElbName>(
  service: Service,
  name: One,
): ElbAnnotations[One] | undefined {
  return readOne(service, name, schema.shape[name])?.value as ElbAnnotations[One];
}

const isBad = (service: Service, name: ElbName): boolean => !readOne(service, name, schema.shape[name]);

/** What cloud-provider-aws makes of an annotation of a Classic ELB. */
function goValue(service: Service, name: ElbName): unknown {
  const text = goText(service, name);
  if (text === '' || name === 'scheme' || name === 'security-group-prefix-lists') return undefined;
  if (name === 'ssl-ports') return goTlsPorts(service).map(String);
  if (name === 'target-node-labels') return goMap(text);
  if (name === 'additional-resource-tags') return goTags(text);
  if (name === 'backend-protocol' && text !== 'http' && !/^(tcp|ssl|https)$/i.test(text)) return undefined;
  return peekForElb(service, name);
}

/** A value that cloud-provider-aws refuses too is not kept: leaving it out could drop TLS or a security group. */
function isReadDifferently(service: Service, name: ElbName, elb: TaggedElb): boolean {
  if (name === 'type' || name === 'internal') return false;
  if (name === 'scheme')
    return (
      isBad(service, name) || schemeDoubt(service) !== undefined || desiredScheme(service) !== elb.Scheme
    );
  if (isBad(service, name)) return NEVER_BAD_FOR_GO.includes(name) || goText(service, name) === '';
  if (name !== 'ssl-ports') return !isDeepStrictEqual(peekForElb(service, name), goValue(service, name));
  const chosen = service.spec.ports?.filter((port) => isChosenForTls(port, peekForElb(service, name)));
  return !isDeepStrictEqual(chosen?.map(({ port }) => port) ?? [], goTlsPorts(service));
}

function keptFor(service: Service, elb: TaggedElb | undefined): Kept<ElbName> {
  const none = { names: [], rules: undefined };
  if (!elb) return none;
  if (UID_TAG in elb.tags) return readKept(service, elb.tags, ELB_NAMES) ?? none;
  return { names: ELB_NAMES.filter((name) => isReadDifferently(service, name, elb)), rules: 'go' };
}

function mootNames(service: Service): ElbName[] {
  const unless = (isUsed: unknown, ...names: ElbName[]): ElbName[] => (isUsed ? [] : names);
  const probe = peekForElb(service, 'healthcheck-protocol');
  return [
    ...unless(peekForElb(service, 'ssl-cert'), 'backend-protocol', 'ssl-negotiation-policy'),
    ...unless(peekForElb(service, 'access-log-enabled'), 'access-log-emit-interval'),
    ...unless(peekForElb(service, 'connection-draining-enabled'), 'connection-draining-timeout'),
    ...unless(
      probe ? probe.startsWith('HTTP') : service.spec.externalTrafficPolicy === 'Local',
      'healthcheck-path',
    ),
  ];
}

/**
 * Throws InvalidServiceError. On an ELB that was taken over, an annotation that cloud-provider-aws read
 * differently keeps that meaning until it is edited.
 */
export function readElbAnnotations(
  request: Pick<ServiceRequest, 'service' | 'events'>,
  elb: TaggedElb | undefined,
): { given: ElbAnnotations; kept: Kept<ElbName> } {
  const { service, events } = request;
  const kept = keptFor(service, elb);
  const given = readAll(request, {
    kind: 'a Classic ELB',
    shape: schema.shape,
    skipped: kept.names,
    moot: mootNames(service),
    withoutEffect: OTHER_NAMES,
  });
  for (const name of kept.names) {
    events.warning('IgnoredAnnotation', explainKept(service, name, isBad(service, name)));
    Object.assign(given, { [name]: goValue(service, name) });
  }
  return { given, kept };
}
