import { InvalidServiceError, type Service } from '../../../index.js';
import type { Access } from '../spec/access.js';
import { type Name, peek, PREFIX } from '../spec/annotations.js';
import type { Scheme } from '../spec/scheme.js';
import type { Kept } from '../stored/kept.js';

interface Outcome {
  readonly kept: Kept<string>;
  readonly scheme: Scheme;
  readonly access: Access;
  readonly listeners: readonly { readonly port: number }[];
  readonly served: readonly { readonly port: number }[];
}

const GROUP_NAMES: readonly Name[] = ['security-group-prefix-lists', 'security-groups'];

/** A kept annotation that asks for fewer clients than the load balancer admits. */
function unmetLimit(service: Service, { kept, scheme, access }: Outcome): Name | undefined {
  if (access.isRestricted) return undefined;
  if (kept.names.includes('scheme') && scheme !== 'internal') {
    if (peek(service, 'scheme') === 'internal') return 'scheme';
    if ((peek(service, 'internal') ?? 'false').toLowerCase() !== 'false') return 'internal';
  }
  return GROUP_NAMES.find((name) => kept.names.includes(name));
}

/** A take-over keeps the ports that were open, which is no reason to open more. Throws InvalidServiceError. */
export function refuseNewOpenPorts(service: Service, outcome: Outcome): void {
  const added = outcome.listeners.find(({ port }) => !outcome.served.some((old) => old.port === port));
  const name = unmetLimit(service, outcome);
  if (added && name)
    throw new InvalidServiceError(
      `port ${added.port} would be open to everyone, because annotation ${PREFIX}${name} has no effect on this load balancer; set source ranges, remove that annotation, or create a second Service`,
    );
}
