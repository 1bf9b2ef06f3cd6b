import type { Subnet } from '@aws-sdk/client-ec2';
import {
  defaultLoadBalancerName,
  InvalidServiceError,
  type Service,
  type ServiceRequest,
} from '../../../index.js';
import type { Identity } from '../account.js';
import { adopt, type Adoption, withKeptCheck } from '../adoption/adoption.js';
import { refuseNewOpenPorts } from '../adoption/new-ports.js';
import { lacksIpv4 } from '../adoption/differences.js';
import type { Config } from '../config/config.js';
import { type Access, desiredAccess } from '../spec/access.js';
import { type Annotations, PREFIX, textOf } from '../spec/annotations.js';
import type { Attributes } from '../spec/attributes.js';
import { asksForHttp, desiredListeners, type Listener } from '../spec/model.js';
import { desiredScheme, type Scheme } from '../spec/scheme.js';
import { desiredTags, type Tags } from '../stored/tags.js';
import type { Target } from './backends.js';
import type { NlbResources } from './resources.js';
import { type ServedPort, servedPorts } from './served.js';

/** What AWS holds for a Service. */
export interface Observed {
  readonly resources: NlbResources;
  readonly attributes: Attributes;
  /** By the ARN of the target group. */
  readonly groupDetails: ReadonlyMap<
    string,
    { readonly attributes: Attributes; readonly targets: readonly Target[] }
  >;
  readonly vpcSubnets: readonly Subnet[];
}

/** What the Service asks for, with what must stay as it was before a take-over. */
export interface Goal extends Omit<Adoption, 'tags'> {
  readonly name: string;
  readonly scheme: Scheme;
  readonly access: Access;
  readonly listeners: readonly Listener[];
  readonly served: readonly ServedPort[];
  readonly tags: Tags;
  readonly balancerTags: Tags;
}

type Request = Pick<ServiceRequest, 'service' | 'events'>;

function checkFamilies({ service, events }: Request, { given, kept }: Omit<Adoption, 'tags'>): void {
  if (given['ip-address-type'] === 'dualstack' || kept.names.includes('ip-address-type')) return;
  const remedy = `set ${PREFIX}ip-address-type to dualstack`;
  if (lacksIpv4(service))
    throw new InvalidServiceError(`the NLB is IPv4 only, and spec.ipFamilies lacks IPv4; ${remedy}`);
  if (service.spec.ipFamilyPolicy === 'RequireDualStack' && !given['ip-address-type'])
    events.warning(
      'IPv6NotServed',
      `The Service requires both families, but the NLB is IPv4 only; ${remedy}`,
    );
}

/**
 * AWS cannot probe UDP, so kube-proxy answers for the node. A target group that was made without that probe
 * stays as it is.
 */
function withUdpCheck(
  service: Service,
  listener: Listener,
  served: readonly ServedPort[],
  config: Config,
): Listener {
  const { protocol, port, group } = listener;
  const isDefault = !textOf(service, 'healthcheck-port') && !textOf(service, 'healthcheck-protocol');
  if (protocol !== 'UDP' || group.check.port !== 'traffic-port' || !isDefault) return listener;
  const actual = served.find((one) => one.port === port)?.group.resource;
  const isOld =
    actual?.Protocol === 'UDP' && actual.Port === group.port && actual.HealthCheckPort === 'traffic-port';
  if (isOld) return listener;
  const probe = {
    protocol: 'HTTP',
    port: String(config.ClusterServiceSharedLoadBalancerHealthProbePort),
    path: config.ClusterServiceSharedLoadBalancerHealthProbePath,
  } as const;
  return { ...listener, group: { ...group, check: { ...group.check, ...probe } } };
}

function warnOfClassicWishes({ events }: Request, given: Annotations): void {
  const warn = (what: string): void =>
    events.warning(
      'IgnoredAnnotation',
      `annotation ${PREFIX}${what}, but the Service has an NLB. For a Classic ELB, create a Service with ${PREFIX}type: elb`,
    );
  if (given.type === 'elb') warn('type asks for a Classic ELB');
  else if (asksForHttp(given)) warn('backend-protocol asks for HTTP listeners, which send X-Forwarded-Proto');
}

function warnOfBlindChecks({ events }: Request, listeners: readonly Listener[]): void {
  const blind = listeners.filter(
    ({ protocol, group }) => protocol === 'UDP' && group.check.port === 'traffic-port',
  );
  if (blind.length === 0) return;
  const remedy =
    blind[0]?.group.targetType === 'ip'
      ? 'to a TCP port of the targets'
      : "to kube-proxy's 10256, or use the Local traffic policy";
  events.warning(
    'UdpWithoutHealthCheck',
    `AWS cannot probe UDP, so all targets of port ${blind.map(({ port }) => port).join(', ')} look unhealthy, and dead ones get traffic too. Set ${PREFIX}healthcheck-port ${remedy}`,
  );
}

/** Pure, but for Warnings. Throws InvalidServiceError for what cannot be served. */
export function goalOf(request: Request, observed: Observed, config: Config, identity: Identity): Goal {
  const { service, events } = request;
  const { resources, attributes, groupDetails, vpcSubnets: subnets } = observed;
  const { balancer } = resources;
  const served = servedPorts(resources);
  const ports = served.map((port) => ({
    ...port,
    attributes: groupDetails.get(port.group.arn)?.attributes ?? {},
  }));
  const existing = balancer && {
    found: { service, balancer: balancer.resource, attributes, ports, subnets },
    tags: balancer.tags,
  };
  const { tags: balancerTags, ...adoption } = adopt(request, existing, config);
  const { given, kept } = adoption;
  checkFamilies(request, adoption);
  const present = (port: number): string | undefined =>
    served.find((entry) => entry.port === port)?.listener.resource.Protocol;
  const desired = desiredListeners(service, given, config, present);
  const listeners = desired.listeners
    .map((listener) => withKeptCheck(listener, kept, served))
    .map((listener) =>
      given['nlb-target-type'] === 'ip' ? listener : withUdpCheck(service, listener, served, config),
    );
  for (const reason of desired.leftOut.slice(0, 5)) events.warning('PortNotServed', reason);
  warnOfBlindChecks(request, listeners);
  warnOfClassicWishes(request, given);
  const tags = desiredTags(identity, service, given['additional-resource-tags'] ?? {});
  const goal = {
    ...{ ...adoption, listeners, served, tags },
    name: defaultLoadBalancerName(service),
    scheme: kept.names.includes('scheme') ? (balancer?.resource.Scheme as Scheme) : desiredScheme(service),
    access: desiredAccess(service, given, !balancer && config.DisableSecurityGroupIngress),
    balancerTags: { ...tags, ...balancerTags },
  };
  refuseNewOpenPorts(service, goal);
  return goal;
}
