import { isIP } from 'node:net';
import { ipaddr } from '../util/commonjs.cjs';
import type { LoadBalancerNode, Service } from './contract.js';

const KUBE_PROXY_HEALTH_PORT = 10256;

/** The name that Go providers use by default: `a` plus the UID without hyphens, cut to 32 characters. */
export function defaultLoadBalancerName(service: Service): string {
  return `a${service.metadata.uid.replaceAll('-', '')}`.slice(0, 32);
}

/**
 * The HTTP probe that tells whether a node should get this Service's traffic. Under the Local policy it
 * passes only on nodes with a ready pod; under Cluster it asks kube-proxy, which fails while a node drains.
 */
export function healthCheck(service: Service): { policy: 'Cluster' | 'Local'; port: number; path: string } {
  const { externalTrafficPolicy, healthCheckNodePort } = service.spec;
  return externalTrafficPolicy === 'Local' && healthCheckNodePort
    ? { policy: 'Local', port: healthCheckNodePort, path: '/healthz' }
    : { policy: 'Cluster', port: KUBE_PROXY_HEALTH_PORT, path: '/healthz' };
}

/** The node's first InternalIP of that family, else its first ExternalIP. */
export function nodeAddress(node: LoadBalancerNode, family: 'IPv4' | 'IPv6' = 'IPv4'): string | undefined {
  const version = family === 'IPv6' ? 6 : 4;
  const first = (type: string): string | undefined =>
    node.addresses.find((entry) => entry.type === type && isIP(entry.address) === version)?.address;
  return first('InternalIP') ?? first('ExternalIP');
}

/**
 * The one spelling of an IP address, or undefined for any other text. As in Go, ::ffff:10.0.0.1 is 10.0.0.1.
 * An address with a zone, such as fe80::1%eth0, means nothing on another machine, and is refused.
 */
export function canonicalIP(text: string): string | undefined {
  const version = isIP(text);
  if (version === 4) return text;
  return version === 6 && !text.includes('%') ? ipaddr.process(text).toString() : undefined;
}
