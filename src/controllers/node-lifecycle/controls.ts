import type { CloudNode } from '../../contract/cloud.js';
import type { Problem } from '../../kernel/reporter.js';
import { type Answer, isMachine } from '../instances/answer.js';
import type { InstanceMemory } from '../instances/instance-memory.js';
import { type NodeFacts, OPT_OUT_LABEL } from '../instances/node-facts.js';

/** One or two Ready Nodes may just have been terminated too. More suggest a cloud that calls all unknown machines so. */
const IMPLAUSIBLE_TERMINATIONS = 3;

const zoneOf = ({ labels }: CloudNode): string | undefined => labels['topology.kubernetes.io/zone'];

function narrowed(group: readonly NodeFacts[], test: (node: CloudNode) => boolean): readonly NodeFacts[] {
  const matching = group.filter(({ node }) => test(node));
  return matching.length > 0 ? matching : group;
}

/**
 * Nodes whose machines should exist. They are looked up together with the absent ones, as the controls of an
 * experiment: a cloud that cannot find these is not to be believed.
 */
export class Controls {
  /** Any of these that is found shows that the account is right. */
  private readonly general: readonly NodeFacts[];
  /** For each absent Node, the Ready ones that are most like it. */
  private readonly peers = new Map<CloudNode, readonly NodeFacts[]>();

  constructor(absent: readonly CloudNode[], others: readonly NodeFacts[], memory: InstanceMemory) {
    const eligible = others.filter((facts) => facts.node.providerID !== '' && !memory.whyExcluded(facts));
    const ready = eligible.filter(({ isReady }) => isReady);
    const known = eligible.filter(({ node }) => memory.wasFound(node));
    this.general = memory.sampleOf(narrowed(known, (node) => !memory.isAbsent(node)));
    const samples = new Map<string, readonly NodeFacts[]>();
    for (const node of absent) {
      const [wasFound, zone] = [memory.wasFound(node), zoneOf(node)];
      const kind = `${wasFound} ${zone}`;
      if (!samples.has(kind)) {
        const alike = narrowed(ready, (other) => memory.wasFound(other) === wasFound);
        samples.set(kind, memory.sampleOf(narrowed(alike, (other) => zoneOf(other) === zone)));
      }
      this.peers.set(node, samples.get(kind) ?? []);
    }
  }

  get nodes(): CloudNode[] {
    return [...new Set([this.general, ...new Set(this.peers.values())].flat())].map(({ node }) => node);
  }

  /** Why the answer that this Node's machine is absent cannot be believed, if it cannot. */
  blindnessAbout(absent: CloudNode, answerFor: (node: CloudNode) => Answer): Problem | undefined {
    const peers = (this.peers.get(absent) ?? []).map(({ node }) => node);
    const having = (state: Answer['state']): CloudNode[] =>
      peers.filter((node) => answerFor(node).state === state);
    const [missing, terminated] = [having('not-found'), having('terminated')];
    const found = peers.filter((node) => isMachine(answerFor(node)));
    const findsAny = found.length > 0 || this.general.some(({ node }) => isMachine(answerFor(node)));
    const isTerminated = answerFor(absent).state === 'terminated';
    if (isTerminated && findsAny) return undefined;
    const implausible = !findsAny && terminated.length >= IMPLAUSIBLE_TERMINATIONS ? terminated : [];
    const unseen = [...missing, ...implausible].map(({ name }) => name);
    if (unseen.length > found.length) {
      const message =
        `the cloud cannot find the machines of Ready Nodes either, such as ${unseen.slice(0, 3).join(', ')}. Check ` +
        `the account and the region, or give Nodes that are not this cloud's the label ${OPT_OUT_LABEL}`;
      return { cause: 'cloud_blind', message };
    }
    if (findsAny || isTerminated) return undefined;
    const message =
      'the cloud finds neither its machine nor that of any other Node, so the account or the region may be wrong. ' +
      'If the machine is gone, delete the Node yourself';
    return { cause: 'unconfirmed', message };
  }
}
