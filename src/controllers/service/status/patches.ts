import { timestamp } from '../../../kube/stored.js';
import { isSameJson } from '../../../util/same-json.js';
import { CLAIM_ANNOTATION, hasClaimRecord, hasFinalizer, SHARED_FINALIZER } from '../cache/ownership.js';
import { ingressOf, type StoredService } from '../cache/stored.js';
import {
  conditionOf,
  type Degradation,
  DEGRADED_CONDITION,
  type DesiredStatus,
  isUp,
  READY_CONDITION,
} from './conditions.js';

/** The parts of a strategic merge patch, which leaves other writers' finalizers and conditions alone. */
export interface Patch {
  readonly metadata?: object | undefined;
  readonly status?: object | undefined;
}

function conditionChange(
  service: StoredService,
  type: string,
  desired: Degradation | null | undefined,
  now: Date,
): object | undefined {
  if (desired === undefined) return undefined;
  const current = conditionOf(service, type);
  if (desired === null) return current && { type, $patch: 'delete' };
  const { reason, message } = desired;
  const status = type === DEGRADED_CONDITION || isUp(desired) ? 'True' : 'False';
  const isSameStatus = current?.status === status;
  if (isSameStatus && current.reason === reason && current.message === message) return undefined;
  return {
    type,
    status,
    reason,
    message,
    lastTransitionTime: isSameStatus ? current.lastTransitionTime : timestamp(now),
  };
}

/** Undefined when the status says all that is desired. */
export function statusChange(service: StoredService, desired: DesiredStatus, now: Date): object | undefined {
  const { ingress, readiness, degradation } = desired;
  const ready = conditionChange(service, READY_CONDITION, readiness, now);
  const degraded = conditionChange(service, DEGRADED_CONDITION, degradation, now);
  // The server puts a new condition first, unless the patch gives the order. Scripts read conditions[0].
  const conditions = [ready ?? (degraded && conditionOf(service, READY_CONDITION)), degraded].filter(Boolean);
  const isIngressStale = ingress !== undefined && !isSameJson(ingress, ingressOf(service));
  if (conditions.length === 0 && !isIngressStale) return undefined;
  return {
    // An empty loadBalancer would merge into the old one and change nothing.
    loadBalancer: isIngressStale ? { ingress: ingress.length > 0 ? ingress : null } : undefined,
    conditions: conditions.length > 0 ? conditions : undefined,
  };
}

/** What must still go on the Service before its load balancer may exist. */
export function claimChange(
  service: StoredService,
  finalizer: string,
  hasRoomForRecord: boolean,
): object | undefined {
  const lacksRecord = finalizer === SHARED_FINALIZER && hasRoomForRecord && !hasClaimRecord(service);
  if (!lacksRecord && hasFinalizer(service, finalizer)) return undefined;
  return {
    finalizers: [finalizer],
    annotations: lacksRecord ? { [CLAIM_ANNOTATION]: service.metadata.uid } : undefined,
  };
}

/** Takes off all that we put on. */
export function releasePatch(
  service: StoredService,
  claims: ReadonlySet<string>,
  clearIngress: boolean,
  now: Date,
): Patch | undefined {
  const finalizers = [...claims].filter((claim) => hasFinalizer(service, claim));
  const hasRecord = claims.has(SHARED_FINALIZER) && hasClaimRecord(service);
  const status = statusChange(
    service,
    { ingress: clearIngress ? [] : undefined, readiness: null, degradation: null },
    now,
  );
  if (finalizers.length === 0 && !hasRecord) return status && { status };
  const metadata = {
    '$deleteFromPrimitiveList/finalizers': finalizers.length > 0 ? finalizers : undefined,
    annotations: hasRecord ? { [CLAIM_ANNOTATION]: null } : undefined,
  };
  return { metadata, status };
}
