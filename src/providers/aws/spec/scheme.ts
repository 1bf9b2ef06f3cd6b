import { InvalidServiceError, type Service, quote } from '../../../index.js';
import { PREFIX, peek, textOf } from './annotations.js';

export type Scheme = 'internal' | 'internet-facing';

/** The AWS Load Balancer Controller serves this class, and its NLBs are internal by default. */
export const CONTROLLER_CLASS = 'service.k8s.aws/nlb';

/** Why the text asks for a public NLB by one reading and for an internal one by another, if it does. */
export function schemeDoubt(service: Service): string | undefined {
  const scheme = peek(service, 'scheme');
  const text = textOf(service, 'internal') ?? '';
  if (scheme === 'internal' || text === '' || text === 'false') return undefined;
  if (['', 'false'].includes(text.trim().toLowerCase()))
    return `annotation ${PREFIX}internal: cloud-provider-aws reads ${quote(text)} as internal; write exactly false or true`;
  return (
    scheme &&
    `annotation ${PREFIX}internal asks for an internal load balancer, and ${PREFIX}scheme for a public one; remove one`
  );
}

/** Whether the class alone makes it internal. */
export function isInternalByClass(service: Service): boolean {
  const isUnsaid = !peek(service, 'scheme') && !peek(service, 'internal');
  return isUnsaid && service.spec.loadBalancerClass === CONTROLLER_CLASS;
}

/** Throws InvalidServiceError in doubt, because a public NLB that was meant to be internal is a breach. */
export function desiredScheme(service: Service): Scheme {
  const doubt = schemeDoubt(service);
  if (doubt) throw new InvalidServiceError(doubt);
  const isInternal = (peek(service, 'internal') ?? 'false') !== 'false' || isInternalByClass(service);
  return peek(service, 'scheme') ?? (isInternal ? 'internal' : 'internet-facing');
}
