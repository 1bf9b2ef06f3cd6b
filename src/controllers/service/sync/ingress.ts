import { isIP } from 'node:net';
import type { V1LoadBalancerIngress } from '@kubernetes/client-node';
import { z } from 'zod';
import { DNS_NAME } from '../../../util/names.js';
import { describeIssues } from '../../../util/validation.js';

const MAX_ENTRIES = 100;

const text = z.string().max(300, { abort: true }).nullish();
const tidyHostname = (hostname: string): string => hostname.trim().toLowerCase().replace(/\.$/, '');

const entrySchema = z
  .strictObject({
    ip: text.refine((ip) => !ip || (isIP(ip.trim()) !== 0 && !ip.includes('%')), 'is not an IP address'),
    hostname: text
      .refine((name) => !name || isIP(name.trim()) === 0, {
        error: 'is an IP address; put it in ip',
        abort: true,
      })
      .refine((name) => !name || DNS_NAME.test(tidyHostname(name)), 'is not a DNS name'),
    ipMode: z.enum(['VIP', 'Proxy']).nullish(),
    ports: z
      .array(
        z.strictObject({
          port: z.int().min(1).max(65_535),
          protocol: z.enum(['TCP', 'UDP', 'SCTP']),
          error: text,
        }),
      )
      .nullish(),
  })
  .refine((entry) => Boolean(entry.ip || entry.hostname), 'needs an ip or a hostname');

const statusSchema = z.strictObject(
  { ingress: z.array(entrySchema).max(MAX_ENTRIES).nullish() },
  {
    error: (issue) =>
      issue.code === 'invalid_type' ? 'expected an object such as { ingress: [{ ip }] }' : undefined,
  },
);

export interface CheckedStatus {
  /** As the API server would store it. */
  readonly ingress: V1LoadBalancerIngress[];
  /** Harmless faults that were put right. */
  readonly mended: string[];
}

/** Checks what a provider returned from ensure. Throws an Error that names the provider and the field. */
export function checkStatus(providerName: string, status: unknown): CheckedStatus {
  const result = statusSchema.safeParse(status);
  if (!result.success)
    throw new Error(`provider ${providerName} returned a bad status: ${describeIssues(result.error)}`);
  const mended: string[] = [];
  const ingress = (result.data.ingress ?? []).map(({ ip, hostname, ipMode, ports }, index) => {
    const entry: V1LoadBalancerIngress = {};
    // The server defaults ipMode to VIP, so do the same or every sync would write.
    if (ip) Object.assign(entry, { ip: ip.trim(), ipMode: ipMode ?? 'VIP' });
    else if (ipMode) mended.push(`ingress[${index}].ipMode was dropped, because the entry has no ip`);
    if (hostname) entry.hostname = tidyHostname(hostname);
    if (hostname && entry.hostname !== hostname)
      mended.push(`ingress[${index}].hostname became ${entry.hostname}`);
    if (ports?.length) entry.ports = ports.map(({ error, ...port }) => (error ? { ...port, error } : port));
    return entry;
  });
  return { ingress, mended };
}
