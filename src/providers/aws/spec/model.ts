import type { V1ServicePort } from '@kubernetes/client-node';
import { healthCheck, InvalidServiceError, quote, type Service } from '../../../index.js';
import type { Config } from '../config/config.js';
import type { Family } from './access.js';
import { type Annotations, PREFIX } from './annotations.js';

export type Protocol = 'TCP' | 'UDP' | 'TCP_UDP' | 'TLS';

export interface Check {
  readonly protocol: 'TCP' | 'HTTP' | 'HTTPS';
  /** A number, or `traffic-port`. */
  readonly port: string;
  readonly path: string | undefined;
  readonly interval: number;
  /** Undefined leaves it to AWS, here and in `successCodes`. */
  readonly timeout: number | undefined;
  readonly healthy: number;
  readonly unhealthy: number;
  readonly successCodes: string | undefined;
}

export interface Group {
  readonly protocol: Protocol;
  readonly port: number;
  readonly targetType: 'instance' | 'ip';
  readonly family: Family;
  readonly check: Check;
}

export interface Listener {
  readonly port: number;
  readonly protocol: Protocol;
  /** The first is the default. */
  readonly certificates: readonly string[];
  readonly sslPolicy: string | undefined;
  readonly alpnPolicy: string | undefined;
  /** The Service's name for the port, which EndpointSlices go by. */
  readonly portName: string;
  readonly group: Group;
}

const MAX_LISTENERS = 50;
// A named target port has no one number, and each pod is registered with its own anyway.
export const PLACEHOLDER_PORT = 1;

const invalid = (message: string): Error => new InvalidServiceError(message);

/** `healthcheck-port` as a number or `traffic-port`. It may name one of the Service's ports. */
export function checkPortOf({ spec }: Service, given: Annotations): string | undefined {
  const text = given['healthcheck-port'];
  if (text === undefined || /^(\d+|traffic-port)$/.test(text)) return text;
  const field = destinationField(given);
  const port = spec.ports?.find(({ name, protocol }) => name === text && (protocol ?? 'TCP') === 'TCP')?.[
    field
  ];
  if (typeof port === 'number') return String(port);
  throw invalid(
    `annotation ${PREFIX}healthcheck-port: the Service has no TCP port ${quote(text)} with a number as its ${field}`,
  );
}

function checkOf(service: Service, given: Annotations, config: Config): Check {
  const probe = healthCheck(service);
  const probesNodes = given['nlb-target-type'] !== 'ip';
  const isLocal = probesNodes && probe.policy === 'Local';
  const isShared = probesNodes && !isLocal && config.ClusterServiceLoadBalancerHealthProbeMode === 'Shared';
  const protocol = isShared ? 'HTTP' : (given['healthcheck-protocol'] ?? (isLocal ? 'HTTP' : 'TCP'));
  const port = isShared
    ? String(config.ClusterServiceSharedLoadBalancerHealthProbePort)
    : (checkPortOf(service, given) ?? (isLocal ? String(probe.port) : 'traffic-port'));
  const path = isShared
    ? config.ClusterServiceSharedLoadBalancerHealthProbePath
    : (given['healthcheck-path'] ?? (isLocal ? probe.path : '/'));
  const interval = given['healthcheck-interval'] ?? (isLocal ? 10 : 30);
  const timeout = given['healthcheck-timeout'];
  return {
    ...{ protocol, port, interval, timeout },
    path: protocol === 'TCP' ? undefined : path,
    healthy: given['healthcheck-healthy-threshold'] ?? (isLocal ? 2 : 3),
    unhealthy: given['healthcheck-unhealthy-threshold'] ?? (isLocal ? 2 : 3),
    successCodes: protocol === 'TCP' ? undefined : given['healthcheck-success-codes'],
  };
}

export function isChosenForTls({ port, name }: V1ServicePort, chosen: readonly string[] = ['*']): boolean {
  return chosen.some((item) => ['*', String(port), name].includes(item.toLowerCase()));
}

/** Only a Classic ELB has such listeners. */
export function asksForHttp(given: Pick<Annotations, 'backend-protocol' | 'ssl-cert'>): boolean {
  const protocol = given['backend-protocol'];
  return protocol === 'http' || (protocol === 'https' && given['ssl-cert'] !== undefined);
}

function usesTls(port: V1ServicePort, given: Annotations): boolean {
  return (
    given['ssl-cert'] !== undefined && port.protocol !== 'UDP' && isChosenForTls(port, given['ssl-ports'])
  );
}

const destinationField = (given: Annotations): 'targetPort' | 'nodePort' =>
  given['nlb-target-type'] === 'ip' ? 'targetPort' : 'nodePort';

function ownObjection({ protocol, nodePort }: V1ServicePort, given: Annotations): string | undefined {
  if (protocol === 'SCTP') return 'uses SCTP, which an NLB cannot carry';
  if (nodePort || destinationField(given) === 'targetPort') return undefined;
  return `has no node port; allocate one, or set ${PREFIX}nlb-target-type to ip`;
}

/** An NLB has one listener for each number, so TCP and UDP must go to one place. */
function pairObjection(
  { metadata, spec }: Service,
  given: Annotations,
  served: V1ServicePort,
  other: V1ServicePort,
): string | undefined {
  const field = destinationField(given);
  if (usesTls(served, given) || usesTls(other, given))
    return `it cannot carry both TLS and UDP; leave it out of ${PREFIX}ssl-ports`;
  if (served[field] === other[field]) return undefined;
  const path = `/spec/ports/${spec.ports?.indexOf(other)}/${field}`;
  const patch = JSON.stringify([{ op: 'replace', path, value: served[field] }]);
  return `TCP and UDP need the same ${field}; run: kubectl -n ${metadata.namespace} patch service ${metadata.name} --type=json -p '${patch}'`;
}

/** UDP through a dual-stack NLB reaches IPv6 targets only. */
function familyFor({ spec }: Service, given: Annotations, port: number, hasUdp: boolean): Family {
  if (given['ip-address-type'] !== 'dualstack') return 'IPv4';
  if (hasUdp && !spec.ipFamilies?.includes('IPv6'))
    throw invalid(`UDP port ${port} of a dual-stack NLB needs IPv6 targets, and spec.ipFamilies lacks IPv6`);
  return hasUdp || spec.ipFamilies?.[0] === 'IPv6' ? 'IPv6' : 'IPv4';
}

/** `ports` share a number and a destination. */
function listenerOf(service: Service, ports: V1ServicePort[], given: Annotations, check: Check): Listener {
  const [first] = ports as [V1ServicePort];
  const { port, nodePort = 0, targetPort = port } = first;
  const kind = given['nlb-target-type'] ?? 'instance';
  const isTls = usesTls(first, given);
  const plain = ports.length > 1 ? 'TCP_UDP' : first.protocol === 'UDP' ? 'UDP' : 'TCP';
  return {
    port,
    protocol: isTls ? 'TLS' : plain,
    certificates: (isTls && given['ssl-cert']) || [],
    sslPolicy: isTls ? given['ssl-negotiation-policy'] : undefined,
    alpnPolicy: isTls ? given['alpn-policy'] : undefined,
    portName: first.name ?? '',
    group: {
      protocol: isTls && given['backend-protocol'] === 'ssl' ? 'TLS' : plain,
      port: kind !== 'ip' ? nodePort : typeof targetPort === 'number' ? targetPort : PLACEHOLDER_PORT,
      targetType: kind === 'instance' ? 'instance' : 'ip',
      family: familyFor(service, given, port, plain !== 'TCP'),
      check,
    },
  };
}

function checkService({ spec }: Service, given: Annotations): void {
  if (spec.sessionAffinity === 'ClientIP')
    throw invalid('spec.sessionAffinity ClientIP is not supported on an NLB');
  if (spec.loadBalancerIP)
    throw invalid(`spec.loadBalancerIP is not supported; use ${PREFIX}eip-allocations`);
  if (given['multi-cluster-target-group'] && (given['nlb-target-type'] ?? 'instance') !== 'instance')
    throw invalid(
      `annotation ${PREFIX}multi-cluster-target-group needs instance targets, because an address does not show its cluster`,
    );
}

/**
 * Pure: the listeners that can be had, and why each other port is left out. `present` gives the protocol
 * that a port has now. Throws InvalidServiceError if no port can be served.
 */
export function desiredListeners(
  service: Service,
  given: Annotations,
  config: Config,
  present: (port: number) => string | undefined = () => undefined,
): { listeners: Listener[]; leftOut: string[] } {
  checkService(service, given);
  const check = checkOf(service, given, config);
  const leftOut: string[] = [];
  const ports = (service.spec.ports ?? []).filter((port) => {
    const objection = ownObjection(port, given);
    if (objection) leftOut.push(`port ${port.port} ${objection}`);
    return !objection;
  });
  const listeners = [...new Set(ports.map(({ port }) => port))].map((number) => {
    const sharing = ports.filter(({ port }) => port === number);
    // What already has clients stays.
    const served = sharing.find(({ protocol }) => (protocol === 'UDP') === (present(number) === 'UDP'));
    const other = sharing.find((port) => port !== served);
    const objection = served && other && pairObjection(service, given, served, other);
    if (objection) leftOut.push(`port ${number} is not served over ${other.protocol ?? 'TCP'}: ${objection}`);
    return listenerOf(service, objection ? [served] : sharing, given, check);
  });
  if (listeners.length === 0 && leftOut.length > 0) throw invalid(leftOut.slice(0, 5).join('; '));
  if (listeners.length === 0 || listeners.length > MAX_LISTENERS)
    throw invalid(`an NLB has 1 to ${MAX_LISTENERS} ports, not ${listeners.length}`);
  return { listeners, leftOut };
}
