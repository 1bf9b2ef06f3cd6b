import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { canonicalIP } from '../../../index.js';
import { LONGEST_TIMEOUT_MS } from './settings.js';

export const ALGORITHMS = ['roundrobin', 'leastconn', 'source'] as const;
export const PROXY_PROTOCOLS = ['none', 'v1', 'v2'] as const;

const port = z.int().min(1).max(65_535);
const address = z.string().refine((text) => canonicalIP(text) === text);
const timeout = z.int().min(1).max(LONGEST_TIMEOUT_MS);

/** All that HAProxy is told about one Service. The state file stores it as it is. */
export const balancerSchema = z.object({
  uid: z.string(),
  /** namespace/name */
  name: z.string(),
  /** At most one of each family. */
  addresses: z.array(address).min(1).max(2),
  ports: z.array(z.object({ port, nodePort: port })),
  nodes: z.array(z.object({ name: z.string(), address })),
  healthCheck: z.object({ policy: z.enum(['Cluster', 'Local']), port }),
  sourceRanges: z.array(z.string().regex(/^[\da-f.:]+\/\d{1,3}$/)),
  algorithm: z.enum(ALGORITHMS),
  proxyProtocol: z.enum(PROXY_PROTOCOLS),
  connectTimeoutMs: timeout,
  idleTimeoutMs: timeout,
  /** Services with the same key may share an address, if each names the other's namespace or `*`. */
  sharing: z.object({ key: z.string(), namespaces: z.array(z.string()) }).optional(),
});

export type Balancer = z.output<typeof balancerSchema>;

/** By the UID of their Service. */
export type Balancers = ReadonlyMap<string, Balancer>;

/** Whether both exist, and a change from one to the other needs no reload. */
export function differOnlyInNodes(a: Balancer | undefined, b: Balancer | undefined): boolean {
  return a !== undefined && b !== undefined && isDeepStrictEqual({ ...a, nodes: [] }, { ...b, nodes: [] });
}
