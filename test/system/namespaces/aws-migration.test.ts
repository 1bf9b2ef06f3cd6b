import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { CERTIFICATE, newAccount, prefixed } from '../../support/aws/account.js';
import { useAws } from '../../support/aws/guard.js';
import { condaProgram } from '../../support/binaries.js';
import { COMMAND, startManager } from '../../support/managers.js';
import { startProcess, waitFor } from '../../support/processes.js';
import { useCluster } from '../../support/use-cluster.js';
import { NODES, SERVICES } from '../../upstream/objects.js';

const aws = useAws();
const { plane, cluster, serve, conditionOf, holder } = useCluster();
const MIGRATION_LEASE = 'cloud-provider-extraction-migration';

it('takes the NLBs of kube-controller-manager 1.25.3 over in place, and hands them back', async () => {
  const account = await newAccount(aws);
  const config = join(plane.directory, 'cloud.conf');
  writeFileSync(config, account.config());
  const flags = [
    `--kubeconfig=${plane.kubeconfig}`,
    `--cloud-config=${config}`,
    '--cloud-provider=aws',
    '--controllers=service',
    '--configure-cloud-routes=false',
    '--secure-port=0',
  ];
  const migrating = [
    ...flags,
    '--enable-leader-migration',
    '--leader-elect-lease-duration=6s',
    '--leader-elect-renew-deadline=5s',
    '--leader-elect-retry-period=1s',
  ];
  const oldProgram = (await condaProgram('kube-controller-manager', ['kubernetes-server=1.25.3']))!;
  function startOld() {
    const old = startProcess(oldProgram, migrating, { env: { AWS_PROFILE: undefined } });
    onTestFinished(async () => void (await old.stop('SIGKILL')));
    return old;
  }
  const serviceNamed = (name: string) => cluster.find(`${SERVICES}/${name}`);
  const nlbs = (names: string[]) =>
    Promise.all(names.map(async (name) => account.nlb(await serviceNamed(name))));
  const arnsOf = async (names: string[]) =>
    (await nlbs(names)).map(({ LoadBalancerArn, ports }) => [
      LoadBalancerArn,
      Object.values<any>(ports).map(({ ListenerArn, group }) => [ListenerArn, group.TargetGroupArn]),
    ]);
  const expectTargets = (names: string[], nodes: string) =>
    expect
      .poll(
        async () =>
          (await nlbs(names))
            .flatMap(({ ports }) => Object.values<any>(ports))
            .map(({ targets }) => targets.join().replace(/:\d+/g, '')),
        { timeout: 60_000, interval: 300 },
      )
      .toEqual(names.map(() => nodes));
  const expectGone = async (name: string) => {
    await cluster.delete(`${SERVICES}/${name}`);
    await waitFor(async () => !(await serviceNamed(name)), { what: `${name} to go`, timeoutMs: 60_000 });
  };

  // The old manager makes four NLBs.
  for (const name of ['a', 'b']) await cluster.create(NODES, await account.addNode(name));
  const old = startOld();
  const nlb = (more = {}) => ({ annotations: prefixed({ type: 'nlb', ...more }) });
  await serve(
    'tcp',
    { loadBalancerSourceRanges: ['192.0.2.0/24'] },
    nlb({ 'proxy-protocol': '*', 'additional-resource-tags': 'team=a' }),
  );
  await serve('udp', { ports: [{ port: 53, protocol: 'UDP' }] }, nlb({ internal: 'true' }));
  await serve('tls', { ports: [{ port: 443 }] }, nlb({ 'ssl-cert': CERTIFICATE }));
  await serve(
    'local',
    { externalTrafficPolicy: 'Local' },
    nlb({ 'cross-zone-load-balancing-enabled': 'true' }),
  );
  const all = ['tcp', 'udp', 'tls', 'local'];
  const [arns, rules, ingress] = [
    await arnsOf(all),
    await account.rules(),
    await Promise.all(all.map((name) => cluster.ingress(name))),
  ];

  // A dry run shows only tags. The new manager waits for the migration Lease.
  const dryRun = startManager(COMMAND, [...flags, '--dry-run', '--output=json']);
  expect(await dryRun.exited, dryRun.output()).toMatchObject({ code: 0 });
  const planned = JSON.parse(dryRun.stdout()).services.flatMap(({ changes }: any) => changes);
  expect(
    planned.filter((line: string) => !/^(tag|warning (IgnoredAnnotation|UdpWithoutHealthCheck))/.test(line)),
  ).toEqual([]);
  const ours = startManager(COMMAND, migrating);
  await ours.waitForOutput(/Standing by .*extraction-migration/);
  expect(await conditionOf('tcp')).toBeUndefined();

  await old.stop('SIGKILL');
  aws.calls.length = 0;
  for (const name of all)
    await expect.poll(() => conditionOf(name), { timeout: 60_000 }).toMatchObject({ status: 'True' });
  expect(await holder(MIGRATION_LEASE)).toBe(await holder());
  expect(aws.changes()).toEqual(
    planned.filter((line: string) => line.startsWith('tag')).map(() => 'AddTags'),
  );
  expect([
    await arnsOf(all),
    await account.rules(),
    await Promise.all(all.map((name) => cluster.ingress(name))),
  ]).toEqual([arns, rules, ingress]);

  // It follows nodes, deletes one of the old NLBs, and makes a new one.
  await cluster.create(NODES, await account.addNode('c'));
  await cluster.delete(`${NODES}/a`);
  await expectTargets(all, 'b,c');
  await expectGone('udp');
  await serve('new');
  const left = ['tcp', 'tls', 'local', 'new'];
  const arnsBeforeRollBack = await arnsOf(left);
  expect(await account.targetGroups()).toHaveLength(4);

  // The roll-back.
  startOld();
  expect(await ours.stop()).toMatchObject({ code: 0 });
  await cluster.create(NODES, await account.addNode('d'));
  await expectTargets(left, 'b,c,d');
  expect(await arnsOf(left)).toEqual(arnsBeforeRollBack);
  for (const name of left) await expectGone(name);
  expect((await account.remains()).filter((name) => !name!.endsWith('mtu'))).toEqual([]);
  expect((await account.classic.describeLoadBalancers({})).LoadBalancerDescriptions).toEqual([]);
});
