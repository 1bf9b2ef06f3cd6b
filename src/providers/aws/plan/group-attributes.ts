import { healthCheck, InvalidServiceError } from '../../../index.js';
import type { PlanInput } from '../read/plan-input.js';
import { refuseUnenforcedRanges } from '../spec/access.js';
import { PREFIX } from '../spec/annotations.js';
import {
  type Attributes,
  CROSS_ZONE,
  DEREGISTRATION_DELAY,
  isGroupKey,
  PRESERVE,
  PROXY,
} from '../spec/attributes.js';
import type { Group, Listener } from '../spec/model.js';

/** What AWS gives a new target group, so that a replacement need not be told what it has anyway. */
export function defaultAttributes({
  targetType,
  protocol,
}: Pick<Group, 'targetType' | 'protocol'>): Attributes {
  const hasUdp = protocol.includes('UDP');
  return {
    [PROXY]: 'false',
    [PRESERVE]: String(hasUdp || targetType === 'instance'),
    [DEREGISTRATION_DELAY]: '300',
    'deregistration_delay.connection_termination.enabled': String(hasUdp),
    'stickiness.enabled': 'false',
    'stickiness.type': 'source_ip',
    [CROSS_ZONE]: 'use_load_balancer_configuration',
    'target_group_health.dns_failover.minimum_healthy_targets.count': '1',
    'target_group_health.dns_failover.minimum_healthy_targets.percentage': 'off',
    'target_group_health.unhealthy_state_routing.minimum_healthy_targets.count': '1',
    'target_group_health.unhealthy_state_routing.minimum_healthy_targets.percentage': 'off',
    'target_health_state.unhealthy.connection_termination.enabled': String(!hasUdp),
    'target_health_state.unhealthy.draining_interval_seconds': '0',
  };
}

/** What a replacement takes over: all that differs from the old group's defaults, as if it was set by hand. */
export function inheritedAttributes(old: Group, attributes: Attributes, next: Group): Attributes {
  const defaults = defaultAttributes(old);
  // Backends expect the PROXY header whatever the target type, but the types differ in what they preserve.
  const canPreserveAlike = old.targetType === next.targetType && !next.protocol.includes('UDP');
  return Object.fromEntries(
    Object.entries(attributes).filter(
      ([key, value]) => isGroupKey(key) && value !== defaults[key] && (key !== PRESERVE || canPreserveAlike),
    ),
  );
}

export interface AttributeSetting {
  /** Of the group that serves the port now, so a replacement keeps what was set by hand. */
  readonly current: Attributes;
  /** The annotation `proxy-protocol` switched PROXY on, so it goes with the annotation. */
  readonly isProxyClaimed: boolean;
  readonly filtersClients: boolean;
}

/** Node rules can tell clients apart only if their addresses are preserved. */
export function desiredGroupAttributes(
  { given, kept, isCreatedByUs, access, request, config }: PlanInput,
  { group, port }: Listener,
  { current, isProxyClaimed, filtersClients }: AttributeSetting,
): Attributes {
  const asked = given['target-group-attributes'] ?? {};
  const staysAsItIs = kept.names.includes('target-group-attributes') || !(isCreatedByUs || isProxyClaimed);
  const proxy =
    given['proxy-protocol'] === '*' || (asked[PROXY] ?? (staysAsItIs && current[PROXY])) === 'true';
  const reliesOnNodeRules = access.isRestricted && !filtersClients;
  const mayTurnOn = isCreatedByUs || group.targetType === 'ip';
  const preserve = asked[PRESERVE]
    ? asked[PRESERVE] === 'true'
    : current[PRESERVE] === 'true' || (reliesOnNodeRules && mayTurnOn);

  const conflict = `annotation ${PREFIX}target-group-attributes: ${PRESERVE}=false`;
  if (!preserve && group.protocol.includes('UDP'))
    throw new InvalidServiceError(`${conflict} is not possible for UDP port ${port}`);
  if (reliesOnNodeRules && !preserve && isCreatedByUs && !given['security-groups']) {
    throw new InvalidServiceError(
      `${conflict} would let clients outside the source ranges in; remove it, or use an NLB security group`,
    );
  }
  if (reliesOnNodeRules && (!preserve || config.DisableSecurityGroupIngress)) {
    const cause = preserve ? 'DisableSecurityGroupIngress is set' : 'client addresses are not preserved';
    const remedy = preserve
      ? 'remove them, or create a second Service, whose NLB gets a security group of its own'
      : `remove them, or set ${PRESERVE}=true in ${PREFIX}target-group-attributes`;
    refuseUnenforcedRanges(request, kept, cause, remedy);
  }
  const kubeProxyPorts = [
    healthCheck(request.service).port,
    config.ClusterServiceSharedLoadBalancerHealthProbePort,
  ].map(String);
  if (proxy && group.check.protocol !== 'TCP' && kubeProxyPorts.includes(group.check.port)) {
    request.events.warning(
      'ProxyProtocolBreaksHealthCheck',
      `Health checks carry the PROXY header too, which kube-proxy on port ${group.check.port} cannot read, so they will fail. Check TCP on traffic-port instead, or use pod targets`,
    );
  }
  return { ...current, ...asked, [PROXY]: String(proxy), [PRESERVE]: String(preserve) };
}
