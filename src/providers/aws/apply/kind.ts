import { defaultLoadBalancerName, InvalidServiceError, type Service } from '../../../index.js';
import type { AwsApi } from '../api/aws-api.js';
import { type Elb, findElb, hasElbAddress, hostnameOf } from '../classic/elb.js';
import { findNlb } from '../read/resources.js';
import { peek, PREFIX, textOf } from '../spec/annotations.js';
import { goText } from '../spec/go-reading.js';
import { asksForHttp } from '../spec/model.js';
import { CONTROLLER_CLASS } from '../spec/scheme.js';

/** The kind of load balancer that serves a Service. */
export interface Choice {
  readonly isClassic: boolean;
  /** The Classic ELB, if it exists and is the one that serves. */
  readonly elb?: Elb;
  /** A Warning, if the Service has a load balancer of the other kind too. */
  readonly duplicate?: string;
}

/** For a Service that has no load balancer. */
function wantsClassic(service: Service): boolean {
  if (textOf(service, 'type')?.trim()) return peek(service, 'type') === 'elb';
  if (hasElbAddress(service)) return true;
  if (service.spec.loadBalancerClass === CONTROLLER_CLASS) return false;
  const tls = {
    'backend-protocol': peek(service, 'backend-protocol'),
    'ssl-cert': peek(service, 'ssl-cert'),
  };
  return asksForHttp(tls) || Boolean(textOf(service, 'extra-security-groups')?.trim());
}

/**
 * A Service keeps the load balancer that it has. cloud-provider-aws used to make a second one when the type was
 * edited. Then the address tells which is live, and without one the type does, as that manager read it.
 */
export async function chooseKind(aws: AwsApi, service: Service): Promise<Choice> {
  const name = defaultLoadBalancerName(service);
  const elb = await findElb(aws, name);
  if (!elb && !wantsClassic(service)) return { isClassic: false };
  const nlb = await findNlb(aws, name);
  if (!elb || !nlb) return { isClassic: !nlb, elb };
  const named = [elb, nlb].find(({ DNSName }) => DNSName?.toLowerCase() === hostnameOf(service));
  const isClassic = named ? named === elb : goText(service, 'type') !== 'nlb';
  const other = isClassic ? `NLB ${nlb.DNSName}` : `Classic ELB ${elb.DNSName}`;
  const duplicate = `The Service also has the ${other}, which is not its address and does not follow nodes. Delete it once no client uses it, or it goes with the Service`;
  return isClassic ? { isClassic, elb, duplicate } : { isClassic, duplicate };
}

/** For a Service that has no load balancer. Throws InvalidServiceError. */
export function refuseToReplaceAddress(service: Service): void {
  if (
    textOf(service, 'type')?.trim() ||
    !service.status?.loadBalancer?.ingress?.length ||
    hasElbAddress(service)
  )
    return;
  throw new InvalidServiceError(
    `the Service has an address that is not an NLB's or a Classic ELB's of its own, and is left untouched. To replace the address, set ${PREFIX}type to nlb or elb`,
  );
}
