import { describe, expect, it, onTestFinished } from 'vitest';
import { buildCloud } from '../../../../src/providers/aws/cloud/cloud.js';
import { buildNode, startHarness } from '../../../../src/testing/index.js';
import { lacksMoto } from '../../../support/aws/guard.js';
import { Refusal } from '../../../support/aws/query-protocol.js';
import { SHORT_TIMEOUTS, useStage } from '../../../support/aws/stage.js';

const LABEL = 'k8s.io/cloud-provider-aws';

describe.skipIf(lacksMoto)('the tagging controller', () => {
  const { aws, account } = useStage();
  const open = (flags: object) => buildCloud({ cloudConfig: account.config(), flags }, SHORT_TIMEOUTS);

  async function start(tags: string[]) {
    const { controllers, close } = await open({ tags });
    expect(controllers.tagging!.offByDefault).toBe(true);
    const tagging = { ...controllers.tagging!, offByDefault: false };
    const harness = await startHarness({
      cloud: { controllers: { tagging }, close },
      settleTimeoutMs: 60_000,
    });
    onTestFinished(() => harness.stop());
    return harness;
  }

  async function tagsOf(name: string) {
    const { Reservations } = await account.ec2.describeInstances({ InstanceIds: [account.targetId(name)] });
    const all = Reservations![0]!.Instances![0]!.Tags!.map(({ Key, Value }) => `${Key}=${Value}`);
    return all.filter((tag) => !tag.startsWith('kubernetes.io/')).sort();
  }

  it("tags each Node's instance once, skips Fargate and other regions, and untags it with its last Node", async () => {
    // As the command line splits --tags=team=edge,zones=a,b.
    const harness = await start(['team=edge', 'zones=a', 'b']);
    const node = await account.addNode('a');
    harness.apply(
      node,
      buildNode({ name: 'fargate', providerID: 'aws:///us-east-1a/fargate-10.0.0.1' }),
      buildNode({ name: 'far', providerID: 'aws:///eu-west-1a/i-0123456789abcdef0' }),
    );
    await harness.settle();
    await harness.restart();
    await harness.settle();
    expect([aws.changes(), await tagsOf('a')]).toEqual([['CreateTags'], ['team=edge', 'zones=a,b']]);
    expect(harness.get(node)!.metadata!.labels![LABEL]).toMatch(/^[\da-f]{32}$/);

    const renamed = buildNode({ name: 'renamed', providerID: node.spec!.providerID });
    harness.apply(renamed);
    await harness.settle();
    for (const [gone, left] of [
      [node, 2],
      [renamed, 0],
    ] as const) {
      harness.delete(gone);
      await harness.settle();
      expect(await tagsOf('a')).toHaveLength(left);
    }
  });

  it('leaves the tags of an instance whose Node is merely absent', async () => {
    const { controllers, close } = await open({ tags: ['team=edge'] });
    onTestFinished(() => close?.());
    const key = `a ${(await account.addNode('a')).spec!.providerID}`;
    const caches = { nodes: { get: () => undefined, list: () => [] } };
    const reconcile = (sawDeletion: boolean) =>
      controllers.tagging!.reconcile({
        key,
        caches,
        sawDeletion,
        signal: new AbortController().signal,
      } as any);
    await reconcile(false);
    expect(aws.changes()).toEqual([]);
    await reconcile(true);
    expect(aws.changes()).toEqual(['DeleteTags']);
  });

  it('tries again while EC2 does not know a new instance', async () => {
    const harness = await start(['team=edge']);
    const node = await account.addNode('a');
    aws.intercept = (_, act) =>
      aws.calls.length > 1 ? act() : Promise.reject(new Refusal('InvalidInstanceID.NotFound'));
    harness.apply(node);
    await harness.settle();
    expect(harness.get(node)!.metadata!.labels?.[LABEL]).toBeUndefined();
    await harness.advance(10_000);
    await harness.settle();
    expect(await tagsOf('a')).toEqual(['team=edge']);
  });

  it.each([
    [{ tags: ['team'] }, '--tags must be a list of key=value'],
    [{ resources: ['volume'] }, '--resources must be instance'],
    [{ 'tagging-controller-rate-limit': 'fast' }, '--tagging-controller-rate-limit must be a number'],
  ])('refuses the flags %j', (flags, complaint) => expect(open(flags)).rejects.toThrow(complaint));
});
