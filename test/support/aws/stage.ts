import { readFileSync } from 'node:fs';
import { Registry } from 'prom-client';
import { afterEach, beforeEach, expect, onTestFinished, vi } from 'vitest';
import { buildProvider } from '../../../src/providers/aws/provider.js';
import { buildService, startHarness } from '../../../src/testing/index.js';
import { fromRoot } from '../managers.js';
import { type Account, newAccount, prefixed } from './account.js';
import { useAws } from './guard.js';

export const MANAGED = 'NLBSecurityGroupMode=Managed';
export const SHORT_TIMEOUTS = {
  requestMs: 10_000,
  firstRetryMs: 1,
  consistencyMs: 400,
  secondMs: 0,
  checksRole: false,
};

const allowed: string[] = JSON.parse(
  readFileSync(fromRoot('examples/aws/iam-policy.json'), 'utf8'),
).Statement.flatMap(({ Action }: any) => Action);

/** The Service web, with port 80 on node port 30080 unless other ports are given. */
export function web(annotations: Record<string, string> = {}, spec: object = {}, name = 'web') {
  return buildService({
    name,
    annotations: prefixed({ type: 'nlb', ...annotations }),
    ports: [{ port: 80, nodePort: 30_080, targetPort: 8080 }],
    spec,
  });
}

/** The same, with a Classic ELB. */
export const classicWeb: typeof web = (annotations, ...rest) => web({ type: 'elb', ...annotations }, ...rest);

/** Gives each test a fresh account, and holds every request that it causes to the shipped IAM policy. */
export function useStage() {
  const aws = useAws();
  const account = {} as Account;
  beforeEach(async () => void Object.assign(account, await newAccount(aws)));
  afterEach(() => expect(allowed).toEqual(expect.arrayContaining([...aws.everCalled])));

  async function provider(cloudConfig = account.config(), timeouts = SHORT_TIMEOUTS) {
    const registry = new Registry();
    const made = await buildProvider({ cloudConfig, registry }, timeouts);
    onTestFinished(() => made.close!());
    return Object.assign(made, { registry });
  }

  /** The real controller with the provider, on the nodes a and b. */
  async function start(cloudConfig = account.config(), tuning = SHORT_TIMEOUTS) {
    const harness = await startHarness({
      provider: await provider(cloudConfig, tuning),
      settleTimeoutMs: 100_000,
    });
    const nodes = [await account.addNode('a'), await account.addNode('b')] as const;
    harness.apply(...nodes);
    const afterwards = async (act: () => unknown) => {
      aws.calls.length = 0;
      await act();
      await harness.settle();
    };
    const restart = (whileDown?: () => void) =>
      afterwards(async () => harness.restart({ provider: await provider(cloudConfig, tuning), whileDown }));
    return {
      harness,
      nodes,
      apply: (...objects: any[]) => afterwards(() => harness.apply(...objects)),
      remove: (...objects: any[]) => afterwards(() => harness.delete(...objects)),
      restart,
      /** Restarts as if that many seconds had passed. */
      restartAfter(seconds: number) {
        onTestFinished(() => void vi.useRealTimers());
        vi.setSystemTime(Date.now() + seconds * 1000);
        return restart();
      },
      nlb: (name = 'web') => account.nlb(harness.service(name)!),
      elb: (name = 'web') => account.classicElb(harness.service(name)!),
      problem: (name = 'web') =>
        harness.condition(name)?.status === 'True' ? undefined : harness.condition(name)?.message,
      warnings: () =>
        harness
          .events()
          .filter(({ type }) => type === 'Warning')
          .map(({ reason, message }) => `${reason}: ${message}`),
    };
  }

  return { aws, account, provider, start };
}
