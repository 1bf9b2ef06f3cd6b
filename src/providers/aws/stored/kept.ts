import type { Service } from '../../../index.js';
import { digest } from './digest.js';
import { type Name, textOf } from '../spec/annotations.js';
import { KEPT_TAG, type Tags } from './tags.js';

// Format 2: the record, in a load balancer's tags, of the annotations that stay without effect until they are edited.

/**
 * Whose rules stay as they are until the Service's ports, ranges or annotations for them are edited: those of
 * cloud-provider-aws, or of format 1. The words are part of a stored digest.
 */
export type EarlierRules = 'go' | 'release';

const RULE_NAMES: readonly Name[] = ['healthcheck-port', 'security-groups', 'target-group-attributes'];

const RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';

const markOf = (...parts: unknown[]): string => digest('sha256', 6, JSON.stringify(parts));

/** `scheme` stands for `internal` too, since they are one setting. */
const mark = (service: Service, name: string): string =>
  markOf(name, textOf(service, name), name === 'scheme' && textOf(service, 'internal'));

/** The first is written. The second, which misses an edit of the annotation for ranges, is in earlier records. */
function rulesMarks(service: Service, whose: EarlierRules): [string, string] {
  const { ports = [], healthCheckNodePort, loadBalancerSourceRanges } = service.spec;
  const texts = RULE_NAMES.map((name) => textOf(service, name));
  const parts = [
    whose,
    ports.map(({ nodePort }) => nodePort),
    healthCheckNodePort,
    loadBalancerSourceRanges,
    texts,
  ];
  return [markOf(...parts, service.metadata.annotations?.[RANGES_ANNOTATION]), markOf(...parts)];
}

export interface Kept<Known extends string = Name> {
  readonly names: readonly Known[];
  readonly rules: EarlierRules | undefined;
  /** As it was read, so that an upgrade changes no tag. */
  readonly rulesMark?: string | undefined;
}

/** Undefined for a load balancer without that record. */
export function readKept<Known extends string>(
  service: Service,
  tags: Tags,
  known: readonly Known[],
): Kept<Known> | undefined {
  const marks = tags[KEPT_TAG]?.split(' ');
  if (!marks) return undefined;
  const markFor = (whose: EarlierRules): string | undefined =>
    rulesMarks(service, whose).find((one) => marks.includes(one));
  const rules = (['go', 'release'] as const).find(markFor);
  const names = known.filter((name) => marks.includes(mark(service, name)));
  return { names, rules, rulesMark: rules && markFor(rules) };
}

export function keptTags(service: Service, { names, rules, rulesMark }: Kept<string>): Tags {
  const marks = names.map((name) => mark(service, name));
  if (rules) marks.push(rulesMark ?? rulesMarks(service, rules)[0]);
  return { [KEPT_TAG]: marks.join(' ') || 'none' };
}
