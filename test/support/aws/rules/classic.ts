import { listOf } from '../query-protocol.js';
import { demand, type GuardState, type Params } from './state.js';

// "SDK" is the documentation in @aws-sdk/client-elastic-load-balancing, and "Guide" the User Guide for
// Classic Load Balancers.

interface Elb {
  /** By port. moto forgets a listener's InstanceProtocol, and mixes them up at a deletion. */
  listeners: Map<string, { Listener: any; PolicyNames: { member: string[] } }>;
  /** By instance port. */
  backends: Map<string, string[]>;
  policies: Set<string>;
}

const BACKEND_PROTOCOLS: Record<string, string[]> = {
  TCP: ['TCP', 'SSL'],
  SSL: ['TCP', 'SSL'],
  HTTP: ['HTTP', 'HTTPS'],
  HTTPS: ['HTTP', 'HTTPS'],
};

export function classicRules(state: GuardState) {
  const moto = (action: string, params: Params) => state.moto(action, params, 'classic');
  const elbs = new Map<string, Elb>();
  const elbOf = ({ LoadBalancerName }: Params) => {
    const elb = elbs.get(LoadBalancerName!);
    demand(elb, 'LoadBalancerNotFound');
    return elb;
  };

  /** SDK, Listener. */
  function listenersIn(params: Params) {
    return listOf(params, 'Listeners').map((typed) => {
      const Protocol = typed.Protocol.toUpperCase();
      const InstanceProtocol = (typed.InstanceProtocol ?? Protocol).toUpperCase();
      demand(BACKEND_PROTOCOLS[Protocol]?.includes(InstanceProtocol), 'InvalidConfigurationRequest');
      demand(/^(SSL|HTTPS)$/.test(Protocol) === 'SSLCertificateId' in typed, 'ValidationError');
      demand(!typed.SSLCertificateId?.includes('missing'), 'CertificateNotFound');
      const Listener = { ...typed, Protocol, InstanceProtocol };
      return [
        typed.LoadBalancerPort as string,
        { Listener, PolicyNames: { member: [] as string[] } },
      ] as const;
    });
  }

  function policiesIn(params: Params) {
    const names = listOf(params, 'PolicyNames');
    demand(
      names.every((name) => elbOf(params).policies.has(name)),
      'PolicyNotFound',
    );
    return names;
  }

  async function zonesOf(ids: string[]) {
    const all = await state.subnets();
    return ids.map((id) => all.find(({ subnetId }) => subnetId === id).availabilityZone);
  }

  async function subnetsOf({ LoadBalancerName }: Params): Promise<string[]> {
    const answer = await moto('DescribeLoadBalancers', { 'LoadBalancerNames.member.1': LoadBalancerName! });
    return answer.LoadBalancerDescriptions.member[0].Subnets.member;
  }

  return {
    /** Guide, "Configure health checks": a new ELB has one. */
    async CreateLoadBalancer(params: Params) {
      const listeners = new Map(listenersIn(params));
      const answer = await moto('CreateLoadBalancer', params);
      elbs.set(params.LoadBalancerName!, { listeners, backends: new Map(), policies: new Set() });
      const check = {
        Target: 'TCP:80',
        Interval: '30',
        Timeout: '5',
        HealthyThreshold: '10',
        UnhealthyThreshold: '2',
      };
      const fields = Object.entries(check).map(([key, value]) => [`HealthCheck.${key}`, value]);
      await moto('ConfigureHealthCheck', {
        LoadBalancerName: params.LoadBalancerName,
        ...Object.fromEntries(fields),
      });
      return answer;
    },

    async DescribeLoadBalancers({ PageSize, Marker = '0', ...params }: Params) {
      demand(Number(PageSize ?? 0) <= 400, 'ValidationError');
      const all = (await moto('DescribeLoadBalancers', params)).LoadBalancerDescriptions?.member ?? [];
      for (const description of all) {
        const { listeners, backends, policies } = elbOf(description);
        const proxied = [...backends].filter(([, names]) => names.length > 0);
        Object.assign(description, {
          AvailabilityZones: { member: await zonesOf(description.Subnets.member) },
          ListenerDescriptions: { member: [...listeners.values()] },
          BackendServerDescriptions: {
            member: proxied.map(([InstancePort, member]) => ({ InstancePort, PolicyNames: { member } })),
          },
          Policies: { OtherPolicies: { member: [...policies] } },
        });
      }
      return state.page(all, { Marker }, 'LoadBalancerDescriptions');
    },

    async DeleteLoadBalancer(params: Params) {
      elbs.delete(params.LoadBalancerName!);
      return moto('DeleteLoadBalancer', params);
    },

    /** SDK, CreateLoadBalancerListeners: a port that exists must keep its settings. */
    async CreateLoadBalancerListeners(params: Params) {
      const { listeners } = elbOf(params);
      for (const [port, listener] of listenersIn(params)) {
        const old = listeners.get(port);
        demand(
          !old || JSON.stringify(old.Listener) === JSON.stringify(listener.Listener),
          'DuplicateListener',
        );
        listeners.set(port, old ?? listener);
      }
      return {};
    },

    async DeleteLoadBalancerListeners(params: Params) {
      for (const port of listOf(params, 'LoadBalancerPorts')) elbOf(params).listeners.delete(port);
      return {};
    },

    async CreateLoadBalancerPolicy(params: Params) {
      elbOf(params).policies.add(params.PolicyName!);
      return moto('CreateLoadBalancerPolicy', params);
    },

    async SetLoadBalancerPoliciesOfListener(params: Params) {
      const listener = elbOf(params).listeners.get(params.LoadBalancerPort!);
      demand(listener, 'ListenerNotFound');
      listener.PolicyNames.member = policiesIn(params);
      return {};
    },

    async SetLoadBalancerPoliciesForBackendServer(params: Params) {
      elbOf(params).backends.set(params.InstancePort!, policiesIn(params));
      return {};
    },

    /** SDK, HealthCheck. */
    async ConfigureHealthCheck(params: Params) {
      demand(
        /^((TCP|SSL):\d+|HTTPS?:\d+\/\S*)$/.test(params['HealthCheck.Target']!),
        'ValidationError',
        'bad target',
      );
      demand(
        Number(params['HealthCheck.Timeout']) < Number(params['HealthCheck.Interval']),
        'ValidationError',
      );
      return moto('ConfigureHealthCheck', params);
    },

    /** SDK, AccessLog: the bucket must exist. */
    async ModifyLoadBalancerAttributes(params: Params) {
      demand(
        params['LoadBalancerAttributes.AccessLog.S3BucketName'] !== 'missing',
        'InvalidConfigurationRequest',
      );
      return moto('ModifyLoadBalancerAttributes', params);
    },

    /** SDK, AttachLoadBalancerToSubnetsInput: one subnet for each zone. */
    async AttachLoadBalancerToSubnets(params: Params) {
      const zones = await zonesOf([...(await subnetsOf(params)), ...listOf(params, 'Subnets')]);
      demand(new Set(zones).size === zones.length, 'InvalidConfigurationRequest', 'two subnets in one zone');
      return moto('AttachLoadBalancerToSubnets', params);
    },

    /** Guide, "Remove a subnet": one must remain. */
    async DetachLoadBalancerFromSubnets(params: Params) {
      demand(
        (await subnetsOf(params)).length > listOf(params, 'Subnets').length,
        'InvalidConfigurationRequest',
      );
      return moto('DetachLoadBalancerFromSubnets', params);
    },
  };
}
