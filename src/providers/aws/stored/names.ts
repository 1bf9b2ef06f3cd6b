import { defaultLoadBalancerName, type Service } from '../../../index.js';
import { digest } from './digest.js';
import type { Tags } from './tags.js';
import type { Listener } from '../spec/model.js';

export function namePrefix({ metadata }: Service): string {
  const short = (name: string): string => name.replace(/[^a-z\d]/gi, '').slice(0, 8);
  return `k8s-${short(metadata.namespace)}-${short(metadata.name)}-`;
}

/**
 * Two names: the one that cloud-provider-aws would give, and a second in case an earlier Service of this name
 * still holds the first.
 */
export function targetGroupNames(clusterId: string, service: Service, { port, group }: Listener): string[] {
  const { namespace, name, uid } = service.metadata;
  const parts = [
    clusterId,
    namespace,
    name,
    port,
    group.port,
    group.protocol,
    group.targetType,
    group.check.protocol,
    group.check.interval,
    group.family === 'IPv6' ? group.family : '',
  ];
  return ['', uid].map((salt) => namePrefix(service) + digest('sha1', 10, ...parts, salt));
}

export function securityGroupName(clusterName: string, service: Service): string {
  const { namespace, name, uid } = service.metadata;
  return namePrefix(service) + digest('sha256', 10, clusterName, name, namespace, uid);
}

export const elbGroupName = (service: Service): string => `k8s-elb-${defaultLoadBalancerName(service)}`;

export const PROXY_POLICY = 'k8s-proxyprotocol-enabled';

export const tlsPolicyName = (policy: string): string => `k8s-SSLNegotiationPolicy-${policy}`;

/** On a Node whose instance has the tags of the tagging controller. cloud-provider-aws writes the same. */
export const TAGGED_LABEL = 'k8s.io/cloud-provider-aws';

export function taggedLabelValue(tags: Tags): string {
  const pairs = Object.entries(tags).map(([key, value]) => `${key}=${value}`);
  return digest('md5', 32, pairs.sort().join());
}
