import { isDeepStrictEqual } from 'node:util';
import { listOf } from '../query-protocol.js';
import { demand, GROUP_FIELD, type GuardState, type Params } from './state.js';

const CERTIFICATE_FIELD = 'Certificates.member.1.CertificateArn';
const TLS_FIELDS = ['SslPolicy', CERTIFICATE_FIELD, 'AlpnPolicy.member.1'];

/** Here every well-formed ARN names a certificate, unless it ends in "missing". */
const exists = (arn: string) => /^arn:[^\s,]+$/.test(arn) && !arn.endsWith('missing');

export function listenerRules(state: GuardState) {
  const { moto, listeners, certificates } = state;

  function check(params: Params) {
    const group = state.group({ TargetGroupArn: params[GROUP_FIELD]! }).params;
    const { now } = state.balancer(params);
    const isTls = params.Protocol === 'TLS';
    // Guide, "Routing configuration".
    demand(
      group.Protocol === params.Protocol || (isTls && group.Protocol === 'TCP'),
      'IncompatibleProtocols',
    );
    // SDK, CreateListenerInput.
    demand(
      listOf(params, 'Certificates').length === (isTls ? 1 : 0),
      'ValidationError',
      'TLS, and only TLS, has one certificate',
    );
    demand(isTls || TLS_FIELDS.every((field) => !params[field]), 'ValidationError', 'only TLS has policies');
    demand(!isTls || exists(params[CERTIFICATE_FIELD]!), 'CertificateNotFound');
    demand(/^ELBSecurityPolicy[\w-]*$/.test(params.SslPolicy ?? 'ELBSecurityPolicy'), 'SSLPolicyNotFound');
    // SDK, TargetGroup.LoadBalancerArns.
    demand(
      state.usersOf(params[GROUP_FIELD]!).every((user) => user === params.LoadBalancerArn),
      'TargetGroupAssociationLimit',
    );
    // Guide, "IP address type" of target groups. SDK, CreateLoadBalancerInput.EnablePrefixForIpv6SourceNat.
    const isDualStack = now.IpAddressType === 'dualstack';
    demand(
      isDualStack || group.IpAddressType !== 'ipv6',
      'InvalidConfigurationRequest',
      'IPv6 targets need dualstack',
    );
    const carriesUdp = group.IpAddressType === 'ipv6' && now.EnablePrefixForIpv6SourceNat === 'on';
    demand(
      !isDualStack || !params.Protocol!.includes('UDP') || carriesUdp,
      'InvalidConfigurationRequest',
      'UDP needs IPv6 targets and source NAT',
    );
  }

  function listOfCertificates({ ListenerArn }: Params) {
    demand(listeners.get(ListenerArn!)?.Protocol === 'TLS', 'ListenerNotFound');
    if (!certificates.has(ListenerArn!)) certificates.set(ListenerArn!, new Set());
    return certificates.get(ListenerArn!)!;
  }

  return {
    /** SDK, CreateListener: it is idempotent. Guide, "Quotas": 50 listeners. */
    async CreateListener(params: Params) {
      const siblings = [...listeners].filter(
        ([, listener]) => listener.LoadBalancerArn === params.LoadBalancerArn,
      );
      const [earlierArn, earlier] = siblings.find(([, { Port }]) => Port === params.Port) ?? [];
      demand(!earlier || isDeepStrictEqual(earlier, params), 'DuplicateListener');
      if (earlier) return { Listeners: { member: [{ ListenerArn: earlierArn }] } };
      demand(siblings.length < 50, 'TooManyListeners');
      check(params);
      const answer = await moto('CreateListener', params);
      listeners.set(answer.Listeners.member[0].ListenerArn, params);
      return answer;
    },

    /** moto refuses most protocols here, so the guard keeps them and tells it only of the target group. */
    async ModifyListener(params: Params) {
      const old = { ...listeners.get(params.ListenerArn!)! };
      // SDK, ModifyListener: what TCP cannot have is removed, and a change to TLS must bring a policy.
      if (params.Protocol !== 'TLS') for (const field of TLS_FIELDS) delete old[field];
      demand(
        params.Protocol !== 'TLS' || old.Protocol === 'TLS' || params.SslPolicy,
        'ValidationError',
        'a policy is required',
      );
      // SDK, ModifyListenerInput.Protocol.
      const turnsUdp = params.Protocol !== old.Protocol && params.Protocol!.includes('UDP');
      demand(
        !turnsUdp || state.balancer(old).now.IpAddressType !== 'dualstack',
        'InvalidConfigurationRequest',
      );
      check({ ...old, ...params });
      const action = Object.entries(params).filter(([name]) => /^(ListenerArn|DefaultActions)/.test(name));
      const answer = await moto('ModifyListener', Object.fromEntries(action));
      listeners.set(params.ListenerArn!, { ...old, ...params });
      if (params.Protocol !== 'TLS') certificates.delete(params.ListenerArn!);
      return answer;
    },

    /** SDK, Listener.Certificates: only the default one is shown. */
    async DescribeListeners(params: Params) {
      const answer = await moto('DescribeListeners', { LoadBalancerArn: params.LoadBalancerArn! });
      const mended = (answer.Listeners?.member ?? []).map((listener: any) => {
        const kept = listeners.get(listener.ListenerArn)!;
        return {
          ...listener,
          Protocol: kept.Protocol,
          SslPolicy: kept.Protocol === 'TLS' ? (kept.SslPolicy ?? 'ELBSecurityPolicy-2016-08') : undefined,
          Certificates: { member: listOf(kept, 'Certificates') },
          AlpnPolicy: { member: listOf(kept, 'AlpnPolicy') },
        };
      });
      return state.page(mended, params, 'Listeners');
    },

    async DeleteListener(params: Params) {
      listeners.delete(params.ListenerArn!);
      return moto('DeleteListener', params);
    },

    /** SDK, AddListenerCertificatesInput: one for each call. Guide, "Quotas": 25 beside the default. */
    async AddListenerCertificates(params: Params) {
      const [{ CertificateArn }, ...more] = listOf(params, 'Certificates');
      demand(more.length === 0, 'ValidationError', 'one certificate for each call');
      demand(exists(CertificateArn), 'CertificateNotFound');
      demand(listOfCertificates(params).size < 25, 'TooManyCertificates');
      listOfCertificates(params).add(CertificateArn);
      return {};
    },

    /** Assumed: the default certificate cannot be removed. */
    async RemoveListenerCertificates(params: Params) {
      const arn = params[CERTIFICATE_FIELD]!;
      demand(listeners.get(params.ListenerArn!)![CERTIFICATE_FIELD] !== arn, 'OperationNotPermitted');
      listOfCertificates(params).delete(arn);
      return {};
    },

    /** SDK, DescribeListenerCertificates: the default shows twice if it is in the list too. */
    async DescribeListenerCertificates(params: Params) {
      const extra = [...listOfCertificates(params)].map((CertificateArn) => ({
        CertificateArn,
        IsDefault: false,
      }));
      const first = {
        CertificateArn: listeners.get(params.ListenerArn!)![CERTIFICATE_FIELD],
        IsDefault: true,
      };
      return state.page([first, ...extra], params, 'Certificates');
    },
  };
}
