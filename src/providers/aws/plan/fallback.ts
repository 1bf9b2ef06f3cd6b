import type { SecurityGroup } from '@aws-sdk/client-ec2';
import { InvalidServiceError, type Service } from '../../../index.js';
import { readKept } from '../stored/kept.js';
import { labelsOf, type Selection } from '../read/backends.js';
import { type Access, desiredAccess } from '../spec/access.js';
import { type Name, peek, textOf } from '../spec/annotations.js';
import { goMap, goText } from '../spec/go-reading.js';
import { type Group, PLACEHOLDER_PORT } from '../spec/model.js';
import { type Tags, UID_TAG } from '../stored/tags.js';
import { isClient, type WantedRules, rulesFor } from './node-rule-plan.js';
import { type Rule, without } from './rules.js';

// Decides for an NLB whose Service cannot be acted on. It relies on what exists in AWS, and reads as few
// annotations as it can.

/** At first sight, an annotation counts only if it did under the earlier manager. */
function isKept(service: Service, tags: Tags, name: Name): boolean {
  return (
    readKept(service, tags, [name])?.names.includes(name) ??
    (name !== 'target-node-labels' || !(UID_TAG in tags))
  );
}

export function fallbackLabels(service: Service, tags: Tags): Selection['labels'] {
  const name = 'target-node-labels';
  return isKept(service, tags, name) ? goMap(goText(service, name)) : labelsOf(service);
}

/** A group of addresses does not say whose they are, but only those of nodes are reached on a node port. */
export function fallbackKind(service: Service, { targetType, port }: Group): Selection['kind'] {
  if (targetType === 'instance') return 'instance';
  const { ports = [] } = service.spec;
  if (ports.some(({ nodePort }) => nodePort === port)) return 'node-ip';
  const isPodPort = port === PLACEHOLDER_PORT || ports.some(({ targetPort }) => targetPort === port);
  return !isPodPort && peek(service, 'nlb-target-type') === 'node-ip' ? 'node-ip' : 'ip';
}

const NARROWING: readonly Name[] = ['security-group-prefix-lists', 'security-groups'];

export function writesNodeRules(service: Service, tags: Tags): boolean {
  const name = 'manage-backend-security-group-rules';
  return isKept(service, tags, name) || peek(service, name) !== false;
}

/** Undefined where it takes more than the source ranges to say who may connect, or they are bad. */
export function fallbackAccess(service: Service, tags: Tags): Access | undefined {
  const name = 'manage-backend-security-group-rules';
  const isDoubtful = !isKept(service, tags, name) && textOf(service, name) && peek(service, name) !== true;
  if (isDoubtful || NARROWING.some((other) => textOf(service, other) && !isKept(service, tags, other)))
    return undefined;
  try {
    const type = isKept(service, tags, 'ip-address-type') ? undefined : peek(service, 'ip-address-type');
    return desiredAccess(service, { 'ip-address-type': type });
  } catch (error) {
    if (error instanceof InvalidServiceError) return undefined;
    throw error;
  }
}

/**
 * The rules that the NLB has in any group are copied to each group with nodes, so an edit that could not be
 * applied widens nothing. `computed` fills in only for a port that has no rule of its kind anywhere.
 */
export function fallbackRules(
  groups: readonly SecurityGroup[],
  balancerName: string,
  portsInUse: readonly number[],
  computed: readonly Rule[],
): WantedRules {
  const written = without(
    groups.flatMap((group) => rulesFor(group, balancerName)),
    [],
  );
  const hasItsKind = (rule: Rule): boolean =>
    written.some(
      (other) =>
        other.from === rule.from && other.protocol === rule.protocol && isClient(other) === isClient(rule),
    );
  const live = written.filter(({ from }) => portsInUse.includes(from));
  return {
    required: without([...live, ...computed.filter((rule) => !hasItsKind(rule))], []),
    tolerated: written,
  };
}
