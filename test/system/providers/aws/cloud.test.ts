import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterEach, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import type { CloudNode, Service } from '../../../../src/index.js';
import { Account as Identity } from '../../../../src/providers/aws/account.js';
import { createMetrics } from '../../../../src/providers/aws/api/metrics.js';
import { loadSdk } from '../../../../src/providers/aws/api/sdk.js';
import { buildCloud } from '../../../../src/providers/aws/cloud/cloud.js';
import { completeFromHost, metadataUrl } from '../../../../src/providers/aws/cloud/host.js';
import { parseConfig } from '../../../../src/providers/aws/config/config.js';
import {
  buildNode,
  buildRequest,
  conformanceCases,
  instancesConformanceCases,
  routesConformanceCases,
} from '../../../../src/testing/index.js';
import { type Account, CLUSTER_TAG, newAccount } from '../../../support/aws/account.js';
import { cloudNode } from '../../../support/aws/cloud-node.js';
import { lacksMoto, useAws } from '../../../support/aws/guard.js';
import { addRouteTable, launch, type Machine } from '../../../support/aws/machines.js';
import { Refusal } from '../../../support/aws/query-protocol.js';
import { inspect } from '../../../support/aws/snapshot.js';
import { classicWeb, MANAGED, SHORT_TIMEOUTS, web } from '../../../support/aws/stage.js';
import { fromRoot } from '../../../support/managers.js';
import { recordingLog } from '../../../support/recording-log.js';

const UNKNOWN = cloudNode('unknown', 'aws:///us-east-1a/i-0000000000000dead');
const context = { clusterName: 'kubernetes', signal: new AbortController().signal, log: recordingLog() };

/** A server on loopback until the end of the test. */
async function serve(answer: (request: IncomingMessage) => Promise<[status: number, body: string]>) {
  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request);
    response.writeHead(status).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describe.skipIf(lacksMoto)('the AWS cloud', () => {
  const aws = useAws();
  const policy = JSON.parse(readFileSync(fromRoot('examples/aws/iam-policy.json'), 'utf8'));
  afterEach(() => {
    expect(policy.Statement.flatMap(({ Action }: any) => Action)).toEqual(
      expect.arrayContaining([...aws.everCalled]),
    );
  });
  beforeEach(() => void Object.assign(aws, { calls: [], intercept: (_: unknown, act: any) => act() }));

  let account: Account;
  const useFreshAccount = () => beforeAll(async () => void (account = await newAccount(aws)));
  const refuse = (action: string, code: string) =>
    (aws.intercept = (call, apply) => (call.action === action ? Promise.reject(new Refusal(code)) : apply()));

  async function open(cloudConfig = account.config()) {
    const cloud = await buildCloud({ cloudConfig }, SHORT_TIMEOUTS);
    onTestFinished(() => cloud.loadBalancers.close!().then(cloud.close));
    const describeNodes = async (...nodes: CloudNode[]): Promise<any[]> => {
      const answers = await cloud.instances.describe({ ...context, nodes, fresh: false });
      return nodes.map(({ name }) => answers.get(name));
    };
    return { ...cloud, describeNodes };
  }

  describe('instances', () => {
    useFreshAccount();

    it('describes a mixed batch with one request for the IDs and one for the names', async () => {
      const [plain, named, stopped, ended] = await Promise.all([1, 2, 3, 4].map(() => launch(account)));
      await Promise.all([stopped!.stop(), ended!.terminate()]);
      const { describeNodes } = await open();
      const [first, ...rest] = await describeNodes(
        plain!.node,
        cloudNode(named!.dnsName),
        stopped!.node,
        ended!.node,
        UNKNOWN,
        cloudNode('far', `aws:///eu-west-1a/${plain!.id}`),
        cloudNode('no-such-name'),
        cloudNode('broken', 'aws:///us-east-1a/'),
      );
      expect(first).toEqual({
        state: 'running',
        providerID: plain!.providerID,
        instanceType: 'm5.large',
        zone: 'us-east-1a',
        region: 'us-east-1',
        labels: { 'topology.k8s.aws/zone-id': expect.stringMatching(/^use1-az\d$/) },
        addresses: expect.arrayContaining([{ type: 'InternalIP', address: plain!.ip }]),
      });
      expect(rest).toMatchObject([
        { state: 'running', providerID: named!.providerID },
        ...['stopped', 'terminated', 'not-found', 'unmanaged'].map((state) => ({ state })),
        { message: expect.stringContaining('start its kubelet with --provider-id') },
        { message: expect.stringContaining('names no instance') },
      ]);
      expect(aws.actions().filter((action) => action === 'DescribeInstances')).toHaveLength(2);
    });

    it('finds a Node by its short host name', async () => {
      const [member, stranger] = await Promise.all([launch(account), launch(account, { Tags: [] })]);
      const [host, other] = [member, stranger].map(({ dnsName }) => dnsName.split('.')[0]!);
      const nodes = [host!, other!].map((name) => cloudNode(name));
      expect(await (await open()).describeNodes(...nodes)).toMatchObject([
        { providerID: member.providerID },
        expect.any(Error),
      ]);
    });

    it('finds an instance among more unknown IDs than one request takes', async () => {
      const { node } = await launch(account);
      const unknown = Array.from({ length: 250 }, (_, index) => cloudNode(`n${index}`, `i-${index}`));
      const answers = await (await open()).describeNodes(...unknown, node);
      expect(answers.map(({ state }) => state)).toEqual([...unknown.map(() => 'not-found'), 'running']);
    });

    it('reads every page of topology', async () => {
      const machines = await Promise.all([1, 2, 3].map(() => launch(account, { type: 'p4d.24xlarge' })));
      const answers = await (await open()).describeNodes(...machines.map(({ node }) => node));
      expect(answers.map(({ labels }) => labels['topology.k8s.aws/network-node-layer-3'])).toEqual(
        machines.map(({ id }) => id.replace('i-', 'nn-')),
      );
    });

    it('knows a Fargate machine by its interface, and its failure spoils no other answer', async () => {
      const { ip, node } = await launch(account);
      const fargate = cloudNode('fargate', `aws:///us-east-1a/fargate-${ip}`);
      const { describeNodes } = await open();
      expect(await describeNodes(fargate, cloudNode('gone', 'fargate-10.0.9.9'))).toMatchObject([
        {
          state: 'running',
          zone: 'us-east-1a',
          addresses: expect.arrayContaining([{ type: 'InternalIP', address: ip }]),
        },
        { state: 'not-found' },
      ]);
      refuse('DescribeNetworkInterfaces', 'UnauthorizedOperation');
      expect(await describeNodes(fargate, node)).toMatchObject([expect.any(Error), { state: 'running' }]);
    });

    it.each([
      ['AuthFailure', { message: expect.stringContaining('AuthFailure') }],
      ['RequestLimitExceeded', { name: 'RetryAfterError', scope: 'provider' }],
    ])('calls no machine gone when EC2 answers %s', async (code, error) => {
      refuse('DescribeInstances', code);
      await expect((await open()).describeNodes(UNKNOWN)).rejects.toMatchObject(error);
    });

    it("assumes RoleARN once, with Go's source headers, and signs with the role's key", async () => {
      const requests: IncomingMessage['headers'][] = [];
      const url = await serve(async (request) => {
        requests.push(request.headers);
        const { authorization = '', 'content-type': type = '' } = request.headers;
        const reply = await fetch(authorization.includes('/sts/') ? aws.motoUrl() : aws.url, {
          method: 'POST',
          headers: { authorization, 'content-type': type },
          body: await text(request),
        });
        return [reply.status, await reply.text()];
      });
      const source = 'arn:aws:eks:us-east-1:111111111111:cluster/demo';
      const sections = ['STS', 'EC2'].map(
        (name) => `[ServiceOverride "${name}"]\nService=${name}\nRegion=us-east-1\nURL=${url}\n`,
      );
      const role = `RoleARN=arn:aws:iam::123456789012:role/manager\nSourceARN=${source}`;
      const { describeNodes } = await open(`[Global]\nRegion=us-east-1\n${role}\n${sections.join('')}`);
      for (const node of [UNKNOWN, UNKNOWN])
        expect(await describeNodes(node)).toEqual([{ state: 'not-found' }]);
      const signedByRole = {
        authorization: expect.stringContaining('Credential=ASIA'),
        'x-amz-security-token': expect.any(String),
      };
      expect(requests).toMatchObject([
        {
          authorization: expect.stringContaining('Credential=testing/'),
          'x-amz-source-arn': source,
          'x-amz-source-account': '123456789012',
        },
        signedByRole,
        signedByRole,
      ]);
    });

    describe('conform', () => {
      const nodes: any[] = [];
      let machines: Machine[];
      beforeAll(async () => {
        machines = await Promise.all([launch(account), launch(account)]);
        nodes.push(...machines.map(({ dnsName: name, providerID }) => buildNode({ name, providerID })));
      });
      const cases = instancesConformanceCases({
        createInstances: async () => (await open()).instances,
        nodes,
        absentProviderID: UNKNOWN.providerID,
        breakCloud: () => (refuse('DescribeInstances', 'AuthFailure'), () => {}),
        stop: () => machines[1]!.stop(),
        terminate: () => machines[1]!.terminate(),
      });
      for (const { name, run } of cases) it(name, run);
    });

    // The process keeps AWS_EC2_METADATA_DISABLED, so these hand the address of a stand-in to the reader itself.
    describe('the instance that the manager runs on', () => {
      const metadataOf = (instanceId: string) =>
        serve(async ({ method, url, headers }) => {
          if (
            method === 'PUT' &&
            url === '/latest/api/token' &&
            headers['x-aws-ec2-metadata-token-ttl-seconds']
          )
            return [200, 'token'];
          if (headers['x-aws-ec2-metadata-token'] !== 'token') return [401, ''];
          if (url !== '/latest/dynamic/instance-identity/document') return [404, ''];
          return [200, JSON.stringify({ instanceId, region: 'us-east-1' })];
        });

      async function completed(settings: string, url: string) {
        const config = parseConfig(`[Global]\n${settings}\n${account.overrides}`);
        const identity = new Identity(
          config,
          await loadSdk(config),
          createMetrics(undefined),
          SHORT_TIMEOUTS,
        );
        onTestFinished(() => identity.close());
        return completeFromHost(config, identity, url);
      }

      async function complete(settings: string, url: string) {
        const { Region, VPC, KubernetesClusterID } = await completed(settings, url);
        return [Region, VPC, KubernetesClusterID];
      }

      it('gives the region, and the VPC and the ID if it is of the cluster', async () => {
        const member = await metadataOf((await launch(account)).id);
        const bastion = await metadataOf((await launch(account, { Tags: [] })).id);
        expect(await complete('', member)).toEqual(['us-east-1', account.VpcId, 'demo']);
        expect(await complete('VPC=vpc-1', member)).toEqual(['us-east-1', 'vpc-1', 'demo']);
        expect(await complete('KubernetesClusterID=other', member)).toEqual([
          'us-east-1',
          undefined,
          'other',
        ]);
        expect(await complete('', bastion)).toEqual(['us-east-1', undefined, undefined]);
      });

      it('gives the legacy tag too, if the ID comes from it', async () => {
        const host = await launch(account, { Tags: [{ Key: 'KubernetesCluster', Value: 'demo' }] });
        expect(await completed('', await metadataOf(host.id))).toMatchObject({
          KubernetesClusterTag: 'demo',
        });
      });

      it('stops the start when it does not answer, but only if the region is unknown', async () => {
        const broken = await serve(async () => [403, '']);
        await expect(complete('', broken)).rejects.toThrow('set Region under [Global]');
        expect(await complete('Region=us-east-1', broken)).toEqual(['us-east-1', undefined, undefined]);
      });

      it('is not asked under AWS_EC2_METADATA_DISABLED, nor when the configuration says it all', async () => {
        let requests = 0;
        const url = await serve(async () => (requests++, [403, '']));
        const redirected = `${account.overrides}[ServiceOverride "m"]\nService=ec2imds\nRegion=us-east-1\nURL=${url}`;
        expect(metadataUrl(parseConfig(redirected), {})).toBe(url);
        expect(metadataUrl(parseConfig(), { AWS_EC2_METADATA_SERVICE_ENDPOINT: url })).toBe(url);
        await open(redirected);
        await complete('Region=us-east-1\nVPC=vpc-1\nKubernetesClusterID=demo', url);
        expect(requests).toBe(0);
      });
    });
  });

  describe('routes', () => {
    const [FIRST, SECOND, IPV6] = ['10.244.1.0/24', '10.244.2.0/24', '2001:db8:0:1::/80'];
    let a: Machine, b: Machine;
    useFreshAccount();
    beforeAll(async () => void ([a, b] = await Promise.all([launch(account), launch(account)])));

    async function openTable() {
      const table = await addRouteTable(account, []);
      const { routes } = await open(account.config(`RouteTableID=${table.id}`));
      return {
        table,
        list: () => routes.list(context),
        ensure: (cidr: string, node: CloudNode) => routes.ensure({ ...context, cidr, node }),
        ensureDeleted: (route: any) => routes.ensureDeleted({ ...context, route }),
      };
    }

    it('routes both families to an instance, lets it take the packets, and writes nothing twice', async () => {
      const { table, list, ensure, ensureDeleted } = await openTable();
      const { id, node, providerID } = await launch(account);
      for (const cidr of [FIRST, IPV6, FIRST, IPV6]) await ensure(cidr, node);
      expect(await table.routes()).toEqual({ [FIRST]: id, [IPV6]: id });
      expect(aws.changes()).toEqual(['ModifyInstanceAttribute', 'CreateRoute', 'CreateRoute']);
      const routes = await list();
      expect(routes).toMatchObject([FIRST, IPV6].map((cidr) => ({ cidr, providerID })));
      for (const route of [...routes, ...routes]) await ensureDeleted(route);
      expect(await table.routes()).toEqual({});
    });

    it('routes to the primary interface of an instance that has several', async () => {
      const { table, list, ensure } = await openTable();
      const { id, node, providerID, ip } = await launch(account, { extraInterfaces: [1] });
      await ensure(FIRST, node);
      expect(await table.routes()).toEqual({ [FIRST]: id });
      expect(await list()).toMatchObject([{ providerID }]);
      const Filters = [{ Name: 'private-ip-address', Values: [ip] }];
      const [primary] = (await account.ec2.describeNetworkInterfaces({ Filters })).NetworkInterfaces!;
      expect(primary!.SourceDestCheck).toBe(false);
      expect(aws.calls.find(({ action }) => action === 'CreateRoute')!.params.NetworkInterfaceId).toBe(
        primary!.NetworkInterfaceId,
      );
    });

    it('moves a reused range, and does not delete it for a listing from before the move', async () => {
      const { table, list, ensure, ensureDeleted } = await openTable();
      await ensure(FIRST, a.node);
      const [stale] = await list();
      await ensure(FIRST, b.node);
      await ensureDeleted(stale);
      expect(await table.routes()).toEqual({ [FIRST]: b.id });
    });

    it("keeps a stopped Node's route for its return, and gives up that of a terminated one", async () => {
      const { table, list, ensure, ensureDeleted } = await openTable();
      const machine = await launch(account);
      await ensure(FIRST, machine.node);
      await machine.stop();
      const [blackhole] = await list();
      expect(blackhole).toMatchObject({ blackhole: true });
      await expect(ensure(FIRST, machine.node)).rejects.toThrow(`${machine.id} is stopped`);
      await machine.start();
      await ensureDeleted(blackhole);
      expect(await table.routes()).toEqual({ [FIRST]: machine.id });
      await machine.terminate();
      await ensureDeleted((await list())[0]);
      expect(await table.routes()).toEqual({});
    });

    it("leaves a VPN host's route alone, and lists an untagged Node's once it has asked for it", async () => {
      const { table, list, ensure, ensureDeleted } = await openTable();
      const [vpn, untagged] = await Promise.all([
        launch(account, { Tags: [] }),
        launch(account, { Tags: [] }),
      ]);
      await table.add(FIRST, { InstanceId: vpn.id });
      await table.add(SECOND, { InstanceId: untagged.id });
      expect(await list()).toEqual([]);
      await expect(ensure(FIRST, a.node)).rejects.toThrow(`already routed to ${vpn.id}`);
      await ensureDeleted({ cidr: FIRST });
      await ensure(SECOND, cloudNode('bare', untagged.id));
      expect(await list()).toMatchObject([{ cidr: SECOND, providerID: untagged.id }]);
      expect(aws.changes()).toEqual(['ModifyInstanceAttribute']);
    });

    it('succeeds when the answer to a creation is lost and the table is slow to show the route', async () => {
      const { table, ensure } = await openTable();
      let stale: unknown;
      let [creations, readings] = [0, 0];
      aws.intercept = async ({ action }, apply) => {
        const answer = await apply();
        if (action === 'CreateRoute' && ++creations === 1) throw new Refusal('InternalError', 'lost', 500);
        return action === 'DescribeRouteTables' && ++readings <= 2 ? (stale ??= answer) : answer;
      };
      const { routes } = await buildCloud(
        { cloudConfig: account.config(`RouteTableID=${table.id}`) },
        { ...SHORT_TIMEOUTS, consistencyMs: 60_000 },
      );
      await routes.ensure({ ...context, cidr: FIRST, node: a.node });
      expect(readings).toBe(3);
      expect(await table.routes()).toEqual({ [FIRST]: a.id });
      aws.ec2Rules.routeQuota = 1;
      onTestFinished(() => void (aws.ec2Rules.routeQuota = 50));
      await expect(ensure(SECOND, b.node)).rejects.toThrow('RouteLimitExceeded');
    });

    describe('conform', () => {
      const nodes: any[] = [];
      let config: string;
      beforeAll(async () => {
        config = account.config(`RouteTableID=${(await addRouteTable(account, [])).id}`);
        nodes.push(...[a, b].map(({ node: { name }, providerID }) => buildNode({ name, providerID })));
      });
      const createRoutes = async () => (await open(config)).routes;
      for (const { name, run } of routesConformanceCases({ createRoutes, nodes, ipv6Cidr: IPV6 }))
        it(name, run);
    });

    it('uses every table of its VPC that has the cluster tag, and says what to set if none has', async () => {
      const { routes } = await open();
      await addRouteTable(account, [{ Key: 'KubernetesCluster', Value: 'other' }]);
      const { Vpc } = await account.ec2.createVpc({ CidrBlock: '10.0.0.0/16' });
      await addRouteTable({ ...account, VpcId: Vpc!.VpcId! }, [CLUSTER_TAG]);
      await expect(routes.list(context)).rejects.toThrow('none is tagged for cluster demo; set RouteTableID');
      const table = await addRouteTable(account, [{ Key: 'KubernetesCluster', Value: 'demo' }]);
      await routes.ensure({ ...context, cidr: FIRST, node: cloudNode(a.dnsName) });
      expect(await table.routes()).toEqual({ [FIRST]: a.id });
      const second = await addRouteTable(account, [CLUSTER_TAG]);
      expect(await routes.list(context)).toEqual([]);
      await routes.ensure({ ...context, cidr: FIRST, node: a.node });
      expect(await second.routes()).toEqual({ [FIRST]: a.id });
      const listed = await routes.list(context);
      expect(listed).toMatchObject([{ cidr: FIRST, providerID: a.providerID }]);
      aws.intercept = ({ action, params }, apply) =>
        action === 'DeleteRoute' && params.RouteTableId === table.id
          ? Promise.reject(new Refusal('Cut'))
          : apply();
      await expect(routes.ensureDeleted({ ...context, route: listed[0]! })).rejects.toThrow('Cut');
      aws.intercept = (_, apply) => apply();
      expect(await routes.list(context)).toEqual(listed);
      await routes.ensureDeleted({ ...context, route: listed[0]! });
      expect([await table.routes(), await second.routes()]).toEqual([{}, {}]);
      const mistyped = await open(account.config('RouteTableID=rtb-404'));
      await expect(mistyped.routes.list(context)).rejects.toThrow('AWS does not show rtb-404');
    });
  });

  describe('the inventory', () => {
    useFreshAccount();

    it('finishes a deletion that failed half-way, and deletes nothing on a wrong UID', async () => {
      const { loadBalancers, inventory } = await open(account.config(MANAGED));
      const service = web();
      await loadBalancers.ensureLoadBalancer(buildRequest({ service, nodes: [await account.addNode('a')] }));
      const loadBalancer = {
        id: (await account.nlb(service)).LoadBalancerArn,
        serviceUID: service.metadata.uid,
      };
      expect(await inventory.list(context)).toEqual([loadBalancer]);
      for (const elsewhere of ['VPC=vpc-1', 'KubernetesClusterID=other'])
        expect(await (await open(account.config(elsewhere))).inventory.list(context)).toEqual([]);
      const { inventory: common } = await open(account.config('KubernetesClusterID=kubernetes'));
      await expect(common.ensureDeleted!({ ...context, loadBalancer })).rejects.toThrow('by hand');
      const mistaken = { ...loadBalancer, serviceUID: loadBalancer.serviceUID.slice(0, -1) };
      await expect(inventory.ensureDeleted!({ ...context, loadBalancer: mistaken })).rejects.toThrow(
        'left untouched',
      );

      refuse('DeleteTargetGroup', 'AccessDenied');
      await expect(inventory.ensureDeleted!({ ...context, loadBalancer })).rejects.toThrow('AccessDenied');
      expect(await account.nlb(service)).toBeUndefined();
      expect(await inventory.list(context)).toEqual([loadBalancer]);
      aws.intercept = (_, apply) => apply();
      await expect
        .poll(() => inventory.ensureDeleted!({ ...context, loadBalancer }), { timeout: 30_000 })
        .toBeUndefined();
      expect([await inventory.list(context), await account.remains()]).toEqual([[], []]);
    });

    it.each([
      ['an NLB', web, 'RevokeSecurityGroupIngress'],
      ['an NLB', web, 'DeleteSecurityGroup'],
      ['a Classic ELB', classicWeb, 'DeleteSecurityGroup'],
    ])('finds after a restart what is left of %s: %#', async (_, build, cut) => {
      const { loadBalancers, inventory } = await open(
        account.config(cut.startsWith('Delete') ? MANAGED : ''),
      );
      const service = build();
      await loadBalancers.ensureLoadBalancer(buildRequest({ service, nodes: [await account.addNode('a')] }));
      const [loadBalancer] = await inventory.list(context);
      refuse(cut, 'Cut');
      await expect(inventory.ensureDeleted!({ ...context, loadBalancer: loadBalancer! })).rejects.toThrow(
        'Cut',
      );
      aws.intercept = (_, apply) => apply();
      const restarted = (await open()).inventory;
      const rest = await restarted.list(context);
      expect(rest).toEqual([{ id: expect.stringMatching(/remains$/), serviceUID: service.metadata.uid }]);
      await restarted.ensureDeleted!({ ...context, loadBalancer: rest[0]! });
      expect([await restarted.list(context), await account.remains()]).toEqual([[], []]);
    });

    let opened: Awaited<ReturnType<typeof open>>;
    const options = {
      createProvider: async () => (opened = await open()).loadBalancers,
      createInventory: () => opened.inventory,
      exists: async (service: Service) => Boolean(await account.nlb(service)),
      inspect: (service: Service) => inspect(account, service),
      // Clusters are told apart by their ID and their VPC, as the test above shows, and not by clusterName.
      singleCluster: true,
    };
    const names = conformanceCases(options).flatMap(({ name }) => (name.includes('inventory') ? name : []));
    it.each(names)('conforms: %s', async (name) => {
      const nodes = [await account.addNode('a'), await account.addNode('b')];
      await conformanceCases({ ...options, nodes })
        .find((entry) => entry.name === name)!
        .run();
      expect(await account.remains()).toEqual([]);
    });
  });
});
