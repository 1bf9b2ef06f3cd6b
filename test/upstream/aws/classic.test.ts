import { expect, it } from 'vitest';
import { CERTIFICATE, prefixed } from '../../support/aws/account.js';
import { enforce, GO_ROLE, withTwoReads } from '../../support/aws/roles.js';
import { MANAGED } from '../../support/aws/stage.js';
import { waitFor } from '../../support/processes.js';
import { NODES, portList, service, SERVICES } from '../objects.js';
import { type ManagerName, useAwsRig } from './rig.js';

const rig = useAwsRig();
const { aws, account } = rig;
const until = <T>(what: string, probe: () => T | Promise<T>) =>
  waitFor(probe, { what: `this: ${what}`, timeoutMs: 120_000, intervalMs: 500 });

const TLS = { 'ssl-cert': CERTIFICATE, 'ssl-ports': 'p443' };
const TWO_PORTS = { ports: portList(80, 443) };

/** The kinds of Service in popular charts and guides, by name: the annotations, and the spec. */
const kinds = (office: string, extra: string): Record<string, [Record<string, string>, object?]> => ({
  plain: [{}],
  internal: [
    { internal: 'true', 'cross-zone-load-balancing-enabled': 'true', 'additional-resource-tags': 'team=a' },
  ],
  'tls-tcp': [{ ...TLS, 'ssl-negotiation-policy': 'ELBSecurityPolicy-TLS-1-2-2017-01' }, TWO_PORTS],
  'tls-http': [{ ...TLS, 'backend-protocol': 'http', 'connection-idle-timeout': '3600' }, TWO_PORTS],
  proxy: [
    { 'proxy-protocol': '*', 'connection-draining-enabled': 'true', 'connection-draining-timeout': '60' },
  ],
  local: [{ 'healthcheck-interval': '6' }, { externalTrafficPolicy: 'Local' }],
  ranges: [{ 'extra-security-groups': extra }, { loadBalancerSourceRanges: ['192.0.2.0/24'] }],
  groups: [{ 'security-groups': office }],
  // Go reads this on an NLB only in Managed mode.
  nlb: [{ type: 'nlb', 'security-groups': office }],
});

/** All that carries traffic. Tags do not. */
async function live(services: any[], emptyGroup?: string) {
  const balancers = services.map(async (one) => {
    const { DNSName, listeners, ports, proxied, targets, HealthCheck, Subnets, SecurityGroups, attributes } =
      (await account.classicElb(one)) ?? (await account.nlb(one));
    // moto shows some defaults only once Go has set them.
    const set = JSON.stringify(attributes).match(/"\w+":\{"Enabled":true[^}]*\}|"IdleTimeout":\d+/g);
    const nodes = targets ?? ports[80].targets.map((target: string) => target.split(':')[0]);
    return { DNSName, listeners, proxied, nodes, HealthCheck, Subnets, groups: SecurityGroups.sort(), set };
  });
  const groups = (await account.securityGroups()).filter(({ GroupId }) => GroupId !== emptyGroup);
  return {
    balancers: await Promise.all(balancers),
    addresses: (await rig.cluster.services()).map(({ status }) => status.loadBalancer),
    rules: groups.map(({ GroupName, IpPermissions }) => [GroupName, IpPermissions]),
  };
}

it("takes Go's Classic ELBs over without a change, serves them, and hands them back", async () => {
  const [office, extra] = [await account.addGroup('office', []), await account.addGroup('extra', [])];
  aws.intercept = enforce(withTwoReads(GO_ROLE), account);
  aws.rules.pageSize = 400;
  const start = (name: ManagerName, ...flags: string[]) =>
    rig.start(name, { config: account.config(MANAGED), flags: ['--controllers=service', ...flags] });
  const build = (name: string, [annotations, spec]: [Record<string, string>, object?]) =>
    service(name, spec, { annotations: prefixed(annotations) });
  const isServed = ({ status }: any) =>
    status.conditions?.some((one: any) => one.type === 'LoadBalancerReady' && one.reason === 'Ready');
  const expectNodes = (services: any[], ...names: string[]) =>
    expect
      .poll(async () => (await live(services)).balancers.map(({ nodes }) => nodes), {
        timeout: 120_000,
        interval: 2000,
      })
      .toEqual(services.map(() => names));

  await rig.addNode('a');
  const go = start('Go');
  const services = await Promise.all(
    Object.entries(kinds(office, extra)).map(([name, kind]) => rig.serve(build(name, kind))),
  );
  await go.stop('SIGKILL');
  const made = await live(services);

  aws.calls.length = 0;
  const dryRun = start('kube-ccm', '--dry-run', '--output=json');
  expect([(await dryRun.exited).code, aws.changes()]).toEqual([0, []]);
  const planned = JSON.parse(dryRun.stdout()).services.flatMap(({ changes }: any) => changes);
  expect(planned.filter((line: string) => !line.startsWith('tag '))).toEqual([]);

  const ours = start('kube-ccm');
  await until('kube-ccm serves each Service', async () => (await rig.cluster.services()).every(isServed));
  expect([aws.changes().length, await live(services)]).toEqual([planned.length, made]);

  const next = await account.addGroup('next');
  await rig.addNode('b', { groups: [next] });
  await rig.cluster.delete(`${NODES}/a`);
  await expectNodes(services, 'b');
  const edit = prefixed({ 'ssl-cert': CERTIFICATE, 'backend-protocol': 'https', 'proxy-protocol': '*' });
  await rig.cluster.patch(`${SERVICES}/plain`, { metadata: { annotations: edit } });
  await until('the edit is applied', async () => (await account.classicElb(services[0])).proxied.length);
  services.push(await rig.serve(build('later', [{ ...TLS, 'backend-protocol': 'http' }, TWO_PORTS])));
  await rig.quiet();
  await ours.stop('SIGKILL');
  // Go revokes a shared group's rule where no node is left. kube-ccm does so with the group's last load balancer.
  const served = await live(services, account.nodeGroup);
  expect(served.balancers[0]).toMatchObject({ listeners: [expect.stringMatching(/^HTTPS 80 HTTPS/)] });

  aws.calls.length = 0;
  const goAgain = start('Go');
  await until(
    'Go has synced each Service',
    () =>
      aws.actions().filter((action) => action === 'DescribeLoadBalancerAttributes').length >= services.length,
  );
  await rig.quiet(2000);
  expect(await live(services, account.nodeGroup)).toEqual(served);
  await rig.cluster.delete(`${SERVICES}/later`);
  await until(
    'Go has deleted an ELB of kube-ccm',
    async () => !(await rig.cluster.find(`${SERVICES}/later`)),
  );
  await goAgain.stop('SIGKILL');

  start('kube-ccm');
  for (const { metadata } of await rig.cluster.services())
    await rig.cluster.delete(`${SERVICES}/${metadata.name}`);
  await until('the Services are gone', async () => (await rig.cluster.services()).length === 0);
  expect([await account.remains(), await account.rules(next)]).toEqual([[], []]);
});
