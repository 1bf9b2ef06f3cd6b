import type { CloudNode } from '../../contract/cloud.js';
import { type Answer, isMachine } from '../instances/answer.js';
import { isOptedOut } from '../instances/cloud-node.js';
import type { InstanceMemory } from '../instances/instance-memory.js';
import type { Lookups } from '../instances/lookups.js';
import type { MonitoredNode, MonitoredNodes, NodeFacts } from './cache.js';
import type { Hearing, Suspect, Testimony } from './evidence.js';

const GROUP_SIZE = 5;

const zoneOf = ({ labels }: CloudNode): string | undefined => labels['topology.kubernetes.io/zone'];

/** A machine that was found only by name may have been an earlier one of that name. */
const wasFound = (node: CloudNode, memory: InstanceMemory): boolean =>
  node.providerID !== '' && memory.historyOf(node)?.foundAt !== undefined;

export function toSuspect(
  { facts: { node }, inquiry, readyUntil }: MonitoredNode,
  memory: InstanceMemory,
): Suspect {
  const { foundAt = -Infinity, absentSince = Infinity } = memory.historyOf(node) ?? {};
  const absence = inquiry?.absence;
  return {
    zone: zoneOf(node),
    wasFound: wasFound(node, memory),
    isHeardFrom: inquiry?.isHeardFrom ?? false,
    outlivedMs: readyUntil - absentSince,
    // Another controller's look-up may have found the machine in between.
    absence: absence && absence.since >= foundAt ? absence : undefined,
  };
}

/** Spread evenly, because Nodes that joined together, or whose names are alike, often go together. */
function sampleOf(group: readonly NodeFacts[], isAbsent: (facts: NodeFacts) => boolean): NodeFacts[] {
  const size = Math.min(GROUP_SIZE, group.length);
  const sample = Array.from(
    { length: size },
    (_, index) => group[Math.floor(((index + 0.5) * group.length) / size)] as NodeFacts,
  );
  // One more may show that the account is right, and is too few to outvote the others.
  const spare = sample.every(isAbsent) && group.findLast((facts) => !isAbsent(facts));
  return spare ? [...sample, spare] : sample;
}

/** A few Nodes whose machines should exist. A cloud that cannot find these is not to be believed about the suspects. */
function chooseWitnesses(
  suspects: readonly CloudNode[],
  others: readonly NodeFacts[],
  memory: InstanceMemory,
): NodeFacts[] {
  const eligible = others.filter(({ node }) => node.providerID !== '');
  const ready = eligible.filter(({ isReady }) => isReady);
  const known = ready.filter(({ node }) => wasFound(node, memory));
  const strangers = ready.filter(({ node }) => !wasFound(node, memory));
  const isAbsent = ({ node }: NodeFacts): boolean => memory.historyOf(node)?.absentSince !== undefined;
  const groups = [
    known,
    strangers.filter(isAbsent),
    strangers.filter((facts) => !isAbsent(facts)),
    ...[...new Set(suspects.map(zoneOf))].map((zone) => known.filter(({ node }) => zoneOf(node) === zone)),
    // With no Ready Node to go by, any machine that the cloud finds shows that the account is right.
    known.length > 0 ? [] : eligible.filter(({ isReady, node }) => !isReady && wasFound(node, memory)),
  ];
  return [...new Set(groups.flatMap((group) => sampleOf(group, isAbsent)))];
}

function toTestimony({ node, isReady }: NodeFacts, answer: Answer, memory: InstanceMemory): Testimony[] {
  const about = { name: node.name, zone: zoneOf(node), wasFound: wasFound(node, memory) };
  if (isMachine(answer)) return [{ ...about, result: 'found' }];
  const isAbsent = answer.state === 'not-found' || answer.state === 'terminated';
  return isAbsent && isReady ? [{ ...about, result: answer.state }] : [];
}

/** Asks about the suspects and the witnesses at once. If the credentials go wrong, both are affected. */
export async function askWithWitnesses(
  suspects: readonly CloudNode[],
  { nodes, memory, lookups }: { nodes: MonitoredNodes; memory: InstanceMemory; lookups: Lookups },
): Promise<{ answers: Answer[]; hearing: Hearing }> {
  const others = [...nodes.byName.values()]
    .filter(({ inquiry }) => !inquiry?.evidence)
    .map(({ facts }) => facts)
    .filter(({ node }) => !isOptedOut(node) && !memory.isUnmanaged(node));
  const witnesses = chooseWitnesses(suspects, others, memory);
  const all = await lookups.askAll([...suspects, ...witnesses.map(({ node }) => node)], { fresh: true });
  const testimonies = witnesses.flatMap((facts, index) =>
    toTestimony(facts, all[suspects.length + index] as Answer, memory),
  );
  const hasReadyNodes = others.some(({ isReady }) => isReady);
  const longestOutlivedMs = [...nodes.underInquiry.keys()].reduce(
    (longest, monitored) => Math.max(longest, toSuspect(monitored, memory).outlivedMs),
    0,
  );
  return {
    answers: all.slice(0, suspects.length),
    hearing: { testimonies, hasReadyNodes, longestOutlivedMs },
  };
}
