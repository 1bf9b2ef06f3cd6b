import { rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { describe, expect, it } from 'vitest';
import { lacksHaproxy } from '../../../support/haproxy/prerequisite.js';
import { knock, listening, node, open, startStage } from '../../../support/haproxy/stage.js';
import { freePort } from '../../../support/processes.js';

async function startSharing() {
  const stage = await startStage();
  const shared = `${stage.prefix}.9`;
  const sharer = (name: string, port: number, key = 'k', prefix = 'metallb.io') =>
    stage.service(
      name,
      { ports: [{ port, nodePort: stage.nodePort }] },
      { [`${prefix}/loadBalancerIPs`]: shared, [`${prefix}/allow-shared-ip`]: key },
    );
  return { ...stage, shared, sharer, second: await freePort(), third: await freePort() };
}

describe.skipIf(lacksHaproxy)('HAProxy with other pools', () => {
  it('keeps serving an address that is in none, says so, and moves it when asked', async () => {
    const { apply, service, prefix, harness, provider, address, ask, degraded, until } = await startStage();
    await apply(service());
    await harness.restart({ provider: provider({ addressPools: [`${prefix}.128/25`] }) });
    await until(degraded);
    expect([address(), await ask()]).toEqual([`${prefix}.1`, expect.stringMatching(/^[ab] /)]);
    expect(degraded()).toMatchObject({
      reason: 'AddressOutsidePools',
      message: expect.stringMatching(/addressPools in --cloud-config.*haproxy.kube-ccm\/addresses/),
    });
    await apply(service('web', {}, { addresses: `${prefix}.200` }));
    await until(() => !degraded());
    expect([address(), await ask()]).toEqual([`${prefix}.200`, expect.stringMatching(/^[ab] /)]);
  });
});

describe.skipIf(lacksHaproxy)("HAProxy and other load balancers' annotations", () => {
  it('serves the address that a Service pins, and says what it ignores', async () => {
    const { apply, service, prefix, address, ask, degraded, harness } = await startStage();
    await apply(
      service('web', {}, { 'metallb.io/loadBalancerIPs': `${prefix}.9` }),
      service('pool', {}, { 'metallb.io/address-pool': 'public' }),
      service('outside', {}, { 'lbipam.cilium.io/ips': '192.0.2.9' }),
    );
    expect([address(), await ask(), degraded()]).toEqual([
      `${prefix}.9`,
      expect.stringMatching(/^[ab] /),
      undefined,
    ]);
    expect(degraded('pool')).toMatchObject({ reason: 'AddressRequestIgnored' });
    expect(harness.condition('outside')!.message).toContain('192.0.2.9 is not in any address pool');
  });

  it('shares an address between ports, across restarts, until the last Service goes', async () => {
    const { apply, sharer, service, shared, port, second, harness, address, restart, directory, until } =
      await startSharing();
    await apply(sharer('one', port), sharer('two', second, 'k', 'metallb.universe.tf'));
    for (const whileDown of [() => {}, () => rmSync(directory.file('state.json'))]) {
      await restart(whileDown);
      expect(['one', 'two'].map((name) => [address(name), harness.condition(name)!.status])).toEqual(
        Array(2).fill([shared, 'True']),
      );
      for (const each of [port, second]) expect(await knock(shared, each)).toMatch(/^[ab] /);
    }
    harness.delete(sharer('one', port));
    await until(() => !harness.service('one'));
    await apply(service('alone', { loadBalancerIP: shared }));
    expect([await knock(shared, port), await knock(shared, second)]).toEqual([
      'ECONNREFUSED',
      expect.stringMatching(/^[ab] /),
    ]);
    expect(harness.condition('alone')!.message).toContain('already taken by Service default/two');
    harness.delete(sharer('two', second));
    await until(() => address('alone') === shared);
  });

  it('keeps source ranges apart on a shared address, after a change of nodes and while failing open', async () => {
    const { apply, sharer, shared, port, second, unhealthy, degraded, until } = await startSharing();
    const guarded = sharer('one', port);
    guarded.spec.loadBalancerSourceRanges = ['127.0.0.40/30'];
    await apply(guarded, sharer('two', second));
    const isAdmitted = async (to: number, from: string) =>
      (await open(shared, to, from)).ask().then(Boolean, () => false);
    const admissions = () =>
      Promise.all([
        isAdmitted(port, '127.0.0.41'),
        isAdmitted(port, '127.0.0.50'),
        isAdmitted(second, '127.0.0.50'),
      ]);
    await apply(node('c'));
    expect(await admissions()).toEqual([true, false, true]);
    for (const name of 'abc') unhealthy.add(`${name} Cluster`);
    await until(() => degraded('one')?.reason === 'NoHealthyNodes');
    expect(await admissions()).toEqual([true, false, true]);
  });

  it('refuses a port that the address has already, until it is given up', async () => {
    const { apply, sharer, shared, port, second, harness, address, until } = await startSharing();
    await apply(sharer('one', port));
    await apply(sharer('two', port));
    expect(harness.condition('two')!.message).toContain(`Service default/one, which uses port ${port} too`);
    await apply(sharer('one', second));
    await until(() => address('two') === shared);
  });

  it('never gives two Services one port, even when one fails to leave it', async () => {
    const { apply, sharer, shared, port, second, harness, address, until } = await startSharing();
    await apply(sharer('one', port));
    const squatter = createServer();
    await listening(squatter, second, shared);
    await apply(sharer('one', second));
    await apply(sharer('two', port));
    expect([harness.condition('two')!.status, address('two')]).toEqual(['False', undefined]);
    squatter.close();
    await until(() => address('two') === shared);
  });

  it('lets Services change their key one after the other', async () => {
    const { apply, sharer, shared, port, second, harness, until, restart } = await startSharing();
    await apply(sharer('one', port), sharer('two', second));
    await apply(sharer('one', port, 'new'));
    expect(harness.condition('one')!.reason).toBe('Invalid');
    await restart();
    for (const each of [port, second]) expect(await knock(shared, each)).toMatch(/^[ab] /);
    await apply(sharer('two', second, 'new'));
    await until(() => ['one', 'two'].every((name) => harness.condition(name)!.status === 'True'));
  });
});
