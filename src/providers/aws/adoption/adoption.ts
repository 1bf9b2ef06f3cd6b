import type { Service, ServiceRequest } from '../../../index.js';
import type { Config } from '../config/config.js';
import { describeGroup, type ServedPort } from '../read/served.js';
import {
  type Annotations,
  isBad,
  type Name,
  NAMES,
  peek,
  PREFIX,
  readAnnotations,
  textOf,
} from '../spec/annotations.js';
import { goMap, goTags, goText, goTlsPorts } from '../spec/go-reading.js';
import type { Listener } from '../spec/model.js';
import { CREATED_TAG, type Tags, UID_TAG } from '../stored/tags.js';
import { CHECK_FIELDS, type Found, wouldDisturb } from './differences.js';
import { type Kept, keptTags, readKept } from '../stored/kept.js';
import { format1Follows, format1Tags, isInertInFormat1 } from '../stored/format-1.js';
import { goFollows } from './readings.js';

export interface Adoption {
  /** The annotations to act on. */
  readonly given: Annotations;
  /** What these annotations would set stays as it is. */
  readonly kept: Kept;
  readonly isCreatedByUs: boolean;
  /** For the NLB alone. */
  readonly tags: Tags;
}

/** AWS may show these late, so on a new NLB they are not compared until they are edited. */
const ADDRESS_NAMES: readonly Name[] = ['eip-allocations', 'private-ipv4-addresses'];

function atFirstSight(found: Found, tags: Tags, config: Config): Kept {
  const { service } = found;
  const isFromGo = !(UID_TAG in tags);
  const wasFollowed = (name: Name): boolean =>
    isFromGo ? goFollows(service, name) : format1Follows(service, name, config, CREATED_TAG in tags);
  const names = NAMES.filter(
    (name) => isInertInFormat1(service, tags, name) || (!wasFollowed(name) && wouldDisturb(found, name)),
  );
  return { names, rules: isFromGo ? 'go' : peek(service, 'security-groups') && 'release' };
}

/** What a kept annotation means instead, where leaving it out would not keep things as they are. */
function earlierMeaning({ service, ports }: Found, name: Name): Annotations {
  const text = goText(service, name);
  switch (name) {
    case 'type':
      return { type: 'nlb' };
    case 'ssl-cert': {
      const arn = ports.flatMap(({ listener }) => listener.resource.Certificates ?? [])[0]?.CertificateArn;
      return { [name]: arn ? [arn] : undefined };
    }
    case 'ssl-ports':
      return { [name]: goTlsPorts(service).map(String) };
    case 'target-node-labels':
      return { [name]: goMap(text) };
    case 'additional-resource-tags':
      return { [name]: goTags(text) };
    default:
      return {};
  }
}

export function explainKept(service: Service, name: string, isBadValue: boolean): string {
  const subject = name === 'scheme' && !textOf(service, name) ? 'internal' : name;
  if (textOf(service, subject) === undefined)
    return `annotation ${PREFIX}${subject} is absent, and its default does not fit the load balancer, which stays as it was before the take-over; set it to what the load balancer has`;
  const problem = isBadValue ? 'has a bad value' : 'would change the load balancer';
  return `annotation ${PREFIX}${subject} ${problem}, but was ignored or read differently before the take-over; the load balancer stays as it was until you edit or remove the annotation`;
}

/**
 * An annotation may have had no effect, or a different one, under the Go controller or in format 1.
 * Its effect must not change at the take-over, when nobody is watching. So the NLB's tags record such
 * annotations until each is edited.
 */
export function adopt(
  request: Pick<ServiceRequest, 'service' | 'events'>,
  existing: { readonly found: Found; readonly tags: Tags } | undefined,
  config: Config,
): Adoption {
  const { service, events } = request;
  const isCreatedByUs = !existing || CREATED_TAG in existing.tags;
  const kept = existing
    ? (readKept(service, existing.tags, NAMES) ?? atFirstSight(existing.found, existing.tags, config))
    : { names: ADDRESS_NAMES.filter((name) => peek(service, name)), rules: undefined };
  const ignored = kept.names.filter((name) => !(isCreatedByUs && ADDRESS_NAMES.includes(name)));
  for (const name of ignored)
    events.warning('IgnoredAnnotation', explainKept(service, name, isBad(service, name)));
  const given = readAnnotations(request, ignored);
  for (const name of ignored) Object.assign(given, existing && earlierMeaning(existing.found, name));
  const tags = {
    ...(isCreatedByUs && { [CREATED_TAG]: 'true' }),
    ...keptTags(service, kept),
    ...format1Tags(service, kept.names),
  };
  return { given, kept, isCreatedByUs, tags };
}

/** Puts back the parts of the health check whose annotations are kept. A new port copies an existing one. */
export function withKeptCheck(listener: Listener, { names }: Kept, ports: readonly ServedPort[]): Listener {
  const model = ports.find(({ port }) => port === listener.port) ?? ports[0];
  if (!model) return listener;
  const actual = describeGroup(model.group.resource).check;
  const fields = Object.entries(CHECK_FIELDS).flatMap(([name, field]) =>
    // A timeout or success codes that are left out stay as they are anyway.
    names.includes(name as Name) && field !== 'timeout' && field !== 'successCodes' ? field : [],
  );
  const check = { ...listener.group.check };
  for (const field of fields) Object.assign(check, { [field]: actual[field] ?? check[field] });
  if (fields.includes('protocol')) check.path = actual.path;
  if (check.protocol === 'TCP') check.path = check.successCodes = undefined;
  return { ...listener, group: { ...listener.group, check } };
}
