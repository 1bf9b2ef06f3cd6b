import type { Listener as AwsListener } from '@aws-sdk/client-elastic-load-balancing-v2';
import { ignoreNotFound } from '../api/aws-error.js';
import type { PlanInput } from '../read/plan-input.js';
import { groupArnOf, type Tagged } from '../read/resources.js';
import type { Listener } from '../spec/model.js';
import { claimsIn, claimTags, toList } from '../stored/tags.js';
import { certificateClaim, certificateSteps } from './certificates.js';
import { claimSteps } from './claims.js';
import { patientStep, type Ref, type AwsStep, step, tagSteps } from './step.js';

export interface ListenerPlan {
  readonly tag: AwsStep[];
  readonly connect: AwsStep[];
  readonly certificates: AwsStep[];
}

type Settings = Pick<
  AwsListener,
  'AlpnPolicy' | 'Certificates' | 'DefaultActions' | 'Port' | 'Protocol' | 'SslPolicy'
>;

const ALPN_CLAIM = 'alpn-policy';
/** What AWS gives a new TLS listener. One that turns from TCP to TLS gets none unless it is named. */
const DEFAULT_POLICY = 'ELBSecurityPolicy-2016-08';

export function deleteListenerStep({ arn, resource }: Tagged<AwsListener>): AwsStep {
  return step(`port ${resource.Port}: delete the listener`, (aws) =>
    aws.elb('deleteListener', { ListenerArn: arn }).catch(ignoreNotFound),
  );
}

function settingsOf(
  { port, protocol, certificates: [first], sslPolicy, alpnPolicy }: Listener,
  group: Ref,
): Settings {
  return {
    Port: port,
    Protocol: protocol,
    SslPolicy: sslPolicy,
    AlpnPolicy: alpnPolicy ? [alpnPolicy] : undefined,
    Certificates: first ? [{ CertificateArn: first }] : undefined,
    DefaultActions: [{ Type: 'forward', TargetGroupArn: group.id }],
  };
}

function modifySteps(
  { arn, resource, tags }: Tagged<AwsListener>,
  listener: Listener,
  group: Ref,
): AwsStep[] {
  const { port, protocol, certificates, sslPolicy } = listener;
  const isTls = protocol === 'TLS';
  const alpnPolicy =
    listener.alpnPolicy ?? (isTls && claimsIn(tags).includes(ALPN_CLAIM) ? 'None' : undefined);
  const differences = Object.entries({
    protocol: resource.Protocol !== protocol,
    certificate: isTls && resource.Certificates?.[0]?.CertificateArn !== certificates[0],
    'TLS policy': sslPolicy !== undefined && resource.SslPolicy !== sslPolicy,
    'ALPN policy': alpnPolicy !== undefined && (resource.AlpnPolicy?.[0] ?? 'None') !== alpnPolicy,
    'target group': group.id === undefined || groupArnOf(resource) !== group.id,
  }).flatMap(([what, differs]) => (differs ? what : []));
  const turnsTls = isTls && resource.Protocol !== 'TLS';
  const wanted = { ...listener, alpnPolicy, sslPolicy: sslPolicy ?? (turnsTls ? DEFAULT_POLICY : undefined) };
  const modify = patientStep(`port ${port}: change the listener's ${differences.join(', ')}`, (aws) =>
    aws.elb('modifyListener', { ...settingsOf(wanted, group), ListenerArn: arn }),
  );
  return differences.length > 0 ? [modify] : [];
}

/** Pure: the steps for one port's listener. */
export function planListener(
  { tags, resources, access, extraCertificates }: PlanInput,
  listener: Listener,
  { group, balancer }: { readonly group: Ref; readonly balancer: Ref },
): ListenerPlan {
  const { port, protocol, certificates, alpnPolicy } = listener;
  const found = resources.listeners.find(({ resource }) => resource.Port === port);
  // AWS does not let a listener of a dual-stack NLB change to UDP.
  const isReplaced = access.isDualStack && protocol.includes('UDP') && found?.resource.Protocol !== protocol;
  const actual = isReplaced ? undefined : found;
  const ref = { id: actual?.arn };
  const what = `the listener on port ${port}`;
  const had = claimsIn(actual?.tags);
  const present = (protocol === 'TLS' && extraCertificates.get(actual?.arn ?? '')) || [];
  // The default certificate cannot be removed from the list, so its claim waits until it is another.
  const listed = certificates.filter((arn, index) => index > 0 || had.includes(certificateClaim(arn)));
  const claims = [...(alpnPolicy ? [ALPN_CLAIM] : []), ...listed.map(certificateClaim)];
  const { before, after } = claimSteps(what, actual, claims);
  const creation = patientStep(`port ${port}: create a ${protocol} listener`, async (aws) => {
    const { Listeners } = await aws.elb('createListener', {
      DefaultActions: [],
      ...settingsOf(listener, group),
      LoadBalancerArn: balancer.id,
      Tags: toList({ ...tags, ...claimTags(claims) }),
    });
    ref.id = Listeners?.[0]?.ListenerArn;
  });
  return {
    // The role of kOps may tag only what has the cluster's tag, and Go once made listeners without it.
    tag: actual
      ? tagSteps(what, actual.arn, actual.tags, tags).map((one) => ({ ...one, isOptional: true }))
      : [],
    connect: actual
      ? [...before, ...modifySteps(actual, listener, group)]
      : [...(found ? [deleteListenerStep(found)] : []), creation],
    certificates: [...certificateSteps(listener, ref, present, had), ...after],
  };
}
