import { describe, expect, it } from 'vitest';
import { RetryAfterError, type Service } from '../../../../src/index.js';
import { buildEndpointSlice, buildNode, buildRequest } from '../../../../src/testing/index.js';
import { CERTIFICATE } from '../../../support/aws/account.js';
import { lacksMoto } from '../../../support/aws/guard.js';
import { Refusal } from '../../../support/aws/query-protocol.js';
import { snapshot } from '../../../support/aws/snapshot.js';
import { SHORT_TIMEOUTS, MANAGED, useStage, web } from '../../../support/aws/stage.js';
import { waitFor } from '../../../support/processes.js';

describe.skipIf(lacksMoto)('the AWS provider, when AWS misbehaves', () => {
  const { aws, account, start, provider } = useStage();

  function failing(name: string, refusal: Refusal, times = Infinity) {
    aws.intercept = (call, act) => (call.action === name && times-- > 0 ? Promise.reject(refusal) : act());
  }

  it.each([
    ['create', 'cut off', 'retried'],
    ['create', 'cut off', 'deleted'],
    ['edit', 'cut off', 'retried'],
    ['edit', 'cut off', 'deleted'],
    ['edit', 'refused', 'retried'],
    ['delete', 'cut off', 'deleted'],
  ])(
    'ends right when the %s is %s at any call, and the Service is then %s',
    { timeout: 600_000 },
    async (operation, failure, sequel) => {
      const nodes = [await account.addNode('a'), await account.addNode('b')];
      await account.addIpv6();
      const config = account.config(MANAGED);
      const first = web(
        {
          'additional-resource-tags': 'old=1',
          'proxy-protocol': '*',
          'cross-zone-load-balancing-enabled': 'true',
          'ssl-cert': `${CERTIFICATE},${CERTIFICATE}-old`,
          'alpn-policy': 'HTTP2Only',
        },
        { ports: [{ port: 80, nodePort: 30_080 }] },
      );
      const second = web(
        {
          'additional-resource-tags': 'new=1',
          'ssl-cert': `${CERTIFICATE},${CERTIFICATE}-new`,
          'ip-address-type': 'dualstack',
          'security-group-prefix-lists': 'pl-1',
        },
        { ports: [{ port: 80, nodePort: 30_081 }] },
      );
      second.metadata.uid = first.metadata.uid;
      // A new provider each time, as after a crash.
      const ensure = async (service: Service) =>
        (await provider(config)).ensureLoadBalancer(buildRequest({ service, nodes }));
      const remove = async () =>
        (await provider(config)).ensureLoadBalancerDeleted(buildRequest({ service: first }));
      const act = { create: () => ensure(first), edit: () => ensure(second), delete: remove }[operation]!;
      async function state() {
        const remains = await account.remains();
        if (sequel === 'deleted') return remains;
        const { SecurityGroups, ports } = await account.nlb(first);
        const certificates = [...aws.rules.certificates.get(ports[80].ListenerArn)!];
        const all = [
          remains,
          await snapshot(account, first),
          certificates,
          await account.rules(SecurityGroups[0]),
        ];
        return JSON.parse(JSON.stringify(all).replaceAll(SecurityGroups[0], 'own'));
      }
      async function prepare() {
        await remove();
        if (operation !== 'create') await ensure(first);
      }

      await prepare();
      aws.calls.length = 0;
      await act();
      const actions = aws.actions();
      const firstChange = actions.findIndex((action) => !action.startsWith('Describe'));
      const expected = sequel === 'retried' ? await state() : [];
      expect(actions.length).toBeGreaterThan(10);
      await prepare();
      // Failing after one call's effect leaves the same state as failing before the next.
      for (const index of actions.keys()) {
        aws.calls.length = 0;
        aws.intercept = async (_, apply) => {
          const isThisCall = aws.calls.length === index + 1;
          if (failure === 'refused' ? !isThisCall : aws.calls.length <= index) return apply();
          if (failure === 'refused') throw new Refusal('InvalidConfigurationRequest', 'injected');
          if (isThisCall && index === actions.length - 1) await apply().catch(() => {});
          throw new Refusal('InternalFailure', 'injected', 500);
        };
        await expect(act(), `call ${index}, ${actions[index]}`).rejects.toThrow('injected');
        aws.intercept = (_, apply) => apply();
        if (index < firstChange) {
          expect(aws.changes()).toEqual([]);
          continue;
        }
        await (sequel === 'retried' ? act() : remove());
        expect(await state(), `after call ${index}, ${actions[index]}`).toEqual(expected);
        await prepare();
      }
    },
  );

  it('removes dead targets from every port before it fills any, and fills as many as fit', async () => {
    const { apply, remove, nlb, nodes, harness, problem } = await start();
    const ports = [80, 81].map((port) => ({ name: `p${port}`, port, nodePort: 30_000 + port }));
    const targets = async () => Object.values<any>((await nlb()).ports).map((port) => port.targets.join());
    await apply(web({}, { ports }));
    aws.rules.targetQuota = 5;
    const fresh = [await account.addNode('c'), await account.addNode('d'), await account.addNode('e')];
    harness.delete(...nodes);
    await apply(...fresh);
    expect([await targets(), problem()]).toEqual([
      ['c:30080,d:30080,e:30080', 'c:30081,d:30081'],
      expect.stringContaining('TooManyTargets'),
    ]);
    await remove(fresh[0]);
    await harness.advance(10_000);
    await harness.settle();
    expect([await targets(), problem()]).toEqual([['d:30080,e:30080', 'd:30081,e:30081'], undefined]);
  });

  it('gives a new Service its address although one target group is full', async () => {
    const nodes = [await account.addNode('a'), await account.addNode('b')];
    const service = web(
      {},
      { ports: [80, 81].map((port) => ({ name: `p${port}`, port, nodePort: 30_000 + port })) },
    );
    aws.intercept = (call, act) =>
      call.params['Targets.member.1.Port'] === '30080'
        ? Promise.reject(new Refusal('TooManyTargets'))
        : act();
    const [made, request] = [await provider(), buildRequest({ service, nodes })];
    const loadBalancer = await made.ensureLoadBalancer(request);
    expect([(await account.nlb(service)).ports[81].targets, request.recordedEvents]).toMatchObject([
      ['a:30081', 'b:30081'],
      [{ reason: 'QuotaReached' }],
    ]);
    const again = buildRequest({ service: { ...service, status: { loadBalancer } }, nodes });
    await expect(made.ensureLoadBalancer(again)).rejects.toThrow('TooManyTargets');
  });

  it('serves the other ports and settings when a certificate and a log bucket are missing', async () => {
    const { apply, nlb, problem } = await start();
    await apply(web());
    const annotations = {
      'ssl-cert': `${CERTIFICATE}-missing`,
      'ssl-ports': '443',
      attributes:
        'access_logs.s3.enabled=true,access_logs.s3.bucket=missing,deletion_protection.enabled=true',
    };
    const ports = [443, 80, 81].map((port) => ({ name: `p${port}`, port, nodePort: 30_000 + port }));
    await apply(web(annotations, { ports, loadBalancerSourceRanges: ['192.0.2.0/24'] }));
    const { ports: served, attributes } = await nlb();
    expect([Object.keys(served), attributes['deletion_protection.enabled']]).toEqual([['80', '81'], 'true']);
    expect((await account.rules()).join()).not.toContain('0.0.0.0/0');
    expect(problem()).toMatch(/the bucket does not exist.*CertificateNotFound/);
  });

  it('leaves a port on its old path, with its rules, while the new one cannot be opened', async () => {
    const { apply, nlb, problem } = await start();
    await apply(web());
    failing('AuthorizeSecurityGroupIngress', new Refusal('RulesPerSecurityGroupLimitExceeded'));
    await apply(web({}, { ports: [{ port: 80, nodePort: 30_081 }] }));
    expect([(await nlb()).ports[80].group.Port, await account.rules(), problem()]).toEqual([
      30_080,
      ['icmp 3 0.0.0.0/0 mtu', 'tcp 30080 0.0.0.0/0 client'],
      expect.stringContaining('RulesPerSecurityGroupLimitExceeded'),
    ]);
  });

  it('writes the other rules when a listing lacks one that is there', async () => {
    const { apply, problem } = await start();
    await apply(web());
    aws.intercept = async ({ action }, act) => {
      const answer = await act();
      if (action === 'DescribeSecurityGroups')
        for (const group of answer.securityGroupInfo.item) delete group.ipPermissions;
      return answer;
    };
    await apply(
      web({}, { ports: [80, 81].map((port) => ({ name: `p${port}`, port, nodePort: 30_000 + port })) }),
    );
    expect([problem(), await account.rules()]).toEqual([
      undefined,
      expect.arrayContaining(['tcp 30081 0.0.0.0/0 client']),
    ]);
  });

  it('makes nothing twice when the answer to each change is lost once', async () => {
    const { apply, harness } = await start(account.config(MANAGED));
    const lost = new Set<string>();
    aws.intercept = async ({ action, params }, act) => {
      const result = await act();
      const key = JSON.stringify(params);
      if (action.startsWith('Describe') || lost.has(action + key)) return result;
      lost.add(action + key);
      throw new Refusal('InternalFailure', 'lost', 500);
    };
    await apply(web());
    await waitFor(async () => (await harness.advance(10_000), harness.ingress('web').length));
    expect(await account.remains()).toHaveLength(5);
  });

  it('retries throttling, then asks for a pause, and counts it', async () => {
    const request = buildRequest({ service: web(), nodes: [await account.addNode('a')] });
    const made = await provider();
    failing('DescribeLoadBalancers', new Refusal('Throttling'));
    await expect(made.ensureLoadBalancer(request)).rejects.toBeInstanceOf(RetryAfterError);
    failing('DescribeSubnets', new Refusal('RequestLimitExceeded', 'slow down', 503), 2);
    await made.ensureLoadBalancer(request);
    const metrics = await made.registry.metrics();
    expect(metrics).toContain(
      'cloudprovider_aws_api_throttled_requests_total{operation_name="DescribeLoadBalancers"} 14',
    );
    // Only a request's last attempt counts here.
    expect(metrics.match(/^cloudprovider_aws_api_response_status_total.*/gm)).toEqual([
      'cloudprovider_aws_api_response_status_total{service="Elastic Load Balancing",operation="DescribeLoadBalancers",status_code="400"} 2',
      'cloudprovider_aws_api_response_status_total{service="Elastic Load Balancing v2",operation="DescribeLoadBalancers",status_code="400"} 1',
    ]);
    expect(metrics).toContain('cloudprovider_aws_api_request_errors{request="DescribeSubnets"} 2');
    expect(metrics).toContain(
      'cloudprovider_aws_api_request_duration_seconds_count{request="CreateListener"} 1',
    );
  });

  it('goes on where it was throttled, and fails a plan that stays throttled', async () => {
    const request = buildRequest({ service: web(), nodes: [await account.addNode('a')] });
    const made = await provider();
    failing('DescribeTargetGroups', new Refusal('Throttling'));
    await expect(made.planLoadBalancer!(request)).rejects.toMatchObject({ name: 'Error' });
    failing('CreateListener', new Refusal('Throttling'), 10);
    aws.calls.length = 0;
    await made.ensureLoadBalancer(request);
    expect(aws.actions().filter((action) => action === 'DescribeTargetGroups')).toHaveLength(1);
  });

  it("stays within AWS's bucket for Describe calls, in a dry run and at a start", async () => {
    const names = Array.from(
      { length: Number(process.env.AWS_PACED_SERVICES ?? 8) },
      (_, index) => `s${index}`,
    );
    const services = names.map((name, index) =>
      web({}, { ports: [{ port: 80, nodePort: 30_000 + index }] }, name),
    );
    const nodes = [await account.addNode('a')];
    const each = (act: (request: any) => Promise<unknown>) =>
      Promise.all(services.map((service) => act(buildRequest({ service, nodes }))));
    aws.rules.pageSize = 400;
    await each((await provider()).ensureLoadBalancer);

    let [tokens, filledAt, throttled] = [40, performance.now(), 0];
    // The mock is about as slow as the bucket, so a repeated question gets the earlier answer.
    const answers = new Map<string, Promise<unknown>>();
    aws.intercept = (call, act) => {
      if (!call.action.startsWith('Describe')) return act();
      const key = JSON.stringify(call);
      tokens = Math.min(40, tokens + (performance.now() - filledAt) / 100);
      filledAt = performance.now();
      if (call.api === 'elb' && tokens < 1) return (throttled++, Promise.reject(new Refusal('Throttling')));
      if (call.api === 'elb') tokens--;
      return answers.get(key) ?? answers.set(key, act()).get(key)!;
    };
    aws.calls.length = 0;
    const paced = await provider(account.config(), { ...SHORT_TIMEOUTS, secondMs: 1000 });
    expect((await each(paced.planLoadBalancer!)).flat()).toEqual([]);
    await each(paced.ensureLoadBalancer);
    nodes.push(await account.addNode('b'));
    await each(paced.updateLoadBalancer!);
    expect(aws.changes()).toEqual(names.map(() => 'RegisterTargets'));
    expect(throttled).toBeLessThan(aws.calls.length / 20);
  });

  it('waits for AWS to agree with itself', async () => {
    const { apply, remove, problem } = await start();
    failing('CreateListener', new Refusal('TargetGroupNotFound'), 5);
    await apply(web());
    expect(problem()).toBeUndefined();
    failing('DeleteTargetGroup', new Refusal('ResourceInUse'), 5);
    await remove(web());
    expect(await account.remains()).toEqual([]);
  });

  it('does not call a deletion done while an NLB that it made is not listed yet', async () => {
    const request = buildRequest({ service: web(), nodes: [await account.addNode('a')] });
    const made = await provider(account.config(), { ...SHORT_TIMEOUTS, consistencyMs: 60_000 });
    failing('CreateTargetGroup', new Refusal('TooManyTargetGroups'));
    await expect(made.ensureLoadBalancer(request)).rejects.toThrow(
      'AWS CreateTargetGroup failed: TooManyTargetGroups',
    );
    failing('DescribeLoadBalancers', new Refusal('LoadBalancerNotFound'), 1);
    await expect(made.ensureLoadBalancerDeleted(request)).rejects.toBeInstanceOf(RetryAfterError);
    await made.ensureLoadBalancerDeleted(request);
    expect(await account.remains()).toEqual([]);
  });

  it('keeps live targets when EC2 shows no instances', async () => {
    const { apply, restart, nlb } = await start();
    await apply(web());
    aws.intercept = async ({ action }, act) => (action === 'DescribeInstances' ? {} : act());
    await restart();
    expect([aws.changes(), (await nlb()).ports[80].targets]).toEqual([[], ['a:30080', 'b:30080']]);
  });

  it('ends a request that hangs, at its deadline or at the signal', async () => {
    aws.intercept = () => new Promise(() => {});
    const hurried = await provider(account.config(), { ...SHORT_TIMEOUTS, requestMs: 50 });
    await expect(hurried.ensureLoadBalancer(buildRequest({ service: web() }))).rejects.toThrow(
      'no answer in 0.05s',
    );
    aws.calls.length = 0;
    const abort = new AbortController();
    const ensuring = (
      await provider(account.config(), { ...SHORT_TIMEOUTS, requestMs: 600_000 })
    ).ensureLoadBalancer(buildRequest({ service: web(), signal: abort.signal }));
    await waitFor(() => aws.calls.length);
    abort.abort(new Error('stop now'));
    await expect(ensuring).rejects.toThrow('stop now');
  });

  it('does not repeat an error that quotes the signed request', async () => {
    const { apply, problem } = await start();
    failing(
      'DescribeLoadBalancers',
      new Refusal('SignatureDoesNotMatch', 'x-amz-security-token:s3cret', 403),
    );
    await apply(web());
    expect(problem()).toBe(
      'AWS DescribeLoadBalancers failed: SignatureDoesNotMatch: check the credentials and the clock',
    );
  });

  it('stays within the limits on batches', async () => {
    const { apply, nlb, problem } = await start();
    const ports = Array.from({ length: 11 }, (_, index) => ({ name: `p${index}`, port: 80 + index }));
    const service = web({ 'nlb-target-type': 'ip' }, { ports });
    const slice = buildEndpointSlice({
      service: web({}, { ports: ports.slice(0, 1) }),
      addresses: Array.from({ length: 250 }, (_, index) => `10.0.1.${index}`),
    });
    const strangers = Array.from({ length: 250 }, (_, index) =>
      buildNode({ name: `n${index}`, providerID: `i-${index}` }),
    );
    await apply(...strangers, slice, service);
    await apply({ ...service, metadata: { ...service.metadata, labels: { again: 'yes' } } });
    expect([problem(), aws.changes(), (await nlb()).ports[80].targets.length]).toEqual([undefined, [], 250]);
  });

  it(
    'adds one node to 30 NLBs with two calls for each target group and one look-up',
    { timeout: 600_000 },
    async () => {
      const { apply, problem } = await start();
      aws.rules.pageSize = 400;
      const names = Array.from({ length: 30 }, (_, index) => `s${index}`);
      await apply(...names.map((name) => web({}, {}, name)));
      expect(names.flatMap((name) => problem(name) ?? [])).toEqual([]);
      await apply(await account.addNode('c'));
      const count = (name: string) => aws.actions().filter((action) => action === name).length;
      expect([count('DescribeInstances'), count('RegisterTargets'), aws.calls.length]).toEqual([1, 30, 61]);
    },
  );
});
