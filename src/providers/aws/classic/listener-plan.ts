import type { Listener, ListenerDescription } from '@aws-sdk/client-elastic-load-balancing';
import type { AwsApi } from '../api/aws-api.js';
import { hasCode } from '../api/aws-error.js';
import { portPart } from '../plan/port-plan.js';
import { ACCESS, type AwsStep, inPart, patientStep, step } from '../plan/step.js';
import { PROXY_POLICY, tlsPolicyName } from '../stored/names.js';
import type { Elb } from './elb.js';
import type { ElbGoal, ElbListener } from './goal.js';

const POLICIES = 'policies';

export const toListener = (listener: ElbListener): Listener => ({
  LoadBalancerPort: listener.port,
  Protocol: listener.protocol,
  InstancePort: listener.nodePort,
  InstanceProtocol: listener.backendProtocol,
  SSLCertificateId: listener.certificate,
});

/** AWS may answer in another letter case than it was told. */
const settingsOf = (
  { Protocol, InstanceProtocol, InstancePort, SSLCertificateId }: Listener = {} as Listener,
): string => [Protocol, InstanceProtocol, InstancePort, SSLCertificateId].join().toLowerCase();

function policySteps({ name, given, listeners }: ElbGoal, elb: Elb): AwsStep[] {
  const tlsPolicy = listeners.some(({ certificate }) => certificate) && given['ssl-negotiation-policy'];
  const wanted = [
    given['proxy-protocol'] ? [PROXY_POLICY, 'ProxyProtocolPolicyType', 'ProxyProtocol', 'true'] : [],
    tlsPolicy
      ? [tlsPolicyName(tlsPolicy), 'SSLNegotiationPolicyType', 'Reference-Security-Policy', tlsPolicy]
      : [],
  ];
  return wanted.flatMap(([PolicyName, PolicyTypeName, AttributeName, AttributeValue]) => {
    if (!PolicyName || elb.Policies?.OtherPolicies?.includes(PolicyName)) return [];
    const policy = { PolicyName, PolicyTypeName, PolicyAttributes: [{ AttributeName, AttributeValue }] };
    const create = patientStep(`create the policy ${PolicyName}`, (aws) =>
      aws
        .classic('createLoadBalancerPolicy', { LoadBalancerName: name, ...policy })
        .catch((error: unknown) => {
          if (!hasCode(error, 'DuplicatePolicyName')) throw error;
        }),
    );
    return inPart(`${POLICIES} ${PolicyName}`, [create]);
  });
}

/** Policies that were put on a node port by hand stay. */
function proxySteps(
  { name, given, listeners }: ElbGoal,
  { BackendServerDescriptions: backends = [] }: Elb,
): AwsStep[] {
  const proxied = given['proxy-protocol'] ? listeners.map(({ nodePort }) => nodePort) : [];
  const ports = new Set([...proxied, ...backends.flatMap(({ InstancePort }) => InstancePort ?? [])]);
  return [...ports].flatMap((InstancePort) => {
    const present = backends.find((backend) => backend.InstancePort === InstancePort)?.PolicyNames ?? [];
    const isWanted = proxied.includes(InstancePort);
    if (isWanted === present.includes(PROXY_POLICY)) return [];
    const PolicyNames = isWanted ? [...present, PROXY_POLICY] : present.filter((one) => one !== PROXY_POLICY);
    const set = patientStep(
      `node port ${InstancePort}: switch the PROXY protocol ${isWanted ? 'on' : 'off'}`,
      (aws) =>
        aws.classic('setLoadBalancerPoliciesForBackendServer', {
          LoadBalancerName: name,
          InstancePort,
          PolicyNames,
        }),
    );
    return inPart(`node port ${InstancePort}`, [set], [`${POLICIES} ${PROXY_POLICY}`]);
  });
}

function portSteps(
  { name: LoadBalancerName, given }: ElbGoal,
  listener: ElbListener,
  old: ListenerDescription | undefined,
): AwsStep[] {
  const { port, protocol, nodePort, backendProtocol, certificate } = listener;
  const setPolicies = (aws: AwsApi, PolicyNames: string[]): Promise<unknown> =>
    aws.classic('setLoadBalancerPoliciesOfListener', {
      LoadBalancerName,
      LoadBalancerPort: port,
      PolicyNames,
    });
  const add = (aws: AwsApi, one: Listener): Promise<unknown> =>
    aws.classic('createLoadBalancerListeners', { LoadBalancerName, Listeners: [one] });
  const what = `a ${protocol} listener for ${backendProtocol} ${nodePort}`;
  const isInPlace = old !== undefined && settingsOf(old.Listener) === settingsOf(toListener(listener));
  const oldPolicies = old?.PolicyNames ?? [];

  // A listener cannot be edited, and the role of cloud-provider-aws cannot even swap its certificate.
  const replace = step(`port ${port}: replace the listener with ${what}`, async (aws) => {
    await aws.classic('deleteLoadBalancerListeners', { LoadBalancerName, LoadBalancerPorts: [port] });
    try {
      await add(aws, toListener(listener));
    } catch (error) {
      // A mistyped certificate must not take the port down.
      await add(aws, old?.Listener as Listener);
      if (oldPolicies.length > 0) await setPolicies(aws, oldPolicies);
      throw error;
    }
  });
  const create = step(`port ${port}: create ${what}`, (aws) => add(aws, toListener(listener)));

  const asked =
    certificate && given['ssl-negotiation-policy'] && tlsPolicyName(given['ssl-negotiation-policy']);
  const inherited = old?.Listener?.Protocol?.toUpperCase() === protocol ? oldPolicies : [];
  const policies = asked && !inherited.includes(asked) ? [asked] : isInPlace ? [] : inherited;
  const secure = patientStep(`port ${port}: set the policies ${policies.join(', ')}`, (aws) =>
    setPolicies(aws, policies),
  );
  return inPart(
    portPart(port),
    [...(isInPlace ? [] : [old ? replace : create]), ...(policies.length > 0 ? [secure] : [])],
    [...(old ? [] : [ACCESS]), ...(asked ? [`${POLICIES} ${asked}`] : [])],
  );
}

/** Pure: the steps for the listeners, their TLS policy and the PROXY protocol. Each port fails by itself. */
export function listenerSteps(goal: ElbGoal, elb: Elb): AwsStep[] {
  const { name: LoadBalancerName, listeners } = goal;
  const present = new Map(elb.ListenerDescriptions?.map((one) => [one.Listener?.LoadBalancerPort ?? 0, one]));
  const removals = [...present.keys()]
    .filter((port) => !listeners.some((listener) => listener.port === port))
    .flatMap((port) =>
      inPart(portPart(port), [
        step(`port ${port}: delete the listener`, (aws) =>
          aws.classic('deleteLoadBalancerListeners', { LoadBalancerName, LoadBalancerPorts: [port] }),
        ),
      ]),
    );
  return [
    ...policySteps(goal, elb),
    ...listeners.flatMap((listener) => portSteps(goal, listener, present.get(listener.port))),
    ...proxySteps(goal, elb),
    ...removals,
  ];
}
