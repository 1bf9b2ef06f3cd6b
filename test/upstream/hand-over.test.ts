import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, it, onTestFinished } from 'vitest';
import type { RunningProcess } from '../support/processes.js';
import { Cluster } from './cluster.js';
import { type Contender, startReplica } from './contenders.js';
import { MAIN_LEASE, node, NODES, service, SERVICES, SHARED_FINALIZER } from './objects.js';
import { RecordingCloud } from './recording-cloud.js';
import { until } from './until.js';

const FLAGS = [
  '--kube-api-qps=1000',
  '--kube-api-burst=2000',
  '--leader-elect-lease-duration=6s',
  '--leader-elect-renew-deadline=5s',
  '--leader-elect-retry-period=500ms',
];

it('hands a live cluster from Go to kube-ccm and back, recreating no balancer and finishing every deletion', async () => {
  const { go, ours } = inject('contenders');
  const [cluster, cloud] = await Promise.all([Cluster.start(), RecordingCloud.start()]);
  const replicas: RunningProcess[] = [];
  onTestFinished(async () => {
    await Promise.all(replicas.map((replica) => replica.stop('SIGKILL')));
    cloud.close();
    await cluster.stop();
  });

  const callers: string[] = [];
  const deleted = new Set<string>();
  const undeletable = new Set<string>();
  cloud.intercept = ({ op, by, name }, apply) => {
    if (callers.at(-1) !== by) callers.push(by);
    if (op === 'delete' && undeletable.has(name)) return { error: 'the balancer is busy' };
    if (op === 'delete') deleted.add(name);
    return apply();
  };

  const start = (contender: Contender) => {
    replicas.push(startReplica(contender, { cluster, cloud, flags: FLAGS }));
    return replicas.at(-1)!;
  };
  const kept = new Map<string, unknown>();
  const identity = async (name: string) => ({
    serial: [...cloud.balancers.values()].find((balancer) => balancer.name === name)?.serial,
    ingress: await until(`${name} has its address`, () => cluster.ingress(name)),
  });
  const serve = async (name: string) => {
    await cluster.create(SERVICES, service(name));
    await identity(name);
  };
  const keep = async (name: string) => {
    await serve(name);
    kept.set(name, await identity(name));
  };
  const gone = (name: string) =>
    until(`${name} is gone`, async () => !(await cluster.find(`${SERVICES}/${name}`)));
  const renewal = async () => (await cluster.find(MAIN_LEASE)).spec.renewTime;

  let nodes = 0;
  async function handOver(leader: RunningProcess, successor: Contender, round: string) {
    const standby = start(successor);
    await keep(`kept-${round}`);
    for (const name of ['stalled', 'unseen', 'later']) await serve(`${name}-${round}`);

    // The standby sits out a whole Lease duration, so a renewal that it misread would show as a call.
    const before = callers.length;
    await sleep(8000);
    const renewed = await renewal();
    await until('the leader renews', async () => (await renewal()) !== renewed);
    expect(callers).toHaveLength(before);

    // One deletion is under way at the hand-over; the other changes come as the leader goes.
    undeletable.add(`stalled-${round}`);
    const deletes = cloud.counts.delete;
    await cluster.delete(`${SERVICES}/stalled-${round}`);
    await until('the leader has tried to delete', () => cloud.counts.delete > deletes);
    await leader.stop('SIGTERM', 30_000);
    undeletable.clear();
    await cluster.delete(`${SERVICES}/unseen-${round}`);
    await cluster.create(NODES, node(`n${++nodes}`, `192.0.2.${nodes}`));
    await keep(`new-${round}`);

    await cluster.delete(`${SERVICES}/later-${round}`);
    for (const name of ['stalled', 'unseen', 'later']) await gone(`${name}-${round}`);
    await until('the node is in every balancer', () =>
      [...cloud.balancers.values()].every(({ nodeCount }) => nodeCount === nodes),
    );
    for (const [name, first] of kept) {
      expect(await identity(name), name).toEqual(first);
      expect(deleted).not.toContain(name);
      expect((await cluster.find(`${SERVICES}/${name}`)).metadata.finalizers).toEqual([SHARED_FINALIZER]);
    }
    expect(cloud.balancers.size).toBe(kept.size);
    return standby;
  }

  const first = start(go);
  await keep('original');
  await handOver(await handOver(first, ours, 'there'), go, 'back');

  for (const name of kept.keys()) await cluster.delete(`${SERVICES}/${name}`);
  for (const name of kept.keys()) await gone(name);
  expect(cloud.balancers.size).toBe(0);
  expect(callers).toEqual(['Go', 'kube-ccm', 'Go']);
});
