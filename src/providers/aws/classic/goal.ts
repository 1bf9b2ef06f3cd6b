import type { HealthCheck, LoadBalancerAttributes } from '@aws-sdk/client-elastic-load-balancing';
import type { V1ServicePort } from '@kubernetes/client-node';
import {
  defaultLoadBalancerName,
  healthCheck,
  InvalidServiceError,
  type Service,
  type ServiceRequest,
} from '../../../index.js';
import type { Identity } from '../account.js';
import { lacksIpv4 } from '../adoption/differences.js';
import { refuseNewOpenPorts } from '../adoption/new-ports.js';
import type { Config } from '../config/config.js';
import { immutable } from '../plan/placement.js';
import { type Access, desiredAccess, refuseUnenforcedRanges } from '../spec/access.js';
import { PREFIX } from '../spec/annotations.js';
import { checkPortOf, isChosenForTls } from '../spec/model.js';
import { desiredScheme, type Scheme } from '../spec/scheme.js';
import { keptTags } from '../stored/kept.js';
import { desiredTags, type Tags } from '../stored/tags.js';
import { type ElbAnnotations, readElbAnnotations } from './annotations.js';
import type { TaggedElb } from './elb.js';

export interface ElbListener {
  readonly port: number;
  readonly protocol: string;
  readonly nodePort: number;
  readonly backendProtocol: string;
  readonly certificate: string | undefined;
}

/** What a Service asks of its Classic ELB. The defaults are those of cloud-provider-aws. */
export interface ElbGoal {
  readonly name: string;
  readonly given: ElbAnnotations;
  readonly scheme: Scheme;
  readonly access: Access;
  /** The security groups that stand in place of its own. */
  readonly namedGroups: readonly string[] | undefined;
  readonly listeners: readonly ElbListener[];
  readonly check: HealthCheck;
  readonly attributes: LoadBalancerAttributes;
  readonly tags: Tags;
  readonly balancerTags: Tags;
}

type Request = Pick<ServiceRequest, 'service' | 'events'>;

const MAX_LISTENERS = 100;
const FOR_AN_NLB = `for an NLB, create a Service with ${PREFIX}type: nlb`;

const invalid = (message: string): Error => new InvalidServiceError(message);

function listenerOf(servicePort: V1ServicePort, given: ElbAnnotations): ElbListener {
  const { port, nodePort = 0 } = servicePort;
  const asked = given['backend-protocol']?.toUpperCase() ?? 'TCP';
  const certificate = isChosenForTls(servicePort, given['ssl-ports']) ? given['ssl-cert']?.[0] : undefined;
  const protocol = certificate
    ? asked.startsWith('HTTP')
      ? 'HTTPS'
      : 'SSL'
    : asked === 'HTTP'
      ? 'HTTP'
      : 'TCP';
  return { port, protocol, nodePort, certificate, backendProtocol: certificate ? asked : protocol };
}

function listenersOf({ service, events }: Request, given: ElbAnnotations): ElbListener[] {
  const leftOut: string[] = [];
  const ports = (service.spec.ports ?? []).filter(({ port, protocol = 'TCP', nodePort }) => {
    if (protocol !== 'TCP')
      leftOut.push(`port ${port} uses ${protocol}, which a Classic ELB cannot carry; ${FOR_AN_NLB}`);
    else if (!nodePort) leftOut.push(`port ${port} has no node port; allocate one`);
    return protocol === 'TCP' && nodePort;
  });
  if (ports.length === 0 && leftOut.length > 0) throw invalid(leftOut.slice(0, 5).join('; '));
  if (ports.length === 0 || ports.length > MAX_LISTENERS)
    throw invalid(`a Classic ELB has 1 to ${MAX_LISTENERS} ports, not ${ports.length}`);
  for (const reason of leftOut.slice(0, 5)) events.warning('PortNotServed', reason);
  return ports.map((port) => listenerOf(port, given));
}

/** A Classic ELB has one health check for all its ports. `trafficPort` is the node port of the first. */
function checkOf(service: Service, given: ElbAnnotations, config: Config, trafficPort: number): HealthCheck {
  const local = healthCheck(service);
  const isLocal = local.policy === 'Local';
  const shared = config.ClusterServiceLoadBalancerHealthProbeMode === 'Shared' && {
    port: config.ClusterServiceSharedLoadBalancerHealthProbePort,
    path: config.ClusterServiceSharedLoadBalancerHealthProbePath,
  };
  const kubeProxy = isLocal ? local : shared || undefined;
  const isSecured = given['backend-protocol'] === 'ssl' || given['backend-protocol'] === 'https';
  const protocol = given['healthcheck-protocol'] ?? (kubeProxy ? 'HTTP' : isSecured ? 'SSL' : 'TCP');
  const asked = checkPortOf(service, { 'healthcheck-port': given['healthcheck-port'] });
  // In Shared mode, cloud-provider-aws takes traffic-port for no annotation.
  const usual = isLocal && asked ? trafficPort : (kubeProxy?.port ?? trafficPort);
  const port = asked && asked !== 'traffic-port' ? asked : usual;
  const path = protocol.startsWith('HTTP') ? (given['healthcheck-path'] ?? kubeProxy?.path ?? '/') : '';
  const interval = given['healthcheck-interval'] ?? 10;
  const timeout = given['healthcheck-timeout'] ?? Math.min(5, interval - 1);
  if (timeout >= interval)
    throw invalid(
      `annotation ${PREFIX}healthcheck-timeout must be less than the interval of ${interval} seconds`,
    );
  return {
    Target: `${protocol}:${port}${path}`,
    Interval: interval,
    Timeout: timeout,
    HealthyThreshold: given['healthcheck-healthy-threshold'] ?? 2,
    UnhealthyThreshold: given['healthcheck-unhealthy-threshold'] ?? 6,
  };
}

/** A field that is undefined stays as it is. */
function attributesOf(given: ElbAnnotations): LoadBalancerAttributes {
  const logs = {
    Enabled: true,
    S3BucketName: given['access-log-s3-bucket-name'],
    S3BucketPrefix: given['access-log-s3-bucket-prefix'] ?? '',
    EmitInterval: Number(given['access-log-emit-interval']) || undefined,
  };
  if (given['access-log-enabled'] && !logs.S3BucketName)
    throw invalid(`access logs need annotation ${PREFIX}access-log-s3-bucket-name`);
  const drains = given['connection-draining-enabled'] ?? false;
  return {
    AccessLog: given['access-log-enabled'] ? logs : { Enabled: false },
    ConnectionDraining: {
      Enabled: drains,
      Timeout: drains ? given['connection-draining-timeout'] : undefined,
    },
    ConnectionSettings: { IdleTimeout: given['connection-idle-timeout'] ?? 60 },
    CrossZoneLoadBalancing: { Enabled: given['cross-zone-load-balancing-enabled'] ?? false },
  };
}

function checkService({ service, events }: Request, given: ElbAnnotations, exists: boolean): void {
  const { sessionAffinity, loadBalancerIP, ipFamilyPolicy } = service.spec;
  if (sessionAffinity === 'ClientIP')
    throw invalid('spec.sessionAffinity ClientIP is not supported on a Classic ELB');
  if (loadBalancerIP) throw invalid('spec.loadBalancerIP is not supported on a Classic ELB');
  if ((given['ssl-cert']?.length ?? 0) > 1)
    throw invalid(`annotation ${PREFIX}ssl-cert: a Classic ELB takes one certificate; ${FOR_AN_NLB}`);
  const ipv4Only = `a Classic ELB is IPv4 only; ${FOR_AN_NLB}`;
  if (lacksIpv4(service) && !exists) throw invalid(`spec.ipFamilies lacks IPv4, and ${ipv4Only}`);
  if (lacksIpv4(service) || ipFamilyPolicy === 'RequireDualStack')
    events.warning('IPv6NotServed', `The Service requires IPv6, but ${ipv4Only}`);
  if (given.type === 'nlb')
    events.warning(
      'IgnoredAnnotation',
      `annotation ${PREFIX}type asks for an NLB, but the Service keeps its Classic ELB. To move, create a second Service and point DNS at it`,
    );
}

/** Pure, but for Warnings. Throws InvalidServiceError for what cannot be served. */
export function elbGoalOf(
  request: Request,
  elb: TaggedElb | undefined,
  config: Config,
  identity: Identity,
): ElbGoal {
  const { service } = request;
  const { given, kept } = readElbAnnotations(request, elb);
  checkService(request, given, elb !== undefined);
  const scheme = kept.names.includes('scheme') ? (elb?.Scheme as Scheme) : desiredScheme(service);
  if (elb && elb.Scheme !== scheme)
    throw immutable(
      `the ELB's scheme is ${elb.Scheme}, and the annotations ${PREFIX}internal and -scheme ask for ${scheme}`,
    );
  const listeners = listenersOf(request, given);
  const access = desiredAccess(service, {
    'security-group-prefix-lists': given['security-group-prefix-lists'],
  });
  const namedGroups =
    given['security-groups'] ?? (config.ElbSecurityGroup ? [config.ElbSecurityGroup] : undefined);
  const isUnenforced = access.isRestricted && namedGroups !== undefined;
  if (isUnenforced) {
    const origin = given['security-groups'] ? `annotation ${PREFIX}security-groups` : 'ElbSecurityGroup';
    const remedy = 'remove them, and limit the clients in those groups instead';
    refuseUnenforcedRanges(request, kept, `the groups of ${origin} are never edited`, remedy);
  }
  const served =
    elb?.ListenerDescriptions?.map(({ Listener }) => ({ port: Listener?.LoadBalancerPort ?? 0 })) ?? [];
  refuseNewOpenPorts(service, { kept, scheme, access, listeners, served });
  const tags = desiredTags(identity, service, given['additional-resource-tags'] ?? {});
  const record = { ...kept, rules: isUnenforced ? kept.rules : undefined };
  return {
    name: defaultLoadBalancerName(service),
    given,
    scheme,
    access,
    namedGroups,
    listeners,
    check: checkOf(service, given, config, listeners[0]?.nodePort ?? 0),
    attributes: attributesOf(given),
    tags,
    balancerTags: { ...tags, ...((record.names.length > 0 || record.rules) && keptTags(service, record)) },
  };
}
