import { describe, expect, it, onTestFinished } from 'vitest';
import { createAwsCloud, createAwsProvider } from '../../../../src/providers/aws/index.js';
import { buildRequest, startHarness } from '../../../../src/testing/index.js';
import { CERTIFICATE, CLUSTER_TAG } from '../../../support/aws/account.js';
import { lacksMoto } from '../../../support/aws/guard.js';
import { enforce, GO_ROLE, KOPS_ROLE, OUR_ROLE, withTwoReads } from '../../../support/aws/roles.js';
import { classicWeb, MANAGED, SHORT_TIMEOUTS, useStage, web } from '../../../support/aws/stage.js';
import { recordingLog } from '../../../support/recording-log.js';

const LEGACY_TAG = { Key: 'KubernetesCluster', Value: 'demo' };
const CHECKING = { ...SHORT_TIMEOUTS, checksRole: true };
const MISSING =
  'does not allow elasticloadbalancing:DescribeTags, elasticloadbalancing:DescribeTargetGroupAttributes, which';

describe.skipIf(lacksMoto)("the AWS provider's IAM role", () => {
  const { aws, account, start, provider } = useStage();

  // A denial is listed where the call is tried, and there is a way round it.
  it.each([
    [
      "Go's and two reads",
      withTwoReads(GO_ROLE),
      ['DeleteTags', 'RemoveTags', 'UpdateSecurityGroupRuleDescriptionsIngress'],
    ],
    [
      "kOps' and two reads",
      withTwoReads(KOPS_ROLE),
      ['RemoveTags', 'UpdateSecurityGroupRuleDescriptionsIngress'],
    ],
    ['ours', OUR_ROLE, []],
  ])('is enough for all that Go does, if it is %s', async (_, role, avoided) => {
    const denied = new Set<string>();
    await account.ec2.createTags({ Resources: [account.nodeGroup], Tags: [LEGACY_TAG] });
    aws.intercept = enforce(role, account, denied);
    const config = `${MANAGED}\nKubernetesClusterTag=demo\nClusterServiceLoadBalancerHealthProbeMode=Shared`;
    const { apply, remove, restartAfter, harness, nodes, problem, nlb, elb } = await start(
      account.config(config),
      CHECKING,
    );
    const services = (
      annotations: Record<string, string>,
      from: number,
      loadBalancerSourceRanges: string[],
    ) =>
      [web, web, classicWeb].map((build, index) =>
        build(
          annotations,
          { ports: [{ port: 443, nodePort: from + index }], loadBalancerSourceRanges },
          `s${index}`,
        ),
      );
    const problems = () =>
      ['s0', 's1', 's2'].flatMap((name) => (harness.service(name) && problem(name)) ?? []);

    await apply(...services({ 'additional-resource-tags': 'team=a' }, 30_000, ['192.0.2.0/24']));
    expect(problems()).toEqual([]);
    const edits = {
      'ssl-cert': CERTIFICATE,
      'ssl-negotiation-policy': 'ELBSecurityPolicy-TLS-1-2-2017-01',
      'cross-zone-load-balancing-enabled': 'true',
    };
    const edited = services(edits, 31_000, ['198.51.100.0/24']);
    await apply(await account.addNode('c'), ...edited);
    await remove(...nodes);
    await restartAfter(400);
    expect([problems(), (await nlb('s1')).ports[443].targets, (await elb('s2')).targets]).toEqual([
      [],
      ['c:31001'],
      ['c'],
    ]);

    // The health rules are shared, and bear the name of whichever came first.
    const health = (await account.rules()).filter((rule) => rule.includes('10256'));
    const owner = JSON.stringify(await account.securityGroups()).includes(
      `health=${(await nlb('s0')).LoadBalancerName}`,
    )
      ? 0
      : 1;
    await remove(edited[owner]);
    expect([health.length, await account.rules()]).toEqual([2, expect.arrayContaining(health)]);
    await remove(edited[1 - owner], edited[2]);
    expect([await account.remains(), [...denied].map((action) => action.split(':')[1]).sort()]).toEqual([
      [],
      avoided,
    ]);
  });

  it("is found too small at the start, if it is Go's alone", async () => {
    aws.intercept = enforce(GO_ROLE, account);
    await expect(createAwsProvider({ cloudConfig: account.config() })).rejects.toThrow(MISSING);
    // A whole manager may run without its service controller.
    const log = recordingLog();
    const cloud = await createAwsCloud({ cloudConfig: account.config(), log });
    onTestFinished(() => cloud.close());
    expect(log.lines).toMatchObject([{ msg: expect.stringContaining(MISSING) }]);
    await expect(startHarness({ provider: cloud.loadBalancers, settleTimeoutMs: 60_000 })).rejects.toThrow(
      MISSING,
    );
    expect(aws.changes()).toEqual([]);
  });

  it('is checked before anything is made or planned, if only the Nodes tell the region', async () => {
    aws.intercept = enforce(GO_ROLE, account);
    const made = await provider(account.overrides, CHECKING);
    const request = buildRequest({ service: web(), nodes: [await account.addNode('a')] });
    await expect(made.planLoadBalancer!(request)).rejects.toThrow(MISSING);
    await expect(made.ensureLoadBalancer(request)).rejects.toThrow(MISSING);
    expect(aws.changes()).toEqual([]);
  });

  it.each([
    [[CLUSTER_TAG, LEGACY_TAG], 'demo'],
    [[CLUSTER_TAG], undefined],
  ])('gets the tag KubernetesCluster only from instances that have it: %#', async (Tags, value) => {
    const service = web();
    const request = buildRequest({ service, nodes: [await account.addNode('a', { Tags })] });
    await (await provider(account.overrides)).ensureLoadBalancer(request);
    expect((await account.nlb(service)).tags.KubernetesCluster).toBe(value);
  });
});
