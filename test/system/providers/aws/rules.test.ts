import { describe, expect, it } from 'vitest';
import { lacksMoto } from '../../../support/aws/guard.js';
import { Refusal } from '../../../support/aws/query-protocol.js';
import { MANAGED, useStage, web } from '../../../support/aws/stage.js';

const only = (...loadBalancerSourceRanges: string[]) => ({ loadBalancerSourceRanges });
const onNodePort = (nodePort: number) => web({}, { ports: [{ port: 80, nodePort }] }, `web-${nodePort}`);
const OPEN = ['icmp 3 0.0.0.0/0 mtu', 'tcp 30080 0.0.0.0/0 client'];
const HEALTH = ['tcp 30080 10.0.1.0/24 health', 'tcp 30080 10.0.2.0/24 health'];

describe.skipIf(lacksMoto)("the AWS provider's security group rules", () => {
  const { aws, account, start } = useStage();
  const ruleEdits = () => aws.changes().filter((action) => action.includes('SecurityGroup'));

  it('enforce source ranges, and follow their edits', async () => {
    const { apply } = await start();
    await apply(web());
    await apply(web({}, only(' 192.0.2.9/24 ', '2001:db8::/32')));
    expect(await account.rules()).toEqual([
      'icmp 3 192.0.2.0/24 mtu',
      ...HEALTH,
      'tcp 30080 192.0.2.0/24 client',
    ]);
    await apply(web({}, only('198.51.100.0/24')));
    expect(await account.rules()).toEqual([
      'icmp 3 198.51.100.0/24 mtu',
      ...HEALTH,
      'tcp 30080 198.51.100.0/24 client',
    ]);
  });

  it('see client addresses behind IP targets, or the Service is refused', async () => {
    const { apply, nlb, problem } = await start();
    await apply(web({ 'nlb-target-type': 'node-ip' }, only('192.0.2.0/24')));
    expect((await nlb()).ports[80].attributes['preserve_client_ip.enabled']).toBe('true');
    await apply(web({ 'target-group-attributes': 'preserve_client_ip.enabled=false' }, only('192.0.2.0/24')));
    expect([aws.changes(), problem()]).toEqual([
      [],
      expect.stringContaining('would let clients outside the source ranges in'),
    ]);
  });

  it("admit the NLB's own addresses when its security group does the filtering", async () => {
    const { apply } = await start(account.config(MANAGED));
    await apply(
      web(
        { 'target-group-attributes': 'preserve_client_ip.enabled=false', 'healthcheck-port': '9' },
        only('192.0.2.0/24'),
      ),
    );
    expect(await account.rules()).toContain('tcp 30080 10.0.1.0/24 client');
  });

  it('are not written while nodes scale to zero and are replaced', async () => {
    const { apply, remove, nodes, nlb } = await start();
    await apply(web());
    for (const change of [
      async () => apply(await account.addNode('c')),
      () => remove(...nodes, { kind: 'Node', metadata: { name: 'c' } }),
      async () => apply(await account.addNode('d')),
    ]) {
      await change();
      expect([ruleEdits(), await account.rules()]).toEqual([[], OPEN]);
    }
    expect((await nlb()).ports[80].targets).toEqual(['d:30080']);
  });

  it('move with the nodes to another group', async () => {
    const { apply, remove, nodes } = await start();
    const next = await account.addGroup('next');
    await apply(web());
    await apply(await account.addNode('c', { groups: [next, await account.addGroup('ssh', [])] }));
    expect([await account.rules(), await account.rules(next)]).toEqual([OPEN, OPEN]);
    await remove(...nodes);
    expect([await account.rules(), await account.rules(next)]).toEqual([[], OPEN]);
  });

  it('stay for the other nodes when one has no clear group', async () => {
    const { apply, problem, warnings } = await start();
    await apply(
      web(),
      await account.addNode('c', { groups: [await account.addGroup('one'), await account.addGroup('two')] }),
    );
    expect([problem(), warnings(), await account.rules()]).toEqual([
      undefined,
      [expect.stringMatching(/^NodeGroupUnclear: cannot tell which security group/)],
      OPEN,
    ]);
  });

  it("are written for the other nodes when one's group is full", async () => {
    const { apply, harness } = await start();
    const full = await account.addGroup('full');
    aws.intercept = ({ action, params }, act) =>
      action.startsWith('Authorize') && params.GroupId === full
        ? Promise.reject(new Refusal('RulesPerSecurityGroupLimitExceeded'))
        : act();
    await apply(await account.addNode('c', { groups: [full] }), web());
    expect([harness.ingress('web').length, await account.rules()]).toEqual([1, OPEN]);
  });

  it("leave others' rules alone, even one that stands in for ours", async () => {
    const IpPermissions = [22, 30_080].map((port) => ({
      IpProtocol: 'tcp',
      FromPort: port,
      ToPort: port,
      IpRanges: [{ CidrIp: '0.0.0.0/0', Description: 'theirs' }],
    }));
    await account.ec2.authorizeSecurityGroupIngress({ GroupId: account.nodeGroup, IpPermissions });
    const { apply, remove, problem } = await start();
    await apply(web());
    expect(problem()).toBeUndefined();
    await remove(web());
    expect(await account.rules()).toEqual(['tcp 22 0.0.0.0/0 theirs', 'tcp 30080 0.0.0.0/0 theirs']);
  });

  it.each(['while running', 'just after a restart'])(
    'that two Services share survive the deletion of one %s',
    async (when) => {
      const { apply, remove, restart, harness } = await start();
      const [first, second] = ['first', 'second'].map((name) => web({ 'nlb-target-type': 'ip' }, {}, name));
      await apply(first);
      await apply(second);
      const shared = await account.rules();
      await (when === 'while running' ? remove(first) : restart(() => harness.delete(first!)));
      expect([await account.rules(), ruleEdits()]).toEqual([
        shared,
        Array(2).fill('UpdateSecurityGroupRuleDescriptionsIngress'),
      ]);
      await remove(second);
      expect(await account.remains()).toEqual([]);
    },
  );

  it('are not handed to an invalid Service that merely has a named pod port', async () => {
    const { apply, remove, restart } = await start();
    const pods = (more = {}) =>
      web({ 'nlb-target-type': 'ip', ...more }, { ports: [{ port: 80, targetPort: 'http' }] }, 'pods');
    await apply(web(), pods());
    await apply(pods({ 'healthcheck-interval': 'often' }));
    await restart();
    await remove(web());
    expect(await account.rules()).toEqual([]);
  });

  it('follow an edit of the ranges in a group that is full', async () => {
    const { apply, problem } = await start();
    await apply(web({}, only('192.0.2.0/24')));
    let refusals = 1;
    aws.intercept = ({ action }, act) =>
      action.startsWith('Authorize') && refusals-- > 0
        ? Promise.reject(new Refusal('RulesPerSecurityGroupLimitExceeded'))
        : act();
    await apply(web({}, only('198.51.100.0/24')));
    expect([
      problem(),
      ruleEdits()
        .slice(0, 4)
        .map((action) => action[0]),
    ]).toEqual([undefined, ['A', 'R', 'R', 'A']]);
  });

  it('stay in the group of a node that EC2 fails to show', async () => {
    const { apply, restart } = await start();
    const other = await account.addGroup('other');
    await apply(await account.addNode('c', { groups: [other] }), web());
    aws.intercept = async ({ action }, act) => {
      const answer = await act();
      if (action === 'DescribeInstances') answer.reservationSet.item.pop();
      return answer;
    };
    await restart();
    expect([aws.changes(), await account.rules(other)]).toEqual([[], OPEN]);
  });

  it('are edited by one Service at a time', async () => {
    const { apply, remove, warnings } = await start();
    let editing = 0;
    let most = 0;
    aws.intercept = async ({ action }, act) => {
      if (!action.endsWith('Ingress')) return act();
      most = Math.max(most, ++editing);
      return act().finally(() => editing--);
    };
    const services = [1, 2, 3, 4, 5, 6].map((index) => onNodePort(30_000 + index));
    await apply(...services);
    await remove(...services.slice(1));
    expect([most, warnings(), await account.rules()]).toEqual([
      1,
      [],
      ['icmp 3 0.0.0.0/0 mtu', 'tcp 30001 0.0.0.0/0 client'],
    ]);
  });

  it('give way to a group on a new NLB where they are forbidden, and an old NLB refuses source ranges', async () => {
    const { apply, nlb, problem } = await start(account.config('DisableSecurityGroupIngress=true'));
    await apply(web({}, only('192.0.2.0/24'), 'new'), onNodePort(30_001));
    expect([await account.rules((await nlb('new')).SecurityGroups[0]), await account.rules()]).toEqual([
      ['icmp 3 192.0.2.0/24', 'tcp 80 192.0.2.0/24'],
      [],
    ]);
    await apply(web({}, { ...onNodePort(30_001).spec, ...only('192.0.2.0/24') }, 'web-30001'));
    expect(problem('web-30001')).toContain('cannot be enforced, because DisableSecurityGroupIngress is set');
  });

  it.each([() => 'DisableSecurityGroupIngress', () => `ElbSecurityGroup=${account.nodeGroup}`])(
    'are not written where the configuration forbids it, case %#',
    async (line) => {
      const { apply, problem } = await start(account.config(line()));
      await apply(web());
      expect([ruleEdits(), problem()]).toEqual([[], undefined]);
    },
  );
});
