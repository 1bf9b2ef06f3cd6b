import { InvalidServiceError, type Service, type ServiceRequest, sourceRanges } from '../../../index.js';
import type { Kept } from '../stored/kept.js';
import { type Annotations, PREFIX } from './annotations.js';

export type Family = 'IPv4' | 'IPv6';

export const ANYWHERE = { IPv4: '0.0.0.0/0', IPv6: '::/0' } as const;

export const familyOf = (address: string): Family => (address.includes(':') ? 'IPv6' : 'IPv4');

/** Who may connect to the load balancer. */
export interface Access {
  readonly isDualStack: boolean;
  /** Of the families that the NLB has. */
  readonly ranges: readonly string[];
  readonly prefixLists: readonly string[];
  /** The ranges and lists leave someone out. */
  readonly isRestricted: boolean;
  readonly writesNodeRules: boolean;
  /** What makes node rules unable to keep the others out, so that the NLB needs a security group of its own. */
  readonly needsOwnGroup: string | undefined;
}

/**
 * Pure. Throws InvalidServiceError for a bad range, and for a limit that could not be enforced.
 * `lacksNodeRules` is for a new NLB whose node rules the configuration forbids.
 */
export function desiredAccess(service: Service, given: Annotations, lacksNodeRules = false): Access {
  const isDualStack = given['ip-address-type'] === 'dualstack';
  const families: Family[] = isDualStack ? ['IPv4', 'IPv6'] : ['IPv4'];
  const prefixLists = given['security-group-prefix-lists'] ?? [];
  const writesNodeRules = given['manage-backend-security-group-rules'] ?? true;
  // The families only say what no ranges mean, and beside a list that is nobody else.
  const ipFamilies = prefixLists.length > 0 ? [] : families;
  const ranges = sourceRanges({ ...service, spec: { ...service.spec, ipFamilies } }).filter((range) =>
    families.includes(familyOf(range)),
  );
  const isRestricted = families.some((family) => !ranges.includes(ANYWHERE[family]));

  let needsOwnGroup: string | undefined;
  if (prefixLists.length > 0) needsOwnGroup = `annotation ${PREFIX}security-group-prefix-lists`;
  // A client of the other family reaches the target from the NLB's address, like a health check.
  else if (isRestricted && isDualStack) needsOwnGroup = 'a dual-stack NLB with source ranges';
  else if (isRestricted && !writesNodeRules)
    needsOwnGroup = `annotation ${PREFIX}manage-backend-security-group-rules=false with source ranges`;
  else if (isRestricted && lacksNodeRules) needsOwnGroup = 'DisableSecurityGroupIngress with source ranges';
  if (needsOwnGroup && given['security-groups'])
    throw new InvalidServiceError(
      `${needsOwnGroup} needs a security group of the load balancer's own, and the groups in ${PREFIX}security-groups are never edited; limit the clients in those groups instead, or remove that annotation`,
    );
  return { isDualStack, ranges, prefixLists, isRestricted, writesNodeRules, needsOwnGroup };
}

/** Throws InvalidServiceError, unless it was so before the take-over and the ranges have not been edited since. */
export function refuseUnenforcedRanges(
  { events }: Pick<ServiceRequest, 'events'>,
  kept: Kept<string>,
  cause: string,
  remedy: string,
): void {
  if (!kept.rules)
    throw new InvalidServiceError(`the source ranges cannot be enforced, because ${cause}; ${remedy}`);
  events.warning('SourceRangesNotEnforced', `The source ranges are not enforced, because ${cause}`);
}
