import type { CloudProvider, Service, ServiceFeature } from '../../../contract/contract.js';
import { InvalidServiceError } from '../../../contract/errors.js';
import { sourceRanges } from '../../../contract/source-ranges.js';

type Declaration = Pick<CloudProvider, 'name' | 'serviceFeatures'>;

const WHOLE_FAMILY: Record<string, string> = { IPv4: '0.0.0.0/0', IPv6: '::/0' };

function restrictsSources(service: Service, families: readonly string[]): string | undefined {
  const { loadBalancerSourceRanges = [] } = service.spec;
  const ranges = sourceRanges(service);
  if (families.every((family) => ranges.includes(WHOLE_FAMILY[family] ?? ''))) return undefined;
  return loadBalancerSourceRanges.length > 0
    ? 'spec.loadBalancerSourceRanges'
    : 'the annotation service.beta.kubernetes.io/load-balancer-source-ranges';
}

const protocolsOf = ({ spec }: Service): Set<string> =>
  new Set(spec.ports?.map(({ protocol = 'TCP' }) => protocol));

/** PreferDualStack is a preference, so IPv4 alone will do. */
export function familiesToServe(provider: Declaration, { spec }: Pick<Service, 'spec'>): readonly string[] {
  const { ipFamilies = ['IPv4'], ipFamilyPolicy } = spec;
  const mayDropIPv6 = ipFamilyPolicy === 'PreferDualStack' && ipFamilies.includes('IPv4');
  return mayDropIPv6 && !provider.serviceFeatures?.includes('ipv6') ? ['IPv4'] : ipFamilies;
}

/** Gives the field by which a Service asks for a feature, if it does. */
type Asks = (service: Service, families: readonly string[]) => string | false | undefined;

const ASKED_BY: Record<ServiceFeature, Asks> = {
  sourceRanges: restrictsSources,
  loadBalancerIP: ({ spec }) => Boolean(spec.loadBalancerIP?.trim()) && 'spec.loadBalancerIP',
  localTrafficPolicy: ({ spec }) =>
    spec.externalTrafficPolicy === 'Local' && 'spec.externalTrafficPolicy: Local',
  clientIPAffinity: ({ spec }) => spec.sessionAffinity === 'ClientIP' && 'spec.sessionAffinity: ClientIP',
  udp: (service) => protocolsOf(service).has('UDP') && 'the protocol UDP in spec.ports',
  sctp: (service) => protocolsOf(service).has('SCTP') && 'the protocol SCTP in spec.ports',
  mixedProtocols: (service) => protocolsOf(service).size > 1 && 'several protocols in spec.ports',
  ipv6: (_, families) => families.includes('IPv6') && 'IPv6 in spec.ipFamilies',
};

export const SERVICE_FEATURES = Object.keys(ASKED_BY) as ServiceFeature[];

/** Throws InvalidServiceError if the Service asks for something that the provider has not declared. */
export function requireFeatures(provider: Declaration, service: Service): void {
  const { name, serviceFeatures = [] } = provider;
  const families = familiesToServe(provider, service);
  const missing = SERVICE_FEATURES.filter((feature) => !serviceFeatures.includes(feature));
  const fields = missing.flatMap((feature) => ASKED_BY[feature](service, families) || []);
  if (fields.length > 0)
    throw new InvalidServiceError(
      `provider ${name} cannot honour ${fields.join(', or ')}; remove that from the Service`,
    );
}
