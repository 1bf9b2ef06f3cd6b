import { setTimeout as sleep } from 'node:timers/promises';
import { NODES } from '../../test/upstream/objects.js';
import { machineOf, UNINITIALIZED } from './big-node.js';
import { LEAVING_NODES, NOT_READY_SECONDS, type Sample } from './measures.js';
import { nodeName } from './stage.js';
import { now, type Subject } from './subject.js';

const isDone = ({ spec, status }: any): boolean =>
  spec.providerID &&
  !spec.taints?.some(({ key }: any) => key === UNINITIALIZED) &&
  status.addresses?.some(({ type }: any) => type === 'InternalIP') &&
  status.conditions.some(({ type, status }: any) => type === 'NetworkUnavailable' && status === 'False');

async function start(subject: Subject): Promise<Sample> {
  const { stage, section, cloud } = subject;
  const { nodes } = section.size;
  const done = new Set<string>();
  await subject.watch(NODES, (node) => isDone(node) && done.add(node.metadata.name));
  const apiServerCpu = stage.apiServerCpu;
  const launchedAt = await subject.launch();
  await subject.count('Nodes are done', () => done.size, nodes);
  const sample = { nodesSeconds: now() - launchedAt, startCpu: subject.cpu };
  const lookUps = cloud.machines.counts.instances;
  if (cloud.machines.routes.size < nodes) subject.fail('called a Node routed too early');
  subject.stopWatching();
  await subject.pause();
  return {
    ...sample,
    lookUps,
    startMemory: subject.peakMemory,
    apiServerCpu: stage.apiServerCpu - apiServerCpu,
  };
}

async function postStatuses(subject: Subject): Promise<number> {
  const cpu = subject.cpu;
  await subject.stage.postReady(subject.section.size.nodes, 'True');
  await subject.pause();
  return subject.cpu - cpu;
}

async function loseATenth({ stage, section, cloud }: Subject): Promise<number> {
  const before = cloud.machines.counts.instances;
  await Promise.all([
    stage.postReady(Math.ceil(section.size.nodes / 10), 'Unknown'),
    sleep(NOT_READY_SECONDS * 1000),
  ]);
  return cloud.machines.counts.instances - before;
}

/** One each second, while their machines go on running, which is the case that needs most proof. */
async function deleteSome(subject: Subject): Promise<number> {
  const { stage, section, cloud } = subject;
  const before = await stage.listedNodeBytes();
  for (let index = 0; index < LEAVING_NODES; index++)
    await Promise.all([stage.cluster.delete(`${NODES}/${nodeName(index)}`), sleep(1000)]);
  await subject.count(
    'routes are gone',
    () => section.size.nodes - cloud.machines.routes.size,
    LEAVING_NODES,
  );
  return ((await stage.listedNodeBytes()) - before) / 1000;
}

/** One run of the node and route controllers: a start on uninitialised Nodes, then the section's phases. */
export async function playNodeTrial(subject: Subject): Promise<Sample> {
  const { stage, section, cloud } = subject;
  await stage.setUninitialised(section.size.nodes);
  for (let index = 0; index < section.size.nodes; index++)
    cloud.machines.instances.set(nodeName(index), machineOf(nodeName(index), index));
  const sample = await start(subject);
  if (section.phases.includes('status')) sample.statusCpu = await postStatuses(subject);
  if (section.phases.includes('not-ready')) sample.notReadyLookUps = await loseATenth(subject);
  if (section.phases.includes('leave')) sample.listedBytes = await deleteSome(subject);
  return sample;
}
